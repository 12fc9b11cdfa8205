"""`save_statevector` and `save_density_matrix` on the back end, which runs the circuit up to each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import IfElseOp, Store, SwitchCaseOp, WhileLoopOp
from qiskit.quantum_info import DensityMatrix, Statevector

from .._errors import CircuitError
from .._options import Precision
from .._program import Floats
from ._runner import Runner
from ._saves import check_label, is_save

_STATES = {"save_statevector": "single", "save_density_matrix": "average"}
"""Each with the kind that it has unless it is `pershot` or `conditional`."""


def without_saved_states(source: QuantumCircuit) -> QuantumCircuit:
    if not (places := _places(source)):
        return source
    rest = source.copy_empty_like()
    for place, item in enumerate(source.data):
        if place not in places:
            rest._append(item)
    return rest


def saved_states(
    runner: Runner, source: QuantumCircuit, sets: Floats, asks: Precision
) -> list[dict[str, Any]]:
    """By label, for each set of parameters."""
    found: list[dict[str, Any]] = [{} for _ in sets]
    for place in _places(source):
        op = source.data[place].operation
        qubits = [source.find_bit(qubit).index for qubit in source.data[place].qubits]
        check_label(op.label, found[0])
        start = _start(source, place)
        own = sets[:, [start.has_parameter(each) for each in source.parameters]] if sets.size else sets
        states: list[Any] = []
        for program, values, rows in runner.convert(start, for_shots=False).runs(own, asks):
            try:
                if op.name == "save_statevector":
                    kind, state = Statevector, _in_order(program.state(values), qubits)
                else:
                    kind, state = DensityMatrix, program.density_matrix(values, qubits)
            except CircuitError as refusal:
                raise CircuitError(f"cannot run `{op.name}`: {refusal}") from None
            states += (kind(np.array(each, np.complex128)) for each in (state if values else [state] * rows))
        for row, state in zip(found, states, strict=True):
            row[op.label] = state
    return found


def _in_order(states: NDArray[Any], qubits: list[int]) -> NDArray[Any]:
    """A transpiler that leaves out swaps permutes the instruction's qubits instead."""
    count = len(qubits)
    if states.shape[-1] != 1 << count:
        raise CircuitError("it must act on all qubits; `save_density_matrix` takes some")
    axes = [0, *(count - qubit for qubit in reversed(qubits))]
    return states.reshape(-1, *[2] * count).transpose(axes).reshape(states.shape)


def _places(source: QuantumCircuit) -> list[int]:
    if _STATES.keys().isdisjoint(source.count_ops()):
        return []
    return [
        place
        for place, item in enumerate(source.data)
        if item.name in _STATES and is_save(item.operation) and item.operation._subtype == _STATES[item.name]
    ]


def _start(source: QuantumCircuit, end: int) -> QuantumCircuit:
    start = QuantumCircuit(source.qubits, global_phase=source.global_phase)
    for item in source.data[:end]:
        if item.clbits or isinstance(item.operation, IfElseOp | SwitchCaseOp | WhileLoopOp):
            raise CircuitError(
                f"not supported: `{source.data[end].name}` after a measurement or a condition; "
                "save expectations or probabilities there"
            )
        if not (is_save(item.operation) or isinstance(item.operation, Store)):
            start._append(item)
    return start
