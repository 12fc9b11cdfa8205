"""Forward runs that wait for their gradients.

PennyLane hands `execute` copies of the tapes, and does not say whether a gradient will follow. Preprocessing
sees the tapes themselves just before, and a framework keeps those until its backward pass. So preprocessing
decides, and the runs live as long as the tapes do.
"""

import contextvars
import sys
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from autograd.tracer import isbox
from pennylane.tape import QuantumScript

from .._native import SavedStates
from .._program import Floats, Program
from ._preprocess import Transformed, unchanged


class ForwardRun(NamedTuple):
    program: Program
    saved: SavedStates
    values: Mapping[str, Floats] | None
    """A copy, if the gradients will need the outputs too."""
    outputs: Floats


_runs: "weakref.WeakKeyDictionary[QuantumScript, list[ForwardRun]]" = weakref.WeakKeyDictionary()
_latest: contextvars.ContextVar["weakref.ref[QuantumScript] | bool"] = contextvars.ContextVar(
    "tape", default=True
)
"""The tape that keeps the runs of the next `execute`, or else whether that saves its states at all."""


@qml.transform
def expect_gradients(tape: QuantumScript) -> Transformed:
    if any(map(_is_recorded, tape.get_parameters(trainable_only=False))):
        _latest.set(weakref.ref(tape))
    elif _latest.get() is True:
        _latest.set(False)
    return unchanged(tape)


def _is_recorded(data: Any) -> bool:
    match qml.math.get_interface(data):
        case "torch":
            return bool(data.requires_grad and sys.modules["torch"].is_grad_enabled())
        case "jax":
            return isinstance(data, sys.modules["jax"].core.Tracer)
    return bool(isbox(data))


def holder() -> list[ForwardRun] | None:
    """The list that keeps the runs of this `execute`, or None if no gradient will be asked of them."""
    latest = _latest.get()
    _latest.set(True)
    tape = None if isinstance(latest, bool) else latest()
    if tape is None:
        return None if latest is False else []
    return _runs.setdefault(tape, [])


def earlier_outputs(program: Program, values: Mapping[str, Floats]) -> Floats | None:
    """The outputs of a waiting run with these values."""
    for runs in reversed(list(_runs.copy().values())):
        for run in runs:
            known = run.values if run.program is program else None
            if known is not None and all(np.array_equal(known[name], values[name]) for name in values):
                return run.outputs
    return None
