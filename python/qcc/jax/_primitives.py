"""A program as two primitives of JAX, its value and its gradients, which every transformation takes."""

import functools
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .._function import Computation
from . import _lowering, _varying
from ._task import Task


def call(computation: Computation, arrays: Sequence[Any], are_operands: Sequence[bool]) -> Any:
    """The other arrays are constants, which JAX would round to its own precision."""
    constants = {at: array for at, array in enumerate(arrays) if not are_operands[at]}
    task = Task(computation.function, len(computation.structure), constants, computation.signature)
    operands = [*map(jax.lax.stop_gradient, computation.structure), *compress(arrays, are_operands)]
    return _value.bind(*_varying.alike(operands), task=task, wanted=())


_value = Primitive("qcc_value")
"""`wanted` announces the gradients that follow."""

_gradients = Primitive("qcc_gradients")
"""Its last operand is the cotangent."""
_gradients.multiple_results = True


def _value_shapes(*operands: Any, task: Task, wanted: Any) -> list[Any]:
    shape = (*task.batch(operands[task.structure :]), task.signature.width)
    return [_varying.result(operands, shape, jax.dtypes.canonicalize_dtype(np.float64))]


def _gradient_shapes(*operands: Any, task: Task, wanted: Any) -> list[Any]:
    return [
        _varying.result(operands, each.shape, each.dtype)
        for each in compress(operands[task.structure :], wanted)
    ]


def _define(primitive: Primitive, shapes: Callable[..., list[Any]], on_host: _lowering.OnHost) -> None:
    def results(found: Sequence[Any]) -> Any:
        return found if primitive.multiple_results else found[0]

    def run(*operands: Any, task: Task, wanted: Any) -> Any:
        likes = shapes(*operands, task=task, wanted=wanted)
        return results(list(map(jnp.asarray, _lowering.cast(on_host(task, operands, wanted)[0], likes))))

    primitive.def_impl(run)
    primitive.def_abstract_eval(lambda *operands, **settings: results(shapes(*operands, **settings)))
    mlir.register_lowering(primitive, functools.partial(_lowering.callback, on_host))
    mlir.register_lowering(primitive, functools.partial(_lowering.custom_call, on_host), platform="cpu")
    batching.primitive_batchers[primitive] = functools.partial(_mapped, primitive)


def _mapped(
    primitive: Primitive, operands: Sequence[Any], axes: Sequence[Any], task: Task, wanted: Any
) -> Any:
    size = next(operand.shape[axis] for operand, axis in zip(operands, axes, strict=True) if axis is not None)
    is_gradient, first = primitive is _gradients, task.structure
    # Each mapped row has gradients of its own, also by the arrays that all rows share.
    own = [*[False] * first, *wanted, True] if is_gradient else [False] * len(operands)
    are_mapped = [axis is not None or is_own for axis, is_own in zip(axes, own, strict=True)]
    rows = [
        batching.bdim_at_front(operand, axis, size) if is_mapped else operand
        for operand, axis, is_mapped in zip(operands, axes, are_mapped, strict=True)
    ]
    bind = functools.partial(primitive.bind, task=task, wanted=wanted)
    if any(are_mapped[:first]):
        # Each structure is a circuit of its own.
        def of_row(mapped: Sequence[Any]) -> Any:
            each = iter(mapped)
            return bind(
                *(next(each) if is_mapped else row for row, is_mapped in zip(rows, are_mapped, strict=True))
            )

        found = jax.lax.map(of_row, list(compress(rows, are_mapped)))
    else:
        # The axis becomes a batch axis, ahead of all others.
        arrays = list(zip(rows[first:], are_mapped[first:], [*task.ranks(), 1], strict=False))
        depth = max(
            [row.ndim - is_mapped - rank for row, is_mapped, rank in arrays]
            + [len(task.signature.batch_shape(at, it.shape)) for at, it in task.constants.items()]
        )
        aligned = [
            jnp.expand_dims(row, range(1, depth + rank + 2 - row.ndim)) if is_mapped else row
            for row, is_mapped, rank in arrays
        ]
        found = bind(*rows[:first], *aligned)
        if is_gradient:
            found = [
                each.reshape(row.shape)
                for each, row in zip(found, compress(rows[first:], wanted), strict=True)
            ]
    return found, [0] * len(found) if is_gradient else 0


