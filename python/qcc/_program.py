"""Compiled circuits."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _ranks, _sources, _stored
from ._arguments import is_qiskit, real_array, whole_number
from ._circuit import Circuit
from ._drawing import DrawsItself, draw
from ._errors import InputError
from ._options import Options, Precision, checked, native_program
from ._outcomes import Counts, Likeliest
from ._reports import Device, Profile, Stats, parse_devices
from ._stored import Recipe

if TYPE_CHECKING:
    from qiskit import QuantumCircuit
    from typing_extensions import Unpack

Values = Mapping[Any, ArrayLike]
"""Arrays by name: each has its declared shape, after any leading batch axes."""

Floats = NDArray[np.float64]

Method = TypeVar("Method", bound=Callable[..., Any])


class Estimate(NamedTuple):
    """Numbers that may come from trajectories."""

    values: Floats
    standard_errors: Floats
    """Shaped like the values, and 0 where those are exact."""


Estimate.__module__ = "qcc"


def compile(
    source: str | os.PathLike[str] | Circuit | QuantumCircuit,
    *,
    precision: Precision = "f32",
    define: Mapping[str, ArrayLike] | None = None,
    expect: Any = None,
    **options: Unpack[Options],
) -> Program:
    """Compiles `.qcc` or OpenQASM text, a file given as a Path, a `Circuit` or a Qiskit circuit.

    `define` overrides constants. `expect` adds outputs after the circuit's own: strings such as
    "0.5 Z0 Z1 - X2", or Qiskit observables. The options are `device`, `split`, `comm`, `kernels`, `threads`,
    `optimize`, `max_buffer`, `max_saved`, `noise`, `method` and `trajectories`.
    """

    def make() -> Program:
        found = _sources.read(source, define, expect, options.get("noise"))
        if isinstance(found, _native.Circuit):
            return Program(found, precision, checked(options))
        return from_recipe(found, precision, checked(options))

    return _ranks.together(options.get("comm"), make)


def from_recipe(recipe: Recipe, precision: Precision, options: Options) -> Program:
    """Pickles call this by name."""
    return Program(_stored.load(recipe), precision, options, recipe)


def _on_all_ranks(method: Method) -> Method:
    """A rank that refused its arguments alone would answer the others' call with its next one."""

    @functools.wraps(method)
    def call(self: Program, *arguments: Any, **named: Any) -> Any:
        if self._ranks is None:
            return method(self, *arguments, **named)
        return self._ranks.together(lambda: method(self, *arguments, **named))

    return cast(Method, call)


