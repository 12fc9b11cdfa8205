"""Runs a tape with shots. Mid-circuit measurements stay in the circuit, where qcc branches the shots."""

import copy
import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray
from pennylane.measurements import (
    ClassicalShadowMP,
    CountsMP,
    ExpectationMP,
    ProbabilityMP,
    SampleMP,
    ShadowExpvalMP,
    VarianceMP,
)
from pennylane.ops.qubit.observables import BasisStateProjector
from pennylane.tape import QuantumScript

from .._circuit import Circuit
from .._program import Program
from ._columns import Columns
from ._data import to_numpy
from ._decomposition import native_gates
from ._exact import Compiler, ExactRun
from ._expressions import identity, on_outcomes, sources, values_of
from ._observables import diagonalizable, real_weight, summands
from ._operations import Translator, is_mixed, parameters
from ._outcomes import possible_values
from ._stand_ins import SampledOutcomes

SHADOWS = (ClassicalShadowMP, ShadowExpvalMP)

# What PennyLane puts in place of a discarded shot where JAX needs a fixed shape.
_DISCARDED = np.iinfo(np.int32).min

# PennyLane lists every eigenvalue of an observable, and copies the state for each shot of a shadow.
_WIDEST_OBSERVABLE = 12
_WIDEST_SHADOW = 20

# The angles of a `Rot` that turns the eigenbasis of X, Y or Z into that of Z.
_TO_PAULI_BASES = -np.pi / 2 * np.array([[0, 1, 0], [1, 1, 0], [0, 0, 0]])


@dataclasses.dataclass(frozen=True)
class _Outcome:
    """Stands for the wire of a mid-circuit measurement, whose real wire may since have changed."""

    identifier: Any


class _Basis:
    """A choice of basis for some wires. The measurements that agree with it share their shots."""

    def __init__(self) -> None:
        self.changes: dict[Hashable, list[Any]] = {}
        self.gates: list[Any] = []
        self.labels: list[Hashable] = []
        self.bins: list[tuple[NDArray[np.int64], NDArray[np.bool_] | None]] = []
        """For each entry of the shot vector: a column of bits for each label, and which shots count."""

    def admit(self, wires: Sequence[Hashable], gates: Sequence[Any]) -> bool:
        changes: dict[Hashable, list[Any]] = {wire: [] for wire in wires}
        for gate in gates:
            for wire in gate.wires:
                changes[wire].append(object() if gate.data or len(gate.wires) > 1 else gate.name)
        if any(self.changes.get(wire, change) != change for wire, change in changes.items()):
            return False
        self.gates += [gate for gate in gates if not any(wire in self.changes for wire in gate.wires)]
        self.changes.update(changes)
        return True


@dataclasses.dataclass
class _Sampler:
    program: Program
    values: dict[str, NDArray[Any]]
    places: dict[Hashable, int]
    """The bit of each wire and of each `_Outcome`."""
    wanted: dict[int, int]
    """As in `Translator`."""
    rng: np.random.Generator

    def draw(self, shots: int) -> NDArray[np.uint8]:
        return self.program.sample_bits(self.values, shots, int(self.rng.integers(2**63)))

    def counted(self, bits: NDArray[np.uint8]) -> NDArray[np.bool_]:
        wanted = self.wanted
        return np.all(bits[:, list(wanted)] == list(wanted.values()), axis=-1)  # type: ignore[no-any-return]


