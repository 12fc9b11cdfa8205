"""The simulator's options, under qcc's names or Aer's."""

import importlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._errors import InputError
from .._noise import ModelCopy
from .._options import Options

Seed = np.random.Generator | int | None

SETTINGS = ("seed_simulator", "noise_model", "precision", *(Options.__annotations__.keys() - {"noise"}))
_SYNONYMS = {"noise": "noise_model", "seed": "seed_simulator", "max_parallel_threads": "threads"}
_AERS_VALUES: dict[str, dict[str, str]] = {
    "precision": {"single": "f32", "double": "f64"},
    "method": {"automatic": "auto", "statevector": "auto", "density_matrix": "density"},
    "device": {"CPU": "cpu", "GPU": "gpu"},
}


class _UnknownOptionError(InputError, AttributeError):
    """Qiskit's back ends raise an AttributeError for one."""


def settings_of(given: Mapping[str, Any], others: tuple[str, ...] = ()) -> dict[str, Any]:
    """By qcc's names, with a copy of the noise model. `others` are the further names that are allowed."""
    found: dict[str, Any] = {}
    spelt: dict[str, str] = {}
    for name, value in given.items():
        own = _SYNONYMS.get(name, name)
        if own not in SETTINGS and own not in others:
            offered = ", ".join(sorted(SETTINGS + others))
            raise _UnknownOptionError(f"unknown option `{name}`; there are {offered}")
        if found.get(own) is not None:
            if value is None:
                continue
            raise InputError(f"`{spelt[own]}` and `{name}` are the same option: give one of them")
        if own == "noise_model" and value is not None:
            value = ModelCopy.of(value)
        elif name == "max_parallel_threads":
            value = value or None
        elif isinstance(value, str):
            value = _AERS_VALUES.get(own, {}).get(value, value)
        found[own], spelt[own] = value, name
    return found


def keep_copy_of_noise(options: Any) -> None:
    """Replaces a model that was assigned, so that it is read once, and again only if it is assigned again."""
    for name in ("noise_model", "noise"):
        if options.get(name) is not None:
            options[name] = ModelCopy.of(options[name])


def settings_like(device: Any, chosen: Iterable[str]) -> dict[str, Any]:
    """The options that simulate a `BackendV2`, but for those that the user has chosen."""
    from ._backend import Backend

    given = {_SYNONYMS.get(name, name) for name in chosen}
    if getattr(device, "version", None) != 2 or not hasattr(device, "target"):
        raise InputError(f"`from_backend` takes a BackendV2, not {type(device).__name__}")
    if isinstance(device, Backend):
        found = {name: device.options[name] for name in SETTINGS}
    elif "noise_model" in given:
        found = {}
    else:
        found = {"noise_model": getattr(device.options, "noise_model", None) or _noise_of(device)}
    return {name: value for name, value in found.items() if name not in given and value is not None}


def _noise_of(device: Any) -> Any:
    if not device.target.num_qubits:
        # A simulator of any width has no calibration.
        return None
    try:
        aer = importlib.import_module("qiskit_aer.noise")
    except ImportError as error:
        raise ImportError(
            "`from_backend` has Aer turn the calibration into a noise model: pip install qiskit-aer"
        ) from error
    model = aer.NoiseModel.from_backend(device)
    return None if model.is_ideal() else model


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"a seed is a whole number from 0 up or a NumPy Generator, not {seed!r}") from None


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
