"""A tape's program as one of qcc's primitives of JAX.

PennyLane's own callback cannot do this job. It does not say which level of `vmap` an axis belongs to, nor
which of the traced arrays are only constants.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from pennylane.exceptions import DeviceError

from .._function import Computation
from ..jax import _primitives
from ._data import check_real, to_numpy
from ._frameworks import Framework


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
        own = computation._replace(
            function=lambda numbers: computation.function(list(map(to_numpy, numbers)))
        )
        return _primitives.call(own, arrays, traced)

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
