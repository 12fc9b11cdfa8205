"""PennyLane's observables as qcc's."""

import functools
import itertools
import math
from collections.abc import Hashable, Mapping
from typing import Any

import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.ops import Prod, SProd, Sum
from pennylane.ops.qubit.observables import BasisStateProjector

from .._errors import CircuitError
from .._native import Observable
from .._observable import from_matrix
from ._data import any_differentiated, to_numpy

# A dense matrix has 4^n Pauli terms. Past this, measuring in its eigenbasis is cheaper.
_WIDEST_MATRIX = 3


def has_terms(observable: Any) -> bool:
    """Whether `to_observable` gives a sum of reasonable length."""
    if observable.pauli_rep is not None or isinstance(
        observable, BasisStateProjector | qml.SparseHamiltonian
    ):
        return True
    if isinstance(observable, SProd):
        return has_terms(observable.base)
    if isinstance(observable, Sum) or _is_tensor_product(observable):
        return all(map(has_terms, observable.operands))
    return bool(observable.has_matrix and len(observable.wires) <= _WIDEST_MATRIX)


def has_square(observable: Any) -> bool:
    """Whether the square of that sum has a reasonable length too."""
    is_simple = observable.pauli_rep is not None or isinstance(observable, BasisStateProjector)
    return is_simple or (len(observable.wires) <= _WIDEST_MATRIX and has_terms(observable))


def to_observable(observable: Any, qubit: Mapping[Hashable, int]) -> Observable:
    """Its Hermitian part, whose expectation is the real part that PennyLane keeps."""
    if (sentence := observable.pauli_rep) is not None:
        return Observable(
            [
                (real_weight(weight), "".join(word.values()), [qubit[wire] for wire in word])
                for word, weight in sentence.items()
            ]
        )
    if isinstance(observable, SProd):
        return Observable.sum([(real_weight(observable.scalar), to_observable(observable.base, qubit))])
    if isinstance(observable, Sum):
        return Observable.sum([(1.0, to_observable(operand, qubit)) for operand in observable.operands])
    if _is_tensor_product(observable):
        return functools.reduce(
            Observable.times, (to_observable(each, qubit) for each in observable.operands)
        )
    qubits = [qubit[wire] for wire in observable.wires]
    if isinstance(observable, BasisStateProjector):
        return Observable([(1.0, "".join(str(int(bit)) for bit in to_numpy(observable.data[0])), qubits)])
    is_sparse = isinstance(observable, qml.SparseHamiltonian)
    matrix = observable.sparse_matrix() if is_sparse else to_numpy(observable.matrix())
    return from_matrix((matrix + matrix.conj().T) / 2, qubits[::-1])


def to_generator(operator: Any, qubit: Mapping[Hashable, int]) -> Observable:
    """As `to_observable`, but it refuses an operator that is not Hermitian."""
    sentence = operator.pauli_rep
    if sentence is not None and not any(to_numpy(weight).imag.any() for weight in sentence.values()):
        return to_observable(operator, qubit)
    try:
        return from_matrix(
            to_numpy(operator.matrix(operator.wires)), [qubit[w] for w in operator.wires][::-1]
        )
    except CircuitError as error:
        raise DeviceError(f"qcc.qubit cannot evolve under {operator}: {error}") from None


def summands(observable: Any) -> list[tuple[Any, Any]]:
    """The observable as weights and operators without sums. The weights stay differentiable: none is
    dropped for being 0 or 1, as PennyLane's own simplifications may do."""
    if isinstance(observable, SProd):
        return [(observable.scalar * weight, operator) for weight, operator in summands(observable.base)]
    if isinstance(observable, Sum):
        return [summand for operand in observable.operands for summand in summands(operand)]
    if isinstance(observable, Prod):
        return [
            (math.prod(weight for weight, _ in factors), qml.prod(*(operator for _, operator in factors)))
            for factors in itertools.product(*map(summands, observable.operands))
        ]
    is_small = type(observable) is qml.Hermitian and len(observable.wires) <= _WIDEST_MATRIX
    return _pauli_summands(observable) if is_small and any_differentiated(observable) else [(1.0, observable)]


def _pauli_summands(hermitian: Any) -> list[tuple[Any, Any]]:
    """Moves the dependence on the matrix into weights, which its own framework differentiates."""
    matrix, found = hermitian.data[0], []
    with qml.QueuingManager.stop_recording():
        for kinds in itertools.product((qml.I, qml.X, qml.Y, qml.Z), repeat=len(hermitian.wires)):
            word = qml.prod(*(kind(wire) for kind, wire in zip(kinds, hermitian.wires, strict=True)))
            dual = qml.math.convert_like(word.matrix(hermitian.wires).T / len(matrix), matrix)
            found.append((qml.math.real(qml.math.sum(matrix * dual)), word))
    return found


def _is_tensor_product(observable: Any) -> bool:
    return isinstance(observable, Prod) and not observable.has_overlapping_wires


def real_weight(number: Any) -> float:
    if type(number) is float:
        return number
    array = to_numpy(number)
    if array.size != 1:
        raise DeviceError("qcc.qubit takes no batch of coefficients in an observable: scale the result")
    return float(array.real.item())
