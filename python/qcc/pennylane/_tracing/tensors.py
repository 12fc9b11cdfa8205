"""PyTorch tensors of expressions. They intercept PyTorch below its Python API, where few operators remain."""

import functools
from collections.abc import Callable
from typing import Any

import autoray
import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from . import formulas
from .arrays import Symbolic, apply_function, refuse_detaching, refuse_reading, rows_of
from .formulas import ELEMENTWISE, real
from .table import READS, Rows, Table, refuse

_MOVES = frozenset(
    "_unsafe_view alias cat clone detach diagonal expand flip gather index index_select permute repeat "
    "reshape roll select slice split split_with_sizes squeeze stack t transpose unbind unsqueeze view".split()
)
_SHAPES = frozenset("zeros_like ones_like full_like new_zeros new_ones new_full".split())
_READS = frozenset(("numpy", "tolist", "item", "__array__", "__bool__", "__float__", "__int__", "__index__"))
_UFUNCS = {"power": "pow", "absolute": "abs", "true_divide": "divide"}


class SymbolicTensor(Tensor):
    is_symbolic = True
    table: Table
    rows: Tensor

    def __new__(cls, table: Table, rows: Rows | Tensor) -> "SymbolicTensor":
        own = rows if isinstance(rows, Tensor) else torch.from_numpy(np.array(rows, order="C"))
        self = Tensor._make_wrapper_subclass(
            cls, own.shape, own.stride(), own.storage_offset(), dtype=own.dtype, device=own.device
        )
        self.table, self.rows = table, own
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

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """Beside tensors, NumPy's arrays are traced as tensors too."""
        arrays = tree_map_only(SymbolicTensor, lambda each: Symbolic(each.table, each.rows.numpy()), args)
        found = Symbolic(self.table, self.rows.numpy()).__array_function__(function, types, arrays, kwargs)
        return tree_map_only(Symbolic, lambda each: SymbolicTensor(each.table, each.rows), found)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name in _READS:
            refuse_reading()
        if name in ("detach", "data") or function == Tensor.data.__get__ or not torch.is_grad_enabled():  # type: ignore[attr-defined]
            refuse_detaching()
        if name in _WHOLE and not kwargs:
            table = next(each.table for each in args if isinstance(each, cls))
            return cls(
                table, _WHOLE[name](table, *(rows_of(table, each) for each in args if each is not None))
            )
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        table = next(leaf.table for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, cls))
        table.check_open()
        if name in _MOVES and not any(isinstance(leaf, cls) for leaf in tree_leaves(args[1:])):
            rows = tree_map_only(Tensor, functools.partial(_tensor_of_rows, table), args[0])
            return tree_map_only(Tensor, functools.partial(cls, table), function(rows, *args[1:], **kwargs))
        if name == "_to_copy" and kwargs.get("dtype", args[0].dtype) in _WIDTHS[args[0].is_complex()]:
            return args[0].clone()
        if name in _SHAPES:
            return function(torch.empty(args[0].shape, dtype=args[0].dtype), *args[1:], **kwargs)
        if name not in _FORMULAS or kwargs.keys() & {"rounding_mode", "out"}:
            refuse(f"it applies `{name}` to its inputs or weights")
        return cls(table, _FORMULAS[name](table, *args, **kwargs))


autoray.register_backend(SymbolicTensor, "torch")

_WIDTHS = {False: (torch.float32, torch.float64), True: (torch.complex64, torch.complex128)}


def _tensor_of_rows(table: Table, tensor: Tensor) -> Tensor:
    return tensor.rows if isinstance(tensor, SymbolicTensor) else torch.as_tensor(rows_of(table, tensor))


def _on_rows(formula: formulas.Formula) -> Callable[..., Rows]:
    return lambda table, *operands: formula(table, *(rows_of(table, each) for each in operands))


def _scaled(table: Table, rows: Rows, factor: Any) -> Rows:
    return rows if factor == 1 else formulas.multiply(table, rows, rows_of(table, factor))


def _additive(formula: formulas.Formula, table: Table, left: Any, right: Any, alpha: Any = 1) -> Rows:
    return formula(table, rows_of(table, left), _scaled(table, rows_of(table, right), alpha))


def _reduction(
    formula: formulas.Formula,
    table: Table,
    tensor: Any,
    dim: Any = None,
    keepdim: bool = False,
    dtype: Any = None,
) -> Rows:
    if dtype is not None and dtype not in _WIDTHS[tensor.is_complex()]:
        refuse(f"it rounds its inputs or weights to {dtype}")
    return formula(table, rows_of(table, tensor), dim if dim and tensor.ndim else None, keepdim)


def _norm(table: Table, tensor: Any, order: float = 2, *args: Any, **kwargs: Any) -> Rows:
    return _reduction(
        lambda _, rows, *how: formulas.norm(table, rows, order, *how), table, tensor, *args, **kwargs
    )


@torch.inference_mode(False)
@torch.enable_grad()
def _clamp_slope(bound: Any) -> float:
    at = torch.zeros((), device="cpu", requires_grad=True)
    return float(torch.autograd.grad(at.clamp(bound), at)[0])


