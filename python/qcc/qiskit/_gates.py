"""Qiskit's unitary operations as the gates of a circuit."""

import warnings
from collections.abc import Sequence
from typing import Any

from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    ControlledGate,
    ControlModifier,
    Delay,
    InverseModifier,
)
from qiskit.circuit.library import PauliEvolutionGate, UnitaryGate, get_standard_gate_name_mapping
from qiskit.quantum_info import Clifford, Operator, SparseObservable

from .._circuit import Circuit
from .._errors import CircuitError
from .._native import call
from ._angles import Angles
from ._observables import to_observable

_SAME_NAME = (
    "id x y z h s sdg t tdg sx sxdg rx ry rz p u u1 u2 u3 cx cy cz ch csx crx cry crz cp cu cu1 cu3 "
    "swap iswap rxx ryy rzz ccx cswap rccx"
)
GATES = {name: name for name in _SAME_NAME.split()} | {
    "c3sx": "c3sqrtx",
    "rcccx": "rc3x",
    "global_phase": "gphase",
}
"""By Qiskit's name. Users' own gates may have these names too, so the class has to match as well."""

IDLE = (Barrier, Delay)
_STANDARD = get_standard_gate_name_mapping()
_WIDEST_MATRIX = 10


def add_gate(circuit: Circuit, op: Any, qubits: Sequence[int], angles: Angles) -> None:
    if _is_standard(op):
        circuit.gate(GATES[op.name], list(map(angles, op.params)), qubits)
    elif isinstance(op, UnitaryGate) and len(qubits) <= _WIDEST_MATRIX:
        circuit.unitary(op.to_matrix(), qubits)
    elif isinstance(op, PauliEvolutionGate):
        _add_evolution(circuit, op, qubits, angles)
    elif isinstance(op, AnnotatedOperation):
        _add_modified(circuit, op.base_op, op.modifiers, qubits, angles)
    elif _is_plainly_controlled(op):
        _add_modified(
            circuit, op.base_gate, [ControlModifier(op.num_ctrl_qubits, op.ctrl_state)], qubits, angles
        )
    elif not isinstance(op, IDLE):
        _add_definition(circuit, op, qubits, angles)


def add_phase(circuit: Circuit, source: Any, angles: Angles) -> None:
    if phase := angles(source.global_phase):
        circuit.gate("gphase", [phase], ())


def _add_definition(circuit: Circuit, op: Any, qubits: Sequence[int], angles: Angles) -> None:
    definition = op.to_circuit() if isinstance(op, Clifford) else getattr(op, "definition", None)
    if definition is None:
        if not hasattr(op, "__array__"):
            raise CircuitError(f"not supported: `{op.name}`, which has neither a definition nor a matrix")
        circuit.unitary(op.to_matrix(), qubits)
        return
    place = dict(zip(definition.qubits, qubits, strict=True))
    add_phase(circuit, definition, angles)
    for item in definition.data:
        add_gate(circuit, item.operation, [place[qubit] for qubit in item.qubits], angles)


def _is_standard(op: Any) -> bool:
    return op.name in GATES and getattr(op, "base_class", None) is _STANDARD[op.name].base_class


def _is_plainly_controlled(op: Any) -> bool:
    """Whether the base gate and the controls say everything.

    Not so with ancillas or several targets, nor `cu`, whose fourth angle its base gate lacks. Assigning
    parameters leaves the base gate's definition stale, so a base with parameters must not need that.
    """
    if not isinstance(op, ControlledGate) or op.num_qubits != op.num_ctrl_qubits + op.base_gate.num_qubits:
        return False
    base = op.base_gate
    if _is_standard(base):
        return len(op.params) == len(_STANDARD[base.name].params)
    if isinstance(base, PauliEvolutionGate):
        return bool(base.num_qubits <= _WIDEST_MATRIX)
    return isinstance(base, UnitaryGate) or not op.params


def _add_modified(
    circuit: Circuit, base: Any, modifiers: Sequence[Any], qubits: Sequence[int], angles: Angles
) -> None:
    if not modifiers:
        add_gate(circuit, base, qubits, angles)
        return
    *inner, last = modifiers
    if isinstance(last, InverseModifier):
        block = circuit.inverse()
    elif isinstance(last, ControlModifier):
        count = last.num_ctrl_qubits
        block = circuit.control(qubits[:count], [last.ctrl_state >> place & 1 for place in range(count)])
        qubits = qubits[count:]
    elif float(last.power).is_integer():
        block = circuit.power(float(last.power))
    elif any(getattr(param, "parameters", None) for param in getattr(base, "params", ())):
        raise CircuitError(f"not supported: a fractional power of `{base.name}` with unbound parameters")
    else:
        # Qiskit's own matrix, so that an eigenvalue on the branch cut falls on Qiskit's side of it.
        circuit.unitary(Operator(AnnotatedOperation(base, list(modifiers))).data, qubits)
        return
    with block:
        _add_modified(circuit, base, inner, qubits, angles)


def _add_evolution(circuit: Circuit, op: Any, qubits: Sequence[int], angles: Angles) -> None:
    """The exact evolution, as Qiskit's reference primitives compute it, if that is within reach."""
    summands = op.operator if isinstance(op.operator, list) else [op.operator]
    total = sum((SparseObservable(summand) for summand in summands), SparseObservable.zero(len(qubits)))
    angle, generator = call("*", 2.0, angles(op.time)), to_observable(total, qubits)
    try:
        circuit.evolve(angle, generator)
    except CircuitError:
        if len(qubits) <= _WIDEST_MATRIX:
            raise
        warnings.warn(
            f"a PauliEvolutionGate on more than {_WIDEST_MATRIX} qubits whose terms do not commute "
            "runs as its synthesis, which approximates it",
            stacklevel=1,
        )
        _add_definition(circuit, op, qubits, angles)
