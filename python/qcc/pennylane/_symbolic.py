"""Tensors of expressions. Running a quantum function on them shows how each angle depends on its arguments,
and anything that would read a number out of them is refused.

They intercept PyTorch below its Python API, where few operators remain. Each element is the number of an
expression, so an operator that only moves elements runs unchanged on those numbers.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, NoReturn

import autoray
import numpy as np
import pennylane as qml
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from .._errors import CircuitError

Expression = tuple[Any, ...]
"""("constant", x), ("element", value, flat index), or a function or operator with its operands' numbers."""

_MOVES = frozenset(
    "_unsafe_view alias cat clone detach diagonal expand flip index index_select permute repeat "
    "reshape roll select slice split split_with_sizes squeeze stack t transpose unbind unsqueeze view".split()
)
_FUNCTIONS = {
    name: name for name in "sin cos tan asin acos atan sinh cosh tanh exp sqrt abs floor ceil".split()
}
_FUNCTIONS["log"] = "ln"
_READS = frozenset(("numpy", "tolist", "item", "__array__", "__bool__", "__float__", "__int__", "__index__"))
_UFUNCS = {"power": "pow", "absolute": "abs", "true_divide": "divide"}


def refuse(reason: str) -> NoReturn:
    raise CircuitError(
        f"the QNode cannot be traced faithfully: {reason}. "
        'Use qml.qnn.TorchLayer with the device "qcc.qubit", which runs it anew on each call'
    )


class Graph:
    """Numbered expressions. Equal expressions share a number."""

    def __init__(self) -> None:
        self.expressions: list[Expression] = []
        self._numbers: dict[Expression, int] = {}

    def add(self, *expression: Any) -> int:
        if expression not in self._numbers:
            self._numbers[expression] = len(self.expressions)
            self.expressions.append(expression)
        return self._numbers[expression]

    def value(self, place: int, shape: tuple[int, ...]) -> "Symbolic":
        numbers = [self.add("element", place, index) for index in range(math.prod(shape))]
        return Symbolic(self, torch.tensor(numbers).reshape(shape))

    def numbers(self, operand: Any) -> Tensor:
        if isinstance(operand, Symbolic):
            return operand.numbers
        if isinstance(operand, Tensor) and operand.requires_grad:
            refuse("it uses a trainable tensor that is not one of its arguments")
        array = operand.numpy(force=True) if isinstance(operand, Tensor) else np.asarray(operand)
        if array.dtype.kind == "c":
            refuse("it computes with complex numbers")
        return torch.tensor([self.add("constant", float(x)) for x in array.flat], dtype=torch.int64).reshape(
            array.shape
        )

    def apply(self, name: str, *operands: Any) -> "Symbolic":
        """Element by element, with broadcasting."""
        numbers = torch.broadcast_tensors(*map(self.numbers, operands))
        results = [
            self.add(name, *row) for row in zip(*(each.flatten().tolist() for each in numbers), strict=True)
        ]
        return Symbolic(self, torch.tensor(results, dtype=torch.int64).reshape(numbers[0].shape))


class Symbolic(Tensor):
    graph: Graph
    numbers: Tensor

    def __new__(cls, graph: Graph, numbers: Tensor) -> "Symbolic":
        self = Tensor._make_wrapper_subclass(
            cls,
            numbers.shape,
            numbers.stride(),
            numbers.storage_offset(),
            dtype=torch.float64,
            device=numbers.device,
        )
        self.graph, self.numbers = graph, numbers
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
        if name == "linalg_norm" and _is_checking_a_norm():
            # PennyLane then leaves the amplitudes as they are, and qcc normalises them.
            return torch.ones(tree_leaves((args, kwargs))[0].shape[:-1])
        if name in _READS:
            refuse("it reads the numbers in its inputs or weights, for example to branch on them")
        if name in ("detach", "data") or function == Tensor.data.__get__ or not torch.is_grad_enabled():  # type: ignore[attr-defined]
            refuse("it detaches its inputs or weights")
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        graph = next(leaf.graph for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Symbolic))
        if name in _MOVES and not any(isinstance(leaf, Symbolic) for leaf in tree_leaves(args[1:])):
            moved = function(tree_map_only(Tensor, graph.numbers, args[0]), *args[1:], **kwargs)
            return tree_map_only(Tensor, functools.partial(Symbolic, graph), moved)
        if name == "_to_copy" and kwargs.get("dtype", torch.float64) in (torch.float32, torch.float64):
            return args[0].clone()
        if name in ("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"):
            return function(torch.empty(args[0].shape, dtype=torch.float64), *args[1:], **kwargs)
        if name in _FUNCTIONS:
            return graph.apply(_FUNCTIONS[name], *args)
        if name not in _FORMULAS or kwargs.keys() & {"rounding_mode", "out"}:
            refuse(f"it applies `{name}` to its inputs or weights")
        return _FORMULAS[name](graph, *args, **kwargs)


autoray.register_backend(Symbolic, "torch")


def _is_checking_a_norm() -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_code is not qml.StatePrep._preprocess.__code__:
        frame = frame.f_back
    return frame is not None


def _scaled(operand: Any, alpha: float) -> Any:
    return operand if alpha == 1 else operand * alpha


def _sum(graph: Graph, tensor: Symbolic, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    for axis in sorted((axis % tensor.ndim for axis in dim) if dim else range(tensor.ndim), reverse=True):
        total = functools.reduce(torch.add, tensor.unbind(axis))
        tensor = total.unsqueeze(axis) if keepdim else total  # type: ignore[assignment]
    return tensor


def _mean(graph: Graph, tensor: Symbolic, *args: Any, **kwargs: Any) -> Any:
    total = _sum(graph, tensor, *args, **kwargs)
    return total / (tensor.numel() / total.numel())


def _norm(graph: Graph, tensor: Symbolic, order: float = 2, *args: Any, **kwargs: Any) -> Any:
    if not 0 < order < math.inf:
        refuse(f"it takes the norm of order {order} of its inputs or weights")
    return _sum(graph, tensor.abs() ** order, *args, **kwargs) ** (1 / order)  # type: ignore[arg-type]


_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda graph, a, b, alpha=1: graph.apply("+", a, _scaled(b, alpha)),
    "sub": lambda graph, a, b, alpha=1: graph.apply("-", a, _scaled(b, alpha)),
    "rsub": lambda graph, a, b, alpha=1: graph.apply("-", b, _scaled(a, alpha)),
    "mul": lambda graph, a, b: graph.apply("*", a, b),
    "div": lambda graph, a, b: graph.apply("/", a, b),
    "pow": lambda graph, a, b: graph.apply("pow", a, b),
    "atan2": lambda graph, a, b: graph.apply("atan2", a, b),
    "neg": lambda graph, a: graph.apply("*", -1.0, a),
    "reciprocal": lambda graph, a: graph.apply("/", 1.0, a),
    "sigmoid": lambda graph, a: (torch.tanh(a / 2) + 1) / 2,
    "sum": _sum,
    "mean": _mean,
    "linalg_vector_norm": _norm,
    "dot": lambda graph, a, b: (a * b).sum(),
    "mv": lambda graph, a, b: (a * b).sum(-1),
    "mm": lambda graph, a, b: (a[:, :, None] * b).sum(1),
    "addmm": lambda graph, c, a, b, beta=1, alpha=1: (
        _scaled(c, beta) + _scaled((a[:, :, None] * b).sum(1), alpha)
    ),
}
