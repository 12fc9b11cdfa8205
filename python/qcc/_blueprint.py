"""A circuit as nested tuples: what the framework adapters make, and python/src/blueprint.rs builds.

A blueprint says everything about a circuit and is hashable, so a cache keyed by it cannot confuse two
circuits. Its JSON is part of pickled layers: add to the vocabulary, never change it.

Steps:
    ("gate", name, angles, targets, controls, inverse)
    ("evolve", paulis, angle, targets, controls, inverse)
    ("unitary", real, imaginary, targets, controls, inverse)
    ("prepare", real, imaginary, qubits), where each part is a tuple of angles or the place of a whole value
    ("measure", qubit, bit), ("reset", qubit), ("assign", bits, classical)
    ("if", classical, steps, steps), ("while", classical, steps)
Nodes: ("unary", function, angle), ("binary", operator, angle, angle)
Classical: ("constant", decimal digits), ("bits", bits), ("binary", operator, classical, classical)
Outputs: ("expect", terms), ("probs", qubits)
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Angle = float | tuple[int] | tuple[int, int]
"""A constant, `(node,)`, or `(value, flat index)`."""

Controls = tuple[tuple[int, bool], ...]
Step = tuple[Any, ...]
Classical = tuple[Any, ...]

Word = tuple[tuple[int, str], ...]
"""A product of "X", "Y", "Z" and the projectors "0" and "1", on distinct qubits."""

Terms = tuple[tuple[float, Word], ...]


class Blueprint(NamedTuple):
    qubits: int
    values: tuple[tuple[str, tuple[int, ...]], ...] = ()
    nodes: tuple[Step, ...] = ()
    steps: tuple[Step, ...] = ()
    outputs: tuple[Step, ...] = ()
    registers: tuple[tuple[str, int], ...] = ()
    hidden_bits: int = 0
    """Bits that samples do not show, numbered after those of the registers."""


class Nodes:
    """The angle expressions of a blueprint in the making. Equal expressions share a node."""

    def __init__(self) -> None:
        self._places: dict[Step, int] = {}

    def unary(self, function: str, operand: Angle) -> Angle:
        return self._add(("unary", function, operand))

    def binary(self, operator: str, left: Angle, right: Angle) -> Angle:
        return self._add(("binary", operator, left, right))

    def frozen(self) -> tuple[Step, ...]:
        return tuple(self._places)

    def _add(self, node: Step) -> Angle:
        return (self._places.setdefault(node, len(self._places)),)


def gate(
    name: str, angles: Iterable[Angle], targets: Iterable[int], controls: Controls = (), inverse: bool = False
) -> Step:
    return ("gate", name, tuple(angles), tuple(targets), controls, inverse)


def evolve(
    paulis: str, angle: Angle, targets: Sequence[int], controls: Controls = (), inverse: bool = False
) -> Step:
    """exp(-i angle/2 P), where `paulis` has one of I, X, Y and Z for each target."""
    kept = tuple(target for target, pauli in zip(targets, paulis, strict=True) if pauli != "I")
    return ("evolve", paulis.replace("I", ""), angle, kept, controls, inverse)


def unitary(
    matrix: ArrayLike, targets: Iterable[int], controls: Controls = (), inverse: bool = False
) -> Step:
    """The first target is the least significant."""
    return ("unitary", *complex_parts(matrix), tuple(targets), controls, inverse)


def complex_parts(array: ArrayLike) -> tuple[tuple[float, ...], tuple[float, ...]]:
    flat = np.asarray(array, dtype=np.complex128).ravel()
    return tuple(flat.real.tolist()), tuple(flat.imag.tolist())


def constant(value: int) -> Classical:
    return ("constant", str(int(value)))


def bits(indices: Iterable[int]) -> Classical:
    """An unsigned integer, least significant bit first."""
    return ("bits", tuple(indices))


def combine(operator: str, left: Classical, right: Classical) -> Classical:
    return ("binary", operator, left, right)


def any_of(conditions: Sequence[Classical]) -> Classical:
    """A balanced tree, so that long lists do not nest deeply."""
    if len(conditions) <= 1:
        return conditions[0] if conditions else constant(0)
    middle = len(conditions) // 2
    return combine("||", any_of(conditions[:middle]), any_of(conditions[middle:]))


def pauli_terms(rows: ArrayLike, columns: ArrayLike, entries: ArrayLike, qubits: Sequence[int]) -> Terms:
    """The Hermitian part of a sparse matrix as a Pauli sum. The first qubit is the least significant."""
    columns, entries = np.asarray(columns), np.asarray(entries)
    flips = np.asarray(rows) ^ columns
    floor = 1e-14 * np.abs(entries).max(initial=0.0)
    terms = []
    for x in np.unique(flips).tolist():
        # The entries that flip the same bits give the weights of the Z strings by a Walsh transform.
        weights = np.zeros(2 ** len(qubits), dtype=np.complex128)
        np.add.at(weights, columns[flips == x], entries[flips == x])
        for place in range(len(qubits)):
            low, high = np.moveaxis(weights.reshape(-1, 2, 2**place), 1, 0)
            weights = np.stack([low + high, low - high], axis=1).ravel() / 2
        for z in np.flatnonzero(np.abs(weights) > floor).tolist():
            letters = ("IXZY"[(x >> place & 1) + 2 * (z >> place & 1)] for place in range(len(qubits)))
            word = tuple(
                (qubit, letter) for qubit, letter in zip(qubits, letters, strict=True) if letter != "I"
            )
            terms.append((float((weights[z] * (-1j) ** (x & z).bit_count()).real), word))
    return tuple(terms)
