"""`Estimator` and `Sampler`."""

from __future__ import annotations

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
from .._errors import CircuitError
from .._native import Observable
from .._options import Options, Precision, checked
from .._program import Program, Values
from .._reports import Device
from ._circuit import ALL_PARAMETERS, to_circuit
from ._observables import to_observable

if TYPE_CHECKING:
    from typing_extensions import Unpack

Seed = np.random.Generator | int | None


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
    def __init__(self, seed: Seed, precision: Precision | None, options: Options) -> None:
        self._seed = seed
        self._programs = ProgramCache(precision, checked(options))

    @property
    def seed(self) -> Seed:
        return self._seed

    @property
    def devices(self) -> list[Device]:
        """The devices that ran the latest pub, each with its reason."""
        return self._programs.latest.devices

    def _runs(
        self, pub: EstimatorPub | SamplerPub, asks: Precision, outputs: Sequence[Observable] = ()
    ) -> Iterator[tuple[Program, Values]]:
        """One program for all the sets of parameters, or one for each if the circuit needs its numbers."""

        def compiled(circuit: Circuit) -> Program:
            for observable in outputs:
                circuit.expect(observable)
            return self._programs.get(circuit, precision=asks)

        source = pub.circuit
        if not source.num_parameters:
            yield compiled(to_circuit(source, flat=True)), {}
            return
        sets = pub.parameter_values.as_array(source.parameters)
        try:
            unbound = to_circuit(source, flat=True)
        except CircuitError:
            # A refusal that has nothing to do with the parameters comes again with the first set.
            unbound = None
        if unbound is not None:
            yield compiled(unbound), {ALL_PARAMETERS: sets}
            return
        for values in sets.reshape(-1, source.num_parameters):
            yield compiled(to_circuit(source.assign_parameters(values), flat=True)), {}


class Estimator(_Primitive, BaseEstimatorV2):
    """Exact expectation values, with Gaussian noise if a pub asks for a nonzero precision.

    `precision` here is that of the arithmetic, "f32" or "f64". Without it, a pub runs in f64 unless its
    parameter values are float32. It also takes the options of `qcc.compile`.
    """

    __module__ = "qcc.qiskit"

    def __init__(
        self,
        *,
        default_precision: float = 0.0,
        seed: Seed = None,
        precision: Precision | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(seed, precision, options)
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
        evs = np.zeros(pub.shape)
        if evs.size:
            # Each set of parameters is simulated once, for every observable.
            parts = [program.expect(values) for program, values in self._runs(pub, asks, outputs)]
            table = np.reshape(parts, (-1, len(outputs)))
            rows = np.arange(len(table)).reshape(
                pub.parameter_values.shape if pub.circuit.num_parameters else ()
            )
            evs[...] = table[rows, np.arange(len(outputs)).reshape(observables.shape)]
        if pub.precision:
            evs[...] = np.random.default_rng(self._seed).normal(evs, pub.precision)
        metadata = {"target_precision": pub.precision, "circuit_metadata": pub.circuit.metadata}
        return PubResult(DataBin(evs=evs, stds=np.zeros_like(evs), shape=pub.shape), metadata=metadata)


class Sampler(_Primitive, BaseSamplerV2):
    """Samples the classical registers, also of circuits with mid-circuit measurement and control flow.

    It takes the options of `qcc.compile`. Without `precision`, a pub runs in f64 unless its parameter values
    are float32.
    """

    __module__ = "qcc.qiskit"

    def __init__(
        self,
        *,
        default_shots: int = 1024,
        seed: Seed = None,
        precision: Precision | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(seed, precision, options)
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
        if bits.size and circuit.cregs:
            shots = pub.shots * (1 if circuit.num_parameters else pub.size)
            runs = enumerate(self._runs(pub, asks), seed)
            parts = [program.sample_bits(values, shots, own_seed) for own_seed, (program, values) in runs]
            bits = (parts[0] if len(parts) == 1 else np.stack(parts)).reshape(shape)
        registers = {}
        for register in circuit.cregs:
            own = bits[..., [circuit.find_bit(clbit).index for clbit in register]]
            packed = np.packbits(own, axis=-1, bitorder="little")[..., ::-1]
            registers[register.name] = BitArray(np.ascontiguousarray(packed), len(register))
        metadata = {"shots": pub.shots, "circuit_metadata": circuit.metadata}
        return SamplerPubResult(DataBin(**registers, shape=pub.shape), metadata=metadata)


def _precision_of(pub: Any, place: int) -> Precision:
    """What the values ask for, at this place of a pub as the user wrote it: coercion makes them doubles."""
    if not isinstance(pub, tuple | list) or len(pub) <= place:
        return "f64"
    given = pub[place].values() if isinstance(pub[place], Mapping) else [pub[place]]
    arrays = [array for array in map(np.asarray, given) if array.size]
    return "f32" if arrays and all(array.dtype in (np.float32, np.float16) for array in arrays) else "f64"
