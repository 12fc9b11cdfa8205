"""The parameters of a tape: which are differentiated, and how they become a program's values."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pennylane as qml
from autograd.tracer import isbox
from numpy.typing import NDArray
from pennylane.exceptions import DeviceError

from .._blueprint import Angle

_PLAIN = (float, int, np.ndarray, np.float64, np.float32)


def is_differentiated(data: Any) -> bool:
    """Stricter than `requires_grad`, which also holds for `pennylane.numpy` arrays outside any gradient."""
    if type(data) in _PLAIN or isinstance(data, np.ndarray):
        return False
    return bool(getattr(data, "requires_grad", False) or isbox(data) or qml.math.requires_grad(data))


def any_differentiated(operator: Any) -> bool:
    return any(map(is_differentiated, operator.data))


def to_numpy(data: Any) -> NDArray[Any]:
    if type(data) not in _PLAIN:
        if hasattr(data, "detach"):
            return data.numpy(force=True)  # type: ignore[no-any-return]
        data = data.toarray() if hasattr(data, "toarray") else qml.math.to_numpy(data)
    return np.asarray(data)


class Parameters(Protocol):
    """Turns the data of operators into what a blueprint holds. `index` counts the tape's parameters."""

    def angles(self, index: int, data: Any, rank: int) -> Sequence[Angle]:
        """One angle for each element of the last `rank` axes."""

    def amplitudes(self, index: int, data: Any) -> tuple[Any, Any]:
        """The real and imaginary parts of a "prepare" step."""


class Slot(NamedTuple):
    """Where one parameter lies along the last axis of a value."""

    value: str
    start: int
    shape: tuple[int, ...]
    imaginary: str | None = None
    is_state: bool = False


class Columns:
    """Keeps every number out of the blueprint, so that a circuit compiles once for all its parameters.

    Angles with the same batch axes and the same need for a gradient share one value.
    """

    def __init__(self, trainable: Collection[int]) -> None:
        self._trainable = trainable
        self._groups: dict[Any, int] = {}
        self._pieces: list[list[NDArray[Any]]] = []
        self._widths: list[int] = []
        self.slots: dict[int, Slot] = {}

    def angles(self, index: int, data: Any, rank: int) -> Sequence[Angle]:
        array = to_numpy(data)
        if array.dtype.kind == "c":
            if np.abs(array.imag).max(initial=0.0) > 1e-8:
                raise DeviceError(f"the angle {array} is not real")
            array = array.real
        split = array.ndim - rank
        batch, shape = array.shape[:split], array.shape[split:]
        piece = array.reshape((*batch, math.prod(shape)))
        place, start = self._append((batch, index in self._trainable), piece)
        self.slots[index] = Slot(_name(place), start, shape)
        return [(place, element) for element in range(start, self._widths[place])]

    def amplitudes(self, index: int, data: Any) -> tuple[Any, Any]:
        array = to_numpy(data)
        array = array.ravel() if hasattr(data, "toarray") else array
        real, _ = self._append((index, "real"), array.real)
        imaginary = self._append((index, "imaginary"), array.imag)[0] if array.dtype.kind == "c" else None
        names = _name(real), None if imaginary is None else _name(imaginary)
        self.slots[index] = Slot(names[0], 0, array.shape[-1:], names[1], is_state=True)
        return real, () if imaginary is None else imaginary

    def declarations(self) -> tuple[tuple[str, tuple[int, ...]], ...]:
        return tuple((_name(place), (width,)) for place, width in enumerate(self._widths))

    def values(self) -> dict[str, NDArray[Any]]:
        return {_name(place): np.concatenate(pieces, axis=-1) for place, pieces in enumerate(self._pieces)}

    def _append(self, group: Any, piece: NDArray[Any]) -> tuple[int, int]:
        place = self._groups.setdefault(group, len(self._groups))
        if place == len(self._pieces):
            self._pieces.append([])
            self._widths.append(0)
        start = self._widths[place]
        self._pieces[place].append(piece)
        self._widths[place] += piece.shape[-1]
        return place, start


def _name(place: int) -> str:
    return f"parameters{place}"
