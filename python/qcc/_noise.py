"""The forms that users give a noise model in. Each becomes the text of Aer's JSON, which Rust reads."""

import functools
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _native
from ._arguments import is_qiskit, text
from ._errors import FileError, InputError

_LARGEST_FILE = 2**28


def to_text(noise: Any) -> str:
    """A copy of the model as it is now: later changes to the object or the file do not reach it."""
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


def passes_of(noise: Any) -> list[Any]:
    """The noise that Aer's object keeps outside its dict, such as the relaxation of idle qubits."""
    return list(noise._custom_noise_passes) if is_aers(noise) else []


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
