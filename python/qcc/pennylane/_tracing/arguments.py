"""Tells a call's arrays of floats, which are traced, from its other arguments, on which the trace depends."""

import contextlib
import dataclasses
import inspect
import pickle
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pennylane as qml
from autograd.builtins import DictBox, SequenceBox
from autograd.tracer import getval

from ..._errors import InputError
from .._data import is_transformed, to_numpy

Rebuild = Callable[[Iterator[Any]], Any]
"""Gives the same nest with other arrays."""


@dataclasses.dataclass(frozen=True, eq=False)
class _Same:
    """Equal only for one object. PennyLane compares and hashes an operator's numbers after rounding them."""

    held: object

    def __hash__(self) -> int:
        return id(self.held)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.held is self.held


def has_complex_dtype(array: Any) -> bool:
    return "complex" in str(getattr(array, "dtype", type(getval(array))))


def flatten(nest: Any, arrays: list[Any]) -> tuple[Any, Rebuild]:
    """Appends the arrays of some nested lists, tuples and dicts. Calls with equal keys share a trace."""
    # Autograd boxes a container whole.
    kind = type(getval(nest))
    if isinstance(nest, list | tuple | SequenceBox):
        parts = [flatten(each, arrays) for each in nest]
        make = getattr(kind, "_make", kind)
        return (kind, *(key for key, _ in parts)), lambda new: make([part(new) for _, part in parts])
    if isinstance(nest, Mapping | DictBox):
        named = {name: flatten(nest[name], arrays) for name in nest}
        keys = ((name, key) for name, (key, _) in named.items())
        return (dict, *keys), lambda new: {name: part(new) for name, (_, part) in named.items()}
    is_array = hasattr(kind, "dtype") and hasattr(kind, "shape") and not hasattr(kind, "toarray")
    if kind is not float and kind is not complex and not is_array:
        return (kind, _contents(nest)), lambda _: nest
    dtype = str(nest.dtype) if is_array else kind.__name__
    if "float" in dtype or "complex" in dtype:
        dtype = "complex" if "complex" in dtype else "float"
    elif not (qml.math.is_abstract(nest) or dtype.startswith("key")):  # Only JAX can trace these.
        return (kind, dtype, _numbers(nest)), lambda _: nest
    arrays.append(nest)
    return (tuple(nest.shape) if is_array else (), dtype), next


def _numbers(array: Any) -> tuple[Any, ...]:
    if hasattr(array, "detach") and is_transformed(array) and not array.is_floating_point():
        raise InputError(
            "a traced QNode depends on the values of integers, so `torch.func` cannot follow them"
        )
    if (numbers := to_numpy(array)).dtype.hasobject:
        raise InputError("a traced QNode takes no array of objects: stack its numbers, or pass a list")
    return numbers.shape, numbers.tobytes()


def _contents(setting: Any) -> Any:
    """What differs after the object has changed."""
    if isinstance(setting, qml.operation.Operator | qml.measurements.MeasurementProcess):
        matrices = (each for each in getattr(setting, "data", ()) if isinstance(each, np.ndarray))
        return _Same(setting), *(each.tobytes() for each in matrices)
    is_code = inspect.isroutine(setting) or inspect.isclass(setting) or inspect.ismodule(setting)
    has_own_hash = any("__hash__" in vars(kind) for kind in type(setting).__mro__[:-1])
    if is_code or setting is None or has_own_hash:
        with contextlib.suppress(TypeError):
            hash(setting)
            return setting
    try:
        return pickle.dumps(setting)
    except Exception as error:
        raise InputError(
            f"a traced QNode cannot tell whether a {type(setting).__name__} has changed, because it "
            "cannot be pickled: pass its numbers instead"
        ) from error
