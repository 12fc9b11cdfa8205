"""NumPy arrays of expressions. Anything that would read a number out of them is refused."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import autoray
import numpy as np
import pennylane as qml
from autograd.numpy.numpy_boxes import ArrayBox
from autograd.tracer import isbox
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from .._data import is_differentiated, is_symbolic, to_numpy
from . import formulas
from .table import READS, Rows, Table, refuse

_OPERATORS = (qml.operation.Operator, qml.pauli.PauliWord, qml.pauli.PauliSentence)

# What these do depends on the shape and the dtype alone.
_SHAPES = frozenset("shape ndim size iscomplexobj isrealobj result_type zeros_like ones_like".split())
_MOVES = frozenset(
    "array_split atleast_1d atleast_2d broadcast_to copy delete diag diagonal expand_dims flip fliplr flipud "
    "hsplit imag moveaxis ravel real repeat reshape roll split squeeze swapaxes take tile transpose "
    "tril triu vsplit".split()
)
_JOINS = frozenset("column_stack concatenate hstack stack vstack".split())
# NumPy computes these from its elements' own sums and products.
_POLYNOMIALS = frozenset("cross cumprod cumsum diff dot einsum inner kron outer prod tensordot trace".split())


def refuse_reading(*_: object, **__: object) -> NoReturn:
    refuse(READS)


def refuse_detaching(*_: object, **__: object) -> NoReturn:
    refuse("it detaches its inputs or weights")


class Symbolic(NDArrayOperatorsMixin, ArrayBox):
    """PennyLane takes an `ArrayBox` for an array. As with one of those, `+=` makes a new array."""

    is_symbolic = True

    def __init__(self, table: Table, rows: Rows) -> None:
        self.table, self.rows = table, np.asarray(rows)

    shape = property(lambda self: self.rows.shape)
    ndim = property(lambda self: self.rows.ndim)
    size = property(lambda self: self.rows.size)
    dtype = property(lambda self: self.rows.dtype)
    real = property(np.real)
    imag = property(np.imag)

    __bool__ = __float__ = __int__ = __index__ = __complex__ = item = tolist = numpy = refuse_reading
    __hash__ = object.__hash__
    detach = refuse_detaching
    _value = property(refuse_detaching)

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape}>"

    __str__ = __repr__

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Symbolic]:
        return (Symbolic(self.table, each) for each in self.rows)

    def __getitem__(self, index: Any) -> Symbolic:
        return Symbolic(self.table, self.rows[index])

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        refuse("it changes its inputs or weights in place")

    def copy(self, *_: object) -> Symbolic:
        return self

    __copy__ = __deepcopy__ = copy

    def view(self, kind: type) -> Symbolic:
        """autograd asks for this of what it has joined."""
        return self if kind is np.ndarray else refuse_reading()

    def transpose(self, *axes: Any) -> Symbolic:
        return Symbolic(self.table, self.rows.transpose(*axes))

    def astype(self, dtype: Any, **_: object) -> Symbolic:
        kind = np.dtype(dtype).kind
        if kind not in "fc" or np.dtype(dtype).itemsize < 4:
            refuse(f"it rounds its inputs or weights to {np.dtype(dtype)}")
        return Symbolic(self.table, self.rows.real if kind == "f" else self.rows.astype(np.complex128))

    def flatten(self, order: str = "C") -> Symbolic:
        return np.ravel(self, order)  # type: ignore[call-overload, no-any-return]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """An array of objects applies a function to each by the method of that name."""
        if name not in formulas.ELEMENTWISE and name not in ("conj", "dot"):
            raise AttributeError(f"a traced array has no `{name}`")
        return functools.partial(getattr(np, name), self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[np.object_]:
        """Its elements as objects, which is also what NumPy makes of a list of autograd's numbers."""
        if dtype is not None and np.dtype(dtype) != object:
            refuse_reading()
        elements = (Symbolic(self.table, each) for each in self.rows.flat)
        found = np.fromiter(elements, object, self.size).reshape(self.shape)
        found.flags.writeable = bool(copy)
        return found

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        self.table.check_open()
        if ufunc is np.multiply and any(isinstance(each, _OPERATORS) for each in operands):
            return next(each for each in operands if each is not self).__mul__(self)
        if ufunc.__name__ not in formulas.ELEMENTWISE and ufunc is not np.matmul:
            if ufunc.types[0].endswith("?"):
                refuse_reading()
            refuse(f"it applies numpy.{ufunc.__name__} to its inputs or weights")
        is_augmented = options.keys() == {"out"} and options["out"][0] is operands[0] is self
        if method != "__call__" or (options and not is_augmented):
            refuse(f"it applies numpy.{ufunc.__name__} in place, or with options")
        rows = [rows_of(self.table, each) for each in operands]
        formula = formulas.matmul if ufunc is np.matmul else formulas.ELEMENTWISE[ufunc.__name__]
        return Symbolic(self.table, formula(self.table, *rows))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function.__name__ in _SHAPES:
            return function(*(each.rows if type(each) is Symbolic else each for each in args), **kwargs)
        found = apply_function(self.table, function, args, kwargs)
        if isinstance(found, list | tuple):
            return [Symbolic(self.table, each) for each in found]
        return Symbolic(self.table, found)


