"""A program as two primitives of JAX, its value and its gradients, which every transformation takes.

PennyLane's own callback cannot do this job. It does not say which level of `vmap` an axis belongs to, nor
which of the traced arrays are only constants.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from pennylane.exceptions import DeviceError

from .._function import Function, Signature
from ._data import check_real, to_numpy
from ._frameworks import Computation, Framework


class Jax(Framework):
    module = jnp

    def is_traced(self, data: Any) -> bool:
        return isinstance(data, jax.core.Tracer)

    def detach(self, data: Any) -> Any:
        return jax.lax.stop_gradient(data)

    def result(self, array: Any) -> Any:
        return jnp.asarray(array) if isinstance(array, np.ndarray | np.generic) else array

    def real(self, data: Any) -> Any:
        def zeros(numbers: Sequence[Any]) -> Any:
            check_real(numbers[0])
            return np.zeros(data.shape)

        return data.real + self.on_host(zeros, [data], lambda: (data.shape, data.real.dtype))

    def call(self, computation: Computation, arrays: Sequence[Any], traced: Sequence[bool]) -> Any:
        # JAX would round the constants to its own precision.
        constants = {at: array for at, array in enumerate(arrays) if not traced[at]}
        task = _Task(computation.function, len(computation.structure), constants, computation.signature)
        operands = [*map(self.detach, computation.structure), *compress(arrays, traced)]
        return _value.bind(*operands, task=task, wanted=())

    def on_host(
        self, function: Callable[[Sequence[Any]], Any], data: Sequence[Any], like: Callable[[], Any]
    ) -> Any:
        data = list(map(self.detach, data))
        if not any(map(self.is_traced, data)):
            return function(list(map(to_numpy, data)))
        shape, dtype = like()
        result = jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype))
        call = lambda *numbers: np.asarray(function(list(map(to_numpy, numbers))), result.dtype)  # noqa: E731
        return jax.pure_callback(call, result, *data, vmap_method="sequential")

    def jacobian(self, function: Callable[[Any], Any], point: Any) -> Any:
        return to_numpy(jax.jacfwd(function)(point))

    def refusing(self, result: Any, data: Sequence[Any], refusal: DeviceError) -> Any:
        """JAX traces constants too, and only a derivative tells them apart."""

        def refuse(_: object, cotangent: Any) -> list[None]:
            if isinstance(cotangent, jax.custom_derivatives.SymbolicZero):
                return [None] * len(data)
            raise refusal

        zero = jax.custom_vjp(lambda *_: jnp.zeros(()))
        zero.defvjp(lambda *_: (jnp.zeros(()), None), lambda *rest: tuple(refuse(*rest)), symbolic_zeros=True)
        is_float = isinstance(result, jax.Array) and jnp.issubdtype(result.dtype, jnp.inexact)
        return result + zero(*data).astype(result.dtype) if is_float else result


def framework(_: object) -> Framework:
    return Jax()


@dataclasses.dataclass(frozen=True, eq=False)
class _Task:
    """The operands of a primitive are the arrays of the structure, and then the function's that are not
    constant. Flags count only those last ones."""

    function: Callable[[Sequence[Any]], Function]
    structure: int
    constants: dict[int, Any]
    signature: Signature
    origin: "tuple[_Task, tuple[bool, ...]] | None" = None
    """For a derivative, the task that it is that of, and the arrays that it moves."""
    saved: list[object] = dataclasses.field(default_factory=list)
    """The states of its latest call. JAX holds the task for as long as gradients may follow."""

    def along(self, moved: Sequence[bool]) -> "_Task":
        signature = self.signature.along(self.merged(moved, False))
        return dataclasses.replace(self, signature=signature, origin=(self, tuple(moved)), saved=[])

    def merged(self, own: Sequence[Any], others: Any = None) -> list[Any]:
        """One entry for each of the function's arrays. A constant gives itself, or `others`."""
        each, count = iter(own), len(own) + len(self.constants)
        return [
            next(each) if at not in self.constants else self.constants[at] if others is None else others
            for at in range(count)
        ]

    def ranks(self) -> list[int]:
        return [len(shape) for at, shape in enumerate(self.signature.shapes) if at not in self.constants]

    def batch(self, arrays: Sequence[Any]) -> tuple[int, ...]:
        shapes = [self.signature.batch_shape(at, array.shape) for at, array in enumerate(self.merged(arrays))]
        return np.broadcast_shapes(*map(tuple, shapes))

    def on_host(self, operands: Sequence[Any]) -> tuple[Function, list[Any]]:
        numbers = list(map(to_numpy, operands))
        function = dataclasses.replace(self.function(numbers[: self.structure]), signature=self.signature)
        return function, [
            np.asarray(each, np.float64, "C") for each in self.merged(numbers[self.structure :])
        ]


