"""`EstimatorGradient` and `SamplerGradient`.

Qiskit Machine Learning and Qiskit Algorithms have different base classes, and ask only for `run`. So these
derive from neither, and serve both.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import Options

from .._errors import CircuitError, InputError
from .._native import check_memory
from .._program import Floats
from ._batches import Request, batches, by_circuit
from ._circuit import TRAINED
from ._estimator import Estimator
from ._gradient_requests import read_requests, trained_parameters
from ._imaginary import DerivativeType, both_parts, two_copies
from ._outcomes import Outcomes
from ._primitives import FinishedJob
from ._runner import Converted, Run, Runner, report
from ._sampler import Sampler
from ._stored import parts_of, state_of

P = TypeVar("P", Estimator, Sampler)
Parameters = Sequence[Sequence[Any] | None] | None
Found = dict[Request, tuple[Any, dict[str, Any]]]
"""Each gradient, with where it ran."""

# A sweep along one parameter costs about as much as this many sweeps back from an output.
_COST_OF_A_TANGENT = 2
# An outcome whose probability and derivatives are all below this is rounding, and cannot happen.
_ROUNDING = 1e-14
# For each derivative of an outcome.
_BYTES_IN_TABLES, _BYTES_IN_DICTS = 24, 80


@dataclass(frozen=True)
class GradientResult:
    """It has the fields of both packages' results. The gradients are exact, and so took no shots."""

    gradients: list[Any]
    metadata: list[dict[str, Any]]
    options: Options
    precision: float = 0.0
    shots: None = None


