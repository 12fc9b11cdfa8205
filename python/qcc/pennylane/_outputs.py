"""Translates an exact tape, and knows where its results are among the circuit's outputs."""

import functools
import itertools
import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from pennylane.measurements import DensityMatrixMP, ExpectationMP, ProbabilityMP, VarianceMP
from pennylane.tape import QuantumScript

from .._circuit import Circuit
from .._native import Observable, Statistics
from .._program import Floats
from ._data import Operands, to_numpy
from ._measurements import DIFFERENTIABLE, LOCAL
from ._observables import to_diagonal, to_observable
from ._operations import Translator
from ._stand_ins import NativeSnapshot

# Up to here, eigenvalues become an observable, whose expectation is an output as it is.
_WIDEST_DIAGONAL = 8


class Outputs:
    """Fills the circuit. Its first outputs are the snapshots, and the others feed the final statistics."""

    def __init__(
        self,
        circuit: Circuit,
        tape: QuantumScript,
        wires: Sequence[Hashable],
        operands: Operands,
        has_model: bool = False,
    ) -> None:
        measurements = tape.measurements
        self.places: list[int | slice | None] = [None] * len(measurements)
        """Where each measurement is in what `evaluate` gives, or None if it needs the state."""
        self.order: list[int] = []
        """The numbers of the measurements that have a place, by that place."""
        self.unconditional = 0
        """How many outputs come before any postselection."""
        self._circuit = circuit
        self._statistics = Statistics()
        self._width = 0
        snapshots = {index: each for index, each in enumerate(measurements) if type(each) is NativeSnapshot}
        coherent = (wire for each in measurements for wire in _coherent_wires(each, wires))
        self._translator = translator = Translator(
            circuit,
            wires,
            tape.operations,
            operands,
            list(snapshots.values()),
            has_model=has_model,
            coherent=coherent,
        )
        for index, snapshot in sorted(snapshots.items(), key=lambda entry: entry[1].position):
            translator.advance(snapshot.position)
            self._add_snapshot(snapshot)
            self._place(index, *snapshot.shape())
            if not translator.has_postselected:
                self.unconditional = self._width
        self._snapshots = self._width
        translator.advance()
        for index, measurement in enumerate(measurements):
            if type(measurement) is ProbabilityMP:
                qubits = translator.qubits(measurement.wires or wires)[::-1]
                self._statistics.probs(circuit._builder, qubits)
                self._place(index, 2 ** len(qubits))
            elif type(measurement) in (ExpectationMP, VarianceMP):
                self._add_moment(measurement)
                self._place(index)
        if not translator.has_postselected:
            self.unconditional = sys.maxsize

    @property
    def are_results(self) -> bool:
        """Whether `evaluate` changes nothing."""
        return self._statistics.are_outputs

    def evaluate(self, outputs: Floats) -> Floats:
        if self.are_results:
            return outputs
        final = self._statistics.evaluate(np.ascontiguousarray(outputs[..., self._snapshots :]))
        return np.concatenate([outputs[..., : self._snapshots], final], axis=-1)

    def pull_back(self, outputs: Floats, cotangent: Floats) -> Floats:
        """The cotangent of the circuit's outputs, from that of what `evaluate` gives."""
        batch, first = np.broadcast_shapes(outputs.shape[:-1], cotangent.shape[:-1]), self._snapshots
        outputs, cotangent = (
            np.broadcast_to(each, (*batch, each.shape[-1])) for each in (outputs, cotangent)
        )
        final = self._statistics.pull_back(
            *(each[..., first:].astype(float, "C") for each in (outputs, cotangent))
        )
        return np.concatenate([cotangent[..., :first], final], axis=-1)

    def _place(self, index: int, length: int | None = None) -> None:
        start = self._width
        self._width += length or 1
        self.places[index] = slice(start, self._width) if length else start
        self.order.append(index)

    def _add_moment(self, measurement: Any) -> None:
        builder, is_variance = self._circuit._builder, type(measurement) is VarianceMP
        if measurement.obs is None and (is_variance or len(measurement.wires) > _WIDEST_DIAGONAL):
            qubits = self._translator.qubits(measurement.wires)[::-1]
            self._statistics.diagonal(builder, _real(measurement.eigvals()), qubits, is_variance)
        else:
            add = self._statistics.variance if is_variance else self._statistics.expect
            add(builder, self._observable(measurement, 1))

    def _add_snapshot(self, snapshot: NativeSnapshot) -> None:
        circuit, asked = self._circuit, snapshot.asked
        powers = (1, 2) if type(asked) is VarianceMP else (1,)
        if asked.mv is not None:
            with self._translator.loaded(snapshot) as (qubits, values):
                if type(asked) is ProbabilityMP:
                    circuit.snapshot_probs(qubits)
                else:
                    for power in powers:
                        circuit.snapshot_expect(to_diagonal(_real(values) ** power, qubits))
        elif type(asked) is ProbabilityMP:
            circuit.snapshot_probs(self._translator.qubits(asked.wires)[::-1])
        elif type(asked) is DensityMatrixMP:
            for word in _pauli_words(tuple(self._translator.qubits(asked.wires))):
                circuit.snapshot_expect(word)
        else:
            for power in powers:
                circuit.snapshot_expect(self._observable(asked, power))

    def _observable(self, measurement: Any, power: int) -> Observable:
        """The first or the second power."""
        if measurement.obs is None:
            qubits = self._translator.qubits(measurement.wires)[::-1]
            return to_diagonal(_real(measurement.eigvals()) ** power, qubits)
        observable = to_observable(measurement.obs, self._translator.qubit)
        return observable if power == 1 else observable.times(observable)


@functools.lru_cache(maxsize=16)
def _pauli_words(qubits: tuple[int, ...]) -> list[Observable]:
    words = itertools.product("IXYZ", repeat=len(qubits))
    return [Observable([(1.0, "".join(word), list(qubits))]) for word in words]


def _real(values: Any) -> Floats:
    return to_numpy(values).real.astype(np.float64)


def _coherent_wires(measurement: Any, wires: Sequence[Hashable]) -> Iterator[Hashable]:
    """Those of which the final measurement may read more than the bit."""
    if type(measurement) not in DIFFERENTIABLE:
        yield from measurement.wires if type(measurement) in LOCAL else wires
    elif measurement.obs is not None:
        if (words := measurement.obs.pauli_rep) is None:
            yield from measurement.wires
        else:
            yield from (wire for word in words for wire, letter in word.items() if letter != "Z")
