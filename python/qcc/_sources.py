"""From what users pass to `compile` to a native circuit, or to the recipe that stores it."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _noise, _stored
from ._arguments import is_qiskit, real_array, text
from ._circuit import Circuit
from ._errors import CircuitError, InputError
from ._observable import is_qiskit_observable, to_observable
from ._stored import Recipe


def read(
    source: Any, define: Mapping[str, ArrayLike] | None, expect: Any, noise: Any = None
) -> Recipe | _native.Circuit:
    """Text stays text, which is far shorter to store than the circuit that it unrolls to.

    `noise` is the model, as the user gave it, that the circuit will run under.
    """
    constants, observables = _constants(define), _listed(expect)
    has_idle_noise = bool(_noise.passes_of(noise))
    if isinstance(source, str):
        _check_text(source)
        may_idle = has_idle_noise and ("delay" in source or "include" in source)
        if not may_idle and all(isinstance(each, str) for each in observables):
            return _stored.of_text(source, constants, [text("`expect`", each) for each in observables])
    bare = _circuit(source, constants, noise)
    if has_idle_noise and not is_qiskit(source, "QuantumCircuit") and bare.has_delays:
        raise CircuitError(
            "the noise model relaxes qubits during a `delay`, but only a Qiskit circuit keeps its duration: "
            "pass one of those, or the model's `to_dict()` to leave that noise out"
        )
    return bare.with_outputs(list(map(to_observable, observables))) if observables else bare


def _circuit(source: Any, constants: dict[str, NDArray[np.float64]], noise: Any) -> _native.Circuit:
    if isinstance(source, str):
        return _native.Circuit.parse(source, constants)
    if isinstance(source, os.PathLike):
        return _native.Circuit.read(source, constants)
    if not (isinstance(source, Circuit) or is_qiskit(source, "QuantumCircuit")):
        raise InputError(
            "a circuit is source text, a pathlib.Path, a qcc.Circuit or a Qiskit QuantumCircuit, "
            f"not {type(source).__name__}"
        )
    if constants:
        raise InputError("`define` overrides the constants of source text; a circuit built by calls has none")
    if isinstance(source, Circuit):
        return source._snapshot()
    from .qiskit._circuit import to_circuit
    from .qiskit._noise import IdleNoise

    return to_circuit(source, noise=None if noise is None else IdleNoise(noise))._snapshot()


def _constants(define: Mapping[str, ArrayLike] | None) -> dict[str, NDArray[np.float64]]:
    if not isinstance(define, Mapping | None):
        raise InputError(f"`define` is a dict such as {{'n': 20}}, not {type(define).__name__}")
    return {str(name): real_array(f"the constant `{name}`", value) for name, value in (define or {}).items()}


def _listed(expect: Any) -> list[Any]:
    single = isinstance(expect, str) or is_qiskit_observable(expect) or not isinstance(expect, Iterable)
    return [] if expect is None else [expect] if single else list(expect)


def _check_text(source: str) -> None:
    text("the source", source)
    named_like_a_file = re.fullmatch(r"[^\n;#]*\.(qcc|qasm[23]?|txt)", source, re.IGNORECASE)
    if named_like_a_file or ("\n" not in source and os.path.isfile(source)):
        raise InputError(f"{source!r} is a file name, not source text: pass pathlib.Path({source!r})")