class EstimatorGradient:
    """The exact gradients of expectation values, by the adjoint method.

    It has the noise model and the options of `estimator`, which must be qcc's. Without one, it takes the
    keywords of an `Estimator`. `derivative_type` chooses the part of 2⟨ψ|O|∂ψ⟩ that it gives.
    """

    __module__ = "qcc.qiskit"

    def __init__(
        self, estimator: Estimator | None = None, *, derivative_type: Any = "real", **options: Any
    ) -> None:
        # The variational principles of Qiskit Algorithms read both names, and assign the second.
        self._estimator = _primitive(Estimator, estimator, options)
        self._derivative_type = DerivativeType.of(derivative_type)
        self._chose_noise = _chooses_noise(estimator, options)

    @property
    def derivative_type(self) -> DerivativeType:
        return DerivativeType.of(self._derivative_type)

    @property
    def options(self) -> Options:
        """Those of the estimator."""
        return self._estimator.options

    def run(
        self,
        circuits: Sequence[QuantumCircuit],
        observables: Sequence[Any],
        parameter_values: Any,
        parameters: Parameters = None,
        *,
        precision: Any = None,
    ) -> FinishedJob:
        """For each circuit, an array of the derivatives by its `parameters`, or by all that it has.

        Exact gradients meet any `precision`.
        """
        runner, _ = self._estimator._current()
        kind = self.derivative_type
        is_real = kind is DerivativeType.REAL
        if not is_real and runner.model is not None:
            raise InputError("an imaginary derivative needs a pure state, so it takes no noise model")
        wanted = read_requests(circuits, parameter_values, parameters, observables)
        if not self._chose_noise:
            _warn_of_missing_noise(Estimator, runner, wanted)
        found: Found = {request: (np.zeros(0), {}) for request in wanted}
        for group in by_circuit(wanted):
            circuit = group[0].circuit
            trained, places = trained_parameters(circuit, map(wanted.__getitem__, group))
            if is_real:
                converted = runner.convert(circuit, for_shots=False, trained=trained)
            else:
                write = functools.partial(two_copies, trained=trained)
                converted = Converted(runner.programs, circuit, write, trained)
            for batch in batches(group if trained else ()):
                outputs = batch.outputs() if is_real else both_parts(batch.terms, circuit.num_qubits)
                parts = []
                for run in converted.runs(batch.sets, batch.first.asks, outputs):
                    parts.append(_jacobian(run)[:, -len(outputs) :])
                table, ran = np.concatenate(parts), report(run.program)
                if not is_real:
                    real, imaginary = table[:, ::2], table[:, 1::2]
                    table = imaginary if kind is DerivativeType.IMAG else real + 1j * imaginary
                for request, rows, columns in batch.members:
                    found[request] = table[rows.start, columns.start, places[id(wanted[request])]], ran
        return _job(found, wanted, self.options)

    def __getstate__(self) -> dict[str, Any]:
        kind = self.derivative_type.value
        options = {"estimator": self._estimator, "derivative_type": kind, "chose_noise": self._chose_noise}
        return state_of(self, options, ("_estimator", "_derivative_type", "_chose_noise"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        options, attributes = parts_of(state)
        EstimatorGradient.__init__(self, options["estimator"], derivative_type=options["derivative_type"])
        vars(self).update(attributes, _chose_noise=options["chose_noise"])


class SamplerGradient:
    """The exact gradients of the probabilities of a circuit's outcomes, with readout errors included.

    It has the noise model and the options of `sampler`, which must be qcc's. Without one, it takes the
    keywords of a `Sampler`.
    """

    __module__ = "qcc.qiskit"

    def __init__(self, sampler: Sampler | None = None, **options: Any) -> None:
        self._sampler = _primitive(Sampler, sampler, options)
        self._chose_noise = _chooses_noise(sampler, options)

    @property
    def options(self) -> Options:
        """Those of the sampler."""
        return self._sampler.options

    def run(
        self,
        circuits: Sequence[QuantumCircuit],
        parameter_values: Any,
        parameters: Parameters = None,
        *,
        shots: Any = None,
    ) -> FinishedJob:
        """For each circuit and each of its `parameters`, a dict from an outcome to its derivative.

        Exact gradients are the limit of any number of `shots`.
        """
        runner, _ = self._sampler._current()
        wanted = read_requests(circuits, parameter_values, parameters)
        if not self._chose_noise:
            _warn_of_missing_noise(Sampler, runner, wanted)
        found: Found = {request: ([], {}) for request in wanted}
        for group in by_circuit(wanted):
            trained, places = trained_parameters(group[0].circuit, map(wanted.__getitem__, group))
            for request, dicts, ran in _by_outcome(runner, group, trained) if trained else ():
                found[request] = [dict(dicts[place]) for place in places[id(wanted[request])]], ran
        return _job(found, wanted, self.options)

    def __getstate__(self) -> dict[str, Any]:
        options = {"sampler": self._sampler, "chose_noise": self._chose_noise}
        return state_of(self, options, ("_sampler", "_chose_noise"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        options, attributes = parts_of(state)
        SamplerGradient.__init__(self, options["sampler"])
        vars(self).update(attributes, _chose_noise=options["chose_noise"])


def _by_outcome(
    runner: Runner, requests: Sequence[Request], trained: Sequence[Any]
) -> Iterable[tuple[Request, list[dict[int, float]], dict[str, Any]]]:
    """For each request of one circuit, the outcomes with their derivatives by each trained parameter."""
    outcomes = Outcomes(requests[0].circuit, runner)
    write = functools.partial(outcomes.write, trained=trained)
    converted = Converted(runner.programs, outcomes.source, write, trained)
    for batch in batches(requests):
        what = f"the derivatives of {outcomes.count} outcomes"
        check_memory(min(_BYTES_IN_TABLES * len(batch.sets) * outcomes.count * len(trained), 2**63), what)
        chances, slopes = [], []
        for run in converted.runs(batch.sets, batch.first.asks):
            chances.append(run.program.expect(run.values, wrt=[TRAINED])[:, -outcomes.count :])
            slopes.append(_jacobian(run)[:, -outcomes.count :])
        table, ran = np.concatenate(slopes), report(run.program)
        possible = np.maximum(np.concatenate(chances), np.abs(table).max(axis=-1)) > _ROUNDING
        check_memory(_BYTES_IN_DICTS * int(possible.sum()) * len(trained), what)
        integers = np.array(outcomes.integers(), dtype=object)
        for request, rows, _ in batch.members:
            own = possible[rows.start]
            keys, columns = integers[own].tolist(), table[rows.start, own].T.tolist()
            yield request, [dict(zip(keys, column, strict=True)) for column in columns], ran


def _jacobian(run: Run) -> Floats:
    """Shaped (rows, outputs, trained parameters)."""
    program, values, rows = run
    count = values[TRAINED].shape[-1]
    if program.outputs > _COST_OF_A_TANGENT * count:
        repeated = {name: np.repeat(each, count, axis=0) for name, each in values.items()}
        # A parameter that sets the strength of a channel has no tangent.
        with contextlib.suppress(CircuitError):
            moved = program.jvp(repeated, {TRAINED: np.tile(np.eye(count), (rows, 1))})
            return moved.reshape(rows, count, -1).swapaxes(1, 2)
    return program.jacobian(values, wrt=[TRAINED])[TRAINED]


def _primitive(kind: type[P], given: Any, options: dict[str, Any]) -> P:
    if given is None:
        return kind(**options)
    if not isinstance(given, kind):
        raise InputError(
            f"{kind.__name__}Gradient takes a qcc.qiskit.{kind.__name__}, not {type(given).__name__} of "
            f"{type(given).__module__.partition('.')[0]}; leave it out, and pass any noise as `noise_model`"
        )
    for name in options:
        raise InputError(f"give `{name}` to the {kind.__name__}, whose options its gradient has")
    return given


def _chooses_noise(primitive: Any, options: dict[str, Any]) -> bool:
    return primitive is not None or not options.keys().isdisjoint(("noise_model", "noise"))


def _warn_of_missing_noise(kind: type[P], runner: Runner, requests: Iterable[Request]) -> None:
    """A network does not show its primitive to its gradient, but it passes both the same circuit."""
    if any(runner.lacks_noise_of(request.circuit) for request in requests):
        name = kind.__name__
        warnings.warn(
            f"this gradient has no noise, but its circuit last ran under a noise model: pass that {name} to "
            f"{name}Gradient, or pass `noise_model=None` to keep it noiseless",
            stacklevel=3,
        )


def _job(found: Found, wanted: dict[Request, Sequence[Any]], options: Options) -> FinishedJob:
    metadata = [{"parameters": wanted[request], **ran} for request, (_, ran) in found.items()]
    gradients = [gradient for gradient, _ in found.values()]
    return FinishedJob(GradientResult(gradients, metadata, options))
