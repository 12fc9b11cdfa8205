"""The parameters of a traced tape as expressions over its function's arguments."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..._expression import Element, Expression
from .._data import AMPLITUDES, ENTRIES, Parameter, check_real, is_differentiated, to_numpy
from . import formulas
from .arrays import rows_of
from .table import Column, Formulas, Rows, Table, refuse


class TracedOperands:
    """`sample` chooses one of a batch. Otherwise the formulas serve all its samples."""

    def __init__(self, table: Table, parameters: Iterable[Parameter], sample: int | None = None) -> None:
        self.formulas = Formulas(table)
        self._table, self._sample = table, sample
        self.batch: int | None = None
        self._amplitudes: list[Rows] = []
        self._operands = [self._add(*each) for each in parameters]

    def squares(self) -> list[Column]:
        """The squared length of each traced state that the function has not normalised."""
        table = self._table
        sums = (formulas.total(table, formulas.squared_modulus(table, each), -1) for each in self._amplitudes)
        return [self._columns(each, 0)[0] for each in sums]

    def bound(self, elements: Mapping[Column, Element]) -> list[Any]:
        """As the translator takes them."""

        def part(columns: Any) -> Any:
            if not isinstance(columns, list):
                return columns
            return Expression(np.fromiter(map(elements.__getitem__, columns), object, len(columns)))

        return [
            tuple(map(part, each)) if isinstance(each, tuple) else [elements[column] for column in each]
            for each in self._operands
        ]

    def _add(self, data: Any, rank: int | None) -> Any:
        is_constant = not is_differentiated(data)
        if rank is not AMPLITUDES and rank != ENTRIES:
            rows = rows_of(self._table, check_real(to_numpy(data)) if is_constant else data)
            if rows.imag.any():
                refuse("one of its angles may not be real")
            return self._columns(rows.real, rank)
        axes = 1 if rank is AMPLITUDES else 2
        if is_constant and (hasattr(data, "toarray") or np.ndim(data) == axes):
            return to_numpy(data).ravel(), None
        rows = rows_of(self._table, data)
        if rank is AMPLITUDES and not is_constant:
            # qcc normalises a state itself, and much faster.
            if (direction := self._table.direction(rows)) is None:
                self._amplitudes.append(rows)
            else:
                rows = direction
        return self._columns(rows.real, axes), self._columns(rows.imag, axes) if rows.imag.any() else None

    def _columns(self, rows: Rows, rank: int) -> list[Column]:
        if rows.ndim > rank and self._sample is None:
            self.batch = len(rows) or refuse("its batch is empty")
            return self.formulas.add(rows.reshape(len(rows), -1))
        return self.formulas.add((rows[self._sample] if rows.ndim > rank else rows).reshape(1, -1))
