"""The PennyLane devices `qcc.qubit` and `qcc.mixed`."""

from ._device import QubitDevice
from ._metric import metric_tensor
from ._mixed import MixedDevice

__all__ = ["MixedDevice", "QubitDevice", "metric_tensor"]
