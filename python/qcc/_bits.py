"""A circuit's classical bits, and the integers that it computes from them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from . import _native
from ._arguments import text, whole_numbers
from ._errors import InputError


def _binary(operator: str) -> Callable[[Integer, object], Integer]:
    return lambda self, other: self.apply(operator, other)


def _reflected(operator: str) -> Callable[[Integer, object], Integer]:
    return lambda self, other: integer(other).apply(operator, self)


class Integer:
    """An integer of any width that a circuit computes from its bits. As a condition it holds unless it is 0.

    It has the operators of Python's integers, except `/` and `**`. A comparison gives 0 or 1, so `&` and `|`
    join conditions.
    """

    __module__ = "qcc"
    __array_ufunc__ = None

    def __init__(self, native: _native.Integer) -> None:
        self._native = native

    def apply(self, operator: str, other: Any) -> Integer:
        """Joins two integers by an operator of C, such as "&&", or "/", which rounds towards zero."""
        return Integer(self._native.apply(text("an operator", operator), integer(other)._native))

    def __mod__(self, other: Integer | int) -> Integer:
        return (self.apply("%", other) + other).apply("%", other)

    def __floordiv__(self, other: Integer | int) -> Integer:
        return (self - self % other).apply("/", other)

    def __rmod__(self, other: int) -> Integer:
        return integer(other) % self

    def __rfloordiv__(self, other: int) -> Integer:
        return integer(other) // self

    def __neg__(self) -> Integer:
        return 0 - self

    def __invert__(self) -> Integer:
        return -1 - self

    def __bool__(self) -> NoReturn:
        raise InputError(
            "bits have no value until the circuit runs: branch with `circuit.if_`, and join conditions with "
            "`&` and `|`"
        )

    def __hash__(self) -> int:
        return id(self)

    __add__, __radd__ = _binary("+"), _reflected("+")
    __sub__, __rsub__ = _binary("-"), _reflected("-")
    __mul__, __rmul__ = _binary("*"), _reflected("*")
    __and__, __rand__ = _binary("&"), _reflected("&")
    __or__, __ror__ = _binary("|"), _reflected("|")
    __xor__, __rxor__ = _binary("^"), _reflected("^")
    __lshift__, __rlshift__ = _binary("<<"), _reflected("<<")
    __rshift__, __rrshift__ = _binary(">>"), _reflected(">>")
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __eq__, __ne__ = _binary("=="), _binary("!=")  # type: ignore[assignment]


class Bits(Integer):
    """Some bits of a circuit, from `Circuit.register` or `variable`. An index or a slice gives fewer.

    As an integer they are unsigned, and the first is the least significant.
    """

    __module__ = "qcc"

    def __init__(self, numbers: Iterable[int]) -> None:
        self.numbers = tuple(whole_numbers("a bit", numbers))
        """The place of each bit among all those of the circuit."""
        self._native = _native.Integer.bits(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Bits]:
        return (Bits([number]) for number in self.numbers)

    def __getitem__(self, index: int | slice) -> Bits:
        return Bits(self.numbers[index] if isinstance(index, slice) else [self.numbers[index]])

    def __repr__(self) -> str:
        return f"qcc.Bits({list(self.numbers)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Bits, (self.numbers,)


def integer(value: object) -> Integer:
    if isinstance(value, Integer):
        return value
    if type(value) is not int and not isinstance(value, int | np.integer | np.bool_):
        raise InputError(f"expected bits or a whole number, not {type(value).__name__}")
    number = int(value)
    if number.bit_length() <= 8192:
        return Integer(_native.Integer(str(number)))
    # Python refuses to write more than a few thousand decimal digits.
    half = number.bit_length() // 2
    return integer(number >> half) << half | number & ((1 << half) - 1)


def any_of(conditions: Sequence[Integer]) -> Integer:
    """A balanced tree, so that long lists do not nest deeply."""
    if len(conditions) <= 1:
        return conditions[0] if conditions else integer(0)
    middle = len(conditions) // 2
    return any_of(conditions[:middle]).apply("||", any_of(conditions[middle:]))
