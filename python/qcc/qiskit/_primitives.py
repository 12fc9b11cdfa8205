"""`Estimator` and `Sampler`."""

from __future__ import annotations

import copy
import math
import uuid
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from qiskit.primitives import (
    BaseEstimatorV2,
    BasePrimitiveJob,
    BaseSamplerV2,
    BitArray,
    DataBin,
    PrimitiveResult,
    PubResult,
    SamplerPubResult,
)
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.providers import JobStatus

from .._cache import ProgramCache
from .._circuit import Circuit
from .._errors import CircuitError, InputError
from .._native import Observable
from .._noise import is_aers
from .._options import Options, Precision, checked
from .._program import Estimate, Floats, Program, Values
from .._reports import Device
from ._circuit import ALL_PARAMETERS, to_circuit
from ._noise import IdleNoise, delays_after_final_measurements
from ._observables import to_observable
from ._saves import Save, by_label

if TYPE_CHECKING:
    from typing_extensions import Unpack

Seed = np.random.Generator | int | None

# With fewer, the standard errors would themselves be unreliable.
_FEWEST_TRAJECTORIES = 100
_MOST_TRAJECTORIES = 10**9


class FinishedJob(BasePrimitiveJob):
    """`run` does the work itself, on the calling thread, where Ctrl-C reaches it."""

    def __init__(self, results: Iterable[PubResult]) -> None:
        super().__init__(str(uuid.uuid4()))
        self._result = PrimitiveResult(list(results), metadata={"version": 2})

    def result(self) -> PrimitiveResult:
        return self._result

    def status(self) -> JobStatus:
        return JobStatus.DONE

    def done(self) -> bool:
        return True

    def running(self) -> bool:
        return False

    def cancelled(self) -> bool:
        return False

    def in_final_state(self) -> bool:
        return True

    def cancel(self) -> bool:
        return False


class _Primitive:
    # The default is for pickles from before there was noise.
    _noise: IdleNoise | None = None

    def __init__(self, seed: Seed, precision: Precision | None, noise_model: Any, options: Options) -> None:
        if noise_model is None:
            noise_model = options.get("noise")
        elif options.get("noise") is not None:
            raise InputError("`noise_model` and `noise` are the same option: give one of them")
        self._seed = seed
        self._programs = ProgramCache(precision, checked({**options, "noise": noise_model}))
        copied = self._programs.options.get("noise")
        self._noise = None if copied is None else IdleNoise(noise_model if is_aers(noise_model) else copied)

    @property
    def seed(self) -> Seed:
        return self._seed

    @property
    def devices(self) -> list[Device]:
        """The devices that ran the latest pub, each with its reason."""
        return self._programs.latest.devices

    def _runs(
        self,
        pub: EstimatorPub | SamplerPub,
        asks: Precision,
        saves: list[Save],
        outputs: Sequence[Observable] = (),
        trajectories: int | None = None,
    ) -> Iterator[tuple[Program, Values]]:
        """One program for all the sets of parameters, or one for each if the circuit needs its numbers.

        `saves` is filled with the save instructions, whose outputs come before `outputs`.
        """

        def compiled(circuit: Circuit) -> Program:
            for observable in outputs:
                circuit.expect(observable)
            return self._programs.get(circuit, precision=asks, trajectories=trajectories)

        def converted(circuit: Any) -> Circuit:
            return to_circuit(circuit, flat=True, noise=self._noise, skipped=skipped, saves=saves)

        source = pub.circuit
        # Outputs ignore a final measurement, and the noise of a delay would make it an earlier one.
        skipped = delays_after_final_measurements(source) if outputs and self._noise else set()
        if not source.num_parameters:
            yield compiled(converted(source)), {}
            return
        sets = pub.parameter_values.as_array(source.parameters)
        try:
            unbound = converted(source)
        except CircuitError:
            # A refusal that has nothing to do with the parameters comes again with the first set.
            unbound = None
        if unbound is not None:
            yield compiled(unbound), {ALL_PARAMETERS: sets}
            return
        for values in sets.reshape(-1, source.num_parameters):
            yield compiled(converted(source.assign_parameters(values))), {}

    @property
    def _allows_estimates(self) -> bool:
        options = self._programs.options
        return bool(options.get("trajectories")) or options.get("method") == "trajectories"


