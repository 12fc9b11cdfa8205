"""The frameworks' functions in terms of those of qcc's language. Each takes a table and rows, and gives
rows."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .table import Rows, Table, refuse

Formula = Callable[..., Rows]


def _is_complex(*operands: Rows) -> bool:
    return any(each.dtype.kind == "c" for each in operands)


def real(table: Table, function: str, *operands: Rows | float) -> Rows:
    """A function of the language. A plain float is a constant."""
    rows = [table.constants(np.array(it)) if type(it) is float else np.asarray(it) for it in operands]
    if _is_complex(*rows):
        refuse(f"it applies `{function}` to complex numbers")
    return table.apply(function, *rows)


def _part(table: Table, operator: str, left: Rows, right: Rows) -> Rows:
    """Arithmetic that leaves out zeros, so that a part of a complex number is seen to be missing."""
    left, right = np.broadcast_arrays(left, right)
    if not right.any() and operator != "/":
        return right if operator == "*" else left
    if not left.any() and operator != "-":
        return right if operator == "+" else left
    return table.apply(operator, left, right)


def _additive(operator: str, table: Table, left: Rows, right: Rows) -> Rows:
    if not _is_complex(left, right):
        return table.apply(operator, left, right)
    return _part(table, operator, left.real, right.real) + 1j * _part(table, operator, left.imag, right.imag)


add, subtract = functools.partial(_additive, "+"), functools.partial(_additive, "-")


def multiply(table: Table, left: Rows, right: Rows) -> Rows:
    if not _is_complex(left, right):
        return table.apply("*", left, right)
    part, a, b, c, d = functools.partial(_part, table), left.real, left.imag, right.real, right.imag
    return part("-", part("*", a, c), part("*", b, d)) + 1j * part("+", part("*", a, d), part("*", b, c))


def divide(table: Table, left: Rows, right: Rows) -> Rows:
    if not _is_complex(left, right):
        return table.apply("/", left, right)
    if right.imag.any():
        left, right = multiply(table, left, conjugate(table, right)), squared_modulus(table, right)
    return _part(table, "/", left.real, right.real) + 1j * _part(table, "/", left.imag, right.real)


def negative(table: Table, rows: Rows) -> Rows:
    return subtract(table, np.zeros(()), rows) if _is_complex(rows) else table.apply("-", rows)


def conjugate(table: Table, rows: Rows) -> Rows:
    return rows.real + 1j * _part(table, "-", np.zeros(()), rows.imag) if _is_complex(rows) else rows


def squared_modulus(table: Table, rows: Rows) -> Rows:
    return _part(table, "+", *(_part(table, "*", each, each) for each in (rows.real, rows.imag)))


def absolute(table: Table, rows: Rows) -> Rows:
    """With the gradient 0 at 0, as in PyTorch and autograd."""
    if rows.imag.any():
        return _root(table, squared_modulus(table, rows), 2.0)
    return table.apply("max", rows.real, table.apply("-", rows.real))


def _exp(table: Table, rows: Rows) -> Rows:
    if not _is_complex(rows):
        return table.apply("exp", rows)
    phase = table.apply("cos", rows.imag) + 1j * table.apply("sin", rows.imag)
    return multiply(table, table.apply("exp", rows.real), phase) if rows.real.any() else phase


def _entire(function: str, table: Table, rows: Rows) -> Rows:
    """PennyLane makes an angle complex before it takes its sine."""
    return real(table, function, rows if rows.imag.any() else rows.real).astype(rows.dtype)


def _is_not_zero(table: Table, rows: Rows) -> Rows:
    """1 or 0, with no gradient."""
    return real(table, "ceil", real(table, "min", absolute(table, rows), 1.0))


def _root(table: Table, rows: Rows, order: float) -> Rows:
    """It has no derivative at 0, where PyTorch gives a norm the gradient 0."""
    root = real(table, "pow", real(table, "max", rows, sys.float_info.min), 1 / order)
    return real(table, "*", root, _is_not_zero(table, rows))


def remainder(table: Table, rows: Rows, divisor: Rows) -> Rows:
    """It has the sign of the divisor, where that of the language is never negative."""
    rest = real(table, "mod", rows, divisor)
    if (table.values(divisor.astype(np.int64)) > 0).all():
        return rest
    return add(table, rest, multiply(table, real(table, "min", divisor, 0.0), _is_not_zero(table, rest)))


def clamp(
    table: Table, rows: Rows, low: Rows | None = None, high: Rows | None = None, *, share: float
) -> Rows:
    """On a bound the rows get this share of the gradient, where `min` and `max` give half."""
    for function, bound in (("max", low), ("min", high)):
        if bound is None:
            continue
        numbers = table.values(bound.astype(np.int64))
        if (numbers == (math.inf if function == "min" else -math.inf)).all():
            continue
        bound = np.where(np.isinf(numbers), table.constants(np.nan_to_num(numbers)), bound)
        excess = real(table, "-", rows, bound)
        on_bound = real(table, "*", real(table, "-", 1.0, _is_not_zero(table, excess)), excess)
        rows = add(table, real(table, function, rows, bound), real(table, "*", on_bound, share - 0.5))
    return rows


def _reduced(combine: Formula, table: Table, rows: Rows, axis: Any = None, keepdims: bool = False) -> Rows:
    """In pairs, which takes few steps and keeps the expressions shallow."""
    axes = np.arange(rows.ndim)[slice(None) if axis is None else np.atleast_1d(axis)].tolist()
    rest = [size for at, size in enumerate(rows.shape) if at not in axes]
    found = np.moveaxis(rows, axes, list(range(len(axes)))).reshape(-1, *rest)
    while (half := len(found) // 2) > 0:
        found = np.concatenate([combine(table, found[:half], found[half : 2 * half]), found[2 * half :]])
    found = found[0] if len(found) else np.zeros(rest)
    return np.expand_dims(found, axes) if keepdims else found


total = functools.partial(_reduced, add)


def mean(table: Table, rows: Rows, axis: Any = None, keepdims: bool = False) -> Rows:
    found = total(table, rows, axis, keepdims)
    return divide(table, found, table.constants(np.array(rows.size / found.size)))


def variance(table: Table, rows: Rows, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Rows:
    squares = squared_modulus(table, subtract(table, rows, mean(table, rows, axis, True)))
    found = total(table, squares, axis, keepdims)
    return real(table, "/", found, float(rows.size / found.size - ddof))


def norm(table: Table, rows: Rows, order: float, axis: Any = None, keepdims: bool = False) -> Rows:
    if not isinstance(order, int | float) or not 0 < order < math.inf:
        refuse(f"it takes the norm of order {order} of its inputs or weights")
    powers = (
        squared_modulus(table, rows)
        if order == 2
        else real(table, "pow", absolute(table, rows), float(order))
    )
    found = _root(table, total(table, powers, axis, keepdims), float(order))
    if (
        order == 2
        and rows.ndim
        and np.array_equal(np.ravel(0 if axis is None else axis) % rows.ndim, [rows.ndim - 1])
    ):
        table.normalised.update(zip(map(int, found.flat), rows.reshape(-1, rows.shape[-1]), strict=True))
    return found


def _numpy_norm(table: Table, rows: Rows, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Rows:
    if ord is not None and np.size(range(rows.ndim) if axis is None else axis) > 1:
        refuse("it takes the norm of a matrix of its inputs or weights")
    return norm(table, rows, 2 if ord is None else ord, axis, keepdims)


def softmax(table: Table, rows: Rows, axis: int) -> Rows:
    largest = FUNCTIONS["max"](table, rows, axis, keepdims=True)
    powers = real(table, "exp", subtract(table, rows, largest))
    return divide(table, powers, total(table, powers, axis, True))


def matmul(table: Table, left: Rows, right: Rows) -> Rows:
    if not (left.ndim and right.ndim and left.shape[-1] == right.shape[max(right.ndim - 2, 0)]):
        raise ValueError(f"`@` cannot multiply the shapes {left.shape} and {right.shape}")
    if right.ndim == 1:
        return total(table, multiply(table, left, right), -1)
    return total(
        table, multiply(table, left[..., None], right if left.ndim == 1 else right[..., None, :, :]), -2
    )


def _named(function: str, *constants: float) -> Formula:
    return lambda table, *rows: real(table, function, *rows, *constants)


def _extreme(function: str) -> Formula:
    return lambda table, rows, axis=None, *, keepdims=False: _reduced(
        _named(function), table, rows, axis, keepdims
    )


def _atanh(table: Table, rows: Rows) -> Rows:
    ratio = real(table, "/", real(table, "+", 1.0, rows), real(table, "-", 1.0, rows))
    return real(table, "/", real(table, "log", ratio), 2.0)


ELEMENTWISE: dict[str, Formula] = {
    **{name: _named(name) for name in "tan tanh log log2 log10 sqrt floor ceil sign".split()},
    **{name: functools.partial(_entire, name) for name in "sin cos sinh cosh".split()},
    **{f"arc{name}": _named(f"a{name}") for name in "sin cos tan tan2".split()},
    "add": add,
    "subtract": subtract,
    "multiply": multiply,
    "divide": divide,
    "negative": negative,
    "positive": lambda table, rows: rows,
    "conjugate": conjugate,
    "absolute": absolute,
    "fabs": absolute,
    "exp": _exp,
    "power": _named("pow"),
    "square": lambda table, rows: multiply(table, rows, rows),
    "reciprocal": lambda table, rows: divide(table, table.constants(np.ones(())), rows),
    "remainder": remainder,
    "floor_divide": lambda table, left, right: real(table, "floor", real(table, "/", left, right)),
    "exp2": lambda table, rows: real(table, "pow", 2.0, rows),
    "log1p": lambda table, rows: real(table, "log", real(table, "+", 1.0, rows)),
    "arctanh": _atanh,
    "hypot": lambda table, left, right: _root(
        table, add(table, *(squared_modulus(table, it) for it in (left, right))), 2.0
    ),
    "minimum": _named("min"),
    "maximum": _named("max"),
    **dict.fromkeys(("deg2rad", "radians"), _named("*", math.pi / 180)),
}
"""By NumPy's names."""

FUNCTIONS: dict[str, Formula] = {
    "sum": total,
    "mean": mean,
    "var": variance,
    "std": lambda table, *args, **options: real(table, "sqrt", variance(table, *args, **options)),
    "norm": _numpy_norm,
    **dict.fromkeys(("max", "amax"), _extreme("max")),
    **dict.fromkeys(("min", "amin"), _extreme("min")),
    "angle": lambda table, rows: table.apply("atan2", rows.imag, rows.real),
}
"""Those of NumPy's that are no ufuncs."""
