"""From Qiskit circuits to programs, for the primitives, the back end and the gradients."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from qiskit import QuantumCircuit

from .. import _native
from .._cache import ProgramCache
from .._circuit import Circuit
from .._errors import CircuitError
from .._noise import ModelCopy
from .._options import Precision, allows_trajectories, checked
from .._program import Floats, Program
from ._circuit import ALL_PARAMETERS, TRAINED, to_circuit
from ._final import delays_after_final_measurements
from ._noise import IdleNoise, MeasurementNoise
from ._saves import Save

# By their ids, the circuits whose latest values or shots had a noise model.
_UNDER_NOISE: weakref.WeakValueDictionary[int, QuantumCircuit] = weakref.WeakValueDictionary()


class Runner:
    """The compiled programs of one choice of settings, which never changes: threads may share it."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = _effective(settings)
        options = dict(self._settings)
        self.model: ModelCopy | None = options.pop("noise_model", None)
        precision = options.pop("precision", None)
        self.programs = ProgramCache(precision, checked({**options, "noise": self.model}))
        self.noise = None if self.model is None else IdleNoise(self.model)

    def with_settings(self, settings: Mapping[str, Any]) -> Runner:
        return self if _effective(settings) == self._settings else Runner(settings)

    @functools.cached_property
    def measurement_noise(self) -> MeasurementNoise | None:
        return None if self.model is None else MeasurementNoise(self.model)

    @property
    def allows_estimates(self) -> bool:
        return allows_trajectories(self.programs.options)

    def note_run(self, source: QuantumCircuit) -> None:
        """So that a gradient can tell that it lacks the noise of the values beside it."""
        if self.model is not None:
            _UNDER_NOISE[id(source)] = source
        elif _UNDER_NOISE:
            _UNDER_NOISE.pop(id(source), None)

    def lacks_noise_of(self, source: QuantumCircuit) -> bool:
        return self.model is None and id(source) in _UNDER_NOISE

    def convert(self, source: QuantumCircuit, for_shots: bool, trained: Sequence[Any] = ()) -> Converted:
        skipped = delays_after_final_measurements(source, not for_shots) if self.noise else set()
        saves: list[Save] = []
        write = functools.partial(
            to_circuit, flat=True, noise=self.noise, skipped=skipped, saves=saves, trained=trained
        )
        return Converted(self.programs, source, write, trained, saves)


class Run(NamedTuple):
    program: Program
    values: dict[str, Floats]
    rows: int
    """How many sets of parameters it stands for. Without values, those share one sample."""


class Converted:
    """A circuit that is converted once for all the batches of a call.

    It is never kept for the next call, because nothing tells whether the circuit was changed in between.
    """

    def __init__(
        self,
        programs: ProgramCache,
        source: QuantumCircuit,
        write: Callable[[QuantumCircuit], Circuit],
        trained: Sequence[Any] = (),
        saves: Sequence[Save] = (),
    ) -> None:
        self.saves = saves
        """Known from the first run on. Their outputs come first."""
        self._programs = programs
        self._source = source
        self._write = write
        self._trained = trained

    @functools.cached_property
    def _unbound(self) -> _native.Circuit | None:
        """None if a gate needs numbers for its parameters."""
        try:
            return self._write(self._source)._finish()
        except CircuitError:
            if len(self._trained) == self._source.num_parameters:
                raise
            # A refusal that has nothing to do with the parameters comes again with the first set.
            return None

    def runs(
        self,
        sets: Floats,
        asks: Precision,
        outputs: Sequence[_native.Observable] = (),
        trajectories: int | None = None,
    ) -> Iterator[Run]:
        """One run for all the rows of `sets`, or one for each if the circuit needs its numbers."""

        def run(circuit: _native.Circuit, present: Floats, rows: Floats) -> Run:
            whole = circuit.with_outputs(outputs) if outputs else circuit
            values = {ALL_PARAMETERS: present, TRAINED: rows[:, trained]}
            program = self._programs.get(whole, precision=asks, trajectories=trajectories)
            return Run(program, {name: each for name, each in values.items() if each.size}, len(rows))

        needs_places = self._trained or self._unbound is None
        places = {each: place for place, each in enumerate(self._source.parameters)} if needs_places else {}
        trained = [places[each] for each in self._trained]
        if self._unbound is not None:
            yield run(self._unbound, sets, sets)
            return
        fixed = places.keys() - set(self._trained)
        for row in sets[:, None]:
            bound = self._source.assign_parameters({each: row[0, places[each]] for each in fixed})
            yield run(self._write(bound)._finish(), row[:, [places[each] for each in bound.parameters]], row)


def report(program: Program) -> dict[str, Any]:
    """Where and how its latest call ran, for the metadata of a result."""
    devices, stats = program.devices, program.stats
    found = {
        "device": ",".join(each.id for each in devices),
        "device_reason": "; ".join(map(str, devices)),
        "precision": program.precision,
    }
    if stats is not None:
        found["method"] = stats.method
        if stats.method_reason is not None:
            found["method_reason"] = stats.method_reason
    return found


def noisy_method(ran: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a report that a pub's result has. Without noise, its metadata is that of Qiskit's."""
    return {name: ran[name] for name in ("method", "method_reason")} if "method_reason" in ran else {}


def _effective(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None and name != "seed_simulator"}
