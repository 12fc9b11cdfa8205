"""Runs one preprocessed tape, with shots or without."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from pennylane.exceptions import DeviceError
from pennylane.tape import QuantumScript

from ._exact import Compiler, ExactRun
from ._frameworks import Framework
from ._measurements import are_direct, direct_measurements
from ._midway import read_outcomes, reads_outcomes
from ._operations import NAME
from ._shots import ShotRun
from ._stand_ins import shape_of
from ._structure import Structure


@dataclasses.dataclass
class Runner:
    wires: Sequence[Hashable]
    compiler: Compiler
    framework: Framework
    rng: np.random.Generator
    only_samples: bool
    complex128: bool
    on_vjp: Callable[[], None] | None

    def run(self, tape: QuantumScript, mode: str | None) -> Any:
        """`mode` is that of postselection."""
        if reads_outcomes(tape) or not (tape.shots or are_direct(tape)):
            tapes, combine = (read_outcomes if reads_outcomes(tape) else direct_measurements)(tape)
            return combine([self.run(each, mode) for each in tapes])
        if tape.shots:
            return self._sampled(tape, mode)
        if self.only_samples:
            raise DeviceError(f'without shots {NAME} is exact, so method="trajectories" needs shots')
        return ExactRun(tape, self.wires, self.compiler, self.framework, self.on_vjp).results(self.complex128)

    def _sampled(self, tape: QuantumScript, mode: str | None) -> Any:
        """Only a snapshot, which has one measurement, brings shots to a framework's arrays."""
        traced = Structure(tape.operations, self.framework, everything=True)

        def run(numbers: Sequence[Any]) -> Any:
            own = tape.copy(operations=traced.bound(numbers)) if numbers else tape
            return ShotRun(own, self.wires, self.compiler, self.rng, mode).results()

        def like() -> tuple[Any, Any]:
            [only], batch = tape.measurements, () if tape.batch_size is None else (tape.batch_size,)
            return (*batch, *shape_of(only, tape.shots.total_shots)), only.numeric_type

        found = self.framework.result(self.framework.on_host(run, traced.data, like))
        return traced.refusing(found, DeviceError(f"the adjoint method of {NAME} cannot differentiate shots"))
