"""Rewrites statistics of mid-circuit outcomes, and exact snapshots, into what a circuit reads in passing."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.measurements import (
    CountsMP,
    DensityMatrixMP,
    ExpectationMP,
    ProbabilityMP,
    SampleMP,
    VarianceMP,
)
from pennylane.ops import Adjoint, MeasurementValue, MidMeasure
from pennylane.ops.qubit.special_unitary import pauli_basis_matrices
from pennylane.tape import QuantumScript

from ._channels import ReadoutError
from ._decomposition import native_gates
from ._expressions import identity, is_trained, on_outcomes, sources
from ._measurements import AS_OUTPUTS, LOCAL, Answer, Reading, Rewriter, as_rows, times
from ._operations import postselects
from ._preprocess import Transformed, unchanged
from ._stand_ins import NativeSnapshot, SampledOutcomes

# The density matrix of n wires takes 4^n expectations.
_WIDEST_MATRIX = 5

# An expression of outcomes that are still on their wires is an observable with 2^n eigenvalues.
_WIDEST_FINAL = 8

# An outcome that is read after a later postselection doubles the histories that the simulation tells apart.
_MOST_CARRIED = 4


def is_native(measurement: Any) -> bool:
    """Whether `MidwayRewriter` takes this exact measurement."""
    kind = type(measurement)
    return kind in AS_OUTPUTS or (kind in LOCAL and 0 < len(measurement.wires) <= _WIDEST_MATRIX)


class MidwayRewriter(Rewriter):
    """Puts together the tape numbered `number`. It answers measurements of the state after its operations so
    far, or after the first `position` of them."""

    def __init__(self, number: int, is_reported: bool) -> None:
        super().__init__(Reading())
        self.operations: list[Any] = []
        self.measurements: list[Any] = []
        self.position: int | None = None
        self._number = number
        self._is_reported = is_reported

    def answer(self, measurement: Any) -> Answer:
        kind = type(measurement)
        if kind in LOCAL:
            return self._from_density_matrix(measurement)
        if kind is not ProbabilityMP and measurement.mv is not None and is_trained(measurement.mv):
            return self._trained(measurement)
        return super().answer(measurement)

    def final(self, measurement: Any) -> Answer:
        """Adds a measurement as it is."""
        self.measurements.append(measurement)
        number, place = self._number, len(self.measurements) - 1
        return lambda rows: rows[number][place]

    def _ask(self, measurement: Any, gates: Sequence[Any] = ()) -> Answer:
        gates = native_gates(gates, adjoint=True) if gates else []
        self.operations += gates
        position = len(self.operations) if self.position is None else self.position
        self.operations += map(Adjoint, gates[::-1])
        found = self.final(NativeSnapshot(measurement, position, self._is_reported))
        if type(measurement) is VarianceMP:
            return lambda rows: found(rows)[..., 1] - found(rows)[..., 0] ** 2
        return found

    def _trained(self, measurement: Any) -> Answer:
        """The values of the expression stay in the user's framework, which differentiates them."""
        outcomes = [MeasurementValue([each]) for each in sources(measurement)]
        probabilities = self._ask(ProbabilityMP(outcomes))
        values = qml.math.stack([value for _, value in measurement.mv.items()])

        def moment(rows: Any, power: int) -> Any:
            return qml.math.sum(times(values**power, probabilities(rows)), axis=-1)

        if type(measurement) is ExpectationMP:
            return lambda rows: moment(rows, 1)
        return lambda rows: moment(rows, 2) - moment(rows, 1) ** 2

    def _from_density_matrix(self, measurement: Any) -> Answer:
        wires, count = measurement.wires, len(measurement.wires)
        means = self._ask(DensityMatrixMP(wires))
        moved = measurement.map_wires({wire: place for place, wire in enumerate(wires)})
        return lambda rows: moved.process_density_matrix(
            _density_matrix(means(rows), count), qml.wires.Wires(range(count))
        )


def _density_matrix(means: Any, wires: int) -> Any:
    """From the expectations of all Pauli words, in the user's framework."""
    batch = qml.math.shape(means)[:-1]
    matrix, first = qml.math.reshape(means + 0j, (*batch, *[4] * wires)), len(batch)
    halves = np.stack([np.eye(2), *pauli_basis_matrices(1)]) / 2
    halves = qml.math.cast_like(qml.math.convert_like(halves, matrix), matrix)
    for _ in range(wires):
        matrix = qml.math.tensordot(matrix, halves, axes=[[first], [0]])
    axes = range(first + 2 * wires)
    matrix = qml.math.transpose(matrix, (*axes[:first], *axes[first::2], *axes[first + 1 :: 2]))
    return qml.math.reshape(matrix, (*batch, 2**wires, 2**wires))


