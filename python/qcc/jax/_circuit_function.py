"""`qcc.jax.function`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import _native, _sources, _stored
from .._circuit import Circuit
from .._drawing import DrawsItself
from .._errors import CircuitError, InputError
from .._function import NO_OUTPUTS, Computation, Function, Quantity, Signature
from .._options import Options, Precision, allows_trajectories, checked
from .._precision import Compiler
from .._program import Program
from .._reports import Device, Stats
from . import _primitives

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from qiskit import QuantumCircuit
    from typing_extensions import Unpack


def function(
    source: str | os.PathLike[str] | Circuit | QuantumCircuit,
    *,
    precision: Precision | None = None,
    define: Mapping[str, ArrayLike] | None = None,
    expect: Any = None,
    **options: Unpack[Options],
) -> CircuitFunction:
    """A circuit as a function of its inputs and params, which every transformation of JAX takes.

    It takes the options of `qcc.compile`. Without `precision`, a call is in f64 if an argument is a double.
    """
    found = _sources.read(source, define, expect, options.get("noise"))
    return CircuitFunction(found, precision, checked(options))


class CircuitFunction(DrawsItself):
    """Made by `qcc.jax.function`. It takes the circuit's values by name or in the order of their declaration,
    each with its declared shape after any batch axes."""

    __module__ = "qcc.jax"

    def __init__(
        self, source: _stored.Recipe | _native.Circuit, precision: Precision | None, options: Options
    ) -> None:
        if allows_trajectories(options):
            raise InputError(
                "a function of JAX is exact, so it takes no trajectories: use qcc.compile for those"
            )
        self._recipe = None if isinstance(source, _native.Circuit) else source
        self._circuit = source if isinstance(source, _native.Circuit) else _stored.load(source)
        self._settings = (precision, options)
        self._compile = Compiler(precision, options)
        self._programs: dict[Precision, Program] = {}
        self._names = [name for name, _, _ in self._circuit.values]
        # A wrong option or a missing device fails here, not in the first step.
        self._latest = self._program("f32")

    def __reduce__(self) -> tuple[Any, ...]:
        recipe = self._recipe or _stored.verified(_stored.of_circuit(self._circuit))
        return CircuitFunction, (recipe, *self._settings)

    def __repr__(self) -> str:
        names, circuit = ", ".join(self._names), self._circuit
        return f"<qcc.jax function of ({names}): {circuit.qubits} qubits, {circuit.outputs} outputs>"

    def draw(self, width: int = 100) -> str:
        """A picture of the circuit in text, folded at `width` characters. A notebook shows it as SVG."""
        return self._latest.draw(width)

    def _drawn(self) -> _native.Circuit:
        return self._circuit

    @property
    def program(self) -> Program:
        """The compiled circuit, in the precision of the latest call that was traced or run eagerly."""
        return self._latest

    @property
    def devices(self) -> list[Device]:
        """The devices that ran that program's latest call, each with its reason."""
        return self._latest.devices

    @property
    def stats(self) -> Stats | None:
        """The counters and the times of its latest forward or backward call."""
        return self._latest.stats

    def __call__(self, /, *values: Any, **named: Any) -> jax.Array:
        """The outputs, shaped (batch..., outputs), in the dtype that JAX promotes the arguments to."""
        if not self._circuit.outputs:
            raise CircuitError(NO_OUTPUTS)
        arrays = self._bind(values, named)
        return self._value(arrays, "outputs").astype(jnp.result_type(float, *arrays))

    def state(self, /, *values: Any, **named: Any) -> jax.Array:
        """The amplitudes, shaped (batch..., 2^qubits). Qubit i is bit i of the index."""
        return self._complex(self._bind(values, named), "state")

    def density_matrix(self, /, *values: Any, qubits: Sequence[int] | None = None, **named: Any) -> jax.Array:
        """The state of `qubits`, or of all, shaped (batch..., 2^n, 2^n). The first is least significant."""
        chosen = tuple(self._latest._chosen(qubits))
        if len(set(chosen) & set(range(self._circuit.qubits))) < len(chosen):
            raise InputError(
                f"`qubits` must be different ones of the circuit's {self._circuit.qubits}, not {list(chosen)}"
            )
        found = self._complex(self._bind(values, named), chosen)
        return found.reshape(*found.shape[:-1], *[2 ** len(chosen)] * 2)

    def _bind(self, values: Sequence[Any], named: Mapping[str, Any]) -> list[jax.Array]:
        names = self._names
        if len(values) > len(names) or set(names[len(values) :]) != named.keys():
            raise InputError(
                f"the circuit takes each of {names} once, but got {len(values)} by position "
                f"and {list(named)} by name"
            )
        given = dict(zip(names, values, strict=False)) | dict(named)
        return [_real_array(name, given[name]) for name in names]

    def _complex(self, arrays: Sequence[jax.Array], quantity: Quantity) -> jax.Array:
        found = self._value(arrays, quantity)
        return jax.lax.complex(found[..., 0::2], found[..., 1::2]).astype(jnp.result_type(complex, *arrays))

    def _value(self, arrays: Sequence[jax.Array], quantity: Quantity) -> jax.Array:
        circuit = self._circuit
        self._latest = self._program("f64" if jnp.result_type(float, *arrays) == np.float64 else "f32")
        own = Function(self._latest, Signature.of(circuit.values, circuit.qubits, circuit.outputs, quantity))
        # XLA would end the process if it could not allocate the result.
        what = f"the result of a circuit of {circuit.qubits} qubits"
        _native.check_memory(min(4 * own.signature.width, 2**127), what)
        return _primitives.call(Computation.of(own), arrays, [True] * len(arrays))  # type: ignore[no-any-return]

    def _program(self, asks: Precision) -> Program:
        precision = self._compile.precision(asks)
        if precision not in self._programs:
            self._programs.setdefault(precision, self._compile(self._circuit, asks, self._recipe))
        return self._programs[precision]


def _real_array(name: str, value: Any) -> jax.Array:
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` is not an array of numbers: {error}") from None
    if jnp.iscomplexobj(array):
        raise InputError(f"`{name}` must be real, not complex")
    return array
