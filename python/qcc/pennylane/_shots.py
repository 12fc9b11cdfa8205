"""Runs a tape with shots. Mid-circuit measurements stay in the circuit, where qcc branches the shots."""

import copy
import dataclasses
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray
from pennylane.exceptions import DeviceError
from pennylane.measurements import (
    ClassicalShadowMP,
    ExpectationMP,
    ProbabilityMP,
    SampleMP,
    ShadowExpvalMP,
    VarianceMP,
)
from pennylane.ops import MidMeasure
from pennylane.ops.qubit.observables import BasisStateProjector
from pennylane.tape import QuantumScript

from .._circuit import Circuit
from .._program import Program
from ._channels import is_noisy
from ._data import Columns
from ._decomposition import native_gates
from ._exact import Compiler, ExactRun
from ._observables import diagonalizable, real_weight, summands
from ._operations import Translator, parameters

SHADOWS = (ClassicalShadowMP, ShadowExpvalMP)

# What PennyLane puts in place of a discarded shot where JAX needs a fixed shape.
_DISCARDED = np.iinfo(np.int32).min
_MOST_DRAWS_TO_FILL = 10**8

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
    postselected: dict[int, int]
    rng: np.random.Generator

    def draw(self, shots: int) -> NDArray[np.uint8]:
        return self.program.sample_bits(self.values, shots, int(self.rng.integers(2**63)))

    def counted(self, bits: NDArray[np.uint8]) -> NDArray[np.bool_]:
        wanted = self.postselected
        return np.all(bits[:, list(wanted)] == list(wanted.values()), axis=-1)  # type: ignore[no-any-return]

    def fill(self, shots: Sequence[int]) -> list[NDArray[np.uint8]]:
        """For each sample of the batch, or for the only one, so many shots that postselection keeps."""
        kept: list[list[NDArray[np.uint8]]] = [[] for _ in shots]
        drawn, lacking = 0, np.array(shots)
        while lacking.max() > 0:
            if drawn * len(shots) > _MOST_DRAWS_TO_FILL:
                found = sum(map(len, kept[lacking.argmax()]))
                raise DeviceError(f"only {found} of {drawn} shots had the postselected outcome")
            more = max(min(drawn, 10**7 // len(shots)), *shots)
            for row, bits in enumerate(self.draw(more).reshape(len(shots), more, -1)):
                kept[row].append(bits[self.counted(bits)][: lacking[row]])
                lacking[row] -= len(kept[row][-1])
            drawn += more
        return list(map(np.concatenate, kept))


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
        if measurement.mv is not None:
            values = measurement.mv if isinstance(measurement.mv, list) else [measurement.mv]
            # Once measurements have been deferred, their outcomes are read from wires at the end.
            taken = {op.meas_uid for op in self._tape.operations if type(op) is MidMeasure}
            deferred = [m.wires[0] for value in values for m in value.measurements if m.meas_uid not in taken]
            return [(None, _on_outcomes(measurement, taken), self._basis(deferred, []))]
        parts: list[tuple[float | None, Any]] = [(None, measurement)]
        if type(measurement) is ExpectationMP and measurement.obs is not None:
            terms = summands(measurement.obs)
            parts = [(real_weight(weight), ExpectationMP(diagonalizable(op))) for weight, op in terms]
        elif type(measurement) is not ProbabilityMP and measurement.obs is not None:
            part = copy.copy(measurement)
            part.obs = diagonalizable(measurement.obs)
            parts = [(None, part)]
        return [
            (weight, part, self._basis(part.wires or self._wires, part.diagonalizing_gates()))
            for weight, part in parts
        ]

    def _basis(self, wires: Sequence[Hashable], gates: Sequence[Any]) -> _Basis:
        for basis in self._bases:
            if basis.admit(wires, gates):
                return basis
        self._bases.append(_Basis())
        return self._basis(wires, gates)

    def _sampler(self, gates: Sequence[Any], wires: Iterable[Hashable]) -> _Sampler:
        """Measures `wires` after the tape's operations and these gates."""
        operations = [*self._tape.operations, *native_gates(gates)]

        def translate(abridged: bool) -> tuple[Circuit, Columns, Translator, Sequence[int]]:
            circuit = Circuit(max(len(self._wires), 1))
            columns = Columns(circuit, parameters(operations), (), abridged)
            translator = Translator(circuit, self._wires, columns.operands)
            translator.extend(operations)
            return circuit, columns, translator, translator.measure(translator.qubits(wires))

        circuit, columns, translator, final_bits = translate(True)
        program = self._compiler(circuit, (lambda: translate(False)[0]) if columns.is_abridged else None)
        places: dict[Hashable, int] = {_Outcome(name): bit for name, bit in translator.bit_of.items()}
        places |= zip(wires, final_bits, strict=True)
        return _Sampler(program, columns.values, places, translator.postselected, self._rng)

    def _draw(self, basis: _Basis) -> None:
        sampler, total = self._sampler(basis.gates, basis.changes), self._tape.shots.total_shots
        fills = sampler.postselected and self._postselect_mode == "fill-shots"
        bits, places = sampler.fill([total])[0] if fills else sampler.draw(total), sampler.places
        basis.labels = list(places)
        for start, end in self._tape.shots.bins():
            shots = bits[..., start:end, :]
            counted = sampler.counted(shots) if sampler.postselected else None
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
        labels = qml.wires.Wires(basis.labels)
        if counted is None:
            result = measurement.process_samples(bits, labels)
            if bits.ndim == 3 and isinstance(measurement, ExpectationMP | VarianceMP | ProbabilityMP):
                # PennyLane squeezes a batch of one away, and gives one number for the identity.
                return np.broadcast_to(result, (len(bits), *measurement.shape(None, len(labels)))).copy()
            return result
        if isinstance(measurement, SampleMP) and self._postselect_mode == "pad-invalid-samples":
            samples = measurement.process_samples(bits, labels)
            return np.where(counted.reshape(-1, *[1] * (samples.ndim - 1)), samples, _DISCARDED)
        if not counted.any() and isinstance(measurement, ExpectationMP | VarianceMP | ProbabilityMP):
            return np.full(measurement.shape(None, len(labels)), np.nan)[()]
        return measurement.process_samples(bits[counted], labels)

    def _shadows(self, measurement: Any) -> list[Any]:
        operations = self._tape.operations
        if is_noisy(operations) or any(type(op) in (MidMeasure, BasisStateProjector) for op in operations):
            return [self._sampled_shadow(measurement, shots) for shots in self._tape.shots]
        state = ExactRun(QuantumScript(operations), self._wires, self._compiler).state()
        state = state.astype(np.complex128).reshape([2] * len(self._wires))
        wires = qml.wires.Wires(self._wires)
        return [
            measurement.process_state_with_shots(state, wires, shots, self._rng) for shots in self._tape.shots
        ]

    def _sampled_shadow(self, measurement: Any, shots: int) -> Any:
        """For a circuit with no single final state. Each choice of bases is one sample of a batch."""
        wires = measurement.wires
        recipes = np.random.RandomState(measurement.seed).randint(0, 3, size=(shots, len(wires)))
        distinct, rows, counts = np.unique(recipes, axis=0, return_inverse=True, return_counts=True)
        angles = _TO_PAULI_BASES[distinct]
        gates = [qml.Rot(*angles[:, place].T, wire) for place, wire in enumerate(wires)]
        sampler = self._sampler(gates, wires)
        bits = np.empty_like(recipes)
        drawn = np.concatenate(sampler.fill(counts.tolist()))
        bits[np.argsort(rows.ravel(), kind="stable")] = drawn[:, [sampler.places[wire] for wire in wires]]
        if isinstance(measurement, ClassicalShadowMP):
            return np.stack([bits, recipes]).astype(np.int8)
        return qml.ClassicalShadow(bits, recipes, wire_map=wires.tolist()).expval(
            measurement.H, measurement.k
        )


def _on_outcomes(measurement: Any, taken: Collection[Any]) -> Any:
    def relabelled(value: Any) -> Any:
        outcomes = [
            each.map_wires({each.wires[0]: _Outcome(each.meas_uid)}) if each.meas_uid in taken else each
            for each in value.measurements
        ]
        return qml.ops.MeasurementValue(outcomes, value.processing_fn if value.has_processing else None)

    moved = copy.copy(measurement)
    moved.mv = list(map(relabelled, moved.mv)) if isinstance(moved.mv, list) else relabelled(moved.mv)
    return moved