def reads_outcomes(tape: QuantumScript) -> bool:
    """Once the user has deferred the measurements, their outcomes are read from wires, as any results are."""
    return any(each.mv is not None for each in tape.measurements) and any(
        type(op) is MidMeasure for op in tape.operations
    )


@qml.transform
def read_outcomes(tape: QuantumScript, splits: bool = True) -> Transformed:
    """Replaces the statistics of outcomes. Unless it `splits` the tape, the results keep their order."""
    if not reads_outcomes(tape):
        return unchanged(tape)
    for each in tape.measurements:
        if each.mv is not None and type(each) not in (*AS_OUTPUTS, SampleMP, CountsMP):
            raise DeviceError(
                f"of outcomes, qcc takes only expval, var, probs, sample and counts, not {each}"
            )
    with qml.QueuingManager.stop_recording():
        if tape.shots:
            end = len(tape.operations)
            hidden = [each if each.mv is None else SampledOutcomes(each, end) for each in tape.measurements]
            return unchanged(tape.copy(measurements=hidden, trainable_params=tape.trainable_params))
        rewriters, answers = _rewritten(tape, splits)
    tapes = [QuantumScript(tape.operations, each.measurements) for each in rewriters]

    def combine(results: Sequence[Any]) -> Any:
        rows = as_rows(tapes, results)
        found = tuple(answer(rows) for answer in answers)
        return found[0] if len(found) == 1 else found

    return tapes, combine


def _rewritten(tape: QuantumScript, splits: bool) -> tuple[list[MidwayRewriter], list[Answer]]:
    operations = tape.operations
    ends = {identity(op): end for end, op in enumerate(operations, 1) if type(op) is MidMeasure}
    # A snapshot is conditional only on the postselections before it.
    kept = max((end for end, op in enumerate(operations, 1) if postselects(op)), default=0)
    final = _final_wires(operations)
    rewriters, answers = [MidwayRewriter(0, is_reported=True)], []
    # The state is a request of its own, and is refused if outcomes are read on the way to it.
    needs_state = any(each.mv is None and type(each) not in AS_OUTPUTS for each in tape.measurements)
    carried = _MOST_CARRIED if needs_state else 0
    for measurement in tape.measurements:
        if measurement.mv is None:
            answers.append(rewriters[0].final(measurement))
            continue
        if (on_wires := _on_wires(measurement, final)) is not None:
            answers.append(rewriters[0].final(on_wires))
            continue
        if splits and carried == _MOST_CARRIED:
            rewriters.append(MidwayRewriter(len(rewriters), is_reported=True))
            carried = 0
        own = [(ends.get(identity(each), 0), each.postselect) for each in sources(measurement)]
        carried += any(end < kept and wanted is None for end, wanted in own)
        rewriters[-1].position = max(kept, *(end for end, _ in own))
        answers.append(rewriters[-1].answer(measurement))
    return rewriters, answers


def _final_wires(operations: Sequence[Any]) -> dict[Hashable, Hashable]:
    """The wire of each measurement whose outcome stays there to the end."""
    last = {wire: op for op in operations if type(op) is not ReadoutError for wire in op.wires}
    return {identity(op): wire for wire, op in last.items() if type(op) is MidMeasure and not op.reset}


def _on_wires(measurement: Any, final: dict[Hashable, Hashable]) -> Any:
    """The same statistic as one of the final state, for which no simulation need branch, or else None."""
    kind, names = type(measurement), list(map(identity, sources(measurement)))
    if len(set(names) & final.keys()) < len(names):
        return None
    wires = qml.wires.Wires([final[name] for name in names])
    if kind is ProbabilityMP:
        return kind(wires=wires)
    if len(names) > _WIDEST_FINAL or is_trained(measurement.mv):
        return None
    states = np.arange(2 ** len(names))
    outcomes = {name: states >> place & 1 for place, name in enumerate(names[::-1])}
    return kind(eigvals=on_outcomes(measurement.mv, outcomes).array().real.astype(float), wires=wires)
