"""A circuit as a differentiable function of tensors.

Plain eager calls go straight to the engine. Whatever traces or transforms a call has to see it, and gets
the operators, whose dispatch is too slow for small circuits.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch._C._functorch import is_legacy_batchedtensor
from torch._subclasses import FakeTensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from .._errors import CircuitError
from . import _operators
from ._engine import Call, Engine


def expect(owner: Engine, values: Sequence[Tensor], like: int) -> Tensor:
    """The circuit's outputs, on the device and in the dtype of `values[like]`."""
    if _needs_operators(values):
        return _operators.expect(owner.key, list(values), like)  # type: ignore[no-any-return]
    return _EagerExpect.apply(owner, (like, torch.is_grad_enabled()), *values)  # type: ignore[no-any-return]


def _needs_operators(tensors: Sequence[Tensor]) -> bool:
    if torch.compiler.is_compiling() or _are_functorch_transforms_active() or is_in_torch_dispatch_mode():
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
                raise CircuitError(_operators.SECOND_DERIVATIVE)
            return None, None, *ctx.call.vjp_by_jacobian(cotangent, wanted, values)
        if torch.is_grad_enabled() or _needs_operators([cotangent]):
            return None, None, *_operators.gradients(ctx.call.owner.key, values, cotangent, wanted)
        return None, None, *ctx.call.vjp(cotangent, wanted, values)
