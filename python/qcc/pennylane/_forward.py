"""Hands a tape's forward run to its backward pass.

PennyLane gives `execute` and `compute_vjp` different copies of a tape, and does not say whether a gradient
will follow. The second copy holds whatever the user's arrays hold by then, which may have changed in place.
But the copies share their measurements. So preprocessing marks one, and the run lives as long as the tape.
"""

import sys
from typing import Any

import pennylane as qml
from pennylane.tape import QuantumScript

from ._data import is_differentiated, with_constant_data
from ._exact import ExactRun
from ._preprocess import Transformed, unchanged


class Forward:
    """The place for one tape's run. A copy is empty."""

    def __init__(self) -> None:
        self.run: ExactRun | None = None
        self._is_used = False

    def keep(self, run: ExactRun) -> None:
        """A second run means that a later transform has split the tape, so neither is kept."""
        self.run, self._is_used = None if self._is_used else run, True

    def __reduce__(self) -> tuple[Any, ...]:
        return Forward, ()


def marked(tape: QuantumScript, forward: Forward | None) -> QuantumScript:
    # PennyLane would rebuild a measurement whose observable holds a framework's arrays.
    first, *others = map(_with_constant_observable, tape.measurements)
    mark = object.__new__(type(first))
    vars(mark).update(vars(first), _qcc_forward=forward)
    return tape.copy(measurements=[mark, *others], trainable_params=tape.trainable_params)


def forward_of(tape: QuantumScript) -> Forward | None:
    return getattr(tape.measurements[0], "_qcc_forward", None) if tape.measurements else None


@qml.transform
def expect_gradients(tape: QuantumScript) -> Transformed:
    if tape.measurements and any(map(_is_recorded, tape.get_parameters(trainable_only=False))):
        return unchanged(marked(tape, Forward()))
    return unchanged(tape)


def _is_recorded(data: Any) -> bool:
    """A tensor still requires a gradient under `torch.no_grad`."""
    if not is_differentiated(data):
        return False
    return qml.math.get_interface(data) != "torch" or bool(sys.modules["torch"].is_grad_enabled())


def _with_constant_observable(measurement: Any) -> Any:
    if measurement.obs is None or (observable := with_constant_data(measurement.obs)) is measurement.obs:
        return measurement
    with qml.QueuingManager.stop_recording():
        return type(measurement)(observable)
