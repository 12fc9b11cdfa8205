"""The forms that users give observables in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native
from ._arguments import constant_array, is_qiskit, text, whole_numbers
from ._errors import InputError
from ._expression import Element, scalar


def to_observable(value: Any, qubits: Any = None) -> _native.Observable:
    """Text names its own qubits. A matrix needs `qubits`, and a Qiskit observable may be moved to them."""
    if isinstance(value, _native.Observable):
        return value
    numbers = None if qubits is None else whole_numbers("a qubit", qubits)
    if is_qiskit_observable(value):
        from .qiskit._observables import to_observable

        return to_observable(value, numbers)
    if isinstance(value, str):
        if numbers is None:
            return _native.Observable.parse(text("the observable", value))
        return _native.Observable([(1.0, text("the observable", value), numbers)])
    if numbers is None:
        raise InputError(
            "`expect` takes strings such as 'Z0 Z1' or Qiskit observables, and a circuit's also a matrix "
            f"with its qubits, not {type(value).__name__}"
        )
    return from_matrix(value, numbers)


def to_summands(value: Any, qubits: Any = None) -> list[tuple[Element, _native.Observable]]:
    """An observable, or a list of pairs of a weight and an observable."""
    if not (isinstance(value, list | tuple) and all(map(_is_summand, value))):
        return [(1.0, to_observable(value, qubits))]
    return [(scalar(weight), to_observable(observable, qubits)) for weight, observable in value]


def _is_summand(entry: Any) -> bool:
    """A row of a matrix ends with a number."""
    is_pair = isinstance(entry, list | tuple) and len(entry) == 2
    return is_pair and (
        isinstance(entry[1], str | _native.Observable)
        or is_qiskit_observable(entry[1])
        or np.ndim(entry[1]) == 2
    )


def is_qiskit_observable(value: object) -> bool:
    kinds = ("SparsePauliOp", "SparseObservable", "Pauli")
    return any(is_qiskit(value, f"quantum_info.{kind}") for kind in kinds)


def from_matrix(matrix: Any, qubits: Sequence[int]) -> _native.Observable:
    """A Hermitian matrix, dense or one of SciPy's sparse ones. The first qubit is the least significant."""
    is_sparse = hasattr(matrix, "tocoo")
    matrix = matrix.tocoo() if is_sparse else constant_array("a matrix", matrix)
    check_square(matrix, qubits)
    rows, columns = (matrix.row, matrix.col) if is_sparse else np.nonzero(matrix)
    entries = matrix.data if is_sparse else matrix[rows, columns]
    if not np.isfinite(entries).all():
        raise InputError("a matrix has an entry that is NaN or infinite")
    return _native.Observable.matrix(
        rows.astype(np.uintp), columns.astype(np.uintp), entries.astype(np.complex128), qubits
    )


def check_square(matrix: Any, qubits: Sequence[int]) -> None:
    if matrix.shape != (2 ** len(qubits),) * 2:
        size = f"2^{len(qubits)}"
        raise InputError(f"a matrix on the qubits {qubits} has {size} rows and columns, not {matrix.shape}")
