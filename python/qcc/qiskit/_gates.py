"""Qiskit's unitary operations as the steps of a blueprint."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    ControlledGate,
    ControlModifier,
    Delay,
    InverseModifier,
)
from qiskit.circuit.library import PauliEvolutionGate, UnitaryGate, get_standard_gate_name_mapping
from qiskit.quantum_info import Clifford, Operator, SparseObservable, SparsePauliOp

from .. import _blueprint
from .._blueprint import Controls, Step, Terms
from .._errors import CircuitError
from ._angles import Angles
from ._observables import to_terms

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


def gate_steps(
    op: Any, qubits: Sequence[int], angles: Angles, controls: Controls = (), inverse: bool = False
) -> list[Step]:
    if _is_standard(op):
        return [_blueprint.gate(GATES[op.name], map(angles, op.params), qubits, controls, inverse)]
    if isinstance(op, IDLE):
        return []
    if isinstance(op, UnitaryGate) and len(qubits) <= _WIDEST_MATRIX:
        return [_blueprint.unitary(op.to_matrix(), qubits, controls, inverse)]
    if (
        isinstance(op, PauliEvolutionGate)
        and (steps := _evolution(op, qubits, angles, controls, inverse)) is not None
    ):
        return steps
    if isinstance(op, AnnotatedOperation):
        return _annotated(op.base_op, op.modifiers, qubits, angles, controls, inverse)
    if _is_plainly_controlled(op):
        modifier = ControlModifier(op.num_ctrl_qubits, op.ctrl_state)
        return _annotated(op.base_gate, [modifier], qubits, angles, controls, inverse)
    definition = op.to_circuit() if isinstance(op, Clifford) else getattr(op, "definition", None)
    if definition is None:
        if not hasattr(op, "__array__"):
            raise CircuitError(f"not supported: `{op.name}`, which has neither a definition nor a matrix")
        return [_blueprint.unitary(op.to_matrix(), qubits, controls, inverse)]
    place = dict(zip(definition.qubits, qubits, strict=True))
    parts = [
        gate_steps(item.operation, [place[qubit] for qubit in item.qubits], angles, controls, inverse)
        for item in definition.data
    ]
    phase = phase_steps(definition, angles, controls, inverse)
    return [*phase, *(step for part in (reversed(parts) if inverse else parts) for step in part)]


def phase_steps(circuit: Any, angles: Angles, controls: Controls = (), inverse: bool = False) -> list[Step]:
    phase = angles(circuit.global_phase)
    return [_blueprint.gate("gphase", [phase], (), controls, inverse)] if phase else []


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


def _annotated(
    base: Any,
    modifiers: Sequence[Any],
    qubits: Sequence[int],
    angles: Angles,
    controls: Controls,
    inverse: bool,
) -> list[Step]:
    if not modifiers:
        return gate_steps(base, qubits, angles, controls, inverse)
    *inner, last = modifiers
    if isinstance(last, InverseModifier):
        return _annotated(base, inner, qubits, angles, controls, not inverse)
    if isinstance(last, ControlModifier):
        count = last.num_ctrl_qubits
        added = ((qubit, bool(last.ctrl_state >> place & 1)) for place, qubit in enumerate(qubits[:count]))
        return _annotated(base, inner, qubits[count:], angles, (*controls, *added), inverse)
    if float(last.power).is_integer():
        return _annotated(base, inner, qubits, angles, controls, inverse != (last.power < 0)) * abs(
            int(last.power)
        )
    if any(getattr(param, "parameters", None) for param in getattr(base, "params", ())):
        raise CircuitError(f"not supported: a fractional power of `{base.name}` with unbound parameters")
    return [
        _blueprint.unitary(
            Operator(AnnotatedOperation(base, list(modifiers))).data, qubits, controls, inverse
        )
    ]


def _evolution(
    op: Any, qubits: Sequence[int], angles: Angles, controls: Controls, inverse: bool
) -> list[Step] | None:
    """The exact evolution, as Qiskit's reference primitives compute it, if that is within reach."""
    summands = op.operator if isinstance(op.operator, list) else [op.operator]
    total = sum((SparseObservable(summand) for summand in summands), SparseObservable.zero(len(qubits)))
    terms = to_terms(total, projectors="")

    def rotations(terms: Terms) -> list[Step]:
        return [
            _blueprint.evolve(
                "".join(letter for _, letter in word),
                angles.scaled(2 * weight, op.time),
                [qubits[place] for place, _ in word],
                controls,
                inverse,
            )
            for weight, word in terms
        ]

    paulis = SparsePauliOp.from_sparse_observable(total)
    x, z = paulis.paulis.x.astype(np.float32), paulis.paulis.z.astype(np.float32)
    if not x.any() or not ((x @ z.T + z @ x.T) % 2).any():
        return rotations(terms)
    if len(qubits) > _WIDEST_MATRIX:
        warnings.warn(
            f"a PauliEvolutionGate on more than {_WIDEST_MATRIX} qubits whose terms do not commute "
            "runs as its synthesis, which approximates it",
            stacklevel=1,
        )
        return None
    energies, basis = np.linalg.eigh(paulis.to_matrix())
    diagonal = np.arange(len(energies))
    return [
        _blueprint.unitary(basis, qubits, inverse=True),
        *rotations(_blueprint.pauli_terms(diagonal, diagonal, energies, range(len(qubits)))),
        _blueprint.unitary(basis, qubits),
    ]
