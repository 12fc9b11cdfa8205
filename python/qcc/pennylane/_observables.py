"""PennyLane's observables as qcc's."""

import functools
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from numpy.typing import NDArray
from pennylane.exceptions import DeviceError, OperatorPropertyUndefined
from pennylane.ops import Adjoint, Pow, Prod, SProd, Sum
from pennylane.ops.qubit.observables import BasisStateProjector

from .._errors import CircuitError
from .._native import Observable
from .._observable import from_matrix
from ._data import any_differentiated, to_numpy

# A dense matrix has 4^n Pauli terms. Past this, measuring in its eigenbasis is cheaper.
_WIDEST_MATRIX = 3
_WIDEST_GENERATOR = 10

_LONG_SENTENCE = 16
_NUMBERS = frozenset((int, float, complex, np.float32, np.float64, np.complex128))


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
        return _of_sentence(sentence, qubit)
    with qml.QueuingManager.stop_recording():
        terms = summands(observable)
    return Observable.sum([(real_weight(weight), _to_term(operator, qubit)) for weight, operator in terms])


def _of_sentence(sentence: Any, qubit: Mapping[Hashable, int]) -> Observable:
    """A long one is converted once. Its words cannot change, and plain numbers cannot either."""
    if len(sentence) < _LONG_SENTENCE or not all(type(weight) in _NUMBERS for weight in sentence.values()):
        return _converted(sentence.items(), qubit)
    contents = [list(sentence), list(sentence.values()), dict(qubit)]
    known: _Converted | None = vars(sentence).get("_qcc_observable")
    if known is None or known.contents != contents:
        known = vars(sentence)["_qcc_observable"] = _Converted(contents, _converted(sentence.items(), qubit))
    return known.observable


class _Converted(NamedTuple):
    contents: list[Any]
    observable: Observable

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle of the sentence has None in its place."""
        return type(None), ()


def _converted(terms: Iterable[tuple[Any, Any]], qubit: Mapping[Hashable, int]) -> Observable:
    return Observable(
        [
            (real_weight(weight), "".join(word.values()), [qubit[wire] for wire in word])
            for word, weight in terms
        ]
    )


def _to_term(observable: Any, qubit: Mapping[Hashable, int]) -> Observable:
    if observable.pauli_rep is not None:
        return to_observable(observable, qubit)
    if _is_tensor_product(observable):
        return functools.reduce(Observable.times, (_to_term(each, qubit) for each in observable.operands))
    qubits = [qubit[wire] for wire in observable.wires]
    if isinstance(observable, BasisStateProjector):
        return Observable([(1.0, "".join(str(int(bit)) for bit in to_numpy(observable.data[0])), qubits)])
    is_sparse = isinstance(observable, qml.SparseHamiltonian)
    matrix = observable.sparse_matrix() if is_sparse else matrix_of(observable)
    return from_matrix((matrix + matrix.conj().T) / 2, qubits[::-1])


def to_diagonal(eigenvalues: NDArray[Any], qubits: Sequence[int]) -> Observable:
    """The first qubit is the least significant. Basis states beyond the eigenvalues get 0."""
    states = np.arange(len(eigenvalues), dtype=np.uintp)
    return Observable.matrix(states, states, eigenvalues.astype(np.complex128), qubits)


def to_generator(operator: Any, qubit: Mapping[Hashable, int]) -> Observable:
    """As `to_observable`, but it refuses an operator that is not Hermitian."""
    sentence = operator.pauli_rep
    if sentence is not None and all(
        type(each) is float or np.abs(to_numpy(each).imag).max() < 1e-12 for each in sentence.values()
    ):
        return to_observable(operator, qubit)
    if operator.is_verified_hermitian and has_terms(operator):
        return to_observable(operator, qubit)
    if len(operator.wires) > _WIDEST_GENERATOR:
        raise DeviceError(f"qcc evolves more than {_WIDEST_GENERATOR} wires only under real Pauli sums")
    try:
        return from_matrix(matrix_of(operator), [qubit[wire] for wire in operator.wires][::-1])
    except CircuitError as error:
        raise DeviceError(f"qcc cannot evolve under {operator}: {error}") from None


def matrix_of(operator: Any) -> NDArray[Any]:
    """Over the operator's own wires, perhaps for a batch."""
    try:
        with qml.QueuingManager.stop_recording():
            matrix = to_numpy(qml.matrix(operator))
    except (OperatorPropertyUndefined, qml.exceptions.TransformError):
        matrix = np.empty(0)
    if matrix.shape[-2:] != (2 ** len(operator.wires),) * 2:
        raise DeviceError(f"{operator.name} is not supported by qcc: it has no matrix on qubits")
    return matrix


