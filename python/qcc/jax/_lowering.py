"""How compiled code reaches a program."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir

from .. import _native
from .._function import Function
from .._precision import native_of
from ._task import Task

OnHost = Callable[[Task, Sequence[Any], Sequence[bool]], tuple[list[Any], Function]]
"""`Task.value` or `Task.gradients`."""

_TARGET = "qcc_program"
jax.ffi.register_ffi_target(_TARGET, _native.CustomCall.handler(), platform="cpu")


def cast(arrays: Sequence[Any], likes: Sequence[Any]) -> list[Any]:
    return [np.asarray(array, like.dtype) for array, like in zip(arrays, likes, strict=True)]


def callback(on_host: OnHost, context: Any, *operands: Any, task: Task, wanted: Sequence[bool]) -> Any:
    """Through Python, which is also how the arrays of an accelerator reach the host."""
    likes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in context.avals_out]

    def call(*arrays: Any) -> Any:
        return jax.pure_callback(
            lambda *numbers: cast(on_host(task, numbers, wanted)[0], likes), likes, *arrays
        )

    return mlir.lower_fun(call, multiple_results=True)(context, *operands)


def custom_call(on_host: OnHost, context: Any, *operands: Any, task: Task, wanted: Sequence[bool]) -> Any:
    """Straight into the native module, unless Python has to build the circuit or to count the calls."""
    if task.structure or task.function(()).on_vjp:
        return callback(on_host, context, *operands, task=task, wanted=wanted)

    def through_python(numbers: list[Any]) -> tuple[list[Any], _native.Program, list[Any]]:
        found, function = on_host(task, numbers, wanted)
        saved, task.saved[:] = task.saved[:], []
        return [np.asarray(each, np.float64, "C") for each in found], native_of(function.program), saved

    own = task.signature
    names = [name for at, name in enumerate(own.names) if at not in task.constants]
    constants = {own.names[at]: np.asarray(each, np.float64, "C") for at, each in task.constants.items()}
    wrt = list(compress(names, wanted)) or None
    target = _native.CustomCall(names, constants, own.quantity, own.directions, wrt, through_python)
    # An executable holds its callbacks until its last run has ended, so this one keeps the target alive.
    # It also keeps JAX from storing the executable for another process, where the number would mean another.
    context.module_context.add_host_callback(lambda: target)

    def call(*arrays: Any) -> Any:
        likes = [jax.ShapeDtypeStruct(each.shape, _float(each.dtype)) for each in context.avals_out]
        floats = (each.astype(_float(each.dtype)) for each in arrays)
        found = jax.ffi.ffi_call(_TARGET, likes)(*floats, number=np.uint64(target.number))
        return [each.astype(like.dtype) for each, like in zip(found, context.avals_out, strict=True)]

    return mlir.lower_fun(call, multiple_results=True)(context, *operands)


def _float(dtype: Any) -> Any:
    return dtype if dtype == np.float32 else jax.dtypes.canonicalize_dtype(np.float64)
