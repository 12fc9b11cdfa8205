"""Rewrites exact measurements into those that one circuit reads directly and can differentiate.

A measurement in another basis gets a tape of its own. The trained weights of an observable stay in the user's
framework, which differentiates them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.measurements import (
    DensityMatrixMP,
    ExpectationMP,
    MutualInfoMP,
    ProbabilityMP,
    PurityMP,
    VarianceMP,
    VnEntropyMP,
)
from pennylane.ops.qubit.observables import BasisStateProjector
from pennylane.tape import QuantumScript

from ._channels import has_readout_error
from ._data import any_differentiated, is_differentiated, to_numpy, with_constant_data
from ._decomposition import native_gates
from ._observables import diagonalizable, has_square, has_terms, summands
from ._stand_ins import NativeSnapshot

DIFFERENTIABLE = (ExpectationMP, VarianceMP, ProbabilityMP, NativeSnapshot)

# These need the state of only their own wires. A measurement of the user's own gets that of all.
LOCAL = (DensityMatrixMP, PurityMP, VnEntropyMP, MutualInfoMP)

Answer = Callable[[Sequence[Sequence[Any]]], Any]
"""Computes one result from the results of each measurement of each tape."""


def are_direct(tape: QuantumScript) -> bool:
    misread = has_readout_error(tape.operations)
    return all(_is_direct(measurement, misread) for measurement in tape.measurements)


def _is_direct(measurement: Any, misread: bool) -> bool:
    """`misread` says that there are readout errors."""
    kind, observable = type(measurement), measurement.obs
    if kind not in DIFFERENTIABLE or observable is None:
        return True
    if kind is ProbabilityMP or any_differentiated(observable):
        return False
    if misread:
        # They flip bits in the observable's eigenbasis, and qcc applies them to each factor of a term.
        words = observable.pauli_rep
        is_sum = words is not None and (kind is ExpectationMP or len(words) == 1)
        return is_sum or isinstance(observable, BasisStateProjector)
    return has_terms(observable) if kind is ExpectationMP else has_square(observable)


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


def _is_traced(observable: Any) -> bool:
    """JAX traces constants too, so only the backward pass can tell whether a matrix is trained."""
    return all(qml.math.get_interface(each) == "jax" for each in observable.data if is_differentiated(each))


@qml.transform
def direct_measurements(tape: QuantumScript) -> tuple[list[QuantumScript], Callable[[Sequence[Any]], Any]]:
    if are_direct(tape):
        return [tape], lambda results: results[0]
    with qml.QueuingManager.stop_recording():
        rewriter = _FinalRewriter(has_readout_error(tape.operations))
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
    def __init__(self, misread: bool) -> None:
        self._misread = misread

    def answer(self, measurement: Any) -> Answer:
        kind, observable = type(measurement), measurement.obs
        if _is_direct(measurement, self._misread):
            return self._ask(measurement)
        if not (is_differentiable(measurement) or _is_traced(observable)):
            raise DeviceError(f"qcc cannot differentiate the matrix in {measurement}: use 'finite-diff'")
        if kind is ProbabilityMP:
            return self._ask(ProbabilityMP(wires=measurement.wires), measurement.diagonalizing_gates())
        if kind is ExpectationMP:
            return self._weighted_sum(observable)
        if not any_differentiated(observable):
            return self._in_eigenbasis(VarianceMP, observable)
        mean, square = self._weighted_sum(observable), self._weighted_sum(qml.prod(observable, observable))
        return lambda rows: square(rows) - mean(rows) ** 2

    def _weighted_sum(self, observable: Any) -> Answer:
        parts = [self._summand(weight, operator) for weight, operator in summands(observable)]
        return lambda rows: sum(answer(rows) for answer in parts)

    def _summand(self, weight: Any, operator: Any) -> Answer:
        if any_differentiated(operator):
            return self._traced_summand(weight, operator)
        is_short = _is_direct(measurement := ExpectationMP(operator), self._misread)
        mean = self._ask(measurement) if is_short else self._in_eigenbasis(ExpectationMP, operator)
        return lambda rows: times(qml.math.real(weight), mean(rows))

    def _traced_summand(self, weight: Any, operator: Any) -> Answer:
        if isinstance(operator, BasisStateProjector):
            eigenvalues, gates = operator.eigvals(), []
        else:
            matrix = qml.matrix(operator)
            if qml.math.get_dtype_name(qml.math.asarray(weight)).startswith("complex"):
                weight, matrix = 1.0, weight * matrix
            # JAX takes the Hermitian part itself.
            eigenvalues, vectors = qml.math.linalg.eigh(matrix)
            gates = [qml.QubitUnitary(vectors.conj().T, operator.wires)]
        probabilities = self._ask(ProbabilityMP(wires=operator.wires), gates)
        return lambda rows: times(qml.math.real(weight), probabilities(rows) @ eigenvalues)

    def _in_eigenbasis(self, kind: Any, observable: Any) -> Answer:
        measurement = kind(diagonalizable(with_constant_data(observable)))
        diagonal = kind(eigvals=to_numpy(measurement.eigvals()).real, wires=measurement.wires)
        return self._ask(diagonal, measurement.diagonalizing_gates())

    @abstractmethod
    def _ask(self, measurement: Any, gates: Sequence[Any] = ()) -> Answer:
        """Makes a direct measurement, after gates that change the basis."""


class _FinalRewriter(Rewriter):
    def __init__(self, misread: bool) -> None:
        super().__init__(misread)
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


def times(weight: Any, result: Any) -> Any:
    """A product in the framework of whichever factor has one."""
    weight = weight.numpy() if type(weight) is qml.numpy.tensor else weight
    if qml.math.get_interface(weight) == "numpy":
        return qml.math.convert_like(weight, result) * result if np.ndim(weight) else float(weight) * result
    return weight * (
        result if qml.math.get_interface(result) != "numpy" else qml.math.convert_like(result, weight)
    )