def diagonalizable(observable: Any) -> Any:
    """Its Hermitian part, in a form for which PennyLane finds an orthonormal eigenbasis."""
    # PennyLane cannot sample the eigenvalues of a power.
    is_sampled = is_on_qubits(observable) and not isinstance(observable, Pow)
    if is_sampled and observable.is_verified_hermitian and observable.has_diagonalizing_gates:
        return observable
    if (sentence := observable.pauli_rep) is not None:
        real = qml.pauli.PauliSentence({word: real_weight(weight) for word, weight in sentence.items()})
        return real.operation(observable.wires)
    matrix = matrix_of(observable)
    return qml.Hermitian((matrix + matrix.conj().T) / 2, observable.wires)


def is_on_qubits(operator: Any) -> bool:
    return "qutrit" not in type(operator).__module__


def summands(observable: Any) -> list[tuple[Any, Any]]:
    """The observable as weights, which may be complex, and Hermitian operators without sums.

    The weights stay differentiable: none is dropped for being 0 or 1, as PennyLane's own simplifications may
    do. Only an operator whose own parameters are differentiated may fail to be Hermitian.
    """
    if isinstance(observable, SProd):
        return [(product(observable.scalar, weight), each) for weight, each in summands(observable.base)]
    if isinstance(observable, Sum):
        return [summand for operand in observable.operands for summand in summands(operand)]
    if not isinstance(observable, Prod):
        return _hermitian_summands(observable)
    found = []
    for factors in itertools.product(*map(summands, observable.operands)):
        weight = functools.reduce(product, (weight for weight, _ in factors))
        term = qml.prod(*(operator for _, operator in factors))
        parts = [(1.0, term)] if _is_tensor_product(term) else _hermitian_summands(term)
        found += [(product(weight, factor), operator) for factor, operator in parts]
    return found


def product(left: Any, right: Any) -> Any:
    """In the framework of whichever factor has one. NumPy's arrays do not multiply with every tensor."""
    left, right = (each.numpy() if type(each) is qml.numpy.tensor else each for each in (left, right))
    if isinstance(left, np.ndarray):
        left, right = right, left
    return left * (qml.math.convert_like(right, left) if isinstance(right, np.ndarray) else right)


def _hermitian_summands(operator: Any) -> list[tuple[Any, Any]]:
    if any_differentiated(operator):
        if isinstance(operator, Pow) and isinstance(operator.z, int) and operator.z > 0:
            return summands(qml.prod(*[operator.base] * operator.z))
        if isinstance(operator, Adjoint):
            terms = summands(operator.base)
            return [
                (qml.math.conj(w), Adjoint(each) if any_differentiated(each) else each) for w, each in terms
            ]
        is_small = type(operator) is qml.Hermitian and len(operator.wires) <= _WIDEST_MATRIX
        return _pauli_summands(operator) if is_small else [(1.0, operator)]
    sentence = operator.pauli_rep
    if operator.is_verified_hermitian and (sentence is None or list(sentence.values()) == [1]):
        return [(1.0, operator)]
    if sentence is not None:
        return [(weight, word.operation(operator.wires)) for word, weight in sentence.items()]
    if isinstance(operator, qml.SparseHamiltonian):
        matrix, kind = operator.sparse_matrix(), qml.SparseHamiltonian
    else:
        matrix, kind = matrix_of(operator), qml.Hermitian
    parts = {1.0: (matrix + matrix.conj().T) / 2, 1j: (matrix - matrix.conj().T) / 2j}
    return [(weight, kind(part, operator.wires)) for weight, part in parts.items() if abs(part).max()]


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
        raise DeviceError("qcc takes no batch of coefficients in an observable: scale the result")
    return float(array.real.item())
