"""Tensors of expressions. Running a quantum function on them shows how each angle depends on its arguments,
and anything that would read a number out of them is refused.

They intercept PyTorch below its Python API, where few operators remain. Each element is the number of one
of a circuit's expressions, so an operator that only moves elements runs unchanged on those numbers.
"""

import functools
import math
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import autoray
import numpy as np
import pennylane as qml
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from .._errors import CircuitError
from .._expression import Element
from .._native import call
from ._callers import ADD_NOISE, is_within
from ._data import to_numpy

_MOVES = frozenset(
    "_unsafe_view alias cat clone detach diagonal expand flip index index_select permute repeat "
    "reshape roll select slice split split_with_sizes squeeze stack t transpose unbind unsqueeze view".split()
)
_FUNCTIONS = frozenset("sin cos tan asin acos atan sinh cosh tanh exp log log2 log10 sqrt floor ceil".split())
_READS = frozenset(("numpy", "tolist", "item", "__array__", "__bool__", "__float__", "__int__", "__index__"))
_UFUNCS = {"power": "pow", "absolute": "abs", "true_divide": "divide"}


def refuse(reason: str) -> NoReturn:
    raise CircuitError(
        f"the QNode cannot be traced faithfully: {reason}. "
        'Use qml.qnn.TorchLayer with the device "qcc.qubit", which runs it anew on each call'
    )


class Table:
    """The expressions that the numbers in tensors stand for. One that uses another sample is None."""

    def __init__(self) -> None:
        self.elements: list[Element | None] = []

    def add(self, elements: Iterable[Element | None], shape: tuple[int, ...]) -> "Symbolic":
        first = len(self.elements)
        self.elements.extend(elements)
        return Symbolic(self, torch.arange(first, len(self.elements)).reshape(shape))

    def numbers(self, operand: Any) -> Tensor:
        if isinstance(operand, Symbolic):
            return operand.numbers
        if isinstance(operand, Tensor) and operand.requires_grad:
            refuse("it uses a trainable tensor that is not one of its arguments")
        array = to_numpy(operand) if isinstance(operand, Tensor) else np.asarray(operand)
        if array.dtype.kind == "c":
            refuse("it computes with complex numbers")
        return self.add(map(float, array.flat), array.shape).numbers

    def lookup(self, numbers: Tensor) -> list[Any]:
        return [self.elements[number] for number in numbers.flatten().tolist()]

    def apply(self, name: str, *operands: Any) -> "Symbolic":
        """Element by element, with broadcasting."""
        numbers = torch.broadcast_tensors(*map(self.numbers, operands))
        rows = zip(*map(self.lookup, numbers), strict=True)
        return self.add([None if None in row else call(name, *row) for row in rows], numbers[0].shape)


class Symbolic(Tensor):
    is_symbolic = True
    table: Table
    numbers: Tensor

    def __new__(cls, table: Table, numbers: Tensor) -> "Symbolic":
        self = Tensor._make_wrapper_subclass(
            cls,
            numbers.shape,
            numbers.stride(),
            numbers.storage_offset(),
            dtype=torch.float64,
            device=numbers.device,
        )
        self.table, self.numbers = table, numbers
        return self

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"<traced tensor of shape {tuple(self.shape)}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        function = getattr(torch, _UFUNCS.get(ufunc.__name__, ufunc.__name__), None)
        if function is None or method != "__call__" or options:
            refuse(f"it applies numpy.{ufunc.__name__} to its arguments")
        return function(
            *(each if isinstance(each, Tensor) else torch.as_tensor(np.asarray(each)) for each in operands)
        )

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name == "linalg_norm" and is_within(qml.StatePrep.__module__, "_preprocess"):
            # PennyLane then leaves the amplitudes as they are, and qcc normalises them.
            return torch.ones(tree_leaves((args, kwargs))[0].shape[:-1])
        if name in ("__ge__", "ge", "__le__", "le") and is_within(qml.PauliError.__module__, "__init__"):
            return torch.tensor(True)  # qcc checks the probability at each call.
        if name in ("__eq__", "eq") and is_within(qml.dot.__module__):
            return torch.tensor(False)  # It would only leave out a weight of 1.
        if (
            name in ("__rmul__", "mul")
            and type(args[-1]) is complex
            and is_within(qml.ops.Evolution.__module__, "__init__")
        ):
            return torch.zeros(args[0].shape, dtype=torch.complex128)  # qcc reads the real time instead.
        if name in ("real", "round") and is_within(ADD_NOISE) and is_within("pennylane", "hash"):
            return torch.zeros(())  # It only goes into the hash by which conditions are cached.
        if name == "allclose" and is_within(ADD_NOISE) and is_within(qml.equal.__module__):
            # `add_noise` asks whether two operations are the same. Here they must be so for all values.
            left, right = args[:2]
            return type(left) is type(right) and torch.equal(left.numbers, right.numbers)
        if name in _READS:
            refuse("it reads the numbers in its inputs or weights, for example to branch on them")
        if name in ("detach", "data") or function == Tensor.data.__get__ or not torch.is_grad_enabled():  # type: ignore[attr-defined]
            refuse("it detaches its inputs or weights")
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        table = next(leaf.table for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Symbolic))
        if name in _MOVES and not any(isinstance(leaf, Symbolic) for leaf in tree_leaves(args[1:])):
            moved = function(tree_map_only(Tensor, table.numbers, args[0]), *args[1:], **kwargs)
            return tree_map_only(Tensor, functools.partial(Symbolic, table), moved)
        if name == "_to_copy" and kwargs.get("dtype", torch.float64) in (torch.float32, torch.float64):
            return args[0].clone()
        if name in ("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"):
            return function(torch.empty(args[0].shape, dtype=torch.float64), *args[1:], **kwargs)
        if name in _FUNCTIONS:
            return table.apply(name, *args)
        if name not in _FORMULAS or kwargs.keys() & {"rounding_mode", "out"}:
            refuse(f"it applies `{name}` to its inputs or weights")
        return _FORMULAS[name](table, *args, **kwargs)


