"""A circuit as a differentiable function of tensors.

Plain eager calls go straight to the engine. `torch.func`, `torch.compile` and meta tensors go through
custom operators, whose dispatch is too slow for small circuits and whose first call imports Dynamo.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch._C._functorch import is_legacy_batchedtensor
from torch._subclasses import FakeTensor

from .._errors import CircuitError, InputError
from ._engine import Call, Engine, engine

_SECOND_DERIVATIVE = "a second derivative was asked of a QuantumLayer, which has only first derivatives"

# A traced graph may outlive its layer.
_engine = functools.lru_cache(maxsize=4)(engine)


def expect(owner: Engine, values: Sequence[Tensor], like: int) -> Tensor:
    """The circuit's outputs, on the device and in the dtype of `values[like]`."""
    if _needs_operators(values):
        wanted = _flags([value.requires_grad for value in values]) if torch.is_grad_enabled() else ""
        return _Expect.apply(owner.key, like, wanted, *values)  # type: ignore[no-any-return]
    return _EagerExpect.apply(owner, (like, torch.is_grad_enabled()), *values)  # type: ignore[no-any-return]


def _needs_operators(tensors: Sequence[Tensor]) -> bool:
    if torch.compiler.is_compiling() or _are_functorch_transforms_active():
        return True
    return any(tensor.is_meta or isinstance(tensor, FakeTensor) for tensor in tensors)


class _EagerExpect(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, owner: Engine, mode: tuple[int, bool], *values: Tensor) -> Tensor:
        like, records = mode
        ctx.call = Call(owner, values)
        ctx.save_for_backward(*values)
        wanted = ctx.needs_input_grad[2:] if records else ()
        return ctx.call.expect(values[like], wanted)  # type: ignore[no-any-return]

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        values, wanted = ctx.saved_tensors, ctx.needs_input_grad[2:]
        # `is_grads_batched` and `vectorize` use an older `vmap`, which has no rules for custom operators.
        if is_legacy_batchedtensor(cotangent):
            if torch.is_grad_enabled():
                raise CircuitError(_SECOND_DERIVATIVE)
            return None, None, *ctx.call.vjp_by_jacobian(cotangent, wanted, values)
        if torch.is_grad_enabled() or _needs_operators([cotangent]):
            return None, None, *_gradients(ctx.call.owner.key, values, cotangent, wanted)
        return None, None, *ctx.call.vjp(cotangent, wanted, values)


