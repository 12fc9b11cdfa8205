"""The forms that users give a noise model in. Each becomes the text of Aer's JSON, which Rust reads."""

import functools
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arguments import is_qiskit, text
from ._errors import FileError, InputError

_LARGEST_FILE = 2**28


class Pass(NamedTuple):
    """Noise that Aer's object keeps outside its dict."""

    name: str
    lifetimes: list[list[float]] | None = None
    """If it relaxes qubits during delays: T1 and T2 in seconds, and the excited share, of each."""
    dt: float | None = None


@dataclass(frozen=True, repr=False)
class ModelCopy:
    """A model as it was at one time, in plain data. It serves wherever qcc takes a model."""

    text: str
    passes: tuple[Pass, ...] = ()
    basis_gates: tuple[str, ...] | None = None
    """None unless it was Aer's object."""

    @staticmethod
    def of(noise: Any) -> "ModelCopy":
        if isinstance(noise, ModelCopy):
            return noise
        basis_gates = tuple(noise.basis_gates) if is_aers(noise) else None
        return ModelCopy(to_text(noise), passes_of(noise), basis_gates)

    def to_dict(self) -> Any:
        return json.loads(self.text.lstrip("\ufeff"))

    def __repr__(self) -> str:
        return "<qcc's copy of a noise model>"


def to_text(noise: Any) -> str:
    """A copy of the model as it is now: later changes to the object or the file do not reach it."""
    if isinstance(noise, ModelCopy):
        return noise.text
    if isinstance(noise, str) and noise.lstrip().startswith("{"):
        return text("the noise model", noise)
    if isinstance(noise, str | os.PathLike):
        return _read(noise)
    if is_aers(noise):
        noise = noise.to_dict()
    if is_qiskit(noise, "NoiseModel", "pennylane"):
        raise InputError("`noise` takes Aer's models: apply a qml.NoiseModel to the QNode with qml.add_noise")
    if not isinstance(noise, Mapping):
        raise InputError(
            f"a noise model is Aer's NoiseModel, its dict or the path of its JSON, not {type(noise).__name__}"
        )
    try:
        return json.dumps(noise, default=_plain, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read the noise model: {error}") from None


@functools.lru_cache(maxsize=2)
def parsed(model: str) -> _native.NoiseModel:
    """An adapter compiles many circuits with one model."""
    return _native.NoiseModel(model)


def passes_of(noise: Any) -> tuple[Pass, ...]:
    if isinstance(noise, ModelCopy):
        return noise.passes
    return tuple(map(_described, noise._custom_noise_passes)) if is_aers(noise) else ()


def _described(aers: Any) -> Pass:
    name = type(aers).__name__
    if name != "RelaxationNoisePass" or [kind.__name__ for kind in aers._ops or ()] != ["Delay"]:
        return Pass(name)
    return Pass(name, np.column_stack([aers._t1s, aers._t2s, aers._p1s]).astype(float).tolist(), aers._dt)


def is_complete(noise: Any) -> bool:
    """Whether the model is Aer's object or a copy of one, and so has lost nothing."""
    return noise.basis_gates is not None if isinstance(noise, ModelCopy) else is_aers(noise)


def may_lack_idle_noise(model: str) -> bool:
    """Whether the JSON has errors of the kinds that Aer writes relaxation with, but none for `delay`."""
    objects: list[dict[str, Any]] = []
    try:
        json.loads(model.lstrip("\ufeff"), object_hook=objects.append)
    except (ValueError, RecursionError):
        return False  # Compiling says what is wrong with it.
    relaxes = any(each.get("name") in ("reset", "kraus") for each in objects)
    named = (each.get("operations") for each in objects)
    return relaxes and not any(isinstance(names, list) and "delay" in names for names in named)


def is_aers(noise: Any) -> bool:
    return is_qiskit(noise, "noise.NoiseModel", "qiskit_aer")


def _read(path: str | os.PathLike[str]) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise ValueError(f"it is larger than {_LARGEST_FILE >> 20} MiB")
        return json.dumps(json.loads(data), separators=(",", ":"))
    except OSError as error:
        raise FileError(f"cannot read the noise model {os.fspath(path)!r}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read the noise model {os.fspath(path)!r}: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "c":
            value = np.ascontiguousarray(value, np.complex128).view(np.float64).reshape(*value.shape, 2)
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if is_qiskit(value, "circuit.ParameterExpression"):
        return value.numeric()
    raise TypeError(f"it holds a {type(value).__name__}")