class Estimator(_Primitive, BaseEstimatorV2):
    """Exact expectation values, with Gaussian noise if a pub asks for a nonzero precision.

    `precision` here is that of the arithmetic, "f32" or "f64". Without it, a pub runs in f64 unless its
    parameter values are float32. It also takes the options of `qcc.compile`.

    `noise_model` is Aer's, its dict or a path, and is copied now. Noisy values are estimated only if
    `method`, `trajectories` or a pub's precision allows it, and `stds` then has their standard errors.
    """

    __module__ = "qcc.qiskit"

    def __init__(
        self,
        *,
        default_precision: float = 0.0,
        seed: Seed = None,
        precision: Precision | None = None,
        noise_model: Any = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(seed, precision, noise_model, options)
        self._default_precision = default_precision

    @property
    def default_precision(self) -> float:
        return self._default_precision

    def run(self, pubs: Iterable[Any], *, precision: float | None = None) -> FinishedJob:
        precision = self._default_precision if precision is None else precision
        coerced = [(EstimatorPub.coerce(pub, precision), _precision_of(pub, 2)) for pub in pubs]
        return FinishedJob(self._run(pub, asks) for pub, asks in coerced)

    def _run(self, pub: EstimatorPub, asks: Precision) -> PubResult:
        observables = pub.observables.sparse_observables_array()
        outputs = [to_observable(observable) for observable in observables.flat]
        evs, stds = np.zeros(pub.shape), np.zeros(pub.shape)
        metadata = {"target_precision": pub.precision, "circuit_metadata": pub.circuit.metadata}
        if evs.size:
            trajectories = self._trajectories(observables, pub.precision)
            # The user's generator moves on only if trajectories are taken.
            rng = np.random.default_rng(self._seed) if trajectories or self._allows_estimates else None
            seeds = copy.deepcopy(rng)
            # Each set of parameters is simulated once, for every observable.
            parts = []
            saves: list[Save] = []
            for program, values in self._runs(pub, asks, saves, outputs, trajectories):
                if seeds is None:
                    exact = program.expect(values)
                    parts.append(Estimate(exact, np.zeros_like(exact)))
                else:
                    parts.append(program.estimate(values, int(seeds.integers(2**63))))
            tables = np.reshape(np.swapaxes(parts, 0, 1), (2, -1, program.outputs))
            rows = np.arange(tables.shape[1]).reshape(
                pub.parameter_values.shape if pub.circuit.num_parameters else ()
            )
            columns = np.arange(program.outputs)[-len(outputs) :].reshape(observables.shape)
            evs[...], stds[...] = (table[rows, columns] for table in tables)
            metadata |= _method_of(program) | _saved(saves, tables[0], pub)
            if rng and seeds and metadata.get("method") == "trajectories":
                rng.bit_generator.state = seeds.bit_generator.state
        if pub.precision and metadata.get("method") != "trajectories":
            evs[...] = np.random.default_rng(self._seed).normal(evs, pub.precision)
        return PubResult(DataBin(evs=evs, stds=stds, shape=pub.shape), metadata=metadata)

    def _trajectories(self, observables: Any, precision: float | None) -> int | None:
        """The user's count, or one that keeps every standard error within the precision."""
        if (chosen := self._programs.options.get("trajectories")) or not precision:
            return chosen
        # No trajectory's value lies further than this from the weight of the identity.
        reach = max(np.abs(each.coeffs)[np.diff(each.boundaries) > 0].sum() for each in observables.flat)
        if reach > precision * (_MOST_TRAJECTORIES - 1) ** 0.5:
            return _MOST_TRAJECTORIES if self._programs.options.get("method") == "trajectories" else None
        return max(_FEWEST_TRAJECTORIES, math.ceil((reach / precision) ** 2) + 1)


class Sampler(_Primitive, BaseSamplerV2):
    """Samples the classical registers, also of circuits with mid-circuit measurement and control flow.

    It takes the options of `qcc.compile`. Without `precision`, a pub runs in f64 unless its parameter values
    are float32. `noise_model` is Aer's, its dict or a path, and is copied now.
    """

    __module__ = "qcc.qiskit"

    def __init__(
        self,
        *,
        default_shots: int = 1024,
        seed: Seed = None,
        precision: Precision | None = None,
        noise_model: Any = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(seed, precision, noise_model, options)
        self._default_shots = default_shots

    @property
    def default_shots(self) -> int:
        return self._default_shots

    def run(self, pubs: Iterable[Any], *, shots: int | None = None) -> FinishedJob:
        shots = self._default_shots if shots is None else shots
        coerced = [(SamplerPub.coerce(pub, shots), _precision_of(pub, 1)) for pub in pubs]
        if not all(pub.circuit.cregs for pub, _ in coerced):
            warnings.warn(
                "a circuit has no classical registers, so its result is empty: measure it", stacklevel=2
            )
        rng = np.random.default_rng(self._seed)
        return FinishedJob(self._run(pub, asks, int(rng.integers(2**63))) for pub, asks in coerced)

    def _run(self, pub: SamplerPub, asks: Precision, seed: int) -> SamplerPubResult:
        circuit = pub.circuit
        shape = (*pub.shape, pub.shots, circuit.num_clbits)
        bits = np.zeros(shape, np.uint8)
        metadata = {"shots": pub.shots, "circuit_metadata": circuit.metadata}
        if bits.size and circuit.cregs:
            shots = pub.shots * (1 if circuit.num_parameters else pub.size)
            parts, saved = [], []
            saves: list[Save] = []
            for own_seed, (program, values) in enumerate(self._runs(pub, asks, saves), seed):
                if saves and self._allows_estimates:
                    saved.append(program.estimate(values, own_seed).values)
                elif saves:
                    saved.append(program.expect(values))
                parts.append(program.sample_bits(values, shots, own_seed))
            metadata |= _method_of(program) | _saved(saves, np.array(saved), pub)
            bits = (parts[0] if len(parts) == 1 else np.stack(parts)).reshape(shape)
        registers = {}
        for register in circuit.cregs:
            own = bits.take([circuit.find_bit(clbit).index for clbit in register], axis=-1)
            packed = np.packbits(own, axis=-1, bitorder="little")[..., ::-1]
            registers[register.name] = BitArray(np.ascontiguousarray(packed), len(register))
        return SamplerPubResult(DataBin(**registers, shape=pub.shape), metadata=metadata)


def _method_of(program: Program) -> dict[str, Any]:
    """The metadata of a noisy run. Any other has just that of Qiskit's reference primitives."""
    stats = program.stats
    if stats is None or stats.method_reason is None:
        return {}
    return {"method": stats.method, "method_reason": stats.method_reason}


def _saved(saves: Sequence[Save], outputs: Floats, pub: EstimatorPub | SamplerPub) -> dict[str, Any]:
    """The metadata of a circuit with save instructions, from its outputs for each set of parameters."""
    if not saves:
        return {}
    shape = pub.parameter_values.shape if pub.circuit.num_parameters else ()
    return {"snapshots": by_label(saves, outputs.reshape(*shape, outputs.shape[-1]))}


def _precision_of(pub: Any, place: int) -> Precision:
    """What the values ask for, at this place of a pub as the user wrote it: coercion makes them doubles."""
    if not isinstance(pub, tuple | list) or len(pub) <= place:
        return "f64"
    given = pub[place].values() if isinstance(pub[place], Mapping) else [pub[place]]
    arrays = [array for array in map(np.asarray, given) if array.size]
    return "f32" if arrays and all(array.dtype in (np.float32, np.float16) for array in arrays) else "f64"
