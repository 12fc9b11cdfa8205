"""A QNode that needs JAX's own tracers, as one that calls `jax.numpy` does. XLA then computes its angles."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml

from .._data import all_data, to_numpy
from .._device import QubitDevice
from .arguments import Rebuild
from .recording import nesting_of, record, tracing
from .table import refuse

constants_evaluated = jax.ensure_compile_time_eval

_READS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


def is_inexact(array: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(array), jnp.inexact)


def traced(
    qnode: Any, transforms: Any, device: QubitDevice, arrays: Sequence[Any], rebuild: Rebuild
) -> Callable[..., Any]:
    """A function of the arrays."""

    def run(*tracers: Any) -> Any:
        with tracing():
            tape, returned = record(qnode, *rebuild(iter(tracers)))
            tapes, combine = transforms([tape])
        return nesting_of(returned, tape)(combine(qml.execute(tapes, device, "adjoint", interface="jax"))[0])

    function = jax.jit(run)
    try:
        first, second = (_fingerprint(qnode, arrays, rebuild) for _ in range(2))
        if len(first) != len(second) or not all(map(_is_same, first, second)):
            refuse("it builds a different circuit from call to call")
        function.eval_shape(*arrays)
    except (*_READS, ValueError) as error:
        # NumPy wraps what an element raises.
        if not isinstance(error.__cause__ or error, _READS):
            raise
        refuse("it reads the numbers in its inputs or weights, for example to branch on them", error)
    return function


def _fingerprint(qnode: Any, arrays: Sequence[Any], rebuild: Rebuild) -> list[Any]:
    """The operations, their constants, and the code that computes their other parameters."""
    found: list[Any] = []

    def parameters(*tracers: Any) -> list[Any]:
        with tracing():
            tape, _ = record(qnode, *rebuild(iter(tracers)))
        found.extend(f"{type(each)} {each.wires}" for each in tape)
        found.extend(to_numpy(each) for each in all_data(tape) if not isinstance(each, jax.core.Tracer))
        return [each for each in all_data(tape) if isinstance(each, jax.core.Tracer)]

    code = jax.make_jaxpr(parameters)(*arrays)
    return [*found, re.sub("0x[0-9a-f]+", "", str(code)), *code.consts]


def _is_same(first: Any, second: Any) -> bool:
    if any(isinstance(each, jax.core.Tracer) for each in (first, second)):
        refuse("it uses a traced array that is not one of its arguments")
    return first is second or np.array_equal(first, second)
