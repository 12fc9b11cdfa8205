"""From what users pass to `compile` to plain data, and from that to a native program."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._blueprint import Blueprint
from ._errors import InputError

Precision = Literal["f32", "f64"]


class Options(TypedDict, total=False):
    """Where and how to run, besides the precision."""

    device: str | None
    """`auto`, `cpu`, `gpu`, `gpu:N`, part of an adapter's name, a comma list or `all`."""
    kernels: Literal["auto", "generated", "table"]
    threads: int | None
    optimize: bool
    max_buffer: int | None


class Recipe(TypedDict, total=False):
    """A circuit as plain data. It holds either `text` or `blueprint`."""

    text: str
    define: dict[str, Any]
    blueprint: Blueprint
    expect: list[Any]
    """More outputs: each a string such as "Z0 Z1", or a blueprint's terms."""


def real_array(what: str, value: Any) -> NDArray[np.float64]:
    """A private copy, which native code can read while other threads run."""
    if type(value) is not np.ndarray and hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.double() if value.is_floating_point() else value
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "fiubO" or value is None:
            raise TypeError(f"got {array.dtype if array.ndim else repr(value)}")
        return array.astype(np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be a real number or a rectangular array of them: {error}") from None


def is_qiskit(value: object, name: str) -> bool:
    """Whether `value` is an instance of `qiskit.NAME`, without importing Qiskit."""
    module, _, kind = f"qiskit.{name}".rpartition(".")
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], kind))


def recipe(source: Any, define: Mapping[str, ArrayLike] | None, expect: Any) -> Recipe:
    constants = _constants(define)
    if isinstance(source, str):
        _check_text(source)
        made = Recipe(text=source, define={name: value.tolist() for name, value in constants.items()})
    elif isinstance(source, os.PathLike):
        # As .qcc text it no longer needs the file or those that it includes.
        made = Recipe(text=_native.Circuit.read(source, constants).text())
    elif is_qiskit(source, "QuantumCircuit"):
        from .qiskit._circuit import to_blueprint

        if constants:
            raise InputError("`define` overrides the constants of source text; a Qiskit circuit has none")
        made = Recipe(blueprint=to_blueprint(source))
    else:
        kind = type(source).__name__
        raise InputError(f"a circuit is source text, a pathlib.Path or a Qiskit QuantumCircuit, not {kind}")
    made["expect"] = _observables(expect)
    return made


def read(path: os.PathLike[str], define: Mapping[str, ArrayLike] | None, expect: Any) -> _native.Circuit:
    """Builds a file's circuit without the detour through a recipe."""
    return _with_outputs(_native.Circuit.read(path, _constants(define)), _observables(expect))


def build(made: Recipe) -> _native.Circuit:
    if "blueprint" in made:
        bare = _native.Circuit.build(to_json(made["blueprint"]))
    else:
        bare = _native.Circuit.parse(made["text"], _constants(made.get("define")))
    return _with_outputs(bare, made.get("expect", []))


def _with_outputs(bare: _native.Circuit, observables: list[Any]) -> _native.Circuit:
    return bare.with_outputs(to_json(observables)) if observables else bare


def _constants(define: Mapping[str, ArrayLike] | None) -> dict[str, NDArray[np.float64]]:
    if not isinstance(define, Mapping | None):
        raise InputError(f"`define` is a dict such as {{'n': 20}}, not {type(define).__name__}")
    return {str(name): real_array(f"the constant `{name}`", value) for name, value in (define or {}).items()}


def _observables(expect: Any) -> list[Any]:
    single = isinstance(expect, str) or _is_qiskit_observable(expect) or not isinstance(expect, Iterable)
    return [_observable(each) for each in ([expect] if single else expect)] if expect is not None else []


def _is_qiskit_observable(value: object) -> bool:
    kinds = ("SparsePauliOp", "SparseObservable", "Pauli")
    return any(is_qiskit(value, f"quantum_info.{kind}") for kind in kinds)


def _observable(value: object) -> Any:
    if isinstance(value, str):
        return value
    if _is_qiskit_observable(value):
        from .qiskit._observables import to_terms

        return to_terms(value)
    raise InputError(
        f"`expect` takes strings such as 'Z0 Z1' or Qiskit observables, not {type(value).__name__}"
    )


def _check_text(source: str) -> None:
    try:
        source.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"the source is not valid Unicode: {error}") from None
    named_like_a_file = re.fullmatch(r"[^\n;#]*\.(qcc|qasm[23]?|txt)", source, re.IGNORECASE)
    if named_like_a_file or ("\n" not in source and os.path.isfile(source)):
        raise InputError(f"{source!r} is a file name, not source text: pass pathlib.Path({source!r})")


def to_json(data: object) -> str:
    try:
        return json.dumps(data, allow_nan=False, separators=(",", ":"))
    except ValueError:
        raise InputError("a constant of the circuit is NaN or infinite") from None


def checked(options: Mapping[str, Any]) -> Options:
    """The options as plain data of the right types."""
    for name in options.keys() - Options.__annotations__.keys():
        raise InputError(
            f"unknown option `{name}`; there are precision, {', '.join(Options.__annotations__)}"
        )
    plain: Any = {name: str(options[name]) for name in ("device", "kernels") if options.get(name) is not None}
    plain["optimize"] = bool(options.get("optimize", True))
    for count in ("threads", "max_buffer"):
        if options.get(count) is not None:
            plain[count] = whole_number(count, options[count], 1)
    return cast(Options, plain)


def whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, int | np.integer) or not least <= value < 2**64:
        raise InputError(f"`{name}` must be a whole number from {least} to 2^64 - 1, not {value!r}")
    return int(value)


def native_program(circuit: _native.Circuit, precision: str, options: Options) -> _native.Program:
    return _native.Program(circuit, to_json({**options, "precision": str(precision)}))
