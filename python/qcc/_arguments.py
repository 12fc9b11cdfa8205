"""Checks of what users pass."""

import array as arrays
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InputError

_WHOLE = (int, np.integer)
_LARGE_ARRAY = 2**22
_LONGEST_RANGE = 2**24
"""Far more than the qubits or the bits of any circuit."""


def _check_range(what: str, value: Any) -> None:
    """A range of any length is small until it is listed."""
    if type(value) is range and value[_LONGEST_RANGE:]:
        raise InputError(f"{value} is too long for {what}")


def real_array(what: str, value: Any) -> NDArray[np.float64]:
    """A private copy, which native code can read while other threads run."""
    if type(value) is not np.ndarray and hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.double() if value.is_floating_point() else value
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "fiubO" or value is None:
            raise TypeError(f"got {array.dtype if array.ndim else repr(value)}")
        if array.size > _LARGE_ARRAY:
            _native.check_memory(8 * array.size, f"a copy of {what}")
        return array.astype(np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be a real number or a rectangular array of them: {error}") from None


def constant_array(what: str, value: Any) -> NDArray[Any]:
    """Real or complex numbers that become part of a circuit."""
    if type(value) is np.ndarray and value.dtype.kind == "c":
        return value.astype(np.complex128, order="C")
    _check_range(what, value)
    if hasattr(value, "detach"):
        if value.requires_grad:
            raise InputError(f"{what} would lose its gradient: declare it with `param`, or detach it")
        value = value.cpu().resolve_conj()
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        return real_array(what, value)
    return array.astype(np.complex128, order="C") if array.dtype.kind == "c" else real_array(what, value)


def whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, _WHOLE) or not least <= value < 2**64:
        raise InputError(f"`{name}` must be a whole number from {least} to 2^64 - 1, not {value!r}")
    return int(value)


def whole_numbers(name: str, values: Any) -> list[int]:
    """One number from 0 up, or any iterable of them."""
    if type(values) is int:
        return [whole_number(name, values, 0)]
    if type(values) in (list, tuple, range):
        _check_range(name, values)
        try:
            return arrays.array("Q", values).tolist()
        except (TypeError, OverflowError):
            pass  # The slower way below names the wrong one.
    if hasattr(values, "tolist"):
        values = values.tolist()
    listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return [whole_number(name, each, 0) for each in listed]


def finite_lifetime(value: Any) -> Any:
    """A circuit's numbers are finite, so a very long T1 or T2 stands for an infinite one."""
    if isinstance(value, float | np.floating | np.ndarray) and np.any(value == np.inf):
        return np.minimum(np.asarray(value, np.float64), 1e300)
    return value


def text(what: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be a string, not {type(value).__name__}")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{what} is not valid Unicode: {error}") from None
    return value


def is_qiskit(value: object, name: str, package: str = "qiskit") -> bool:
    """Whether `value` is an instance of `PACKAGE.NAME`, without importing the package."""
    module, _, kind = f"{package}.{name}".rpartition(".")
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], kind))
