"""PennyLane's evolutions under sums whose weights are parameters, and its Trotter products."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.ops import SProd
from pennylane.ops.qubit.special_unitary import pauli_basis_strings

from ._data import any_differentiated, is_differentiated, to_numpy
from ._gates import TimeEvolution
from ._observables import product


def is_imaginary(number: Any) -> bool:
    """Whether it is known to have an imaginary part. The run refuses one that it finds later."""
    if not _is_complex(number) or qml.math.is_abstract(number):
        return False
    return bool(
        np.abs(to_numpy(qml.math.detach(number) if is_differentiated(number) else number).imag).max(
            initial=0.0
        )
        > 1e-8
    )


def _is_complex(number: Any) -> bool:
    return "complex" in str(getattr(number, "dtype", type(number)))


def weighted_evolution(time: Any, summands: Sequence[tuple[Any, Any]]) -> TimeEvolution:
    """For weights and Hermitian operators. Only the products of the time and the weights need to be real."""
    weights, operators = zip(*summands, strict=True)
    if _is_complex(time) and any(map(_is_complex, weights)):
        time, weights = 1.0, tuple(product(time, weight) for weight in weights)
    return TimeEvolution(time, operators, weights)


def special_unitary(op: Any) -> TimeEvolution:
    """It is exp(i H), and its parameters are the weights of all Pauli words in H."""
    words, wire_map = pauli_basis_strings(len(op.wires)), {wire: place for place, wire in enumerate(op.wires)}
    operators = [qml.pauli.string_to_pauli_word(word, wire_map) for word in words]
    return TimeEvolution(-1.0, operators, [op.data[0][..., place] for place in range(len(words))])


def trotter_product(op: Any) -> list[Any] | None:
    """None if a summand has other parameters than its weight, or is not Hermitian."""
    settings, time = op.hyperparameters, op.data[-1]
    if type(op) is qml.ApproxTimeEvolution:
        words = [(weight, word) for word, weight in settings["hamiltonian"].pauli_rep.items() if word]
        terms, trotter = [(weight, word.operation()) for weight, word in words], (settings["n"], 1)
    else:
        terms, trotter = (
            list(map(_scaled, settings["base"].operands[::-1])),
            (settings["n"], settings["order"]),
        )
        # Its symmetric products begin with the first summand.
        time, terms = -time, terms if settings["order"] == 1 else terms[::-1]
    is_plain = all(not any_differentiated(each) and each.is_verified_hermitian for _, each in terms)
    if (
        not terms
        or not is_plain
        or trotter[0] < 1
        or any(is_imaginary(each) for each in (time, *(it[0] for it in terms)))
    ):
        return None
    return [TimeEvolution(time, [each for _, each in terms], [weight for weight, _ in terms], trotter)]


def _scaled(operator: Any) -> tuple[Any, Any]:
    weight: Any = 1.0
    while isinstance(operator, SProd):
        weight, operator = product(weight, operator.scalar), operator.base
    return weight, operator