autoray.register_backend(Symbolic, "torch")


def _scaled(operand: Any, alpha: float) -> Any:
    return operand if alpha == 1 else operand * alpha


def _sum(table: Table, tensor: Symbolic, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    for axis in sorted((axis % tensor.ndim for axis in dim) if dim else range(tensor.ndim), reverse=True):
        total = functools.reduce(torch.add, tensor.unbind(axis))
        tensor = total.unsqueeze(axis) if keepdim else total  # type: ignore[assignment]
    return tensor


def _mean(table: Table, tensor: Symbolic, *args: Any, **kwargs: Any) -> Any:
    total = _sum(table, tensor, *args, **kwargs)
    return total / (tensor.numel() / total.numel())


def _norm(table: Table, tensor: Symbolic, order: float = 2, *args: Any, **kwargs: Any) -> Any:
    if not 0 < order < math.inf:
        refuse(f"it takes the norm of order {order} of its inputs or weights")
    total = _sum(table, tensor.abs() ** order, *args, **kwargs)  # type: ignore[arg-type]
    # The root has no derivative at 0, where PyTorch gives the norm a gradient of 0.
    return table.apply("max", total, sys.float_info.min) ** (1 / order) * _is_not_zero(table, total)


def _is_not_zero(table: Table, tensor: Any) -> Any:
    """1 or 0, with no gradient."""
    return table.apply("min", tensor.abs(), 1.0).ceil()


def _bounded(table: Table, name: str, tensor: Any, bound: Any, share: float) -> Any:
    """`min` or `max`. At the bound the tensor gets this share of the gradient, where qcc would give half."""
    if bound is None or (isinstance(bound, float) and bound == (math.inf if name == "min" else -math.inf)):
        return tensor.clone()
    if isinstance(bound, Tensor) and not isinstance(bound, Symbolic):
        bound = bound.nan_to_num(math.nan)  # An infinite bound becomes the largest finite one.
    excess = table.apply("-", tensor, bound)
    return table.apply(name, tensor, bound) + (1 - _is_not_zero(table, excess)) * excess * (share - 0.5)


@torch.inference_mode(False)
@torch.enable_grad()
def _clamp_slope(bound: Any) -> float:
    at = torch.zeros((), device="cpu", requires_grad=True)
    return float(torch.autograd.grad(at.clamp(bound), at)[0])


# The gradient of `clamp` on its bound depends on the version of PyTorch, and on whether that is a tensor.
_CLAMP_SLOPES = {False: _clamp_slope(0.0), True: _clamp_slope(torch.zeros((), device="cpu"))}


def _clamp(table: Table, tensor: Any, min: Any = None, max: Any = None, share: float | None = None) -> Any:
    if share is None:
        share = _CLAMP_SLOPES[isinstance(min, Tensor) or isinstance(max, Tensor)]
    return _bounded(table, "min", _bounded(table, "max", tensor, min, share), max, share)


def _remainder(table: Table, tensor: Any, divisor: Any) -> Any:
    """PyTorch's has the sign of the divisor, where qcc's is never negative."""
    rest = table.apply("mod", tensor, divisor)
    if isinstance(divisor, int | float) and divisor > 0:
        return rest
    return rest + table.apply("min", divisor, 0.0) * _is_not_zero(table, rest)


def _softmax(table: Table, tensor: Symbolic, dim: int, half_to_float: bool) -> Any:
    largest = functools.reduce(torch.maximum, tensor.unbind(dim)).unsqueeze(dim)
    powers = (tensor - largest).exp()
    return powers / powers.sum(dim, keepdim=True)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda table, a, b, alpha=1: table.apply("+", a, _scaled(b, alpha)),
    "sub": lambda table, a, b, alpha=1: table.apply("-", a, _scaled(b, alpha)),
    "rsub": lambda table, a, b, alpha=1: table.apply("-", b, _scaled(a, alpha)),
    "mul": lambda table, a, b: table.apply("*", a, b),
    "div": lambda table, a, b: table.apply("/", a, b),
    "pow": lambda table, a, b: table.apply("pow", a, b),
    "atan2": lambda table, a, b: table.apply("atan2", a, b),
    "neg": lambda table, a: table.apply("-", a),
    "reciprocal": lambda table, a: table.apply("/", 1.0, a),
    "sigmoid": lambda table, a: (torch.tanh(a / 2) + 1) / 2,
    "rsqrt": lambda table, a: 1 / a.sqrt(),
    "remainder": _remainder,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda table, a, high: _clamp(table, a, None, high),
    "minimum": lambda table, a, b: table.apply("min", a, b),
    "maximum": lambda table, a, b: table.apply("max", a, b),
    "abs": lambda table, a: table.apply("max", a, -a),  # Like PyTorch's, this has the gradient 0 at 0.
    "relu": lambda table, a: _clamp(table, a, 0.0, share=0),
    "hardtanh": lambda table, a, low=-1, high=1: _clamp(table, a, low, high, share=0),
    "_softmax": _softmax,
    "sum": _sum,
    "mean": _mean,
    "linalg_vector_norm": _norm,
    "dot": lambda table, a, b: (a * b).sum(),
    "mv": lambda table, a, b: (a * b).sum(-1),
    "mm": lambda table, a, b: (a[:, :, None] * b).sum(1),
    "addmm": lambda table, c, a, b, beta=1, alpha=1: (
        _scaled(c, beta) + _scaled((a[:, :, None] * b).sum(1), alpha)
    ),
}
