"""The outcomes of mid-circuit measurements as bits of a circuit, and expressions of them as tables."""

import collections
import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pennylane.exceptions import DeviceError
from pennylane.ops import MidMeasure

from .._bits import Bits, Integer, integer
from .._circuit import Circuit
from ._expressions import Column, Evaluator, Function, combined, identity

# A table on more bits than this is replaced by a variable that holds its value, if that is shorter.
_SHORT_TABLE = 4
_WIDEST_TABLE = 16


class Table(NamedTuple):
    """An expression's value for each setting of some bits, the first least significant."""

    bits: tuple[int, ...]
    column: Column

    def lookup(self, truth: NDArray[Any]) -> Integer:
        """The entry of `truth`, 0 or 1, for the setting that the bits have."""
        bits, ones, zeros = Bits(self.bits), np.flatnonzero(truth), np.flatnonzero(truth == 0)
        if not len(ones) or not len(zeros):
            return integer(len(ones) > 0)
        if len(ones) == 1:
            return bits.apply("==", ones[0])
        if len(zeros) == 1:
            return bits.apply("!=", zeros[0])
        return int.from_bytes(np.packbits(truth, bitorder="little").tobytes(), "little") >> bits & 1

    def digits(self) -> list[Integer]:
        """The bits of the index of its value."""
        width = (len(self.column.values) - 1).bit_length()
        return [self.lookup(self.column.codes >> place & 1) for place in range(width)]


class Outcomes:
    """Computes each part of an expression right after its last measurement. So a sum or a parity of many
    outcomes keeps only a few bits alive, and the simulation need not tell their histories apart.

    Every expression must be `prepare`d before the first measurement is made.
    """

    def __init__(self, circuit: Circuit, measurements: Sequence[Any]) -> None:
        self._circuit = circuit
        self._times = {identity(getattr(each, "base", each)): time for time, each in enumerate(measurements)}
        # A variable would be out of date after a measurement that is repeated, or skipped under a condition.
        self._shortens = (
            len(self._times) == sum(type(each) is MidMeasure for each in measurements) == len(measurements)
        )
        self._bits: dict[tuple[Hashable, bool], int] = {}
        self._source: dict[int, Hashable] = {}
        """For each bit, the measurement after which it is known."""
        self._made: set[Hashable] = set()
        self._variables: dict[tuple[Any, ...], Bits] = {}
        self._assignments: dict[Hashable, list[tuple[Bits, Integer]]] = collections.defaultdict(list)
        self._conditions: dict[tuple[Any, ...], Integer] = {}
        self._tables = {
            (misread, is_short): Evaluator(
                functools.partial(self._leaf, misread=misread), self._short_table if is_short else _table
            )
            for misread in (False, True)
            for is_short in (False, True)
        }

    def prepare(self, value: Any, misread: bool = False) -> Table:
        """With `misread`, it is an expression of the outcomes as a readout error reports them."""
        try:
            return self._tables[misread, True](value)
        except ArithmeticError:
            # A table also has the settings in which a variable disagrees with the bits that it comes from.
            return self._tables[misread, False](value)

    def bit(self, measurement: Any, misread: bool = False) -> Bits | None:
        """Where the outcome belongs, if an expression needs it."""
        number = self._bits.get((identity(measurement), misread))
        return None if number is None else Bits([number])

    def record(self, measurement: Any) -> None:
        """Follows the writing of the measurement's bits."""
        self._made.add(identity(measurement))
        for bit, value in self._assignments.get(identity(measurement), ()):
            self._circuit.assign(bit, value)

    def table(self, value: Any, misread: bool = False) -> Table:
        table = self.prepare(value, misread)
        if not all(self._source[bit] in self._made for bit in table.bits):
            raise DeviceError("the circuit uses the outcome of a mid-circuit measurement before it is made")
        return table

    def condition(self, value: Any) -> Integer:
        """Equal conditions are the same object."""
        table = self.table(value)
        truth = np.array(list(map(bool, table.column.values)))[table.column.codes]
        if (key := (table.bits, truth.tobytes())) not in self._conditions:
            self._conditions[key] = table.lookup(truth)
        return self._conditions[key]

    def _leaf(self, measurement: Any, misread: bool) -> Table:
        if measurement.postselect is not None and not misread:
            return Table((), Column(np.zeros(1, int), [int(measurement.postselect)]))
        if (name := identity(measurement)) not in self._times:
            raise DeviceError(f"the circuit uses the outcome of {measurement}, which it does not contain")
        if (name, misread) not in self._bits:
            [bit] = self._circuit.variable().numbers
            self._bits[name, misread], self._source[bit] = bit, name
        return Table((self._bits[name, misread],), Column(np.arange(2), (0, 1)))

    def _short_table(self, function: Function, operands: list[Table]) -> Table:
        table = _table(function, operands)
        codes, values = table.column
        width = (len(values) - 1).bit_length()
        if not width:
            return Table((), Column(codes[:1], values))
        if len(table.bits) <= max(width, _SHORT_TABLE) or not self._shortens:
            return table
        if (key := (table.bits, codes.tobytes())) not in self._variables:
            self._variables[key] = variable = self._circuit.variable(width)
            last = max((self._source[bit] for bit in table.bits), key=self._times.__getitem__)
            self._source |= dict.fromkeys(variable.numbers, last)
            self._assignments[last] += zip(variable, table.digits(), strict=True)
        # The variable never holds the indices that stand for no value.
        return Table(self._variables[key].numbers, Column(np.arange(2**width) % len(values), values))


def _table(function: Function, operands: list[Table]) -> Table:
    bits = tuple(sorted({bit for operand in operands for bit in operand.bits}))
    if len(bits) > _WIDEST_TABLE:
        raise DeviceError(
            f"a step in an expression of mid-circuit measurements depends on more than {_WIDEST_TABLE} "
            "bits: write it so that its parts take fewer distinct values"
        )
    settings = np.arange(2 ** len(bits))

    def spread(operand: Table) -> Column:
        own = ((settings >> bits.index(bit) & 1) << place for place, bit in enumerate(operand.bits))
        return Column(operand.column.codes[sum(own, settings * 0)], operand.column.values)

    return Table(bits, combined(function, list(map(spread, operands))))


def possible_values(value: Any) -> Sequence[Any]:
    """Those of an expression, whatever is postselected."""
    return Outcomes(Circuit(0), value.measurements).prepare(value, misread=True).column.values
