"""The parameters of a tape: which are differentiated, and how they become a program's values."""

import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from autograd.tracer import isbox
from numpy.typing import NDArray
from pennylane.exceptions import DeviceError
from pennylane.tape import QuantumScript

from .._circuit import Circuit
from .._expression import Expression, flattened
from .._options import Precision

_PLAIN = (float, int, np.ndarray, np.float64, np.float32)
_LISTS_ITS_DATA = frozenset(getattr(qml, name) for name in qml.ops.qubit.__ops__ if hasattr(qml, name))


def is_differentiated(data: Any) -> bool:
    """Stricter than `requires_grad`, which also holds for `pennylane.numpy` arrays outside any gradient."""
    if type(data) in _PLAIN or isinstance(data, np.ndarray):
        return False
    return bool(getattr(data, "requires_grad", False) or isbox(data) or qml.math.requires_grad(data))


def any_differentiated(operator: Any) -> bool:
    return any(map(is_differentiated, operator.data))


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


def is_zero(cotangent: Any) -> bool:
    """For one that is nested as results are."""
    if isinstance(cotangent, dict | list | tuple):
        return all(map(is_zero, cotangent.values() if isinstance(cotangent, dict) else cotangent))
    return cotangent is None or not to_numpy(cotangent).any()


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


def all_data(tape: QuantumScript) -> list[Any]:
    """The tape's parameters, and the arrays that PennyLane does not list, such as the exponent of a power."""
    found = tape.get_parameters(trainable_only=False)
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


Parameter = tuple[int, Any, int | None]
"""Its index in the tape, its data, and the axes of one sample's angles, or None for a state's amplitudes."""

Operands = Iterable[Any]
"""For each `Parameter`: a list of its angles, or the real and the imaginary part of its amplitudes."""


class Slot(NamedTuple):
    """Where one parameter lies along the last axis of a value."""

    value: str
    start: int
    shape: tuple[int, ...]
    imaginary: str | None = None
    is_state: bool = False


class Columns:
    """Makes every parameter an input of the circuit, which then compiles once for all their values.

    Angles with the same batch axes and the same need for a gradient share one input. Declaring every
    amplitude of a state takes as long as some gates on it, and their number follows from its wires. So an
    `abridged` circuit has only the first: it cannot run, but is enough to find the compiled program.
    """

    def __init__(
        self, circuit: Circuit, parameters: Iterable[Parameter], trainable: Collection[int], abridged: bool
    ) -> None:
        self.values: dict[str, NDArray[Any]] = {}
        self.is_abridged = False
        self._circuit = circuit
        self._slots: dict[int, tuple[Any, ...]] = {}
        operands: dict[int, Any] = {}
        groups: dict[Any, list[tuple[int, tuple[int, ...], NDArray[Any]]]] = {}
        for index, data, rank in parameters:
            if rank is None:
                operands[index] = self._amplitudes(index, data, abridged)
                continue
            array = _real_angles(data)
            batch, shape = (array.shape[:-rank], array.shape[-rank:]) if rank else (array.shape, ())
            piece = array.reshape((*batch, math.prod(shape))) if rank else array[..., None]
            groups.setdefault((batch, index in trainable), []).append((index, shape, piece))
            operands[index] = None
        for group in groups.values():
            name, value = self._declare(np.concatenate([piece for _, _, piece in group], axis=-1))
            elements, start = flattened(value), 0
            for index, shape, piece in group:
                self._slots[index] = (name, start, shape)
                operands[index] = elements[start : (start := start + piece.shape[-1])]
        self.operands: Operands = operands.values()

    def slot(self, index: int) -> Slot | None:
        return Slot(*self._slots[index]) if index in self._slots else None

    def states(self) -> list[Slot]:
        return [Slot(*slot) for slot in self._slots.values() if slot[-1] is True]

    def _amplitudes(self, index: int, data: Any, abridged: bool) -> tuple[Expression, Expression | None]:
        array = to_numpy(data)
        array = array.ravel() if hasattr(data, "toarray") else array
        self.is_abridged = abridged
        name, real = self._declare(array.real, abridged)
        second, imaginary = self._declare(array.imag, abridged) if array.dtype.kind == "c" else (None, None)
        self._slots[index] = (name, 0, array.shape[-1:], second, True)
        return real, imaginary

    def _declare(self, array: NDArray[Any], abridged: bool = False) -> tuple[str, Expression]:
        name = f"parameters{len(self.values)}"
        self.values[name] = array
        return name, self._circuit.input(name, 1 if abridged else array.shape[-1])


def _real_angles(data: Any) -> NDArray[Any]:
    array = to_numpy(data)
    if array.dtype.kind != "c":
        return array
    if np.abs(array.imag).max(initial=0.0) > (1e-6 if array.dtype == np.complex64 else 1e-8):
        raise DeviceError(f"the angle {array} is not real")
    return array.real