class _Expect(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(key: str, like: int, wanted: str, *values: Tensor) -> Tensor:
        return _expect_operator(key, list(values), like, wanted)  # type: ignore[no-any-return]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.key = inputs[0]
        ctx.save_for_backward(*inputs[3:])

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, None, *_gradients(ctx.key, ctx.saved_tensors, cotangent, ctx.needs_input_grad[3:])


class _Vjp(torch.autograd.Function):
    """Puts the gradients in the graph, so that differentiating them fails instead of giving zero."""

    generate_vmap_rule = True

    @staticmethod
    def forward(key: str, wanted: str, cotangent: Tensor, *values: Tensor) -> Tensor:
        return _vjp_operator(key, list(values), cotangent, wanted, 0)  # type: ignore[no-any-return]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> NoReturn:
        raise CircuitError(_SECOND_DERIVATIVE)


def _flags(wanted: Sequence[bool]) -> str:
    return "".join(["1" if is_wanted else "0" for is_wanted in wanted])


def _from_flags(flags: str) -> list[bool]:
    return [flag == "1" for flag in flags]


def _gradients(
    key: str, values: Sequence[Tensor], cotangent: Tensor, wanted: Sequence[bool]
) -> list[Tensor | None]:
    flags = _flags(wanted)
    if torch.compiler.is_compiling():
        joined = _vjp_operator(key, list(values), cotangent, flags, 0)
    else:
        joined = _Vjp.apply(key, flags, cotangent, *values)
    gradients: list[Tensor | None] = []
    start = 0
    for value, is_wanted in zip(values, wanted, strict=True):
        if is_wanted:
            part = joined.narrow(0, start, value.numel()).reshape(value.shape)
            gradients.append(part.to(value.dtype).to(value.device))
            start += value.numel()
        else:
            gradients.append(None)
    return gradients


@torch.library.custom_op("qcc::expect", mutates_args=())
def _expect_operator(key: str, values: list[Tensor], like: int, wanted: str = "") -> Tensor:
    return Call(_engine(key), values).expect(values[like], _from_flags(wanted))


@_expect_operator.register_fake
def _expect_shape(key: str, values: list[Tensor], like: int, wanted: str = "") -> Tensor:
    owner = _engine(key)
    batches = [_batch_shape(owner, index, value.shape) for index, value in enumerate(values)]
    return values[like].new_empty((*torch.broadcast_shapes(*batches), owner.outputs))


@_expect_operator.register_vmap
def _expect_mapped(
    info: Any, axes: tuple[Any, ...], key: str, values: list[Tensor], like: int, wanted: str = ""
) -> tuple[Tensor, int]:
    # Outside, a mapped tensor hides that it requires a gradient.
    wanted = _flags([flag == "1" or value.requires_grad for flag, value in zip(wanted, values, strict=False)])
    return _expect_operator(key, _mapped_axis_first(_engine(key), values, axes[1], 0), like, wanted), 0


@torch.library.custom_op("qcc::vjp", mutates_args=())
def _vjp_operator(key: str, values: list[Tensor], cotangent: Tensor, wanted: str, mapped: int) -> Tensor:
    """The wanted gradients end to end, as doubles on the CPU, after the `mapped` leading axes of `vmap`."""
    doubles = [torch.empty(0, dtype=torch.float64, device="cpu")] * len(values)
    found = Call(_engine(key), values).vjp(cotangent, _from_flags(wanted), doubles)
    rows = cotangent.shape[:mapped]
    parts = [part.reshape(*rows, math.prod(part.shape[mapped:])) for part in found if part is not None]
    return torch.cat(parts, dim=-1)


@_vjp_operator.register_fake
def _vjp_shape(key: str, values: list[Tensor], cotangent: Tensor, wanted: str, mapped: int) -> Tensor:
    sizes = (
        math.prod(value.shape[mapped:]) for value, flag in zip(values, wanted, strict=True) if flag == "1"
    )
    return torch.empty((*cotangent.shape[:mapped], sum(sizes)), dtype=torch.float64, device="cpu")


@_vjp_operator.register_vmap
def _vjp_mapped(
    info: Any,
    axes: tuple[Any, ...],
    key: str,
    values: list[Tensor],
    cotangent: Tensor,
    wanted: str,
    mapped: int,
) -> tuple[Tensor, int]:
    def with_axis(tensor: Tensor, axis: int | None) -> Tensor:
        return tensor.expand(info.batch_size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)

    # Each mapped row has gradients of its own, also for the values that all rows share.
    cotangent = with_axis(cotangent, axes[2])
    values, value_axes = list(values), list(axes[1])
    for index, flag in enumerate(wanted):
        if flag == "1":
            values[index], value_axes[index] = with_axis(values[index], value_axes[index]), 0
    aligned = _mapped_axis_first(_engine(key), values, value_axes, cotangent.ndim - 2)
    return _vjp_operator(key, aligned, cotangent, wanted, mapped + 1), 0


def _mapped_axis_first(
    owner: Engine, values: Sequence[Tensor], axes: Sequence[int | None], rank: int
) -> list[Tensor]:
    """Makes the axis of `vmap` a batch axis, ahead of at least `rank` others."""
    moved = [
        value if axis is None else value.movedim(axis, 0) for value, axis in zip(values, axes, strict=True)
    ]
    ranks = [
        len(_batch_shape(owner, index, value.shape[axis is not None :]))
        for index, (value, axis) in enumerate(zip(moved, axes, strict=True))
    ]
    rank = max(rank, *ranks)
    return [
        value if axis is None else value.reshape(len(value), *[1] * (rank - own), *value.shape[1:])
        for value, axis, own in zip(moved, axes, ranks, strict=True)
    ]


def _batch_shape(owner: Engine, index: int, shape: Sequence[int]) -> Sequence[int]:
    declared = owner.shapes[index]
    rank = len(shape) - len(declared)
    if rank < 0 or tuple(shape[rank:]) != declared:
        raise InputError(
            f"`{owner.names[index]}` has the shape {tuple(shape)}; expected {declared} after any batch axes"
        )
    return shape[:rank]
