"""A circuit as plain data, which pickled programs, layers and circuits hold.

It is source text, which every later release reads, so the IR is free to change.
"""

from collections.abc import Mapping
from typing import Any, TypedDict

from . import _native
from ._arguments import real_array
from ._errors import InputError

FORMAT = 3
"""Raise it when a recipe or the options beside it change, and keep reading the old ones.

Format 3 may have noise, which a release that knows only format 2 would drop from the options.
"""


class Recipe(TypedDict, total=False):
    format: int
    """Absent in format 1."""
    text: str
    define: dict[str, Any]
    names: list[str]
    """Those of the values, if qcc printed the text. The language cannot spell every name."""
    expect: list[Any]
    """More outputs, such as "Z0 Z1". Format 1 also has lists of terms."""
    blueprint: list[Any]
    """Only in format 1, in place of `text`."""


def of_text(text: str, define: Mapping[str, Any], expect: list[str]) -> Recipe:
    constants = {name: value.tolist() for name, value in define.items()}
    return Recipe(format=FORMAT, text=text, define=constants, expect=expect)


def of_circuit(circuit: _native.Circuit) -> Recipe:
    names = [name for name, _, _ in circuit.values]
    printed = circuit.renamed([f"value{place}" for place in range(len(names))]).text()
    return Recipe(format=FORMAT, text=printed, names=names)


def verified(recipe: Recipe) -> Recipe:
    """Text that could not be read back fails when it is saved, not when it is needed."""
    load(recipe)
    return recipe


def load(recipe: Recipe) -> _native.Circuit:
    if (found := recipe.get("format", 1)) > FORMAT:
        raise InputError(f"this circuit was saved in format {found} by a newer qcc: upgrade qcc to load it")
    # Imported late, because it builds on `Circuit`, which is stored by this module.
    from . import _format1

    if "blueprint" in recipe:
        circuit = _format1.circuit(*recipe["blueprint"])
    elif "names" in recipe:
        circuit = _native.Circuit.parse(recipe["text"], {}, any_size=True).renamed(recipe["names"])
    else:
        constants = {name: real_array(name, value) for name, value in recipe.get("define", {}).items()}
        circuit = _native.Circuit.parse(recipe["text"], constants)
    observables = [
        _native.Observable.parse(each) if isinstance(each, str) else _format1.observable(each)
        for each in recipe.get("expect", [])
    ]
    return circuit.with_outputs(observables) if observables else circuit
