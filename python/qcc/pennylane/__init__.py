"""The PennyLane devices `qcc.qubit` and `qcc.mixed`."""

from ._device import QubitDevice
from ._mixed import MixedDevice

__all__ = ["MixedDevice", "QubitDevice"]
