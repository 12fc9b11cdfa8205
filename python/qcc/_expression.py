"""Arrays of real numbers that depend on a circuit's inputs and params."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import constant_array, text
from ._errors import InputError

Element: TypeAlias = _native.Expr | float
Angles: TypeAlias = "Expression | ArrayLike | list[Angles]"

# NumPy's names that are not the language's.
_UFUNCS = {
    "add": "+",
    "subtract": "-",
    "negative": "-",
    "multiply": "*",
    "divide": "/",
    "power": "pow",
    "remainder": "mod",
    "absolute": "abs",
    "conjugate": "conj",
    "arctan2": "atan2",
    "minimum": "min",
    "maximum": "max",
}


def _unary(function: str) -> Callable[[Expression], Expression]:
    return lambda self: Expression.call(function, self)


def _binary(function: str) -> Callable[[Expression, Angles], Expression]:
    return lambda self, other: Expression.call(function, self, other)


def _reflected(function: str) -> Callable[[Expression, Angles], Expression]:
    return lambda self, other: Expression.call(function, other, self)


class Expression:
    """A number or an array, known only when a program is called. `Circuit.input` and `param` make one.

    It is indexed and broadcast as a NumPy array is. It has arithmetic, `@`, and the functions of the
    language, as methods such as `x.sin()` or through NumPy, as in `np.sin(x)`.
    """

    __module__ = "qcc"

    def __init__(self, elements: Any, shape: tuple[int, ...] | None = None) -> None:
        self._source = elements
        self.shape: tuple[int, ...] = np.shape(elements) if shape is None else shape

    @staticmethod
    def call(function: str, first: Angles, second: Angles | None = None) -> Expression:
        """Applies a function of the language, such as "sin" or "atan2", to each element."""
        operands = [elements_of(each) for each in ([first] if second is None else [first, second])]
        apply = functools.partial(_native.call, text("a function's name", function))
        try:
            np.broadcast_shapes(*(operand.shape for operand in operands))
        except ValueError:
            raise InputError(
                f"the shapes {operands[0].shape} and {operands[1].shape} do not broadcast"
            ) from None
        # The builder reports an undefined result itself, when a gate is given it.
        with np.errstate(all="ignore"):
            return Expression(np.frompyfunc(apply, len(operands), 1)(*operands))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Expression:
        return Expression(self._elements.T)

    def reshape(self, *shape: Any) -> Expression:
        return Expression(self._elements.reshape(*shape))

    def sum(self, axis: int | tuple[int, ...] | None = None, out: None = None) -> Expression:
        """The sum along some axes, or of all elements."""
        add = np.frompyfunc(functools.partial(_native.call, "+"), 2, 1, identity=0.0)
        return Expression(add.reduce(self._elements, axis, initial=0.0))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar expression has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Expression]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Expression:
        return Expression(self._elements[index])

    def __repr__(self) -> str:
        return f"<qcc.Expression of shape {self.shape}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Expression:
        if method != "__call__" or options:
            raise InputError(f"an expression takes numpy.{ufunc.__name__} only as a plain call")
        if ufunc is np.matmul:
            return _product(*operands)
        if ufunc is np.square:
            return self * self
        return Expression.call(_UFUNCS.get(ufunc.__name__, ufunc.__name__), *operands)

    def __matmul__(self, other: Angles) -> Expression:
        return _product(self, other)

    def __rmatmul__(self, other: Angles) -> Expression:
        return _product(other, self)

    def __pos__(self) -> Expression:
        return self

    def _has_no_value(self, *_: object) -> NoReturn:
        raise InputError(
            "an expression has no value until a program is called, so Python cannot convert, compare or "
            "branch on it: use its methods or NumPy's functions, such as np.sin and np.minimum"
        )

    __bool__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _has_no_value

    def __hash__(self) -> int:
        return id(self)

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "an expression cannot be copied: copy its circuit, and ask the copy's `value` for it"
        )

    __add__, __radd__ = _binary("+"), _reflected("+")
    __sub__, __rsub__ = _binary("-"), _reflected("-")
    __mul__, __rmul__ = _binary("*"), _reflected("*")
    __truediv__, __rtruediv__ = _binary("/"), _reflected("/")
    __pow__, __rpow__ = _binary("pow"), _reflected("pow")
    __mod__, __rmod__ = _binary("mod"), _reflected("mod")
    __neg__, __abs__ = _unary("-"), _unary("abs")
    __floor__, __ceil__ = _unary("floor"), _unary("ceil")
    sin, cos, tan = _unary("sin"), _unary("cos"), _unary("tan")
    asin, acos, atan = _unary("asin"), _unary("acos"), _unary("atan")
    arcsin, arccos, arctan = asin, acos, atan
    sinh, cosh, tanh = _unary("sinh"), _unary("cosh"), _unary("tanh")
    exp, ln, log, log2, log10 = _unary("exp"), _unary("ln"), _unary("log"), _unary("log2"), _unary("log10")
    sqrt, abs, sign, wrap = _unary("sqrt"), __abs__, _unary("sign"), _unary("wrap")
    floor, ceil = __floor__, __ceil__
    atan2, minimum, maximum = _binary("atan2"), _binary("min"), _binary("max")

    @functools.cached_property
    def _elements(self) -> NDArray[np.object_]:
        if not isinstance(self._source, _native.Elements):
            return np.asarray(self._source, dtype=object)
        flat = self._source.tolist()
        return np.fromiter(flat, dtype=object, count=len(flat)).reshape(self.shape)


def elements_of(value: Any) -> NDArray[np.object_]:
    """An array of `Element`s, from expressions, numbers and nested lists of both."""
    if isinstance(value, Expression):
        return value._elements
    if isinstance(value, _native.Expr):
        return np.asarray(value, dtype=object)
    if isinstance(value, np.ndarray) and not value.ndim:
        return elements_of(value.item())
    if not is_symbolic(value):
        array = constant_array("an angle", value)
        if array.dtype.kind == "c":
            raise InputError("an angle must be real, not complex")
        return array.astype(object)
    parts = [elements_of(each) for each in value]
    if len({part.shape for part in parts}) > 1:
        raise InputError("a list of expressions must be rectangular")
    return np.stack(parts)


def flattened(value: Any) -> list[Element]:
    if isinstance(value, Expression) and isinstance(value._source, _native.Elements):
        return value._source.tolist()  # type: ignore[return-value]
    return elements_of(value).ravel().tolist()


def scalar(value: Any) -> Element:
    if type(value) is _native.Expr or type(value) is float:
        return value
    if (elements := elements_of(value)).ndim:
        raise InputError(f"expected one angle, but got an array of the shape {elements.shape}: index it")
    return elements.item()  # type: ignore[no-any-return]


def is_symbolic(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind == "O" and any(map(is_symbolic, value.flat))
    if isinstance(value, list | tuple):
        return any(map(is_symbolic, value))
    return isinstance(value, Expression | _native.Expr)


def _product(left: Angles, right: Angles) -> Expression:
    a, b = Expression(elements_of(left)), Expression(elements_of(right))
    if not (a.ndim and b.ndim and a.shape[-1] == b.shape[max(b.ndim - 2, 0)]):
        raise InputError(f"`@` cannot multiply the shapes {a.shape} and {b.shape}")
    if b.ndim == 1:
        return (a * b).sum(-1)
    return (a[..., None] * (b if a.ndim == 1 else b[..., None, :, :])).sum(-2)
