"""Qiskit's unitary operations as the gates of a circuit."""

import cmath
import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    ControlledGate,
    ControlModifier,
    Delay,
    Gate,
    Instruction,
    InverseModifier,
    Reset,
)
from qiskit.circuit.library import (
    HamiltonianGate,
    Initialize,
    PauliEvolutionGate,
    PermutationGate,
    UnitaryGate,
    WeightedSumGate,
    get_standard_gate_name_mapping,
)
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford, Operator, SparseObservable

from .._circuit import Block, Circuit
from .._errors import CircuitError
from .._native import call
from ._angles import Angles, is_unbound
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
_REVERSED = "_reverse"
"""What `reverse_ops` adds to the name of a gate whose definition it reverses, leaving the rest as it was."""


@dataclass(frozen=True)
class GateWriter:
    circuit: Circuit
    angles: Angles
    unrolls: bool = False
    """Whether definitions overrule matrices, as they did when Qiskit made a controlled gate of this one."""
    names: bool = False
    """Whether a noise model will match the operations."""

    def add(self, op: Any, qubits: Sequence[int]) -> None:
        if not self.names or isinstance(op, IDLE):
            self._spell(op, qubits)
        elif _has_open_controls(op) and not op.label:
            # Aer runs it between X gates, and each of those has its error.
            opened = [
                qubit
                for place, qubit in enumerate(qubits[: op.num_ctrl_qubits])
                if not op.ctrl_state >> place & 1
            ]
            closed = op.to_mutable()
            closed.ctrl_state = None
            self.circuit.x(opened)
            self.add(closed, qubits)
            self.circuit.x(opened)
        else:
            with self.named(op, qubits):
                self._spell(op, qubits)

    def named(self, op: Any, qubits: Sequence[int], whole: bool = False) -> Block:
        """Marks one operation for a noise model. The parts of a user's own may take errors in its place."""
        if not self.names:
            return contextlib.nullcontext()
        is_own = package_of(op) != "qiskit" or type(op) in (Gate, Instruction)
        # Aer heeds the label of a gate only.
        label = None if isinstance(op, Reset | Initialize) else getattr(op, "label", None)
        return self.circuit._named(label or op.name, qubits, whole or not is_own)

    def _spell(self, op: Any, qubits: Sequence[int]) -> None:
        circuit, angles = self.circuit, self.angles
        if _is_standard(op):
            circuit.gate(GATES[op.name], list(map(angles, op.params)), qubits)
        elif isinstance(op, UnitaryGate) and len(qubits) <= _WIDEST_MATRIX:
            _add_unitary(circuit, op.to_matrix(), qubits)
        elif isinstance(op, PauliEvolutionGate) and not self.unrolls:
            self._add_evolution(op, qubits)
        elif isinstance(op, HamiltonianGate) and is_unbound(op):
            generator, time = op.params
            circuit.evolve(call("*", 2.0, angles(time)), generator, qubits)
        elif op.name == "pauli_product_rotation" and package_of(op) == "qiskit":
            circuit.evolve(angles(op.params[0]), op.pauli(), qubits)
        elif isinstance(op, PermutationGate):
            _add_permutation(circuit, op.pattern, qubits)
        elif isinstance(op, WeightedSumGate):
            _add_weighted_sum(circuit, op.params, qubits)
        elif isinstance(op, AnnotatedOperation):
            self._add_modified(op.base_op, op.modifiers, qubits)
        elif _is_plainly_controlled(op):
            control = ControlModifier(op.num_ctrl_qubits, op.ctrl_state)
            replace(self, unrolls=True)._add_modified(op.base_gate, [control], qubits)
        elif not isinstance(op, IDLE):
            self._add_definition(op, qubits)

    def add_phase(self, source: Any) -> None:
        if phase := self.angles(source.global_phase):
            self.circuit.gate("gphase", [phase], ())

    def _add_definition(self, op: Any, qubits: Sequence[int]) -> None:
        if (not self.unrolls and _matrix_overrules(op)) or (definition := definition_of(op)) is None:
            with self.named(op, qubits, whole=True):
                _add_matrix(self.circuit, op, qubits)
            return
        place = dict(zip(definition.qubits, qubits, strict=True))
        self.add_phase(definition)
        for item in definition.data:
            self.add(item.operation, [place[qubit] for qubit in item.qubits])

    def _add_modified(self, base: Any, modifiers: Sequence[Any], qubits: Sequence[int]) -> None:
        if not modifiers:
            self.add(base, qubits)
            return
        *inner, last = modifiers
        if isinstance(last, InverseModifier):
            block = self.circuit.inverse()
        elif isinstance(last, ControlModifier):
            count = last.num_ctrl_qubits
            block = self.circuit.control(
                qubits[:count], [last.ctrl_state >> place & 1 for place in range(count)]
            )
            qubits = qubits[count:]
        elif last.power % 1 and (matrix := _qiskits_matrix(base, modifiers)) is not None:
            # So that an eigenvalue on the branch cut falls on Qiskit's side of it.
            _add_unitary(self.circuit, matrix, qubits)
            return
        else:
            block = self.circuit.power(float(last.power))
        with block:
            self._add_modified(base, inner, qubits)

    def _add_evolution(self, op: Any, qubits: Sequence[int]) -> None:
        """The exact evolution, as Qiskit's reference primitives compute it."""
        summands = op.operator if isinstance(op.operator, list) else [op.operator]
        total = sum((SparseObservable(summand) for summand in summands), SparseObservable.zero(len(qubits)))
        self.circuit.evolve(call("*", 2.0, self.angles(op.time)), to_observable(total, qubits))


