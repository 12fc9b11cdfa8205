"""Within `shard_map`, JAX notes the axes of the mesh along which each array varies.

It sums the gradient by a shared array over the devices only if that array has been cast to vary.
"""

from collections.abc import Sequence
from typing import Any

import jax


def _axes(array: Any) -> frozenset[Any]:
    aval = _aval(array)
    # Older versions of JAX have the second name.
    return frozenset(aval.manual_axis_type.varying if hasattr(aval, "manual_axis_type") else aval.vma)


def _aval(array: Any) -> Any:
    return array if isinstance(array, jax.core.ShapedArray) else jax.typeof(array)


def alike(operands: Sequence[Any]) -> list[Any]:
    """Each varies along the axes that any does."""
    axes = list(map(_axes, operands))
    missing = (tuple(frozenset().union(*axes) - own) for own in axes)
    return [_cast(each, own) if own else each for each, own in zip(operands, missing, strict=True)]


def _cast(array: Any, axes: tuple[Any, ...]) -> Any:
    lax: Any = jax.lax
    return lax.pcast(array, axes, to="varying") if hasattr(lax, "pcast") else lax.pvary(array, axes)


def result(operands: Sequence[Any], shape: tuple[int, ...], dtype: Any) -> Any:
    """The type of an array that is computed from the operands."""
    widest = max(operands, key=lambda each: len(_axes(each)), default=None)
    if widest is None or not _axes(widest):
        return jax.core.ShapedArray(shape, dtype)
    aval = _aval(widest)
    sharding = aval.sharding.update(spec=jax.sharding.PartitionSpec(*[None] * len(shape)))
    return aval.update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)
