"""A program as a primitive of autograd, which `pennylane.numpy` wraps."""

import functools
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import autograd
import autograd.numpy as anp
import numpy as np
from autograd.extend import defjvp_argnums, defvjp_argnums, primitive
from autograd.tracer import getval, isbox
from pennylane.exceptions import DeviceError

from .._function import Computation, Function
from ._data import boxed_entries, to_numpy
from ._frameworks import Framework


class Autograd(Framework):
    module = anp

    def is_traced(self, data: Any) -> bool:
        return isbox(data) or any(map(isbox, boxed_entries(data)))

    def detach(self, data: Any) -> Any:
        return getval(self.array(data) if boxed_entries(data) else data)

    def array(self, data: Any) -> Any:
        """A plain number in a box has no shape and no dtype."""
        if entries := boxed_entries(data):
            return anp.reshape(anp.array(entries), data.shape)
        return data if hasattr(getval(data), "dtype") else data * np.float64(1)

    def call(self, computation: Computation, arrays: Sequence[Any], traced: Sequence[bool]) -> Any:
        function = computation.function([to_numpy(getval(each)) for each in computation.structure])
        return _value(function, (traced, []), *arrays)

    def jacobian(self, function: Callable[[Any], Any], point: Any) -> Any:
        return autograd.jacobian(function)(to_numpy(point) * 1.0)

    def refusing(self, result: Any, data: Sequence[Any], refusal: DeviceError) -> Any:
        return _refusing(refusal, result, *data)


def framework(_: object) -> Framework:
    return Autograd()


def _floats(arrays: Sequence[Any]) -> list[Any]:
    return [np.asarray(array, dtype=np.float64, order="C") for array in arrays]


@primitive
def _value(function: Function, announcement: tuple[Sequence[bool], list[object]], *arrays: Any) -> Any:
    """The announcement has the arrays whose gradients will follow, and holds the states for those."""
    found, saved = function.value(_floats(arrays), announcement[0])
    announcement[1].append(saved)
    return found


@primitive
def _gradients(function: Function, wanted: Sequence[bool], cotangent: Any, *arrays: Any) -> Any:
    """End to end."""
    weights, *values = _floats([cotangent, *arrays])
    return np.concatenate([each.ravel() for each in function.vjp(values, weights, wanted)])


def _flags(numbers: Sequence[int], first: int, count: int) -> list[bool]:
    return [first + at in numbers for at in range(count)]


def _split(joined: Any, likes: Sequence[Any]) -> list[Any]:
    ends = np.cumsum([anp.size(like) for like in likes])
    return [
        anp.reshape(joined[end - anp.size(like) : end], anp.shape(like))
        for like, end in zip(likes, ends, strict=True)
    ]


def _pulled_back(
    function: Function, wanted: Sequence[bool], cotangent: Any, arrays: Sequence[Any]
) -> list[Any]:
    """`wanted` may leave out the last arrays."""
    wanted = [*wanted, *[False] * (len(arrays) - len(wanted))]
    return _split(_gradients(function, wanted, cotangent, *arrays), list(compress(arrays, wanted)))


def _value_vjp(numbers: Sequence[int], _: Any, arguments: Sequence[Any], __: Any) -> Callable[[Any], Any]:
    arrays = arguments[2:]
    return lambda cotangent: _pulled_back(arguments[0], _flags(numbers, 2, len(arrays)), cotangent, arrays)


def _value_jvp(
    numbers: Sequence[int], tangents: Sequence[Any], _: Any, arguments: Sequence[Any], __: Any
) -> Any:
    function, _, *arrays = arguments
    return _value(function.along(_flags(numbers, 2, len(arrays))), ((), []), *arrays, *tangents)


def _gradients_vjp(numbers: Sequence[int], _: Any, arguments: Sequence[Any], __: Any) -> Callable[[Any], Any]:
    function, wanted, cotangent, *arrays = arguments

    def pull_back(weights: Any) -> list[Any]:
        moving, extended = function.along(wanted), [*arrays, *_split(weights, list(compress(arrays, wanted)))]
        found = [_value(moving, ((), []), *extended)] if 2 in numbers else []
        needed = _flags(numbers, 3, len(arrays))
        return found + (_pulled_back(moving, needed, cotangent, extended) if any(needed) else [])

    return pull_back


def _gradients_jvp(
    numbers: Sequence[int], tangents: Sequence[Any], _: Any, arguments: Sequence[Any], __: Any
) -> Any:
    (function, wanted, cotangent, *arrays), speeds = arguments, list(tangents)
    parts = [_gradients(function, wanted, speeds.pop(0), *arrays)] if 2 in numbers else []
    if speeds:
        moving = function.along(_flags(numbers, 3, len(arrays)))
        parts.append(_gradients(moving, [*wanted, *[False] * len(speeds)], cotangent, *arrays, *speeds))
    return functools.reduce(anp.add, parts)


@primitive
def _refusing(refusal: DeviceError, result: Any, *data: Any) -> Any:
    return result


def _refusing_vjp(numbers: Sequence[int], _: Any, arguments: Sequence[Any], __: Any) -> Callable[[Any], Any]:
    def pull_back(cotangent: Any) -> list[Any]:
        if max(numbers) > 1 and (isbox(cotangent) or np.any(cotangent)):
            raise arguments[0]
        return [cotangent if number == 1 else anp.zeros_like(arguments[number]) for number in numbers]

    return pull_back


def _refusing_jvp(
    numbers: Sequence[int], tangents: Sequence[Any], _: Any, arguments: Sequence[Any], __: Any
) -> Any:
    if max(numbers) > 1:
        raise arguments[0]
    return tangents[0]


for _each, _backward, _forward in (
    (_value, _value_vjp, _value_jvp),
    (_gradients, _gradients_vjp, _gradients_jvp),
    (_refusing, _refusing_vjp, _refusing_jvp),
):
    defvjp_argnums(_each, _backward)
    defjvp_argnums(_each, _forward)
