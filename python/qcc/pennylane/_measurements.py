"""Rewrites exact measurements into those that one circuit reads directly and can differentiate.

A measurement in another basis gets a tape of its own. The trained weights and matrices of an observable stay
in the user's framework, which differentiates them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.measurements import (
    DensityMatrixMP,
    ExpectationMP,
    MutualInfoMP,
    ProbabilityMP,
    PurityMP,
    StateMP,
    VarianceMP,
    VnEntropyMP,
)
from pennylane.ops import Exp
from pennylane.ops.qubit.observables import BasisStateProjector, StateVectorProjector
from pennylane.tape import QuantumScript

from ._channels import has_readout_error
from ._data import any_differentiated, to_numpy, with_constant_data
from ._decomposition import native_gates
from ._observables import diagonalizable, has_square, has_terms, summands
from ._operations import WIDEST_MATRIX, is_mixed, postselects
from ._stand_ins import NativeSnapshot

# The outputs of a circuit answer these.
AS_OUTPUTS = (ExpectationMP, VarianceMP, ProbabilityMP, NativeSnapshot)

# These need the state of only their own wires. A measurement of the user's own gets that of all.
LOCAL = (DensityMatrixMP, PurityMP, VnEntropyMP, MutualInfoMP)

_PAULIS = frozenset((type(None), qml.X, qml.Y, qml.Z))

# On more wires, the light cone of an operator's own is likely to be worth having.
_WIDEST_APPLIED = 24

Answer = Callable[[Sequence[Sequence[Any]]], Any]
"""Computes one result from the results of each measurement of each tape."""


class Reading(NamedTuple):
    """What decides how a measurement is made."""

    misread: bool = False
    """Whether there are readout errors."""
    pure_wires: Sequence[Hashable] | None = None
    """All the wires, if it reads a final state vector."""
    weighs: bool = False
    """Whether the circuit takes the trained weights of Pauli sums."""

    @staticmethod
    def of(tape: QuantumScript) -> "Reading":
        if not any(type(each.obs) not in _PAULIS for each in tape.measurements):
            return Reading(has_readout_error(tape.operations))
        is_pure = not (is_mixed(tape.operations) or any(map(postselects, tape.operations)))
        return Reading(has_readout_error(tape.operations), tape.wires.labels if is_pure else None)


def are_direct(tape: QuantumScript, weighs: bool = False) -> bool:
    reading = Reading.of(tape)._replace(weighs=weighs)
    return all(_is_direct(measurement, reading) for measurement in tape.measurements)


def is_weighted(measurement: Any) -> bool:
    """Whether it is the mean of constant Pauli words, whose weights are differentiated."""
    observable = measurement.obs if type(measurement) is ExpectationMP else None
    return observable is not None and observable.pauli_rep is not None and any_differentiated(observable)


def _is_direct(measurement: Any, reading: Reading) -> bool:
    kind, observable = type(measurement), measurement.obs
    if kind not in AS_OUTPUTS or observable is None or (reading.weighs and is_weighted(measurement)):
        return True
    if kind is ExpectationMP and type(observable) is StateVectorProjector and reading.pure_wires:
        return not reading.misread
    if kind is ProbabilityMP or any_differentiated(observable):
        return False
    if reading.misread:
        # They flip bits in the observable's eigenbasis, and qcc applies them to each factor of a term.
        words = observable.pauli_rep
        is_sum = words is not None and (kind is ExpectationMP or len(words) == 1)
        return is_sum or isinstance(observable, BasisStateProjector)
    return has_terms(observable) if kind is ExpectationMP else has_square(observable)


@qml.transform
def direct_measurements(
    tape: QuantumScript, weighs: bool = False
) -> tuple[list[QuantumScript], Callable[[Sequence[Any]], Any]]:
    if are_direct(tape, weighs):
        return [tape], lambda results: results[0]
    with qml.QueuingManager.stop_recording():
        rewriter = _FinalRewriter(Reading.of(tape)._replace(weighs=weighs))
        answers = [rewriter.answer(measurement) for measurement in tape.measurements]
    tapes = [QuantumScript([*tape.operations, *gates], asked) for gates, asked in rewriter.bases if asked]

    def combine(results: Sequence[Any]) -> Any:
        rows = as_rows(tapes, results)
        rows = rows if rewriter.bases[0][1] else [[], *rows]
        combined = tuple(answer(rows) for answer in answers)
        return combined[0] if len(combined) == 1 else combined

    return tapes, combine


def as_rows(tapes: Sequence[QuantumScript], results: Sequence[Any]) -> list[Sequence[Any]]:
    """For each exact tape, one result for each measurement."""
    return [[own] if len(tape.measurements) == 1 else own for tape, own in zip(tapes, results, strict=True)]


class Rewriter(ABC):
    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def answer(self, measurement: Any) -> Answer:
        kind, observable = type(measurement), measurement.obs
        if _is_direct(measurement, self._reading):
            return self._ask(measurement)
        if kind is ProbabilityMP:
            return self._ask(ProbabilityMP(wires=measurement.wires), measurement.diagonalizing_gates())
        if kind is ExpectationMP:
            return self._weighted_sum(observable)
        if type(observable) is StateVectorProjector and not self._reading.misread:
            mean = self._weighted_sum(observable)
            return lambda rows: mean(rows) * (1 - mean(rows))
        if not (any_differentiated(observable) or self._applies(observable)):
            return self._in_eigenbasis(VarianceMP, observable)
        mean, square = self._weighted_sum(observable), self._weighted_sum(qml.prod(observable, observable))
        return lambda rows: square(rows) - mean(rows) ** 2

    def _weighted_sum(self, observable: Any) -> Answer:
        parts = [self._summand(weight, operator) for weight, operator in summands(observable)]
        return lambda rows: sum(answer(rows) for answer in parts)

    def _summand(self, weight: Any, operator: Any) -> Answer:
        if _is_direct(measurement := ExpectationMP(operator), self._reading):
            mean = self._ask(measurement)
        elif isinstance(operator, BasisStateProjector):
            probabilities = self._ask(ProbabilityMP(wires=operator.wires))
            mean = lambda rows: qml.math.sum(times(operator.eigvals(), probabilities(rows)), axis=-1)  # noqa: E731
        elif type(operator) is Exp and any_differentiated(operator) and not any_differentiated(operator.base):
            return self._exponential(weight, operator)
        elif any_differentiated(operator) or self._applies(operator):
            mean = self._applied(operator)
            return lambda rows: qml.math.real(times(weight, mean(rows)))
        else:
            mean = self._in_eigenbasis(ExpectationMP, operator)
        return lambda rows: times(qml.math.real(weight), mean(rows))

    def _applies(self, operator: Any) -> bool:
        """Whether a constant operator is best applied to the state. Its eigenbasis would take 4^n gates."""
        wires = self._reading.pure_wires
        fits = wires and (len(wires) <= _WIDEST_APPLIED or len(operator.wires) > WIDEST_MATRIX)
        return type(operator) is qml.Hermitian and bool(fits) and not self._reading.misread

    def _applied(self, operator: Any) -> Answer:
        """The complex mean of the operator's matrix."""
        matrix, own, wires = qml.matrix(operator), operator.wires, self._reading.pure_wires
        if not wires or (len(wires) > _WIDEST_APPLIED and len(own) <= WIDEST_MATRIX):
            density = self.answer(DensityMatrixMP(own))
            return lambda rows: qml.math.sum(
                times(qml.math.swapaxes(matrix, -1, -2), density(rows)), axis=(-2, -1)
            )
        state = self._ask(StateMP(qml.wires.Wires([*(wire for wire in wires if wire not in own), *own])))

        def mean(rows: Sequence[Sequence[Any]]) -> Any:
            found = state(rows)
            found = qml.math.reshape(found, (*found.shape[:-1], 2 ** (len(wires) - len(own)), 2 ** len(own)))
            bra, entries = _alike(qml.math.conj(found), matrix)
            return qml.math.sum((bra @ entries) * qml.math.conj(bra), axis=(-2, -1))

        return mean

    def _exponential(self, weight: Any, operator: Any) -> Answer:
        """Only its eigenvalues depend on its coefficient."""
        base = ExpectationMP(diagonalizable(with_constant_data(operator.base)))
        probabilities = self._ask(ProbabilityMP(wires=base.wires), base.diagonalizing_gates())
        values = qml.math.exp(times(to_numpy(base.eigvals()).real, operator.coeff))
        return lambda rows: qml.math.real(
            times(weight, qml.math.sum(times(values, probabilities(rows)), axis=-1))
        )

    def _in_eigenbasis(self, kind: Any, observable: Any) -> Answer:
        measurement = kind(diagonalizable(with_constant_data(observable)))
        diagonal = kind(eigvals=to_numpy(measurement.eigvals()).real, wires=measurement.wires)
        return self._ask(diagonal, measurement.diagonalizing_gates())

    @abstractmethod
    def _ask(self, measurement: Any, gates: Sequence[Any] = ()) -> Answer:
        """Makes a direct measurement, after gates that change the basis."""


