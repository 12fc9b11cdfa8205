"""What a traced function has computed: a row for each real number, which refers to earlier rows."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from ..._errors import CircuitError
from ..._expression import Element
from ..._native import call

Rows = NDArray[Any]
"""Places in a table. They are held as the floats that they stand for, so a complex number has two. Row 0 is
the constant 0. So whatever only moves elements, or pads with zeros, runs unchanged on the rows."""

_ROW = np.dtype([("kind", np.int8), ("first", np.int64), ("second", np.int64), ("constant", np.float64)])
_CONSTANT, _ARGUMENT = 0, 1
_NO_ROW = -1

READS = "it reads the numbers in its inputs or weights, for example to branch on them"
CHANGES = "it builds a different circuit from call to call"


def refuse(reason: str, cause: Exception | None = None) -> NoReturn:
    raise CircuitError(
        f"the QNode cannot be traced faithfully: {reason}. Call the QNode itself, or qml.qnn.TorchLayer, "
        'on the device "qcc.qubit", which runs it anew each time'
    ) from cause


Column = int | bytes
"""The row that all the samples of a batch share for one number, or else the array of their rows."""


def rows_in(column: Column) -> NDArray[np.int64]:
    return np.frombuffer(column, np.int64) if isinstance(column, bytes) else np.array([column])


class _Step(NamedTuple):
    function: str
    operands: list[Column]


class Table:
    """The elements of the arguments come first, and so are the rows from 1 on."""

    def __init__(self) -> None:
        self.normalised: dict[int, Rows] = {}
        """The vector that a row is the length of."""
        self._functions = ["constant", "argument"]
        self._rows = np.zeros(256, _ROW)
        self._count = 1
        self._is_closed = False

    def close(self) -> None:
        """Frees it. An array that outlives the trace could only give the numbers of no call."""
        self._rows, self.normalised, self._is_closed = self._rows[:0].copy(), {}, True

    def check_open(self) -> None:
        if self._is_closed:
            refuse("it uses its arguments after the circuit has run, in a transform or an observable")

    def arguments(self, shape: Sequence[int]) -> Rows:
        return self._add(shape, kind=_ARGUMENT)

    def constants(self, numbers: NDArray[Any]) -> Rows:
        rows = self._add(numbers.shape, kind=_CONSTANT, constant=numbers.ravel())
        return np.where(numbers == 0, 0.0, rows)

    def apply(self, function: str, first: Rows, second: Rows | None = None) -> Rows:
        """A function of the language, element by element."""
        if function not in self._functions:
            self._functions.append(function)
        first, second = np.broadcast_arrays(first, np.array(_NO_ROW) if second is None else second)
        kind = self._functions.index(function)
        return self._add(first.shape, kind=kind, first=first.ravel(), second=second.ravel())

    def direction(self, vectors: Rows) -> Rows | None:
        """The vectors before they were divided by their lengths, if that is what they are."""
        if "/" not in self._functions:
            return None
        parts = [vectors.real, vectors.imag] if vectors.imag.any() else [vectors.real]
        entries = self._rows[np.stack(parts).astype(np.int64)]
        divisors = entries["second"][0, ..., :1]
        if (entries["kind"] != self._functions.index("/")).any() or (entries["second"] != divisors).any():
            return None
        found = entries["first"][0] + (1j * entries["first"][1] if len(parts) > 1 else 0.0)
        pairs = zip(divisors.flat, found.reshape(-1, found.shape[-1]), strict=True)
        return found if all(np.array_equal(self.normalised.get(row, ()), own) for row, own in pairs) else None

    def values(self, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """Those of constants."""
        return self._rows["constant"][rows]

    def step(self, column: Column) -> _Step | float | None:
        """What computes a column: a function, a constant, or None for a leaf."""
        if isinstance(column, int):
            kind, first, second, constant = self._rows.item(column)
            if kind == _CONSTANT:
                return float(constant)
            operands: list[Column] = [first, second]
        else:
            entries = self._rows[rows_in(column)]
            kind = entries["kind"].max()
            if kind > _ARGUMENT and (entries["kind"] != kind).any():
                return self.step(self._chosen(rows_in(column), entries["kind"] == kind))
            operands = _columns(np.stack([entries["first"], entries["second"]], axis=1))
        if kind <= _ARGUMENT:
            return None
        return _Step(self._functions[kind], [each for each in operands if each != _NO_ROW])

    def _chosen(self, rows: NDArray[np.int64], flags: NDArray[np.bool_]) -> Column:
        """Where the samples have different formulas, each computes both and takes its own. For the other
        formula it borrows another sample's operands, so that both are defined."""
        parts = [
            self.apply("*", self.constants(own * 1.0), np.where(own, rows, rows[own][0]))
            for own in (flags, ~flags)
        ]
        return self.apply("+", *parts).astype(np.int64).tobytes()

    def _add(self, shape: Sequence[int], **fields: Any) -> Rows:
        self.check_open()
        start, self._count = self._count, self._count + int(np.prod(shape, dtype=np.int64))
        if self._count > len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros(self._count, _ROW)])
        added = self._rows[start : self._count]
        for name, each in fields.items():
            added[name] = each
        return np.arange(start, self._count, dtype=np.float64).reshape(shape)


class Formulas:
    """Finds one formula for all the samples of each column. Its leaves are arguments, or constants that
    differ between the samples."""

    def __init__(self, table: Table) -> None:
        self.leaves: list[Column] = []
        self._table = table
        self._steps: dict[Column, _Step | float | None] = {}

    def add(self, rows: Rows) -> list[Column]:
        """The rows are real, and have an axis of samples and then one of columns."""
        columns = _columns(rows.astype(np.int64))
        # A long chain of arithmetic would overflow Python's stack.
        pending: list[tuple[Column, _Step | None]] = [(column, None) for column in reversed(columns)]
        while pending:
            column, step = pending.pop()
            if step:
                self._steps[column] = step
            elif column not in self._steps:
                if isinstance(found := self._table.step(column), _Step):
                    pending += [(column, found), *((each, None) for each in found.operands)]
                else:
                    self._steps[column] = found
                    self.leaves += [column] * (found is None)
        return columns

    def elements(self, leaves: Iterable[Element]) -> dict[Column, Element]:
        """The expression of each column, from those of the leaves."""
        found = dict(zip(self.leaves, leaves, strict=True))
        for column, step in self._steps.items():
            if isinstance(step, _Step):
                found[column] = call(step.function, *map(found.__getitem__, step.operands))
            elif step is not None:
                found[column] = step
        return found


def _columns(rows: NDArray[np.int64]) -> list[Column]:
    firsts, are_shared = rows[0].tolist(), (rows == rows[0]).all(axis=0).tolist()
    return [first if are_shared[at] else rows[:, at].tobytes() for at, first in enumerate(firsts)]