def _add_matrix(circuit: Circuit, op: Any, qubits: Sequence[int]) -> None:
    if not _has_matrix(op):
        raise CircuitError(f"not supported: `{op.name}`, which has neither a definition nor a matrix")
    if is_unbound(op):
        raise _needs_numbers(op)
    if len(qubits) > _WIDEST_MATRIX:
        raise CircuitError(f"not supported: `{op.name}`, a matrix on more than {_WIDEST_MATRIX} qubits")
    _add_unitary(circuit, op.to_matrix(), qubits)


def _add_unitary(circuit: Circuit, matrix: Any, qubits: Sequence[int]) -> None:
    if qubits:
        circuit.unitary(matrix, qubits)
    else:
        circuit.gate("gphase", [cmath.phase(matrix.item())], ())


def _add_permutation(circuit: Circuit, pattern: Sequence[int], qubits: Sequence[int]) -> None:
    """Qubit `pattern[k]` moves to place k."""
    sources = list(pattern)
    if sorted(sources) != list(range(len(qubits))):
        raise CircuitError(f"the pattern {pattern} is not a permutation")
    for start in range(len(sources)):
        place = start
        while (source := sources[place]) != start:
            circuit.gate("swap", (), (qubits[place], qubits[source]))
            sources[place], place = place, source
        sources[place] = place


def _add_weighted_sum(circuit: Circuit, weights: Sequence[float], qubits: Sequence[int]) -> None:
    """Qiskit has only a synthesis that needs ancillas. Here each bit of a weight increments the sum."""
    if any(weight % 1 for weight in weights):
        raise CircuitError(f"a WeightedSumGate takes whole numbers, not the weights {weights}")
    total = list(qubits[len(weights) :])
    for weight, qubit in zip(weights, qubits, strict=False):
        for low in (place for place in range(len(total)) if int(weight) >> place & 1):
            for high in reversed(range(low, len(total))):
                with circuit.control([qubit, *total[low:high]]):
                    circuit.x(total[high])


def definition_of(op: Any) -> Any:
    if isinstance(op, Clifford):
        return op.to_circuit()
    try:
        return getattr(op, "definition", None)
    except Exception as error:  # Each class has its own way to fail on a parameter.
        if is_unbound(op):
            raise _needs_numbers(op) from error
        raise


def package_of(op: Any) -> str:
    return str(getattr(op, "base_class", type(op)).__module__).partition(".")[0]


def _needs_numbers(op: Any) -> CircuitError:
    return CircuitError(
        f"not supported: `{op.name}` with unbound parameters, because Qiskit defines it only for numbers; "
        "assign them first, or run the circuit with `qcc.qiskit.Estimator` or `Sampler`"
    )


def _is_standard(op: Any) -> bool:
    return op.name in GATES and getattr(op, "base_class", None) is _STANDARD[op.name].base_class


def _has_open_controls(op: Any) -> bool:
    """Only for the gates of Qiskit's library: Aer does not know the other controlled gates."""
    if not isinstance(op, ControlledGate) or type(op) is ControlledGate or package_of(op) != "qiskit":
        return False
    return bool(op.ctrl_state != 2**op.num_ctrl_qubits - 1) and _REVERSED not in op.name


def _qiskits_matrix(base: Any, modifiers: Sequence[Any]) -> Any:
    op = AnnotatedOperation(base, list(modifiers))
    if is_unbound(base) or op.num_qubits > _WIDEST_MATRIX:
        return None
    try:
        return Operator(op).data
    except (QiskitError, AttributeError):  # Its two ways to say that it cannot simulate the gate.
        return None


def _has_matrix(op: Any) -> bool:
    return hasattr(op, "__array__") or getattr(type(op), "to_matrix", Gate.to_matrix) is not Gate.to_matrix


def _matrix_overrules(op: Any) -> bool:
    """Qiskit simulates the matrix of a gate that also has a definition. Only its own are known to agree."""
    may_differ = package_of(op) != "qiskit" or _REVERSED in op.name
    return may_differ and _has_matrix(op) and op.num_qubits <= _WIDEST_MATRIX and not is_unbound(op)


def _is_plainly_controlled(op: Any) -> bool:
    """Whether the base gate and the controls say everything.

    Not so with ancillas or several targets, nor `cu`, whose fourth angle its base gate lacks. Assigning
    parameters leaves the base gate's definition stale, so a base with parameters must not need that.
    """
    if not isinstance(op, ControlledGate) or (base := op.base_gate) is None:
        return False
    if op.num_qubits != op.num_ctrl_qubits + base.num_qubits or not _is_made_from_base(op):
        return False
    if _is_standard(base):
        return len(op.params) == len(_STANDARD[base.name].params)
    return isinstance(base, UnitaryGate) or not op.params


def _is_made_from_base(op: Any) -> bool:
    """Whether the definition is still the one that `control` made, which names it after its argument.

    The base gate stays as it was when a definition is reversed or replaced, and a further control copies it.
    """
    if type(op) is not ControlledGate:
        return package_of(op) == "qiskit" and _REVERSED not in op.name
    if op._definition is None or op._name == "c-unitary":
        return True
    name = re.escape(op.base_gate.name)
    return op._name.endswith(op.base_gate.name) and bool(re.fullmatch(f"c_(c-?)?{name}", op._definition.name))
