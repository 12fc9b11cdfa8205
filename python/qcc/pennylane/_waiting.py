"""Forward runs that wait for their gradients.

PennyLane hands `execute` copies of the tapes, and does not say whether a gradient will follow. Preprocessing
sees the tapes themselves just before, and a framework keeps those until its backward pass. So preprocessing
decides, and the runs live as long as the tapes do.
"""

import contextvars
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.tape import QuantumScript

from .._native import SavedStates
from .._program import Floats, Program
from ._data import is_differentiated
from ._preprocess import Transformed, unchanged


class ForwardRun(NamedTuple):
    program: Program
    saved: SavedStates
    values: Mapping[str, Floats] | None = None
    outputs: Floats | None = None
    """This and `values` are copies, made only if the gradients will need the outputs too."""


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
    """A tensor still requires a gradient under `torch.no_grad`."""
    if not is_differentiated(data):
        return False
    return qml.math.get_interface(data) != "torch" or bool(sys.modules["torch"].is_grad_enabled())


class WaitingRuns:
    """Those of one device. A copy is empty."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_tape = weakref.WeakKeyDictionary[QuantumScript, list[ForwardRun]]()
        self._untaped: list[ForwardRun] = []
        """Under `jax.jit` no tape is left when the circuit runs, so only the latest runs wait."""

    def __reduce__(self) -> tuple[Any, ...]:
        return WaitingRuns, ()

    def holder(self) -> list[ForwardRun] | None:
        """The list that keeps the runs of this `execute`, or None if no gradient will be asked of them."""
        latest = _latest.get()
        _latest.set(True)
        if latest is False:
            return None
        tape = None if latest is True else latest()
        runs: list[ForwardRun] = []
        with self._lock:
            if tape is None:
                self._untaped = runs
            else:
                self._by_tape[tape] = runs
        return runs

    def outputs(self, program: Program, values: Mapping[str, Floats]) -> Floats | None:
        """Those of a waiting run with these values."""
        with self._lock:
            runs = [run for held in (self._untaped, *self._by_tape.values()) for run in held]
        for run in reversed(runs):
            known = run.values if run.program is program else None
            if known is not None and all(np.array_equal(known[name], values[name]) for name in values):
                return run.outputs
        return None