# The gradient of `clamp` on its bound depends on the version of PyTorch, and on whether that is a tensor.
_CLAMP_SLOPES = {False: _clamp_slope(0.0), True: _clamp_slope(torch.zeros((), device="cpu"))}


def _clamp(table: Table, tensor: Any, min: Any = None, max: Any = None, share: float | None = None) -> Rows:
    if share is None:
        share = _CLAMP_SLOPES[isinstance(min, Tensor) or isinstance(max, Tensor)]
    bounds = (None if each is None else rows_of(table, each) for each in (min, max))
    return formulas.clamp(table, rows_of(table, tensor), *bounds, share=share)


def _sigmoid(table: Table, rows: Rows) -> Rows:
    return real(table, "/", real(table, "+", real(table, "tanh", real(table, "/", rows, 2.0)), 1.0), 2.0)


def _addmm(table: Table, addend: Any, left: Any, right: Any, beta: Any = 1, alpha: Any = 1) -> Rows:
    product = _on_rows(formulas.matmul)(table, left, right)
    return formulas.add(table, _scaled(table, rows_of(table, addend), beta), _scaled(table, product, alpha))


def _linear(table: Table, rows: Rows, weight: Rows, bias: Rows | None = None) -> Rows:
    product = formulas.matmul(table, rows, weight.T)
    return product if bias is None else formulas.add(table, product, bias)


def _polynomial(function: Any, table: Table, tensor: Any, dim: int | None = None, *keepdim: bool) -> Rows:
    options = {"axis": dim, **({"keepdims": keepdim[0]} if keepdim else {})}
    return apply_function(table, function, (tensor,), options)  # type: ignore[no-any-return]


def _variance(
    table: Table, tensor: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Rows:
    ddof = 1 if correction is None else correction
    return formulas.variance(table, rows_of(table, tensor), dim or None, ddof=ddof, keepdims=keepdim)


def _extreme(name: str, table: Table, tensor: Any, dim: Any = None, keepdim: bool = False) -> Rows:
    return formulas.FUNCTIONS[name](table, rows_of(table, tensor), dim or None, keepdims=keepdim)


def _padded(table: Table, tensor: Any, widths: Any, value: float = 0.0) -> Rows:
    rows = _tensor_of_rows(table, tensor)
    return torch.nn.functional.pad(rows, widths, value=rows_of(table, value).item()).numpy()


# Below its Python API, PyTorch spells these with operators that work in place, or with views of other types.
_WHOLE: dict[str, formulas.Formula] = {
    **dict.fromkeys(("matmul", "__matmul__"), formulas.matmul),
    "linear": _linear,
    "real": lambda table, rows: rows.real,
    "imag": lambda table, rows: rows.imag,
    "conj": formulas.conjugate,
}

_SAME_NAMES = (
    "sin cos tan sinh cosh tanh exp log log2 log10 sqrt floor ceil reciprocal remainder minimum maximum"
    " sign deg2rad exp2 log1p hypot floor_divide"
)
_NUMPY_NAMES = {
    **{name: name for name in _SAME_NAMES.split()},
    **{f"a{name}": f"arc{name}" for name in "sin cos tan tan2 tanh".split()},
    "mul": "multiply",
    "div": "divide",
    "pow": "power",
    "neg": "negative",
    "abs": "absolute",
}

_FORMULAS: dict[str, Callable[..., Rows]] = {
    **{name: _on_rows(ELEMENTWISE[other]) for name, other in _NUMPY_NAMES.items()},
    **dict.fromkeys(("dot", "mv", "mm", "bmm"), _on_rows(formulas.matmul)),
    "add": functools.partial(_additive, formulas.add),
    "sub": functools.partial(_additive, formulas.subtract),
    "rsub": lambda table, a, b, alpha=1: _additive(formulas.subtract, table, b, a, alpha),
    "sigmoid": _on_rows(_sigmoid),
    "rsqrt": _on_rows(lambda table, rows: real(table, "/", 1.0, real(table, "sqrt", rows))),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda table, a, high: _clamp(table, a, None, high),
    "relu": lambda table, a: _clamp(table, a, 0.0, share=0.0),
    "hardtanh": lambda table, a, low=-1, high=1: _clamp(table, a, low, high, share=0.0),
    "_softmax": lambda table, a, dim, half_to_float: formulas.softmax(table, rows_of(table, a), dim),
    "sum": functools.partial(_reduction, formulas.total),
    "mean": functools.partial(_reduction, formulas.mean),
    "linalg_vector_norm": _norm,
    "addmm": _addmm,
    "prod": functools.partial(_polynomial, np.prod),
    "cumsum": functools.partial(_polynomial, np.cumsum),
    "var": _variance,
    "std": lambda table, *args, **options: real(table, "sqrt", _variance(table, *args, **options)),
    "amax": functools.partial(_extreme, "max"),
    "amin": functools.partial(_extreme, "min"),
    "max": _on_rows(
        lambda table, rows, *others: refuse(READS) if others else formulas.FUNCTIONS["max"](table, rows)
    ),
    "min": _on_rows(
        lambda table, rows, *others: refuse(READS) if others else formulas.FUNCTIONS["min"](table, rows)
    ),
    "where": lambda table, mask, *choices: np.where(
        mask.numpy(), *(rows_of(table, each) for each in choices)
    ),
    "constant_pad_nd": _padded,
}
