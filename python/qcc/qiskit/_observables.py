"""Qiskit's observables as qcc's."""

from collections.abc import Sequence
from typing import Any

from qiskit.quantum_info import SparseObservable

from .._errors import InputError
from .._native import Observable

Terms = tuple[tuple[float, str, tuple[int, ...]], ...]
"""The weight, the letters and the qubits of each."""


def to_observable(observable: Any, qubits: Sequence[int] | None = None) -> Observable:
    return Observable(terms_of(observable, qubits))


def terms_of(observable: Any, qubits: Sequence[int] | None = None) -> Terms:
    """On `qubits`, if they are given, in place of 0, 1, ..."""
    if qubits is not None and len(qubits) != observable.num_qubits:
        raise InputError(f"an observable of {observable.num_qubits} qubits cannot act on {list(qubits)}")
    terms = []
    for letters, places, weight in SparseObservable(observable).simplify(0.0).to_sparse_list():
        if abs(weight.imag) > 1e-8 * max(1.0, abs(weight.real)):
            raise InputError(
                f"the observable is not Hermitian: {letters} on {places} has the weight {weight}"
            )
        moved = places if qubits is None else (qubits[each] for each in places)
        terms.append((weight.real, letters, tuple(moved)))
    return tuple(terms)
