"""Tells a call's arrays of floats, which are traced, from its other arguments, on which the trace depends."""

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pennylane as qml
from autograd.builtins import DictBox, SequenceBox
from autograd.tracer import getval

from ..._errors import InputError
from .._data import to_numpy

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


def flatten(nest: Any, arrays: list[Any]) -> tuple[Hashable, Rebuild]:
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
    if kind is float or kind is complex:
        arrays.append(nest)
        return ((), kind is complex), next
    if (
        hasattr(nest, "dtype")
        and hasattr(nest, "shape")
        and not isinstance(nest, type)
        and not hasattr(nest, "toarray")
    ):
        dtype = str(nest.dtype)
        if "float" in dtype or "complex" in dtype or qml.math.is_abstract(nest):
            arrays.append(nest)
            return (tuple(nest.shape), "complex" in dtype or (dtype if "float" not in dtype else False)), next
        if dtype == "object":
            raise InputError("a traced QNode takes no array of objects: stack its numbers, or pass a list")
        numbers = np.array(to_numpy(nest))
        return (kind, dtype, numbers.shape, numbers.tobytes()), lambda _: nest
    if isinstance(nest, qml.operation.Operator | qml.measurements.MeasurementProcess):
        return _Same(nest), lambda _: nest
    if not isinstance(nest, Hashable):
        raise InputError(
            f"a traced QNode cannot tell whether a {kind.__name__} has changed: "
            "pass arrays and hashable values, or let the function read it from outside"
        )
    return (kind, nest), lambda _: nest
