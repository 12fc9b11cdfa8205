"""What preprocessing puts among a tape's measurements for results that are not read from its final state.

PennyLane's interfaces then carry and differentiate those results like any others.
"""

import itertools
from typing import Any

from pennylane.measurements import DensityMatrixMP, MeasurementProcess, ProbabilityMP, Shots, VarianceMP

from ._expressions import sources

_SERIALS = itertools.count()


class StandIn(MeasurementProcess):
    """Stands for the measurement `asked`, which is made after the first `position` operations.

    It also hides a statistic of outcomes from PennyLane, which would list all 2^n values of the expression.
    """

    def __init__(self, asked: Any, position: int) -> None:
        self.asked = asked
        self.position = position
        self._shortname = asked._shortname
        self._serial = next(_SERIALS)
        super().__init__(wires=asked.wires or None)

    @property
    def hash(self) -> int:
        return self._serial

    @property
    def numeric_type(self) -> Any:
        return self.asked.numeric_type

    def shape(self, shots: int | None = None, num_device_wires: int = 0) -> tuple[int, ...]:
        return shape_of(self.asked, shots)

    def __repr__(self) -> str:
        return repr(self.asked)


class NativeSnapshot(StandIn):
    """An exact measurement that a snapshot in the circuit answers. For `var` the result is the mean and the
    mean square, and for `density_matrix` the expectation of each Pauli word. `is_reported` says that readout
    errors strike the outcomes in it."""

    def __init__(self, asked: Any, position: int, is_reported: bool) -> None:
        self.is_reported = is_reported
        super().__init__(asked, position)

    @property
    def numeric_type(self) -> Any:
        return float

    def shape(self, shots: int | None = None, num_device_wires: int = 0) -> tuple[int, ...]:
        if type(self.asked) is DensityMatrixMP:
            return (4 ** len(self.asked.wires),)
        return (2,) if type(self.asked) is VarianceMP else shape_of(self.asked, None)


class StagedSnapshot(StandIn):
    """A snapshot for which the simulation has to stop: one with shots, or one that needs the state."""

    def __init__(self, asked: Any, position: int, shots: Shots) -> None:
        self.shots = shots
        super().__init__(asked, position)

    def shape(self, shots: int | None = None, num_device_wires: int = 0) -> tuple[int, ...]:
        return shape_of(self.asked, self.shots.total_shots)


class SampledOutcomes(StandIn):
    """A statistic of the outcomes that the shots had."""


def shape_of(measurement: Any, shots: int | None) -> tuple[int, ...]:
    """PennyLane counts the wires of outcomes, and several may share one."""
    if type(measurement) is ProbabilityMP and measurement.mv is not None:
        return (2 ** len(sources(measurement)),)
    return measurement.shape(shots, len(measurement.wires))  # type: ignore[no-any-return]
