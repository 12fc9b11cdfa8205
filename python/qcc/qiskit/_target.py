"""What the transpiler may leave in a circuit for the back end."""

import functools

from qiskit import circuit
from qiskit.circuit import library
from qiskit.transpiler import Target

from .._noise import ModelCopy

_NOT_GATES = ("measure", "reset", "delay")
_CONTROL_FLOW = {
    "if_else": circuit.IfElseOp,
    "switch_case": circuit.SwitchCaseOp,
    "while_loop": circuit.WhileLoopOp,
    "for_loop": circuit.ForLoopOp,
    "break_loop": circuit.BreakLoopOp,
    "continue_loop": circuit.ContinueLoopOp,
    "box": circuit.BoxOp,
}
_GATES_OF_ANY_WIDTH = {
    "unitary": library.UnitaryGate,
    "mcx": library.MCXGate,
    "mcphase": library.MCPhaseGate,
    "state_preparation": library.StatePreparation,
}
# These are known by their names, so that Aer need not be installed.
_AERS = (
    "kraus superop quantum_channel save_expval save_expval_var save_probabilities save_probabilities_dict "
    "save_amplitudes_sq save_statevector save_density_matrix"
).split()
_AERS_DEFAULT_BASIS = ("id", "rz", "sx", "cx")


@functools.lru_cache(maxsize=2)
def _basis_of(model: str) -> tuple[str, ...]:
    """That which Aer gives a model that it builds from these errors."""
    named = {name for error in ModelCopy(model).to_dict()["errors"] for name in error.get("operations", ())}
    return (*_AERS_DEFAULT_BASIS, *sorted(named))


def basis_of(model: ModelCopy | None) -> tuple[str, ...] | None:
    """The gates that a model can have errors for. Any other would run without noise."""
    return None if model is None else model.basis_gates or _basis_of(model.text)


def simulator_target(basis: tuple[str, ...] | None) -> Target:
    """Of any width, with all qubits coupled."""
    target = Target(description="qcc", num_qubits=None)
    for name, operation in library.get_standard_gate_name_mapping().items():
        if basis is None or name in basis or name in _NOT_GATES:
            target.add_instruction(operation, name=name)
    classes = {name: kind for name, kind in _GATES_OF_ANY_WIDTH.items() if basis is None or name in basis}
    classes |= _CONTROL_FLOW | {"initialize": library.Initialize} | dict.fromkeys(_AERS, circuit.Instruction)
    for name, kind in classes.items():
        target.add_instruction(kind, name=name)
    return target