class Program(DrawsItself):
    """A compiled circuit, made by `qcc.compile`. Call it any number of times, from any thread."""

    __module__ = "qcc"

    def __init__(
        self, circuit: _native.Circuit, precision: Precision, options: Options, recipe: Recipe | None = None
    ) -> None:
        self._circuit = circuit
        self._precision = precision
        self._options = options
        self._recipe = recipe
        self._native = native_program(circuit, precision, options)
        self._ranks = _ranks.of_options(options)

    def __reduce__(self) -> tuple[Any, ...]:
        self._recipe = self._recipe or _stored.verified(_stored.of_circuit(self._circuit))
        return from_recipe, (self._recipe, self.precision, self._options)

    def __repr__(self) -> str:
        values = "".join(f", {name}{list(shape) or ''}" for name, shape, _ in self._circuit.values)
        return f"<qcc.Program: {self.qubits} qubits{values}, {self.outputs} outputs, {self.precision}>"

    @property
    def qubits(self) -> int:
        return self._circuit.qubits

    @property
    def outputs(self) -> int:
        """How many numbers `expect` gives for each sample."""
        return self._circuit.outputs

    @property
    def inputs(self) -> dict[str, tuple[int, ...]]:
        """The shape of each `input`, in declaration order."""
        return {name: tuple(shape) for name, shape, trainable in self._circuit.values if not trainable}

    @property
    def params(self) -> dict[str, tuple[int, ...]]:
        """The shape of each `param`, in declaration order."""
        return {name: tuple(shape) for name, shape, trainable in self._circuit.values if trainable}

    @property
    def precision(self) -> Precision:
        return self._precision

    @property
    def devices(self) -> list[Device]:
        """The devices of the latest call, or the choice so far, each with its reason."""
        return parse_devices(self._native.devices())

    @property
    def stats(self) -> Stats | None:
        """The method, the counters and the times of the latest call, if there has been one."""
        latest = json.loads(self._native.stats())
        return None if latest is None else Stats(latest[0], **latest[2], method_reason=latest[1])

    def draw(self, width: int = 100) -> str:
        """A picture of the circuit in text, folded at `width` characters. A notebook shows it as SVG."""
        return draw(self._circuit, width)

    def _drawn(self) -> _native.Circuit:
        return self._circuit

    @_on_all_ranks
    def expect(self, values: Values | None = None, *, wrt: Iterable[str] | None = None) -> Floats:
        """The circuit's outputs, shaped (batch..., outputs).

        `wrt` announces a `vjp` or `jacobian` of the same values and names, which then needs no forward run.
        """
        return self._native.value(_arrays(values), "outputs", (), _names(wrt))[0]

    @_on_all_ranks
    def estimate(self, values: Values | None = None, seed: int | None = None) -> Estimate:
        """The outputs with their standard errors. It takes trajectories if exact ones are out of reach."""
        return _estimate(*self._native.estimate(_arrays(values), None, _seed(seed)))

    @_on_all_ranks
    def vjp(
        self, values: Values | None, cotangent: ArrayLike, *, wrt: Iterable[str] | None = None
    ) -> dict[str, Floats]:
        """The gradient of `sum(cotangent * expect(values))` for each value, or those named in `wrt`.

        Each has the shape of the value that was passed.
        """
        weights = real_array("the cotangent", cotangent)
        return self._native.pull_back(_arrays(values), "outputs", (), weights, _names(wrt))

    @_on_all_ranks
    def jvp(self, values: Values | None, tangents: Values) -> Floats:
        """The derivative of the outputs along the tangents, shaped like the outputs.

        Each tangent has the name and the shape of the value that it moves. The other values stay as they are.
        """
        arrays, direction = self._with_tangents(values, tangents)
        return self._native.value(arrays, "outputs", [direction], None)[0]

    @_on_all_ranks
    def hvp(
        self,
        values: Values | None,
        cotangent: ArrayLike,
        tangents: Values,
        *,
        wrt: Iterable[str] | None = None,
    ) -> dict[str, Floats]:
        """The derivative of `vjp` along the tangents: the Hessian of its weighted sum, times the tangents."""
        arrays, direction = self._with_tangents(values, tangents)
        names = [name for name, _, _ in self._circuit.values] if wrt is None else _names(wrt)
        return self._native.pull_back(
            arrays, "outputs", [direction], real_array("the cotangent", cotangent), names
        )

    def _with_tangents(
        self, values: Values | None, tangents: Values
    ) -> tuple[dict[str, Floats], list[tuple[str, str]]]:
        moved = _arrays(tangents)
        direction = [(name, f"the tangent of {name}") for name in moved]
        return _arrays(values) | {tangent: moved[name] for name, tangent in direction}, direction

    @_on_all_ranks
    def metric_tensor(self, values: Values | None = None, wrt: str | None = None) -> Floats:
        """The Fubini-Study metric of the final state by the elements of one value, shaped (batch..., size,
        size).

        `wrt` names that value. It may be left out if the circuit has only one param.
        """
        if wrt is None and len(self.params) != 1:
            raise InputError(f"`wrt` must name one of the values {[*self.inputs, *self.params]}")
        return self._native.metric_tensor(
            _arrays(values), next(iter(self.params)) if wrt is None else _name(wrt)
        )

    @_on_all_ranks
    def jacobian(
        self, values: Values | None = None, *, wrt: Iterable[str] | None = None
    ) -> dict[str, Floats]:
        """The gradient of every output, shaped (batch..., outputs, declared shape...)."""
        return self._native.jacobian(_arrays(values), _names(wrt))

    @_on_all_ranks
    def probabilities(self, values: Values | None = None, qubits: Sequence[int] | None = None) -> Floats:
        """The distribution of `qubits`, or of all, shaped (batch..., 2^n). The first is least significant."""
        return self._native.probabilities(_arrays(values), self._chosen(qubits))

    @_on_all_ranks
    def estimate_probabilities(
        self, values: Values | None = None, qubits: Sequence[int] | None = None, seed: int | None = None
    ) -> Estimate:
        """As `estimate`, for the distribution that `probabilities` gives."""
        return _estimate(*self._native.estimate(_arrays(values), self._chosen(qubits), _seed(seed)))

    @_on_all_ranks
    def density_matrix(
        self, values: Values | None = None, qubits: Sequence[int] | None = None
    ) -> NDArray[np.complexfloating[Any, Any]]:
        """The state of `qubits`, or of all, shaped (batch..., 2^n, 2^n). The first is least significant."""
        return self._native.value(_arrays(values), self._chosen(qubits), (), None)[0]

    def _chosen(self, qubits: Sequence[int] | None) -> list[int]:
        chosen = range(self.qubits) if qubits is None else np.atleast_1d(qubits).tolist()
        return [whole_number("qubits", qubit, 0) for qubit in chosen]

    @_on_all_ranks
    def state(self, values: Values | None = None) -> NDArray[np.complexfloating[Any, Any]]:
        """The amplitudes, shaped (batch..., 2^qubits). Qubit i is bit i of the index."""
        return self._native.value(_arrays(values), "state", (), None)[0]

    @_on_all_ranks
    def top(self, values: Values | None = None, count: int = 8) -> Any:
        """The `count` likeliest bit strings with their probabilities: a dict, in nested lists for a batch."""
        batch, rows = self._native.top(_arrays(values), whole_number("count", count, 1))
        return _nested(Likeliest, rows, batch)

    @_on_all_ranks
    def sample(self, values: Values | None = None, shots: int = 1024, seed: int | None = None) -> Any:
        """How often each bit string came up: a dict, in nested lists for a batch.

        The strings hold the classical registers, or all qubits if the circuit measures nothing.
        """
        batch, rows = self._native.counts(_arrays(values), whole_number("shots", shots, 1), _seed(seed))
        return _nested(Counts, rows, batch)

    @_on_all_ranks
    def sample_bits(
        self, values: Values | None = None, shots: int = 1024, seed: int | None = None
    ) -> NDArray[np.uint8]:
        """Each shot's bits, shaped (batch..., shots, bits), with the registers in declaration order."""
        return self._native.shots(_arrays(values), whole_number("shots", shots, 1), _seed(seed), False)[0]

    @_on_all_ranks
    def profile(
        self, values: Values | None = None, *, gradient: bool = False, shots: int | None = None
    ) -> Profile:
        """Runs once and times each step: of `sample` if `shots` is given or the circuit has no outputs,
        else of `expect`, with a `vjp` if `gradient` is set."""
        if shots is None and not self.outputs and not gradient:
            shots = 1024
        count = None if shots is None else whole_number("shots", shots, 1)
        data, table, trace = self._native.profile(_arrays(values), gradient, count)
        return Profile(json.loads(data), table, trace, self._circuit.files)


