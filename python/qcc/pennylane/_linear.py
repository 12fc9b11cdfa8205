"""Rewrites exact measurements into those that a program reads directly and can differentiate: the
expectations of constant observables, and probabilities.

The arithmetic that puts the answers together again runs in the user's framework, which differentiates it.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.measurements import ExpectationMP, ProbabilityMP, StateMP, VarianceMP
from pennylane.ops.qubit.observables import BasisStateProjector
from pennylane.tape import QuantumScript

from ._data import any_differentiated, to_numpy
from ._observables import has_terms, summands
from ._operations import native_gates

DIFFERENTIABLE = (ExpectationMP, VarianceMP, ProbabilityMP)

# A postselected outcome less likely than this is rounding error.
_IMPOSSIBLE = 1e-12

Answer = Callable[[Sequence[Sequence[Any]]], Any]
"""Computes one result from the results of each measurement of each tape."""


@dataclasses.dataclass(frozen=True)
class _Ancilla:
    """A wire that no user can have named."""

    number: int


def is_direct(measurement: Any) -> bool:
    kind = type(measurement)
    if kind is ExpectationMP:
        return measurement.obs is not None and _is_constant(measurement.obs)
    return measurement.obs is None if kind is ProbabilityMP else kind is not VarianceMP


def is_differentiable(measurement: Any) -> bool:
    """Whether the adjoint method gives the gradient by the gates' and by the observable's parameters."""
    return type(measurement) in DIFFERENTIABLE and not _trains_a_matrix(measurement)


def _trains_a_matrix(measurement: Any) -> bool:
    """Whether the observable has differentiated parameters that cannot become the weights of a sum."""
    observable = measurement.obs
    if observable is None or not any_differentiated(observable):
        return False
    has_weights = type(measurement) in (ExpectationMP, VarianceMP)
    return not has_weights or any(any_differentiated(operator) for _, operator in summands(observable))


def _is_constant(observable: Any) -> bool:
    return has_terms(observable) and not any_differentiated(observable)


@qml.transform
def linear_measurements(tape: QuantumScript) -> tuple[list[QuantumScript], Callable[[Sequence[Any]], Any]]:
    postselects = any(type(op) is BasisStateProjector for op in tape.operations)
    if not postselects and all(map(is_direct, tape.measurements)):
        return [tape], lambda results: results[0]
    with qml.QueuingManager.stop_recording():
        rewriter = _Rewriter(tape)
        answers = [rewriter.answer(measurement) for measurement in tape.measurements]
    tapes = [QuantumScript([*rewriter.operations, *gates], asked) for gates, asked in rewriter.bases if asked]

    def combine(results: Sequence[Any]) -> Any:
        rows = [
            [result] if len(t.measurements) == 1 else result for t, result in zip(tapes, results, strict=True)
        ]
        rows = rows if rewriter.bases[0][1] else [[], *rows]
        combined = tuple(answer(rows) for answer in answers)
        return combined[0] if len(combined) == 1 else combined

    return tapes, combine


class _Rewriter:
    def __init__(self, tape: QuantumScript) -> None:
        self.bases: list[tuple[list[Any], list[Any]]] = [([], [])]
        """For each tape to run: the gates that change its basis, and its measurements."""
        self.operations = []
        self._wires = list(tape.wires)
        # Postselecting copies the wire to an ancilla, and keeps the part where that has the wanted value.
        self._kept: dict[_Ancilla, int] = {}
        for op in tape.operations:
            if type(op) is not BasisStateProjector:
                self.operations.append(op)
                continue
            for wire, bit in zip(op.wires, to_numpy(op.data[0]), strict=True):
                self._kept[ancilla := _Ancilla(len(self._kept))] = int(bit)
                self.operations.append(qml.CNOT([wire, ancilla]))
        if self._kept:
            self._projector = qml.Projector(list(self._kept.values()), wires=list(self._kept))
            self._share = self._ask(ExpectationMP(self._projector))

    def answer(self, measurement: Any) -> Answer:
        kind, observable = type(measurement), measurement.obs
        if kind not in DIFFERENTIABLE:
            return self._from_state(measurement) if self._kept else self._ask(measurement)
        if not is_differentiable(measurement):
            raise DeviceError(
                f"qcc.qubit cannot differentiate the matrix in {measurement}: use 'finite-diff'"
            )
        if kind is ProbabilityMP:
            return self._probabilities(measurement.wires, measurement.diagonalizing_gates())
        if observable is not None and kind is ExpectationMP:
            return self._expectation(observable)
        if observable is None or (observable.pauli_rep is None and not any_differentiated(observable)):
            mean, square = self._moments(measurement, 1, 2)
        else:
            mean, square = self._expectation(observable), self._expectation(qml.prod(observable, observable))
        return mean if kind is ExpectationMP else lambda rows: square(rows) - mean(rows) ** 2

    def _expectation(self, observable: Any) -> Answer:
        if _is_constant(observable):
            if not self._kept:
                return self._ask(ExpectationMP(observable))
            part = self._ask(ExpectationMP(qml.prod(observable, self._projector)))
            return lambda rows: _conditioned(part(rows), self._share(rows))
        parts = summands(observable)
        if len(parts) == 1 and not _is_constant(parts[0][1]):
            answers = self._moments(ExpectationMP(parts[0][1]), 1)
        else:
            answers = [self._expectation(operator) for _, operator in parts]
        return lambda rows: sum(
            _times(qml.math.real(weight), answer(rows))
            for (weight, _), answer in zip(parts, answers, strict=True)
        )

    def _moments(self, measurement: Any, *powers: int) -> list[Answer]:
        """The means of powers of the measured value, from the probabilities in its eigenbasis."""
        if measurement.obs is not None and not measurement.obs.has_diagonalizing_gates:
            measurement = ExpectationMP(qml.Hermitian(qml.matrix(measurement.obs), measurement.wires))
        probabilities = self._probabilities(measurement.wires, measurement.diagonalizing_gates())
        values = to_numpy(measurement.eigvals()).real.astype(np.float64)

        def moment(power: int) -> Answer:
            return lambda rows: qml.math.sum(_times(values**power, probabilities(rows)), axis=-1)

        return [moment(power) for power in powers]

    def _probabilities(self, wires: Sequence[Any], gates: Sequence[Any]) -> Answer:
        joint = self._ask(ProbabilityMP(wires=qml.wires.Wires([*self._kept, *wires])), gates)
        if not self._kept:
            return joint
        return lambda rows: _conditioned(self._kept_part(joint(rows)), self._share(rows)[..., None])

    def _from_state(self, measurement: Any) -> Answer:
        joint = self._ask(StateMP(wires=qml.wires.Wires([*self._kept, *self._wires])))

        def answer(rows: Sequence[Sequence[Any]]) -> Any:
            state = _conditioned(self._kept_part(joint(rows)), self._share(rows)[..., None] ** 0.5)
            return measurement.process_state(state, qml.wires.Wires(self._wires))

        return answer

    def _kept_part(self, joint: Any) -> Any:
        size = joint.shape[-1] >> len(self._kept)
        start = size * int("".join(map(str, self._kept.values())), 2)
        return joint[..., start : start + size]

    def _ask(self, measurement: Any, gates: Sequence[Any] = ()) -> Answer:
        if gates:
            self.bases.append((native_gates(gates), []))
        tape = len(self.bases) - 1 if gates else 0
        asked = self.bases[tape][1]
        asked.append(measurement)
        place = len(asked) - 1
        return lambda rows: rows[tape][place]


def _times(weight: Any, result: Any) -> Any:
    """A product in the framework of whichever factor has one."""
    if qml.math.get_interface(weight) == "numpy":
        return qml.math.convert_like(weight, result) * result if np.ndim(weight) else float(weight) * result
    return weight * (
        result if qml.math.get_interface(result) != "numpy" else qml.math.convert_like(result, weight)
    )


def _conditioned(part: Any, share: Any) -> Any:
    """`part / share`, or NaN, as from `default.qubit`, if the postselected outcome cannot occur."""
    possible = share > _IMPOSSIBLE
    return part * possible / (share * possible)
