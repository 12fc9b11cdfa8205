"""`Sampler`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BaseSamplerV2, BitArray, DataBin, PrimitiveResult, SamplerPubResult
from qiskit.primitives.containers.sampler_pub import SamplerPub

from .._options import Options, Precision
from .._program import Floats, Program
from ._batches import Batch, Request, batches, by_circuit, rows_of
from ._primitives import FinishedJob, Primitive
from ._pubs import read_pubs
from ._runner import Converted, Runner, noisy_method, report
from ._saves import snapshots
from ._settings import Seed, generator
from ._shots import Packed, draw, saved_outputs, selected

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Sampler(Primitive, BaseSamplerV2):
    """Samples the classical registers, also of circuits with mid-circuit measurement and control flow.

    It takes the options of `qcc.compile`, and `options` in Aer's form. Without `precision`, a pub runs in f64
    unless its parameter values are float32. `noise_model` is Aer's, its dict or a path, and is copied now.
    """

    __module__ = "qcc.qiskit"
    _DEFAULT = ("default_shots", 1024)

    def __init__(
        self,
        *,
        default_shots: int = 1024,
        seed: Seed = None,
        precision: Precision | None = None,
        noise_model: Any = None,
        options: Mapping[str, Any] | None = None,
        **keywords: Unpack[Options],
    ) -> None:
        simulator = {"precision": precision, "noise_model": noise_model, **keywords}
        super().__init__(default_shots, seed, options, simulator)

    @property
    def default_shots(self) -> int:
        return self._options.default_shots  # type: ignore[no-any-return]

    def run(self, pubs: Iterable[Any], *, shots: int | None = None) -> FinishedJob:
        runner, seed = self._current()
        shots = self.default_shots if shots is None else shots
        shapes = {
            Request(like.circuit, rows_of(values), asks, accuracy=like.shots): like.shape
            for like, values, asks in read_pubs(pubs, lambda pub: SamplerPub.coerce(pub, shots), 1)
        }
        groups = by_circuit(shapes)
        if not all(group[0].circuit.cregs for group in groups):
            warnings.warn(
                "a circuit has no classical registers, so its result is empty: measure it", stacklevel=2
            )
        seeds = dict(zip(shapes, generator(seed).integers(2**63, size=len(shapes)).tolist(), strict=True))
        results: dict[Request, SamplerPubResult] = {}
        ran: dict[str, Any] = {}
        for group in groups:
            circuit = group[0].circuit
            runner.note_run(circuit)
            converted = runner.convert(circuit, for_shots=True)
            for batch in batches(group):
                packed, saved, program = _sample(runner, converted, batch, seeds[batch.first])
                registers = _registers(circuit, packed)
                common = {"shots": batch.first.accuracy, "circuit_metadata": circuit.metadata}
                if program:
                    ran = report(program)
                    common |= noisy_method(ran)
                for request, rows, _ in batch.members:
                    shape, metadata = shapes[request], dict(common)
                    if saved is not None and len(request.sets):
                        own = (saved[rows], shape) if request.sets.size else (saved[rows.start], ())
                        metadata |= snapshots(converted.saves, *own)
                    data = {
                        name: BitArray(bits[rows].reshape(*shape, *bits.shape[1:]), width)
                        for name, bits, width in registers
                    }
                    results[request] = SamplerPubResult(DataBin(**data, shape=shape), metadata=metadata)
        return FinishedJob(
            PrimitiveResult([results[each] for each in shapes], metadata={"version": 2}), **ran
        )


def _sample(
    runner: Runner, converted: Converted, batch: Batch, seed: int
) -> tuple[Packed, Floats | None, Program | None]:
    """The shots, the outputs of any save instructions, and the program if one had to run."""
    circuit, shots = batch.first.circuit, batch.first.accuracy
    if not (len(batch.sets) and circuit.num_clbits and circuit.cregs):
        return np.zeros((len(batch.sets), shots, (circuit.num_clbits + 7) // 8), np.uint8), None, None
    parts, saved = [], []
    for own_seed, run in enumerate(converted.runs(batch.sets, batch.first.asks), seed):
        if converted.saves:
            saved.append(saved_outputs(runner, run, own_seed))
        parts.append(draw(run, shots, own_seed))
    packed = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return packed, np.concatenate(saved) if saved else None, run.program


def _registers(circuit: QuantumCircuit, packed: Packed) -> list[tuple[str, Packed, int]]:
    """The name, the shots and the width of each. Qiskit puts the most significant byte first."""
    found = []
    for register in circuit.cregs:
        own = selected(packed, [circuit.find_bit(clbit).index for clbit in register], circuit.num_clbits)
        found.append((register.name, np.ascontiguousarray(own[..., ::-1]), len(register)))
    return found