def _moving(task: Task, tangents: Sequence[Any]) -> tuple[tuple[bool, ...], list[Any]]:
    moved = tuple(type(tangent) is not ad.Zero for tangent in tangents[task.structure :])
    return moved, list(compress(tangents[task.structure :], moved))


def _value_jvp(operands: Sequence[Any], tangents: Sequence[Any], task: Task, wanted: Any) -> tuple[Any, Any]:
    moved, speeds = _moving(task, tangents)
    found = _value.bind(*operands, task=task, wanted=wanted or moved)
    return found, _value.bind(*operands, *speeds, task=task.along(moved), wanted=())


def _gradients_jvp(
    operands: Sequence[Any], tangents: Sequence[Any], task: Task, wanted: Any
) -> tuple[Any, Any]:
    (*arrays, cotangent), (moved, speeds), parts = operands, _moving(task, tangents[:-1]), []
    if type(tangents[-1]) is not ad.Zero:
        parts.append(_gradients.bind(*arrays, tangents[-1], task=task, wanted=wanted))
    if speeds:
        padded = (*wanted, *[False] * len(speeds))
        parts.append(_gradients.bind(*arrays, *speeds, cotangent, task=task.along(moved), wanted=padded))
    return _gradients.bind(*operands, task=task, wanted=wanted), [
        sum(each[1:], each[0]) for each in zip(*parts, strict=True)
    ]


def _pulled_back(task: Task, operands: Sequence[Any], cotangent: Any, more: Sequence[Any] = ()) -> list[Any]:
    """For each operand its gradient if the function is linear in it, and otherwise None."""
    unknown = [ad.is_undefined_primal(each) for each in operands]
    filled = [
        jnp.zeros(each.aval.shape, each.aval.dtype) if is_unknown else each
        for each, is_unknown in zip(operands, unknown, strict=True)
    ]
    wanted = (*unknown[task.structure :], *[False] * len(more))
    found = iter(_gradients.bind(*filled, *more, cotangent, task=task, wanted=wanted) if any(unknown) else ())
    return [next(found) if is_unknown else None for is_unknown in unknown]


def _value_transpose(cotangent: Any, *operands: Any, task: Task, wanted: Any) -> list[Any]:
    if type(cotangent) is ad.Zero:
        return [None] * len(operands)
    if task.origin:
        # The transpose of a derivative is the gradient, which needs one direction less.
        origin, moved = task.origin
        known, tangents = operands[: task.structure + len(moved)], operands[task.structure + len(moved) :]
        pairs = zip(compress(known[task.structure :], moved), tangents, strict=True)
        if not any(map(ad.is_undefined_primal, known)) and all(
            ad.is_undefined_primal(it) and it.aval.shape == own.shape for own, it in pairs
        ):
            return [*[None] * len(known), *_gradients.bind(*known, cotangent, task=origin, wanted=moved)]
    return _pulled_back(task, operands, cotangent)


def _gradients_transpose(weights: Sequence[Any], *operands: Any, task: Task, wanted: Any) -> list[Any]:
    *arrays, cotangent = operands
    each = iter(weights)
    moved = tuple(is_wanted and type(next(each)) is not ad.Zero for is_wanted in wanted)
    speeds = [weight for weight in weights if type(weight) is not ad.Zero]
    if not speeds:
        return [None] * len(operands)
    if ad.is_undefined_primal(cotangent):
        derivative = _value.bind(*arrays, *speeds, task=task.along(moved), wanted=())
        return [*[None] * len(arrays), jnp.broadcast_to(derivative, cotangent.aval.shape)]
    return [*_pulled_back(task.along(moved), arrays, cotangent, speeds), None]


_define(_value, _value_shapes, Task.value)
_define(_gradients, _gradient_shapes, Task.gradients)
ad.primitive_jvps.update({_value: _value_jvp, _gradients: _gradients_jvp})
ad.primitive_transposes.update({_value: _value_transpose, _gradients: _gradients_transpose})
