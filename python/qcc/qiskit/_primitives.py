"""`Estimator` and `Sampler`."""

from __future__ import annotations

import uuid
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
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
from .._options import Options, Precision, checked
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
    def __init__(self, seed: Seed, precision: Precision, options: Options) -> None:
        self._seed = seed
        self._programs = ProgramCache(precision, checked(options))

    @property
    def seed(self) -> Seed:
        return self._seed

    @property
    def devices(self) -> list[Device]:
        """The devices that ran the latest pub, each with its reason."""
        return self._programs.latest.devices


class Estimator(_Primitive, BaseEstimatorV2):
    """Exact expectation values, with Gaussian noise if a pub asks for a nonzero precision.

    `precision` here is that of the arithmetic, "f32" or "f64". It also takes the options of `qcc.compile`.
    """

    __module__ = "qcc.qiskit"

    def __init__(
        self,
        *,
        default_precision: float = 0.0,
        seed: Seed = None,
        precision: Precision = "f32",
        **options: Unpack[Options],
    ) -> None:
        super().__init__(seed, precision, options)
        self._default_precision = default_precision

    @property
    def default_precision(self) -> float:
        return self._default_precision

    def run(self, pubs: Iterable[Any], *, precision: float | None = None) -> FinishedJob:
        precision = self._default_precision if precision is None else precision
        return FinishedJob(map(self._run, [EstimatorPub.coerce(pub, precision) for pub in pubs]))

    def _run(self, pub: EstimatorPub) -> PubResult:
        observables = pub.observables.sparse_observables_array()
        outputs = [to_observable(observable) for observable in observables.flat]
        evs = np.zeros(pub.shape)
        if evs.size:
            circuit = to_circuit(pub.circuit, flat=True)
            for observable in outputs:
                circuit.expect(observable)
            program = self._programs.get(circuit)
            # Each set of parameters is simulated once, for every observable.
            table = program.expect(_values(pub)).reshape(-1, len(outputs))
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

    It takes the options of `qcc.compile`.
    """

    __module__ = "qcc.qiskit"

    def __init__(
        self,
        *,
        default_shots: int = 1024,
        seed: Seed = None,
        precision: Precision = "f32",
        **options: Unpack[Options],
    ) -> None:
        super().__init__(seed, precision, options)
        self._default_shots = default_shots

    @property
    def default_shots(self) -> int:
        return self._default_shots

    def run(self, pubs: Iterable[Any], *, shots: int | None = None) -> FinishedJob:
        coerced = [SamplerPub.coerce(pub, self._default_shots if shots is None else shots) for pub in pubs]
        if not all(pub.circuit.cregs for pub in coerced):
            warnings.warn(
                "a circuit has no classical registers, so its result is empty: measure it", stacklevel=2
            )
        rng = np.random.default_rng(self._seed)
        return FinishedJob(self._run(pub, int(rng.integers(2**63))) for pub in coerced)

    def _run(self, pub: SamplerPub, seed: int) -> SamplerPubResult:
        circuit = pub.circuit
        shape = (*pub.shape, pub.shots, circuit.num_clbits)
        bits = np.zeros(shape, np.uint8)
        if bits.size and circuit.cregs:
            program = self._programs.get(to_circuit(circuit, flat=True))
            shots = pub.shots * (1 if circuit.num_parameters else pub.size)
            bits = program.sample_bits(_values(pub), shots, seed).reshape(shape)
        registers = {}
        for register in circuit.cregs:
            own = bits[..., [circuit.find_bit(clbit).index for clbit in register]]
            packed = np.packbits(own, axis=-1, bitorder="little")[..., ::-1]
            registers[register.name] = BitArray(np.ascontiguousarray(packed), len(register))
        metadata = {"shots": pub.shots, "circuit_metadata": circuit.metadata}
        return SamplerPubResult(DataBin(**registers, shape=pub.shape), metadata=metadata)


def _values(pub: EstimatorPub | SamplerPub) -> dict[str, NDArray[np.float64]]:
    circuit = pub.circuit
    return (
        {ALL_PARAMETERS: pub.parameter_values.as_array(circuit.parameters)} if circuit.num_parameters else {}
    )
