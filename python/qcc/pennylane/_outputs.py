"""Translates an exact tape, and knows where its results are among the circuit's outputs."""

import functools
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.measurements import DensityMatrixMP, ExpectationMP, ProbabilityMP, VarianceMP
from pennylane.ops.qubit.observables import StateVectorProjector
from pennylane.tape import QuantumScript

from .._circuit import Circuit
from .._native import Observable
from .._program import Floats
from ._data import AMPLITUDES, Operands, Parameter, to_numpy
from ._measurements import AS_OUTPUTS, LOCAL, is_weighted
from ._observables import summands, to_diagonal, to_observable
from ._operations import Translator, postselects
from ._stand_ins import NativeSnapshot

# Up to here, eigenvalues become an observable, whose expectation is an output as it is.
_WIDEST_DIAGONAL = 8


class Outputs:
    """A circuit's first outputs are the snapshots. A variance takes two, and wide eigenvalues a
    distribution."""

    def __init__(self, tape: QuantumScript, wires: Sequence[Hashable], weighs: bool = False) -> None:
        """If it `weighs`, the weights of observables may be among the circuit's values."""
        self._measurements = measurements = tape.measurements
        self._wires = wires
        snapshots = [entry for entry in enumerate(measurements) if type(entry[1]) is NativeSnapshot]
        self._snapshots = sorted(snapshots, key=lambda entry: entry[1].position)
        self._finals = [
            (at, each)
            for at, each in enumerate(measurements)
            if type(each) in (ProbabilityMP, ExpectationMP, VarianceMP)
        ]
        self._sums = (
            {at: _real_summands(each.obs) for at, each in self._finals if is_weighted(each)} if weighs else {}
        )
        self.parameters: list[Parameter] = []
        """They follow those of the operations."""
        for at, each in self._finals:
            self.parameters += (
                [(each.obs.data[0], AMPLITUDES)]
                if _is_overlap(each)
                else [(weight, 0) for weight, _ in self._sums.get(at, ())]
            )
        self.places: list[int | slice | None] = [None] * len(measurements)
        """The outputs that each measurement takes, or None if it needs the state."""
        self.width = 0
        self.unconditional = 0
        """How many outputs come before any postselection."""
        first = next((at for at, op in enumerate(tape.operations) if postselects(op)), math.inf)
        for index, measurement in [*self._snapshots, *self._finals]:
            start, length = self.width, self._length(measurement)
            self.width += length or 1
            self.places[index] = slice(start, self.width) if length else start
            if getattr(measurement, "position", len(tape.operations)) <= first:
                self.unconditional = self.width

    def results(self, outputs: Any) -> list[Any]:
        """Of the measurements that have a place. The outputs may be any framework's."""
        placed = (each for each in zip(self._measurements, self.places, strict=True) if each[1] is not None)
        found = [_result(measurement, outputs[..., place]) for measurement, place in placed]
        return [each[()] for each in found] if type(outputs) is np.ndarray else found

    def fill(
        self, circuit: Circuit, operations: Sequence[Any], operands: Operands, has_model: bool = False
    ) -> None:
        translator = Translator(
            circuit,
            self._wires,
            operations,
            operands,
            [snapshot for _, snapshot in self._snapshots],
            has_model=has_model,
            coherent=(wire for each in self._measurements for wire in _coherent_wires(each, self._wires)),
        )
        for _, snapshot in self._snapshots:
            translator.advance(snapshot.position)
            _add_snapshot(circuit, translator, snapshot)
        translator.advance()
        for at, measurement in self._finals:
            if type(measurement) is ProbabilityMP or _takes_distribution(measurement):
                circuit.probs(translator.qubits(measurement.wires or self._wires)[::-1])
            elif at in self._sums:
                terms = [to_observable(operator, translator.qubit) for _, operator in self._sums[at]]
                circuit.expect([(translator.operand()[0], term) for term in terms])
            elif _is_overlap(measurement):
                real, imaginary = translator.operand()
                circuit.overlap(real, translator.qubits(measurement.wires)[::-1], imaginary)
            else:
                for observable in _moments(translator, measurement):
                    circuit.expect(observable)

    def _length(self, measurement: Any) -> int | None:
        """None for a lone number."""
        if type(measurement) is NativeSnapshot:
            return math.prod(shape) if (shape := measurement.shape()) else None
        if type(measurement) is ProbabilityMP or _takes_distribution(measurement):
            return 1 << len(measurement.wires or self._wires)
        return 2 if type(measurement) is VarianceMP else None


