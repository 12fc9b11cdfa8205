"""A circuit's outputs and gradients as operators, for `torch.func`, `compile`, `export` and `make_fx`.

Each has the kernels that one of PyTorch's own has, so the transforms compose in any order. `custom_op` would
not do: `torch.func` rejects its gradients, and forward mode takes it for a constant. Exported programs name
these operators, so their schemas can only grow.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.forward_ad import _set_fwd_grad_enabled
from torch.autograd.function import _SingleLevelFunction

from ._engine import Call, Engine, engine
from ._rules import Rules, scattered

# A traced graph may outlive its layer.
_engine = functools.lru_cache(maxsize=8)(engine)

_library = torch.library.Library("qcc", "DEF")


def _define(schema: str) -> Any:
    return getattr(torch.ops.qcc, _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])).default


def _kernel(operator: Any, key: str) -> Callable[[Callable[..., Any]], None]:
    """Where `torch.compile` falls back to eager code, it would otherwise try to trace the kernel."""
    return lambda function: _library.impl(operator, _disable_dynamo(function), key)


# `wanted` has a "1" for each value that gets a gradient, and a "0" for each other.
expect = _define('expect(str key, Tensor[] values, SymInt like, str wanted="") -> Tensor')
_vjp = _define("vjp(str key, Tensor[] values, Tensor cotangent, str wanted, SymInt mapped) -> Tensor")


def gradients(
    owner: Engine, values: Sequence[Tensor], cotangent: Tensor, wanted: Sequence[bool]
) -> list[Tensor]:
    return _split(_vjp(owner.key, list(values), cotangent, _flags(wanted), 0), list(compress(values, wanted)))


_RULES = Rules(lambda owner, values, like: expect(owner.key, list(values), like), gradients)


def _split(joined: Tensor, likes: Sequence[Tensor]) -> list[Tensor]:
    sizes = [math.prod(like.shape[joined.ndim - 1 :]) for like in likes]
    parts = zip(joined.split(sizes, dim=-1), likes, strict=True)
    return [part.reshape(like.shape).to(like.dtype).to(like.device) for part, like in parts]


def _joined(parts: Sequence[Tensor], mapped: int) -> Tensor:
    rows = [part.reshape(*part.shape[:mapped], math.prod(part.shape[mapped:])) for part in parts]
    return torch.cat([row.cpu().double() for row in rows], dim=-1)


def _flags(wanted: Sequence[bool]) -> str:
    return "".join(["1" if is_wanted else "0" for is_wanted in wanted])


def _from_flags(flags: str) -> list[bool]:
    return [flag == "1" for flag in flags]


@_kernel(expect, "CompositeExplicitAutograd")
def _expect_run(key: str, values: list[Tensor], like: int, wanted: str = "") -> Tensor:
    return Call(_engine(key), values).expect(values[like], _from_flags(wanted))


@_kernel(_vjp, "CompositeExplicitAutograd")
def _vjp_run(key: str, values: list[Tensor], cotangent: Tensor, wanted: str, mapped: int) -> Tensor:
    """The wanted gradients end to end, as doubles on the CPU, after the `mapped` leading axes of `vmap`."""
    doubles = [torch.empty(0, dtype=torch.float64, device="cpu")] * len(values)
    return _joined(Call(_engine(key), values).vjp(cotangent, _from_flags(wanted), doubles), mapped)


@torch.library.register_fake(expect)
def _expect_shape(key: str, values: list[Tensor], like: int, wanted: str = "") -> Tensor:
    own = _engine(key).signature
    batches = [own.batch_shape(index, value.shape) for index, value in enumerate(values)]
    return values[like].new_empty((*torch.broadcast_shapes(*batches), own.width))


@torch.library.register_fake(_vjp)
def _vjp_shape(key: str, values: list[Tensor], cotangent: Tensor, wanted: str, mapped: int) -> Tensor:
    sizes = (
        math.prod(value.shape[mapped:]) for value, flag in zip(values, wanted, strict=True) if flag == "1"
    )
    return torch.empty((*cotangent.shape[:mapped], sum(sizes)), dtype=torch.float64, device="cpu")


class _Node(_SingleLevelFunction):
    """An operator in the graph of one transform."""

    @classmethod
    def record(cls, operator: Any, arguments: tuple[Any, ...], tensors: Sequence[Tensor]) -> Any:
        with enable_single_level_autograd_function():
            return cls.apply((operator, arguments, torch.is_grad_enabled()), *tensors)  # type: ignore[attr-defined]

    @staticmethod
    def forward(ctx: Any, call: tuple[Any, tuple[Any, ...], bool], *tensors: Tensor) -> Any:
        operator, arguments, records = call
        ctx.owner, ctx.settings = (
            _engine(arguments[0]),
            [it for it in arguments[2:] if not isinstance(it, Tensor)],
        )
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        # `apply` has turned both modes off, but the transforms around this one need to see the operator too.
        with (
            torch.set_grad_enabled(records),
            _set_fwd_grad_enabled(True),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            return operator(*arguments)


@contextlib.contextmanager
def _primals(ctx: Any) -> Iterator[list[Tensor]]:
    """Forward mode is off in a `jvp`, so a forward transform around this one would take it for a constant."""
    with _set_fwd_grad_enabled(True):
        yield [torch._unpack_dual(tensor, 0).primal for tensor in ctx.saved_tensors]


class _Expect(_Node):
    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad
        if cotangent is None:
            return (None,) * len(wanted)
        return tuple(scattered(gradients(ctx.owner, ctx.saved_tensors, cotangent, wanted[1:]), wanted))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        with _primals(ctx) as values:
            return _RULES.value_jvp(ctx.owner, values, tangents[1:], ctx.settings[0])


class _Vjp(_Node):
    @staticmethod
    def backward(ctx: Any, joined: Tensor | None) -> tuple[Tensor | None, ...]:
        wanted, arguments = _from_flags(ctx.settings[0]), ctx.saved_tensors
        if joined is None:
            return (None,) * len(ctx.needs_input_grad)
        weights = scattered(_split(joined, list(compress(arguments[1:], wanted))), wanted)
        return None, *_RULES.gradients_vjp(ctx.owner, arguments, weights, ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        wanted, mapped = ctx.settings
        with _primals(ctx) as arguments:
            return _joined(
                _RULES.gradients_jvp(ctx.owner, arguments, tangents[1:], _from_flags(wanted)), mapped
            )


@_kernel(expect, "Autograd")
def _expect_recorded(key: str, values: list[Tensor], like: int, wanted: str = "") -> Any:
    # The innermost transform comes first, and its gradients are those that follow.
    if "1" not in wanted and torch.is_grad_enabled():
        wanted = _flags([value.requires_grad for value in values])
    return _Expect.record(expect, (key, values, like, wanted), values)


@_kernel(_vjp, "Autograd")
def _vjp_recorded(key: str, values: list[Tensor], cotangent: Tensor, wanted: str, mapped: int) -> Any:
    return _Vjp.record(_vjp, (key, values, cotangent, wanted, mapped), [cotangent, *values])


@torch.library.register_vmap(expect)
def _expect_mapped(
    info: Any, axes: tuple[Any, ...], key: str, values: list[Tensor], like: int, wanted: str = ""
) -> tuple[Tensor, int]:
    return expect(key, _mapped_axis_first(_engine(key), values, axes[1], 0), like, wanted), 0


@torch.library.register_vmap(_vjp)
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
    return _vjp(key, aligned, cotangent, wanted, mapped + 1), 0


def _mapped_axis_first(
    owner: Engine, values: Sequence[Tensor], axes: Sequence[int | None], rank: int
) -> list[Tensor]:
    """Makes the axis of `vmap` a batch axis, ahead of at least `rank` others."""
    moved = [
        value if axis is None else value.movedim(axis, 0) for value, axis in zip(values, axes, strict=True)
    ]
    ranks = [
        len(owner.signature.batch_shape(index, value.shape[axis is not None :]))
        for index, (value, axis) in enumerate(zip(moved, axes, strict=True))
    ]
    rank = max(rank, *ranks)
    return [
        value if axis is None else value.reshape(len(value), *[1] * (rank - own), *value.shape[1:])
        for value, axis, own in zip(moved, axes, ranks, strict=True)
    ]
