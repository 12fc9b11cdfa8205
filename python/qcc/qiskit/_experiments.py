"""Runs the circuits of the back end, and gives their results the form that Aer's have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.result.models import ExperimentResult, ExperimentResultData

from .._errors import CircuitError
from ._batches import Request, batches
from ._runner import Run, Runner, report
from ._saves import by_label, check_label
from ._shots import Packed, draw, saved_outputs
from ._states import saved_states, without_saved_states


def experiments(
    runner: Runner, requests: Sequence[Request], shots: int, memory: bool, seeds: Mapping[Request, int]
) -> dict[Request, list[ExperimentResult]]:
    """Of requests for one circuit, with an experiment for each set of parameters."""
    circuit = requests[0].circuit
    converted = runner.convert(without_saved_states(circuit), for_shots=True)
    found: dict[Request, list[ExperimentResult]] = {request: [] for request in requests}
    for batch in batches(request for request in requests if len(request.sets)):
        first = batch.first
        rows: list[tuple[dict[str, Any], dict[str, Any]]] = []
        states = saved_states(runner, circuit, batch.sets, first.asks)
        for run in converted.runs(batch.sets, first.asks):
            # A run takes at most a seed for each of its rows.
            seed = seeds[first] + len(rows)
            saved = saved_outputs(runner, run, seed) if converted.saves else np.empty((run.rows, 0))
            drawn = _shots(run, shots, memory, seed) if circuit.num_clbits else [{}] * run.rows
            metadata = report(run.program)
            for outputs, data in zip(saved, drawn, strict=True):
                rows.append((_joined(by_label(converted.saves, outputs), states[len(rows)], data), metadata))
        for request, own, _ in batch.members:
            found[request] = [_experiment(circuit, shots, *row) for row in rows[own]]
    return found


def _joined(snapshots: dict[str, Any], states: dict[str, Any], shots: dict[str, Any]) -> dict[str, Any]:
    for label in states:
        check_label(label, snapshots)
    saved = snapshots | states
    for label in saved.keys() & {"counts", "memory"}:
        raise CircuitError(
            f"a result keeps its shots under {label!r}: give the save instruction another label"
        )
    return saved | shots


def _shots(run: Run, shots: int, memory: bool, seed: int) -> list[dict[str, Any]]:
    """Without `memory` no list of shots is made, so there may be a billion of them."""
    program, values, rows = run
    if not values and rows > 1:
        return [_shots(run._replace(rows=1), shots, memory, seed + row)[0] for row in range(rows)]
    if memory:
        lists = map(_hexadecimal, draw(run, shots, seed))
        return [{"counts": dict(Counter(each)), "memory": each} for each in lists]
    found = program.sample(values, shots, seed)
    return [
        {"counts": {hex(int(bits, 2)): count for bits, count in counts.items()}}
        for counts in (found if values else [found])
    ]


def _hexadecimal(packed: Packed) -> list[str]:
    whole = np.ascontiguousarray(packed).view(f"V{packed.shape[-1]}").ravel().tolist()
    texts = {each: hex(int.from_bytes(each, "little")) for each in set(whole)}
    return list(map(texts.__getitem__, whole))


def _experiment(
    circuit: QuantumCircuit, shots: int, data: dict[str, Any], metadata: dict[str, Any]
) -> ExperimentResult:
    header = {
        "name": circuit.name,
        "n_qubits": circuit.num_qubits,
        "memory_slots": circuit.num_clbits,
        "qreg_sizes": [[register.name, len(register)] for register in circuit.qregs],
        "creg_sizes": [[register.name, len(register)] for register in circuit.cregs],
        "metadata": circuit.metadata,
    }
    if [clbit for register in circuit.cregs for clbit in register] != circuit.clbits:
        # Qiskit would cut the bit strings at the wrong places.
        del header["creg_sizes"]
    results = ExperimentResultData(**data)
    return ExperimentResult(shots, True, results, status="DONE", header=header, metadata=dict(metadata))
