"""Qiskit's observables as the terms of a blueprint."""

import itertools
import math
from typing import Any

from qiskit.quantum_info import SparseObservable

from .._blueprint import Terms
from .._errors import InputError

# The projectors on the eigenstates of X and Y, as (1 + sign * Pauli) / 2.
_PROJECTORS = {"+": ("X", 1.0), "-": ("X", -1.0), "r": ("Y", 1.0), "l": ("Y", -1.0)}


def to_terms(observable: Any, projectors: str = "01") -> Terms:
    """Keeps the given projectors, and spells the others with Paulis."""
    spelled = {**_PROJECTORS, "0": ("Z", 1.0), "1": ("Z", -1.0)}

    def choices(qubit: int, letter: str) -> list[tuple[float, tuple[tuple[int, str], ...]]]:
        if letter in "XYZ" or letter in projectors:
            return [(1.0, ((qubit, letter),))]
        pauli, sign = spelled[letter]
        return [(0.5, ()), (0.5 * sign, ((qubit, pauli),))]

    terms = []
    for letters, qubits, weight in SparseObservable(observable).simplify(0.0).to_sparse_list():
        if abs(weight.imag) > 1e-8 * max(1.0, abs(weight.real)):
            raise InputError(
                f"the observable is not Hermitian: {letters} on {qubits} has the weight {weight}"
            )
        for parts in itertools.product(*map(choices, qubits, letters)):
            word = tuple(factor for _, factors in parts for factor in factors)
            terms.append((weight.real * math.prod(share for share, _ in parts), word))
    return tuple(terms)