@qml.QueuingManager.stop_recording()
def _real_summands(observable: Any) -> list[tuple[Any, Any]]:
    return [
        (weight.real if isinstance(weight, complex) else weight, each)
        for weight, each in summands(observable)
    ]


def _is_overlap(measurement: Any) -> bool:
    return type(measurement) is ExpectationMP and type(measurement.obs) is StateVectorProjector


def _takes_distribution(measurement: Any) -> bool:
    kind = type(measurement)
    is_wide = kind is ExpectationMP and measurement.obs is None and len(measurement.wires) > _WIDEST_DIAGONAL
    return is_wide or (kind is VarianceMP and measurement.obs is None)


def _result(measurement: Any, own: Any) -> Any:
    if _takes_distribution(measurement):
        values = _real(measurement.eigvals())
        values = (
            values if type(own) is np.ndarray else qml.math.cast_like(qml.math.convert_like(values, own), own)
        )
        return own @ values if type(measurement) is ExpectationMP else own @ values**2 - (own @ values) ** 2
    return own[..., 1] - own[..., 0] ** 2 if type(measurement) is VarianceMP else own


def _add_snapshot(circuit: Circuit, translator: Translator, snapshot: NativeSnapshot) -> None:
    asked = snapshot.asked
    if asked.mv is not None:
        with translator.loaded(snapshot) as (qubits, values):
            if type(asked) is ProbabilityMP:
                circuit.snapshot_probs(qubits)
            else:
                for power in _powers(asked):
                    circuit.snapshot_expect(to_diagonal(_real(values) ** power, qubits))
    elif type(asked) is ProbabilityMP:
        circuit.snapshot_probs(translator.qubits(asked.wires)[::-1])
    else:
        is_matrix = type(asked) is DensityMatrixMP
        for observable in (
            _pauli_words(tuple(translator.qubits(asked.wires))) if is_matrix else _moments(translator, asked)
        ):
            circuit.snapshot_expect(observable)


def _powers(measurement: Any) -> tuple[int, ...]:
    return (1, 2) if type(measurement) is VarianceMP else (1,)


def _moments(translator: Translator, measurement: Any) -> list[Observable]:
    """The observable, and for a variance its square."""
    if measurement.obs is None:
        qubits = translator.qubits(measurement.wires)[::-1]
        return [to_diagonal(_real(measurement.eigvals()) ** power, qubits) for power in _powers(measurement)]
    observable = to_observable(measurement.obs, translator.qubit)
    return [observable if power == 1 else observable.times(observable) for power in _powers(measurement)]


@functools.lru_cache(maxsize=16)
def _pauli_words(qubits: tuple[int, ...]) -> list[Observable]:
    words = itertools.product("IXYZ", repeat=len(qubits))
    return [Observable([(1.0, "".join(word), list(qubits))]) for word in words]


def _real(values: Any) -> Floats:
    return to_numpy(values).real.astype(np.float64)


def _coherent_wires(measurement: Any, wires: Sequence[Hashable]) -> Iterator[Hashable]:
    """Those of which the final measurement may read more than the bit."""
    if type(measurement) not in AS_OUTPUTS:
        yield from measurement.wires if type(measurement) in LOCAL else wires
    elif measurement.obs is not None:
        if (words := measurement.obs.pauli_rep) is None:
            yield from measurement.wires
        else:
            yield from (wire for word in words for wire, letter in word.items() if letter != "Z")