class ShotRun:
    def __init__(
        self,
        tape: QuantumScript,
        wires: Sequence[Hashable],
        compiler: Compiler,
        rng: np.random.Generator,
        postselect_mode: str | None,
    ) -> None:
        self._tape = tape
        self._wires = wires
        self._compiler = compiler
        self._rng = rng
        self._postselect_mode = postselect_mode
        self._bases: list[_Basis] = []

    def results(self) -> Any:
        with qml.QueuingManager.stop_recording():
            plans = [self._plan(measurement) for measurement in self._tape.measurements]
            for basis in self._bases:
                self._draw(basis)
            columns = [
                self._shadows(measurement) if isinstance(measurement, SHADOWS) else self._read(plan)
                for measurement, plan in zip(self._tape.measurements, plans, strict=True)
            ]
        rows = tuple(row[0] if len(row) == 1 else row for row in zip(*columns, strict=True))
        return rows if self._tape.shots.has_partitioned_shots else rows[0]

    def _plan(self, measurement: Any) -> list[tuple[float | None, Any, _Basis]]:
        """The measurements to take, each with its basis and, if their results are summed, its weight."""
        if isinstance(measurement, SHADOWS):
            return []
        if type(measurement) is SampledOutcomes:
            return [(None, measurement, self._basis([], []))]
        parts: list[tuple[float | None, Any]] = [(None, measurement)]
        if type(measurement) is ExpectationMP and measurement.obs is not None:
            terms = summands(measurement.obs)
            parts = [(real_weight(weight), ExpectationMP(diagonalizable(op))) for weight, op in terms]
        elif (
            type(measurement) is not ProbabilityMP
            and measurement.obs is not None
            and not _wide_letters(measurement)
        ):
            part = copy.copy(measurement)
            part.obs = diagonalizable(measurement.obs)
            parts = [(None, part)]
        return [
            (weight, part, self._basis(part.wires or self._wires, _to_eigenbasis(part)))
            for weight, part in parts
        ]

    def _basis(self, wires: Sequence[Hashable], gates: Sequence[Any]) -> _Basis:
        for basis in self._bases:
            if basis.admit(wires, gates):
                return basis
        self._bases.append(_Basis())
        return self._basis(wires, gates)

    def _sampler(self, gates: Sequence[Any], wires: Iterable[Hashable], discards: bool) -> _Sampler:
        """Measures `wires` after the tape's operations and these gates."""
        operations = [*self._tape.operations, *native_gates(gates)]
        outcomes = [each for each in self._tape.measurements if type(each) is SampledOutcomes]

        columns = Columns(parameters(operations))

        def translate(abridged: bool) -> tuple[Circuit, Translator, Sequence[int]]:
            circuit = Circuit(max(len(self._wires), 1))
            operands = columns.operands(circuit, abridged)
            translator = Translator(circuit, self._wires, operations, operands, outcomes, discards)
            translator.advance()
            return circuit, translator, translator.measure(translator.qubits(wires))

        circuit, translator, final_bits = translate(True)
        program = self._compiler(circuit, (lambda: translate(False)[0]) if columns.has_states else None)
        places: dict[Hashable, int] = {_Outcome(name): bit for name, bit in translator.reported.items()}
        places |= zip(wires, final_bits, strict=True)
        return _Sampler(program, columns.values, places, translator.wanted, self._rng)

    def _draw(self, basis: _Basis) -> None:
        sampler = self._sampler(basis.gates, basis.changes, discards=self._postselect_mode != "fill-shots")
        bits, places = sampler.draw(self._tape.shots.total_shots), sampler.places
        if sampler.wanted and not sampler.counted(bits).any():
            # This fails if the outcome is impossible, and not only rare.
            self._sampler([], (), discards=False).draw(1)
        basis.labels = list(places)
        for start, end in self._tape.shots.bins():
            shots = bits[..., start:end, :]
            counted = sampler.counted(shots) if sampler.wanted else None
            basis.bins.append((shots[..., list(places.values())].astype(np.int64), counted))

    def _read(self, plan: list[tuple[float | None, Any, _Basis]]) -> list[Any]:
        def read(entry: int) -> Any:
            if not plan:
                return np.zeros(self._tape.batch_size or ())[()]
            found = [(weight, self._process(part, basis, entry)) for weight, part, basis in plan]
            return found[0][1] if found[0][0] is None else sum(weight * value for weight, value in found)

        return [read(entry) for entry in range(self._tape.shots.num_copies)]

    def _process(self, measurement: Any, basis: _Basis, entry: int) -> Any:
        bits, counted = basis.bins[entry]
        asked = measurement.asked if type(measurement) is SampledOutcomes else measurement
        if counted is None:
            result = _statistic(measurement, bits, basis.labels)
            if bits.ndim == 3 and isinstance(asked, ExpectationMP | VarianceMP | ProbabilityMP):
                # PennyLane squeezes a batch of one away, and gives one number for the identity.
                return np.broadcast_to(result, (len(bits), *measurement.shape(None, bits.shape[-1]))).copy()
            return result
        if isinstance(asked, SampleMP) and self._postselect_mode == "pad-invalid-samples":
            samples = _statistic(measurement, bits, basis.labels)
            return np.where(counted.reshape(-1, *[1] * (samples.ndim - 1)), samples, _DISCARDED)
        if not counted.any() and isinstance(asked, ExpectationMP | VarianceMP | ProbabilityMP):
            return np.full(measurement.shape(None, bits.shape[-1]), np.nan)[()]
        return _statistic(measurement, bits[counted], basis.labels)

    def _shadows(self, measurement: Any) -> list[Any]:
        operations = self._tape.operations
        if is_mixed(operations) or len(self._wires) > _WIDEST_SHADOW:
            return [self._sampled_shadow(measurement, shots) for shots in self._tape.shots]
        state = ExactRun(QuantumScript(operations), self._wires, self._compiler).state()
        state = state.astype(np.complex128).reshape([2] * len(self._wires))
        wires = qml.wires.Wires(self._wires)
        return [
            measurement.process_state_with_shots(state, wires, shots, self._rng) for shots in self._tape.shots
        ]

    def _sampled_shadow(self, measurement: Any, shots: int) -> Any:
        """For a final state that is mixed or large. Each choice of bases is one sample of a batch."""
        wires = measurement.wires
        recipes = np.random.RandomState(measurement.seed).randint(0, 3, size=(shots, len(wires)))
        distinct, rows, counts = np.unique(recipes, axis=0, return_inverse=True, return_counts=True)
        angles = _TO_PAULI_BASES[distinct]
        gates = [qml.Rot(*angles[:, place].T, wire) for place, wire in enumerate(wires)]
        sampler = self._sampler(gates, wires, discards=False)
        bits = np.empty_like(recipes)
        drawn = sampler.draw(int(counts.max()))[np.arange(counts.max()) < counts[:, None]]
        bits[np.argsort(rows.ravel(), kind="stable")] = drawn[:, [sampler.places[wire] for wire in wires]]
        if isinstance(measurement, ClassicalShadowMP):
            return np.stack([bits, recipes]).astype(np.int8)
        return qml.ClassicalShadow(bits, recipes, wire_map=wires.tolist()).expval(
            measurement.H, measurement.k
        )


