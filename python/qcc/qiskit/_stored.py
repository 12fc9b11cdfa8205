"""What the pickles of the primitives, the back end and the gradients hold.

Every later release reads them, so they hold options as plain data, and name no private class.
"""

from collections.abc import Container, Mapping
from typing import Any

from .._errors import InputError
from .._noise import ModelCopy, Pass

FORMAT = 1
"""Raise it when the state changes, and keep reading the old ones."""


def state_of(owner: object, options: Mapping[str, Any], rebuilt: Container[str]) -> dict[str, Any]:
    """The attributes that are not `rebuilt` from the options, such as a subclass's, are kept as they are."""
    attributes = {name: value for name, value in vars(owner).items() if name not in rebuilt}
    return {"format": FORMAT, "options": _plain(options), "attributes": attributes}


def parts_of(state: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options and the other attributes."""
    if (found := state["format"]) > FORMAT:
        raise InputError(f"this object was saved in format {found} by a newer qcc: upgrade qcc to load it")
    return _restored(state["options"]), state["attributes"]


def _plain(options: Mapping[str, Any]) -> dict[str, Any]:
    found = {name: _plain(value) if type(value) is dict else value for name, value in options.items()}
    if (model := options.get("noise_model")) is not None:
        passes = [(each.name, each.lifetimes, each.dt) for each in model.passes]
        found["noise_model"] = model.text, passes, model.basis_gates
    return found


def _restored(options: Mapping[str, Any]) -> dict[str, Any]:
    found = {name: _restored(value) if type(value) is dict else value for name, value in options.items()}
    if (model := options.get("noise_model")) is not None:
        text, passes, basis_gates = model
        found["noise_model"] = ModelCopy(text, tuple(Pass(*each) for each in passes), basis_gates)
    return found