class _FinalRewriter(Rewriter):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self.bases: list[tuple[list[Any], list[Any]]] = [([], [])]
        """For each tape to run: the gates that change its basis, and its measurements."""

    def _ask(self, measurement: Any, gates: Sequence[Any] = ()) -> Answer:
        if gates:
            self.bases.append((native_gates(gates, adjoint=True), []))
        tape = len(self.bases) - 1 if gates else 0
        asked = self.bases[tape][1]
        asked.append(measurement)
        place = len(asked) - 1
        return lambda rows: rows[tape][place]


def _alike(left: Any, right: Any) -> tuple[Any, Any]:
    """Two arrays as complex ones, in the framework of whichever has one."""
    left, right = (each.numpy() if type(each) is qml.numpy.tensor else each for each in (left, right))
    if qml.math.get_interface(left, right) != "torch":
        return left, right
    like = left if qml.math.get_interface(left) == "torch" else right
    return tuple(qml.math.cast(qml.math.convert_like(each, like), "complex128") for each in (left, right))


def times(weight: Any, result: Any) -> Any:
    """A product in the framework of whichever factor has one."""
    weight = weight.numpy() if type(weight) is qml.numpy.tensor else weight
    if qml.math.get_interface(weight) == "numpy":
        return (
            qml.math.convert_like(weight, result) * result
            if np.ndim(weight)
            else np.asarray(weight).item() * result
        )
    return weight * (
        result if qml.math.get_interface(result) != "numpy" else qml.math.convert_like(result, weight)
    )