def _is_wide(measurement: Any) -> bool:
    """Whether it reads a wide observable's value in each shot, and needs no list of the others."""
    if type(measurement) not in (ExpectationMP, VarianceMP, SampleMP, CountsMP) or measurement.obs is None:
        return False
    return len(measurement.wires) > _WIDEST_OBSERVABLE and not getattr(measurement, "all_outcomes", False)


def _wide_letters(measurement: Any) -> dict[Hashable, str]:
    """The letter of each wire in a wide Pauli sum, if its words agree in them all."""
    if not _is_wide(measurement):
        return {}
    letters = [pair for word in measurement.obs.pauli_rep or () for pair in word.items()]
    return dict(letters) if len(dict(letters)) == len(set(letters)) else {}


def _to_eigenbasis(measurement: Any) -> list[Any]:
    if letters := _wide_letters(measurement):
        return [
            gate
            for wire, letter in letters.items()
            for gate in getattr(qml, letter)(wire).diagonalizing_gates()
        ]
    return measurement.diagonalizing_gates()  # type: ignore[no-any-return]


def _statistic(measurement: Any, bits: NDArray[np.int64], labels: Sequence[Hashable]) -> Any:
    """`bits` has a row for each shot, perhaps after a batch axis, and a column for each label."""
    if type(measurement) is SampledOutcomes:
        return _of_outcomes(measurement.asked, bits, labels)
    column = {label: place for place, label in enumerate(labels)}
    if type(measurement.obs) is BasisStateProjector and _is_wide(measurement):
        found = bits[..., [column[wire] for wire in measurement.wires]]
        return _of_values(measurement, np.all(found == to_numpy(measurement.obs.data[0]), axis=-1) * 1.0)
    if not _wide_letters(measurement):
        return measurement.process_samples(bits, qml.wires.Wires(labels))
    values = sum(
        real_weight(weight) * (-1) ** bits[..., [column[wire] for wire in word]].sum(axis=-1)
        for word, weight in measurement.obs.pauli_rep.items()
    )
    return _of_values(measurement, np.asarray(values))


def _of_outcomes(measurement: Any, bits: NDArray[np.int64], labels: Sequence[Hashable]) -> Any:
    outcomes = {
        label.identifier: bits[..., place].ravel()
        for place, label in enumerate(labels)
        if type(label) is _Outcome
    }
    if type(measurement) is ProbabilityMP:
        columns = [outcomes[identity(each)] for each in sources(measurement)]
    else:
        columns = [on_outcomes(value, outcomes).array() for value in values_of(measurement)]
        if not isinstance(measurement.mv, list):
            return _of_values(measurement, columns[0].reshape(bits.shape[:-1]))
    # A list of outcomes is read as a list of wires is.
    on_wires = copy.copy(measurement)
    on_wires.mv, on_wires._wires = None, qml.wires.Wires(range(len(columns)))
    samples = np.stack(columns, axis=-1).reshape(*bits.shape[:-1], len(columns))
    return on_wires.process_samples(samples, on_wires.wires)


def _of_values(measurement: Any, values: NDArray[Any]) -> Any:
    """From the value of an observable or an expression in each shot."""
    if type(measurement) is SampleMP:
        return values if measurement._dtype is None else values.astype(measurement._dtype)
    if type(measurement) is not CountsMP:
        return (np.mean if type(measurement) is ExpectationMP else np.var)(values, axis=-1)
    if values.ndim > 1:
        return [_of_values(measurement, row) for row in values]
    zeros = dict.fromkeys(possible_values(measurement.mv) if measurement.all_outcomes else (), 0)
    counts = zeros | dict(zip(*np.unique(values, return_counts=True), strict=True))
    return {value: np.int64(counts[value]) for value in sorted(counts)}
