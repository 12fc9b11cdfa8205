"""The frameworks whose arrays a tape may hold. Each differentiates a program through its own kind of
function."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pennylane.exceptions import DeviceError

from .._function import Computation
from ._data import check_real, to_numpy


class Framework:
    """NumPy, in which nothing is differentiated."""

    module: Any = np
    """It has `stack`, `concatenate`, `reshape`, `real` and `imag`."""

    def is_traced(self, data: Any) -> bool:
        """Whether the framework follows what is computed from it."""
        return False

    def detach(self, data: Any) -> Any:
        return data

    def array(self, data: Any) -> Any:
        """Traced data in the one form that can be joined with any other."""
        return data

    def result(self, array: Any) -> Any:
        """A result from NumPy as the framework's users expect it."""
        return array

    def real(self, data: Any) -> Any:
        """Traced complex angles as real ones, which they must be."""
        check_real(to_numpy(self.detach(data)))
        return self.module.real(data)

    def call(self, computation: Computation, arrays: Sequence[Any], traced: Sequence[bool]) -> Any:
        """At least one of the arrays, or of those in the structure, is traced."""
        raise NotImplementedError

    def jacobian(self, function: Callable[[Any], Any], point: Any) -> NDArray[Any]:
        """Of a function that gives a vector."""
        raise NotImplementedError

    def on_host(
        self, function: Callable[[Sequence[Any]], Any], data: Sequence[Any], like: Callable[[], Any]
    ) -> Any:
        """Calls a function on the numbers of traced data. `like` gives the shape and the dtype of its
        result."""
        return function([to_numpy(self.detach(each)) for each in data])

    def refusing(self, result: Any, data: Sequence[Any], refusal: DeviceError) -> Any:
        """The same result, whose derivative by the data raises the refusal."""
        return result


NUMPY = Framework()


def framework_for(name: str | None, data: Callable[[], Sequence[Any]]) -> Framework:
    """`data` gives a tape's parameters. Importing a framework is slow, so each has a module of its own."""
    return importlib.import_module(f"{__package__}._{name}").framework(data) if name else NUMPY
