"""Traces a call of a QNode under JAX.

A circuit that computes its own angles is the fastest, so that comes first. A QNode that fails there may still
work on JAX's own tracers, as one does that calls `jax.numpy`. XLA then computes its angles.
"""

import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._data import all_data, to_numpy
from . import by_table
from .abstract import tracing
from .arguments import Rebuild
from .arrays import Symbolic
from .recording import Subject, record
from .table import CHANGES, READS, refuse

_READS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


def trace(subject: Subject, arrays: Sequence[Any], rebuild: Rebuild) -> Callable[..., Any]:
    """A function of the arrays."""
    if all(jnp.issubdtype(getattr(each, "dtype", float), jnp.inexact) for each in arrays):
        with contextlib.suppress(Exception), jax.ensure_compile_time_eval():
            return by_table.repeatable(subject, Symbolic, arrays, rebuild)

    @jax.jit
    def function(*tracers: Any) -> Any:
        with tracing():
            return subject.run(*rebuild(iter(tracers)))

    try:
        first, second = (_fingerprint(subject.qnode, arrays, rebuild) for _ in range(2))
        if len(first) != len(second) or not all(map(_is_same, first, second)):
            refuse(CHANGES)
        function.eval_shape(*arrays)
    except (*_READS, ValueError) as error:
        # NumPy wraps what an element raises.
        if not isinstance(error.__cause__ or error, _READS):
            raise
        refuse(READS, error)
    return function


def _fingerprint(qnode: Any, arrays: Sequence[Any], rebuild: Rebuild) -> list[Any]:
    """The operations, their constants, and the code that computes their other parameters."""
    found: list[Any] = []

    def parameters(*tracers: Any) -> list[Any]:
        with tracing():
            tape, _ = record(qnode, *rebuild(iter(tracers)))
        found.extend(f"{type(each)} {each.wires}" for each in tape)
        data = all_data(tape)
        found.extend(to_numpy(each) for each in data if not isinstance(each, jax.core.Tracer))
        return [each for each in data if isinstance(each, jax.core.Tracer)]

    code = jax.make_jaxpr(parameters)(*arrays)
    return [*found, re.sub("0x[0-9a-f]+", "", str(code)), *code.consts]


def _is_same(first: Any, second: Any) -> bool:
    if any(isinstance(each, jax.core.Tracer) for each in (first, second)):
        refuse("it uses a traced array that is not one of its arguments")
    return first is second or np.array_equal(first, second)
