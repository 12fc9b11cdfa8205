"""The PennyLane devices `qcc.qubit` and `qcc.mixed`, and QNodes that are traced once."""

from ._device import QubitDevice
from ._metric import metric_tensor
from ._mixed import MixedDevice
from ._tracing.jit import jit

__all__ = ["MixedDevice", "QubitDevice", "jit", "metric_tensor"]
