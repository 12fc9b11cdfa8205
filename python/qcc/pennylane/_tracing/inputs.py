"""How the arrays of a call become the values of a traced circuit."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._circuit import Circuit
from ..._expression import Element, flattened
from .._frameworks import Framework
from .table import Column, Table, rows_in


@dataclasses.dataclass(frozen=True, eq=False)
class Input:
    """One array as it is, which all the samples share. With `places` it has a row for each sample, and those
    index the elements of its arrays and then its constants, end to end."""

    arrays: tuple[int, ...]
    places: NDArray[np.int64] | None = None
    constants: NDArray[np.float64] = dataclasses.field(default_factory=lambda: np.zeros(0))
    is_in_order: bool = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Input) and all(
            map(np.array_equal, vars(self).values(), vars(other).values())
        )

    def value(self, arrays: Sequence[Any], framework: Framework) -> Any:
        """The arrays that the framework does not trace are NumPy's."""
        own = [arrays[at] for at in self.arrays]
        if self.places is None:
            return own[0]
        parts = [*(each.reshape(-1) for each in own), *([self.constants] if self.constants.size else [])]
        if len(parts) > 1 and any(map(framework.is_traced, parts)):
            parts = [framework.module.concatenate(list(map(framework.result, parts)))]
        joined = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return joined.reshape(self.places.shape) if self.is_in_order else joined[self.places]


def declare(
    circuit: Circuit,
    table: Table,
    shapes: Sequence[tuple[int, ...]],
    leaves: Sequence[Column],
    batch: int | None,
) -> tuple[list[Input], list[Element]]:
    """Gives the circuit the inputs that the leaves need, and returns those and the element of each leaf.
    `shapes` are those of the table's arguments, which are real."""
    starts = np.cumsum([1, *map(math.prod, shapes)])
    groups: dict[tuple[bool, tuple[int, ...]], list[Any]] = {}
    for leaf in leaves:
        counts = np.bincount(np.searchsorted(starts, rows_in(leaf), "right"), minlength=len(starts))
        arrays = tuple(np.flatnonzero(counts[1 : len(starts)]).tolist())
        groups.setdefault((isinstance(leaf, bytes), arrays), []).append(leaf)
    inputs: list[Input] = []
    elements: dict[Column, Element] = {}

    def add(own: Input, shape: Sequence[int]) -> list[Element]:
        inputs.append(own)
        return flattened(circuit.input(f"arguments{len(inputs) - 1}", tuple(shape)))

    for (differs, own), columns in sorted(groups.items()):
        if differs:
            columns.sort(key=lambda column: rows_in(column)[0])
            spans = [range(starts[at], starts[at + 1]) for at in own]
            found = add(
                _gathered(table, own, spans, np.stack(list(map(rows_in, columns)), axis=1)), [len(columns)]
            )
            elements.update(zip(columns, found, strict=True))
        else:
            found = add(Input(own), shapes[own[0]])
            elements.update((row, found[row - starts[own[0]]]) for row in columns)
    if batch and not any(differs for differs, _ in groups):
        # Nothing else would give the results their batch axis.
        add(Input((), np.zeros((batch, 1), np.int64), np.zeros(1)), [1])
    return inputs, [elements[leaf] for leaf in leaves]


def _gathered(
    table: Table, arrays: tuple[int, ...], spans: Sequence[range], rows: NDArray[np.int64]
) -> Input:
    places, count = np.full(rows.shape, -1), 0
    for span in spans:
        places = np.where((span.start <= rows) & (rows < span.stop), rows - span.start + count, places)
        count += len(span)
    constants = table.values(rows[places < 0])
    places[places < 0] = count + np.arange(len(constants))
    return Input(arrays, places, constants, np.array_equal(places.ravel(), np.arange(count + len(constants))))
