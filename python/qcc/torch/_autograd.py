"""A circuit as a differentiable function of tensors.

Plain eager calls go straight to the engine. Whatever traces or transforms a call has to see it, and gets
the operators, whose dispatch is too slow for small circuits.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch._C._functorch import is_legacy_batchedtensor
from torch._subclasses import FakeTensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from . import _operators
from ._engine import Call, Engine
from ._rules import Rules, scattered


def expect(owner: Engine, values: Sequence[Tensor], like: int) -> Tensor:
    """The engine's value, on the device and in the dtype of `values[like]`."""
    if _needs_operators(values):
        return _operators.expect(owner.key, list(values), like)  # type: ignore[no-any-return]
    if any(map(is_legacy_batchedtensor, values)):
        return _remapped(lambda *rows: [expect(owner, rows, like)], values)[0]
    return _EagerExpect.apply(owner, (like, torch.is_grad_enabled()), *values)  # type: ignore[no-any-return]


def _gradients(
    owner: Engine,
    values: Sequence[Tensor],
    cotangent: Tensor,
    wanted: Sequence[bool],
    call: Call | None = None,
) -> Sequence[Tensor]:
    """`call` is that of the forward pass."""
    tensors = [cotangent, *values]
    if any(map(is_legacy_batchedtensor, tensors)):
        if call and call.has_jacobian and not torch.is_grad_enabled():
            return call.vjp_by_jacobian(cotangent, wanted, values)
        return _remapped(lambda first, *rows: _gradients(owner, rows, first, wanted), tensors)
    if _needs_operators([cotangent] if call else tensors):
        return _operators.gradients(owner, values, cotangent, wanted)
    call = call or Call(owner, values)
    if torch.is_grad_enabled() or torch.autograd.forward_ad._current_level >= 0:
        return _EagerGradients.apply(call, wanted, *tensors)  # type: ignore[no-any-return]
    return call.vjp(cotangent, wanted, values)


_RULES = Rules(expect, _gradients)


def _needs_operators(tensors: Sequence[Tensor]) -> bool:
    if torch.compiler.is_compiling() or _are_functorch_transforms_active() or is_in_torch_dispatch_mode():
        return True
    return any(tensor.is_meta or isinstance(tensor, FakeTensor) for tensor in tensors)


def _remapped(function: Callable[..., Sequence[Tensor]], tensors: Sequence[Tensor]) -> list[Tensor]:
    """`is_grads_batched` and `vectorize` use an older `vmap`, which has no rules for custom operators. This
    hands its outermost axis to the newer one."""
    axes = [0 if is_legacy_batchedtensor(tensor) else None for tensor in tensors]
    first = tensors[axes.index(0)]
    levels = itertools.takewhile(lambda level: level < _LEGACY_LEVELS, itertools.count(1))
    level = next(it for it in levels if not is_legacy_batchedtensor(torch._remove_batch_dim(first, it, 1, 0)))
    rows = [
        each if axis is None else torch._remove_batch_dim(each, level, 1, 0)
        for each, axis in zip(tensors, axes, strict=True)
    ]
    return [torch._add_batch_dim(found, 0, level) for found in torch.vmap(function, tuple(axes))(*rows)]


_LEGACY_LEVELS = 64


class _EagerExpect(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, owner: Engine, mode: tuple[int, bool], *values: Tensor) -> Tensor:
        ctx.like, records = mode
        ctx.owner = owner
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*values)
        ctx.save_for_forward(*values)
        ctx.call = Call(owner, values)
        return ctx.call.expect(values[ctx.like], ctx.needs_input_grad[2:] if records else ())  # type: ignore[no-any-return]

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad
        if cotangent is None:
            return (None,) * len(wanted)
        return tuple(
            scattered(_gradients(ctx.owner, ctx.saved_tensors, cotangent, wanted[2:], ctx.call), wanted)
        )

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        return _RULES.value_jvp(ctx.owner, ctx.saved_tensors, tangents[2:], ctx.like)


class _EagerGradients(torch.autograd.Function):
    """Each gradient is a result of its own, so that a later derivative moves only the values that it needs
    to."""

    @staticmethod
    def forward(ctx: Any, call: Call, wanted: Sequence[bool], cotangent: Tensor, *values: Tensor) -> Any:
        ctx.owner, ctx.wanted = call.owner, wanted
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(cotangent, *values)
        ctx.save_for_forward(cotangent, *values)
        return tuple(call.vjp(cotangent, wanted, values))

    @staticmethod
    def backward(ctx: Any, *weights: Tensor | None) -> tuple[Tensor | None, ...]:
        weighted, needed = scattered(weights, ctx.wanted), ctx.needs_input_grad[2:]
        return None, None, *_RULES.gradients_vjp(ctx.owner, ctx.saved_tensors, weighted, needed)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        return tuple(_RULES.gradients_jvp(ctx.owner, ctx.saved_tensors, tangents[2:], ctx.wanted))
