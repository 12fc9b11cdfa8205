"""The PennyLane device `qcc.qubit`."""

from ._device import QubitDevice

__all__ = ["QubitDevice"]