def apply_function(table: Table, function: Any, args: Any, kwargs: Any) -> Any:
    """The rows of what one of NumPy's functions gives, or a list of such."""
    name, rows, settings = function.__name__, functools.partial(rows_of, table), (*args[1:], *kwargs.values())
    table.check_open()
    if kwargs.get("out") is not None or np.dtype(kwargs.get("dtype")).kind not in "fc":
        refuse(f"it applies numpy.{name} in place, or rounds its result")
    options = {key: each for key, each in kwargs.items() if key not in ("dtype", "out")}
    if name in _POLYNOMIALS:
        objects = (np.asarray(Symbolic(table, rows(it))) if is_symbolic(it) else it for it in args)
        return rows(function(*objects, **options))
    if name in _MOVES and not any(map(is_symbolic, settings)):
        _check_order(settings)
        return function(rows(args[0]), *args[1:], **options)
    if name in _JOINS:
        return function(list(map(rows, args[0])), *args[1:], **options)
    if name == "append":
        return function(*map(rows, args[:2]), *args[2:], **options)
    if name == "pad" and [*args[2:], *options.values()] in ([], ["constant"], ["edge"], ["wrap"]):
        return function(rows(args[0]), *args[1:], **options)
    if name == "where" and not is_symbolic(args[0]):
        return function(args[0], *map(rows, args[1:]))
    if name == "clip":
        named = {key.removeprefix("a_"): each for key, each in options.items()}
        named |= zip(("min", "max"), args[1:], strict=False)
        bounds = (None if named.get(key) is None else rows(named[key]) for key in ("min", "max"))
        return formulas.clamp(table, rows(args[0]), *bounds, share=0.0)
    if name in formulas.FUNCTIONS:
        return formulas.FUNCTIONS[name](table, rows(args[0]), *args[1:], **options)
    return refuse(f"it applies numpy.{name} to its inputs or weights")


def _check_order(settings: Iterable[Any]) -> None:
    if any(isinstance(each, str) and each.upper() in ("K", "A") for each in settings):
        refuse("it depends on the order of its arguments in memory")


def rows_of(table: Table, data: Any) -> Rows:
    """Those of an array of any framework, traced or constant."""
    if getattr(data, "is_symbolic", False):
        data.table.check_open()
        return np.asarray(data.rows)
    if isinstance(data, list | tuple):
        return np.array([rows_of(table, each) for each in data])
    if isinstance(data, np.ndarray) and data.dtype.hasobject:
        return np.array([rows_of(table, each) for each in data.flat]).reshape(data.shape)
    if isbox(data) or is_differentiated(data):
        refuse("it uses a trainable array that is not one of its arguments")
    numbers = to_numpy(data)
    if numbers.dtype.kind not in "biufc":
        raise TypeError(f"{type(data).__name__} is not a number")
    if numbers.dtype.kind == "c":
        return table.constants(numbers.real) + 1j * table.constants(numbers.imag)
    return table.constants(numbers)


autoray.register_backend(Symbolic, "numpy")
