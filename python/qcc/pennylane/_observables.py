"""PennyLane's observables as the terms of a blueprint."""

import itertools
import math
from collections.abc import Hashable, Mapping
from typing import Any

import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.ops import Prod, SProd, Sum
from pennylane.ops.qubit.observables import BasisStateProjector
from scipy.sparse import coo_array

from .._blueprint import Terms, pauli_terms
from ._data import any_differentiated, to_numpy

# A dense matrix has 4^n Pauli terms. Past this, measuring in its eigenbasis is cheaper.
_WIDEST_MATRIX = 3


def has_terms(observable: Any) -> bool:
    """Whether `to_terms` gives a sum of reasonable length."""
    if observable.pauli_rep is not None or isinstance(
        observable, BasisStateProjector | qml.SparseHamiltonian
    ):
        return True
    if isinstance(observable, SProd):
        return has_terms(observable.base)
    if isinstance(observable, Sum) or _is_tensor_product(observable):
        return all(map(has_terms, observable.operands))
    return bool(observable.has_matrix and len(observable.wires) <= _WIDEST_MATRIX)


def to_terms(observable: Any, qubit: Mapping[Hashable, int]) -> Terms:
    if (sentence := observable.pauli_rep) is not None:
        return tuple(
            (real_weight(weight), tuple([(qubit[wire], letter) for wire, letter in word.items()]))
            for word, weight in sentence.items()
        )
    if isinstance(observable, BasisStateProjector):
        state = zip(observable.wires, to_numpy(observable.data[0]), strict=True)
        return ((1.0, tuple((qubit[wire], str(int(bit))) for wire, bit in state)),)
    if isinstance(observable, SProd):
        scalar = real_weight(observable.scalar)
        return tuple((scalar * weight, word) for weight, word in to_terms(observable.base, qubit))
    if isinstance(observable, Sum):
        return tuple(term for operand in observable.operands for term in to_terms(operand, qubit))
    if _is_tensor_product(observable):
        products = itertools.product(*(to_terms(operand, qubit) for operand in observable.operands))
        return tuple(
            (math.prod(weight for weight, _ in terms), tuple(factor for _, word in terms for factor in word))
            for terms in products
        )
    is_sparse = isinstance(observable, qml.SparseHamiltonian)
    matrix = coo_array(observable.sparse_matrix() if is_sparse else to_numpy(observable.matrix()))
    return pauli_terms(matrix.row, matrix.col, matrix.data, [qubit[wire] for wire in observable.wires][::-1])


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
