"""The device that stands in for `default.mixed`."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pennylane as qml
from pennylane.measurements import DensityMatrixMP, StateMP
from pennylane.tape import QuantumScript

from .._errors import InputError
from .._options import Options, Precision
from ._device import QubitDevice
from ._preprocess import wire_order, with_readout_error

if TYPE_CHECKING:
    from typing_extensions import Unpack


class MixedDevice(QubitDevice):
    """`qml.device("qcc.mixed", wires, readout_prob=...)`, with the options of `qcc.qubit`.

    Its `qml.state()` is a density matrix. Each wire that is read gives the wrong bit with `readout_prob`.
    """

    __module__ = "qcc.pennylane"

    _has_mixed_state = True

    def __init__(
        self,
        wires: int | Iterable[Any] | None = None,
        shots: Any = None,
        seed: Any = "global",
        readout_prob: float | None = None,
        *,
        precision: Precision | None = None,
        **options: Unpack[Options],
    ) -> None:
        if readout_prob is not None and not (
            isinstance(readout_prob, numbers.Real) and 0 <= readout_prob <= 1
        ):
            raise InputError(f"`readout_prob` must be a number between 0 and 1, not {readout_prob!r}")
        super().__init__(wires, shots, seed, precision=precision, **options)
        self.readout_err = readout_prob

    @property
    def name(self) -> str:
        return "qcc.mixed"

    def _as_read(self, tape: QuantumScript) -> QuantumScript:
        tape = with_readout_error(tape, self.readout_err)
        if not any(type(each) is StateMP for each in tape.measurements):
            return tape
        wires = self.wires or qml.wires.Wires(wire_order(tape, None))
        with qml.QueuingManager.stop_recording():
            matrices = [
                DensityMatrixMP(wires) if type(each) is StateMP else each for each in tape.measurements
            ]
        return tape.copy(measurements=matrices, trainable_params=tape.trainable_params)