def _estimate(found: Floats, errors: Floats | None) -> Estimate:
    return Estimate(found, np.zeros_like(found) if errors is None else errors)


def _arrays(values: Values | None) -> dict[str, Floats]:
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise InputError(f"values come in a dict, by name, such as {{'x': x}}; got {type(values).__name__}")
    arrays = {}
    vectors: dict[str, dict[Any, Floats]] = {}
    for key, value in values.items():
        name = _name(key)
        array = real_array(f"`{name}`", value)
        if not isinstance(key, str) and is_qiskit(key, "circuit.ParameterVectorElement"):
            vectors.setdefault(key.vector.name, {})[key] = array
        else:
            arrays[name] = array
    for name, elements in vectors.items():
        if name in arrays:
            raise InputError(f"`{name}` is given both whole and by element")
        arrays[name] = _joined(elements)
    return arrays


def _joined(elements: Mapping[Any, Floats]) -> Floats:
    """The value of a Qiskit parameter vector, from those of its elements."""
    vector = next(iter(elements)).vector
    if missing := [element for element in vector if element not in elements]:
        raise InputError(f"`{missing[0]}` has no value: give every element of `{vector.name}`")
    try:
        columns = np.broadcast_arrays(*(elements[element] for element in vector))
    except ValueError:
        raise InputError(f"the batch axes of the elements of `{vector.name}` do not broadcast") from None
    return np.ascontiguousarray(np.stack(columns, axis=-1))


def _name(key: Any) -> str:
    """Qiskit's parameters and parameter vectors serve as their own names."""
    return str(getattr(key, "name", key))


def _names(names: Iterable[Any] | None) -> list[str] | None:
    if names is None:
        return None
    is_single = isinstance(names, str) or hasattr(names, "name")
    return [_name(names)] if is_single else [_name(name) for name in names]


def _seed(seed: int | None) -> int | None:
    return None if seed is None else whole_number("seed", seed, 0)


def _nested(kind: type, rows: list[Any], batch: Sequence[int]) -> Any:
    # In place, so that only one dict at a time is held twice.
    for place, row in enumerate(rows):
        rows[place] = kind(row)
    return np.fromiter(rows, dtype=object, count=len(rows)).reshape(batch).tolist()
