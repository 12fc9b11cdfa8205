"""The parameters of a tape: which are differentiated, and what their numbers are."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import pennylane as qml
from autograd.tracer import isbox
from numpy.typing import NDArray
from pennylane.exceptions import DeviceError
from pennylane.tape import QuantumScript

from .._options import Precision

_PLAIN = (float, int, np.ndarray, np.float64, np.float32)
_LISTS_ITS_DATA = frozenset(getattr(qml, name) for name in qml.ops.qubit.__ops__ if hasattr(qml, name))


def is_differentiated(data: Any) -> bool:
    """Stricter than `requires_grad`, which also holds for `pennylane.numpy` arrays outside any gradient."""
    if type(data) in _PLAIN or isinstance(data, np.ndarray):
        return any(map(isbox, boxed_entries(data))) or is_symbolic(data)
    if hasattr(data, "detach"):
        return is_symbolic(data) or data.requires_grad or is_transformed(data)
    return bool(isbox(data) or qml.math.requires_grad(data))


def is_symbolic(data: Any) -> bool:
    """Whether it is one of the tracer's arrays, or an array of their elements."""
    if isinstance(data, np.ndarray):
        return data.dtype.hasobject and any(map(is_symbolic, data.flat))
    return getattr(data, "is_symbolic", False) is True


def any_differentiated(operator: Any) -> bool:
    return any(map(is_differentiated, operator.data))


def is_transformed(tensor: Any) -> bool:
    """Whether `torch.func` or forward mode follows one of PyTorch's tensors."""
    torch = sys.modules["torch"]
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return True
    return torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None


def is_bfloat16(data: Any) -> bool:
    """NumPy has no such type, so PennyLane cannot convert it."""
    return type(data) not in _PLAIN and str(getattr(data, "dtype", "")).endswith("bfloat16")


def to_numpy(data: Any) -> NDArray[Any]:
    if type(data) not in _PLAIN:
        if hasattr(data, "detach"):
            try:
                return data.numpy(force=True)  # type: ignore[no-any-return]
            except TypeError:
                return data.float().numpy(force=True)  # type: ignore[no-any-return]
        data = data.toarray() if hasattr(data, "toarray") else qml.math.to_numpy(data)
        if (data := np.asarray(data)).dtype.kind == "V":  # JAX's own types, such as bfloat16.
            data = data.astype(np.float32)
    return np.asarray(data)


def with_constant_data(operator: Any) -> Any:
    """The operator with NumPy's arrays in place of any framework's."""
    # PennyLane does not list all the parameters of these, and so cannot bind them.
    if isinstance(operator, qml.ops.Evolution | qml.ops.Pow):
        kind, number = type(operator), getattr(operator, "z", None)
        number = to_numpy(operator.data[0] if number is None else number)
        with qml.QueuingManager.stop_recording():
            return kind(with_constant_data(operator.base), number if number.ndim else number.item())
    if all(
        type(each) in _PLAIN or qml.math.get_interface(each) in ("numpy", "scipy") for each in operator.data
    ):
        return operator
    data = [each if hasattr(each, "toarray") else to_numpy(each)[()] for each in operator.data]
    with qml.QueuingManager.stop_recording():
        return qml.ops.functions.bind_new_parameters(operator, data)


def boxed_entries(data: Any) -> list[Any]:
    """Those of an array of objects, which is what PennyLane makes of a list of autograd's numbers."""
    return list(data.flat) if type(data) is np.ndarray and data.dtype.hasobject else []


def all_data(tape: QuantumScript) -> list[Any]:
    """The tape's parameters, and the arrays that PennyLane does not list, such as the exponent of a power."""
    found = tape.get_parameters(trainable_only=False)
    found += [entry for each in found for entry in boxed_entries(each)]
    pending = [op for op in tape.operations if type(op) not in _LISTS_ITS_DATA]
    while pending:
        each = pending.pop()
        if hasattr(each, "hyperparameters") and not isinstance(each, type):
            pending += [*each.data, *each.hyperparameters.values(), *getattr(each, "operands", ())]
        elif isinstance(each, list | tuple):
            pending += each
        elif hasattr(each, "dtype") and not isinstance(each, np.ndarray | np.generic | type):
            found.append(each)
    return found  # type: ignore[no-any-return]


def precision_of(parameters: Iterable[Any]) -> Precision:
    """f32 if the floats have single precision or less, and otherwise f64.

    Tensors of PyTorch and JAX outrank NumPy's arrays, and those outrank Python's numbers, because a model in
    float32 still has constants such as `np.pi / 2`.
    """
    kinds = {(type(each), getattr(each, "dtype", None)) for each in parameters}
    floats = [
        (kind.__module__.startswith(("numpy", "pennylane", "autograd", "scipy")), name)
        for kind, dtype in kinds
        if "float" in (name := str(dtype)) or "complex" in name
    ]
    names = [name for is_numpy, name in floats if not is_numpy] or [name for _, name in floats]
    return "f32" if names and not any(name.endswith(("float64", "128", "256")) for name in names) else "f64"


Parameter = tuple[Any, int | None]
"""Its data, and the axes of one sample's angles, or else `AMPLITUDES` or `ENTRIES`."""

AMPLITUDES = None
ENTRIES = -2

Operands = Iterable[Any]
"""For each `Parameter`: a list of its angles, or the real and the imaginary part of its numbers."""


def check_real(angles: NDArray[Any]) -> NDArray[Any]:
    """Gives the real parts of complex angles."""
    if np.abs(angles.imag).max(initial=0.0) > (1e-6 if angles.dtype == np.complex64 else 1e-8):
        raise DeviceError(f"the angle {angles} is not real")
    return angles.real
