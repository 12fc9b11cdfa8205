"""Evaluates expressions of mid-circuit measurements for many outcomes at once.

PennyLane offers only a function of all their outcomes, which n measurements would have to call 2^n times.
But that function's closure holds the operation and the operands that it was made from, and each operation
only needs to meet each distinct value of its operands once.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pennylane.exceptions import DeviceError

from ._data import is_differentiated, to_numpy

T = TypeVar("T")
Function = Callable[..., Any]


def identity(measurement: Any) -> Hashable:
    """What a `MidMeasure` shares with its copies."""
    return measurement.meas_uid or measurement.wires  # type: ignore[no-any-return]


def values_of(measurement: Any) -> list[Any]:
    """The expressions that a tape's measurement is a statistic of, if any."""
    value = measurement.mv
    return [] if value is None else value if isinstance(value, list) else [value]


def sources(measurement: Any) -> list[Any]:
    """The `MidMeasure` operations in those expressions."""
    return [each for value in values_of(measurement) for each in value.measurements]


class Evaluator(Generic[T]):
    """Evaluates each part of its expressions once, and without recursion.

    `leaf` gives the result for one measurement, and `apply` that of a function of earlier results.
    """

    def __init__(self, leaf: Callable[[Any], T], apply: Callable[[Function, list[T]], T]) -> None:
        self._leaf = leaf
        self._apply = apply
        # Each entry holds its expression, so that no other can take the same address.
        self._known: dict[int, tuple[T, Any]] = {}

    def __call__(self, value: Any) -> T:
        known, pending = self._known, [value]
        while pending:
            if id(top := pending.pop()) in known:
                continue
            function, operands = _split(top)
            if missing := [each for each in operands if id(each) not in known]:
                pending += [top, *missing[::-1]]
                continue
            results = [known[id(each)][0] for each in operands] or list(map(self._leaf, top.measurements))
            known[id(top)] = self._apply(function, results) if top.has_processing else results[0], top
        return known[id(value)][0]


def _split(value: Any) -> tuple[Function, list[Any]]:
    """Its last operation and the operands. Without any, the function takes the outcomes themselves."""
    applied = _closure(value, "MeasurementValue._apply.<locals>.<lambda>")
    if applied.keys() != {"fn", "self"} or not _have_same_sources(value, applied["self"]):
        return value.processing_fn, []
    merged = _closure(applied["self"], "MeasurementValue._merge.<locals>.merged_fn")
    if {"self", "other"} <= merged.keys():
        return lambda *pair: applied["fn"](pair), [merged["self"], merged["other"]]
    return applied["fn"], [applied["self"]]


def _closure(value: Any, name: str) -> dict[str, Any]:
    function = value.processing_fn
    if getattr(function, "__qualname__", None) != name:
        return {}
    cells = zip(function.__code__.co_freevars, function.__closure__, strict=True)
    return {variable: cell.cell_contents for variable, cell in cells}


def _have_same_sources(value: Any, other: Any) -> bool:
    ours, theirs = value.measurements, other.measurements
    return ours is theirs or list(map(identity, ours)) == list(map(identity, theirs))


class Column(NamedTuple):
    """An expression's value in each of some cases, as an index into its distinct values."""

    codes: NDArray[np.int64]
    values: Sequence[Any]

    def array(self) -> NDArray[Any]:
        return np.array(self.values)[self.codes]


def combined(function: Function, operands: Sequence[Column]) -> Column:
    """The function meets single numbers, as in PennyLane: arrays would add truth values differently."""
    codes = operands[0].codes
    for operand in operands[1:]:
        codes = np.unique(codes * len(operand.values) + operand.codes, return_inverse=True)[1]
    _, cases, codes = np.unique(codes, return_index=True, return_inverse=True)
    arguments = ([each.values[code] for code in each.codes[cases].tolist()] for each in operands)
    numbers: dict[tuple[type, Any], int] = {}
    results = map(_number, map(function, *arguments))
    renumbered = np.array([numbers.setdefault((type(each), each), len(numbers)) for each in results], int)
    return Column(renumbered[codes], [value for _, value in numbers])


def _number(value: Any) -> Any:
    if isinstance(value, int | float | np.generic):
        return value
    if (array := to_numpy(value)).ndim:
        raise DeviceError(f"an expression of measurements must be one number, not of the shape {array.shape}")
    return array[()]


def on_outcomes(value: Any, outcomes: Mapping[Hashable, NDArray[Any]]) -> Column:
    """The expression in each case. `outcomes` has those of each measurement, by its `identity`."""
    return Evaluator(lambda each: Column(outcomes[identity(each)].astype(int), (0, 1)), combined)(value)


def is_trained(value: Any) -> bool:
    """Whether the expression has a factor or a summand that is differentiated."""
    return is_differentiated(Evaluator(lambda _: 1, lambda function, operands: function(*operands))(value))