_value = Primitive("qcc_value")
"""`wanted` announces the gradients that follow."""

_gradients = Primitive("qcc_gradients")
"""Its last operand is the cotangent."""
_gradients.multiple_results = True


def _value_shapes(*operands: Any, task: _Task, wanted: Any) -> list[Any]:
    shape = (*task.batch(operands[task.structure :]), task.signature.width)
    return [jax.core.ShapedArray(shape, jax.dtypes.canonicalize_dtype(np.float64))]


def _gradient_shapes(*operands: Any, task: _Task, wanted: Any) -> list[Any]:
    return [
        jax.core.ShapedArray(each.shape, each.dtype) for each in compress(operands[task.structure :], wanted)
    ]


def _value_on_host(*operands: Any, task: _Task, wanted: Any) -> list[Any]:
    function, arrays = task.on_host(operands)
    task.saved.clear()
    found, saved = function.value(arrays, task.merged(wanted, False) if wanted else ())
    task.saved.append(saved)
    return [found]


def _gradients_on_host(*operands: Any, task: _Task, wanted: Any) -> list[Any]:
    function, arrays = task.on_host(operands[:-1])
    return function.vjp(arrays, np.asarray(operands[-1], np.float64, "C"), task.merged(wanted, False))


def _define(
    primitive: Primitive, shapes: Callable[..., list[Any]], on_host: Callable[..., list[Any]]
) -> None:
    def run(*operands: Any, is_lowered: bool, **settings: Any) -> Any:
        like = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in shapes(*operands, **settings)]

        def call(*numbers: Any) -> list[Any]:
            found = zip(on_host(*numbers, **settings), like, strict=True)
            return [np.asarray(array, each.dtype) for array, each in found]

        return results(
            jax.pure_callback(call, like, *operands)
            if is_lowered
            else list(map(jnp.asarray, call(*operands)))
        )

    def results(found: list[Any]) -> Any:
        return found if primitive.multiple_results else found[0]

    primitive.def_impl(functools.partial(run, is_lowered=False))
    primitive.def_abstract_eval(lambda *operands, **settings: results(shapes(*operands, **settings)))
    mlir.register_lowering(
        primitive, mlir.lower_fun(functools.partial(run, is_lowered=True), primitive.multiple_results)
    )
    batching.primitive_batchers[primitive] = functools.partial(_mapped, primitive)


def _mapped(
    primitive: Primitive, operands: Sequence[Any], axes: Sequence[Any], task: _Task, wanted: Any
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


def _moving(task: _Task, tangents: Sequence[Any]) -> tuple[tuple[bool, ...], list[Any]]:
    moved = tuple(type(tangent) is not ad.Zero for tangent in tangents[task.structure :])
    return moved, list(compress(tangents[task.structure :], moved))


def _value_jvp(operands: Sequence[Any], tangents: Sequence[Any], task: _Task, wanted: Any) -> tuple[Any, Any]:
    moved, speeds = _moving(task, tangents)
    found = _value.bind(*operands, task=task, wanted=wanted or moved)
    return found, _value.bind(*operands, *speeds, task=task.along(moved), wanted=())


def _gradients_jvp(
    operands: Sequence[Any], tangents: Sequence[Any], task: _Task, wanted: Any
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


def _pulled_back(task: _Task, operands: Sequence[Any], cotangent: Any, more: Sequence[Any] = ()) -> list[Any]:
    """For each operand its gradient if the function is linear in it, and otherwise None."""
    unknown = [ad.is_undefined_primal(each) for each in operands]
    filled = [
        jnp.zeros(each.aval.shape, each.aval.dtype) if is_unknown else each
        for each, is_unknown in zip(operands, unknown, strict=True)
    ]
    wanted = (*unknown[task.structure :], *[False] * len(more))
    found = iter(_gradients.bind(*filled, *more, cotangent, task=task, wanted=wanted) if any(unknown) else ())
    return [next(found) if is_unknown else None for is_unknown in unknown]


def _value_transpose(cotangent: Any, *operands: Any, task: _Task, wanted: Any) -> list[Any]:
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


def _gradients_transpose(weights: Sequence[Any], *operands: Any, task: _Task, wanted: Any) -> list[Any]:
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


_define(_value, _value_shapes, _value_on_host)
_define(_gradients, _gradient_shapes, _gradients_on_host)
ad.primitive_jvps.update({_value: _value_jvp, _gradients: _gradients_jvp})
ad.primitive_transposes.update({_value: _value_transpose, _gradients: _gradients_transpose})
