"""A Qiskit circuit as a blueprint: its registers, measurements and control flow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import (
    CASE_DEFAULT,
    BreakLoopOp,
    ContinueLoopOp,
    ControlFlowOp,
    Gate,
    Measure,
    ParameterVectorElement,
    Reset,
    Store,
)
from qiskit.circuit.library import Initialize, StatePreparation

from .. import _blueprint
from .._blueprint import Angle, Blueprint, Classical, Step, any_of, bits, combine, constant
from .._errors import CircuitError
from ._angles import Angles
from ._classical import Storage, location, to_classical, width
from ._gates import GATES, IDLE, gate_steps, phase_steps

ALL_PARAMETERS = "parameters"
"""The one value of a flat blueprint: the circuit's parameters in their own order."""

_JUMPS = (BreakLoopOp, ContinueLoopOp)


def to_blueprint(circuit: QuantumCircuit, flat: bool = False) -> Blueprint:
    """A parameter vector becomes an array and a parameter a scalar, unless `flat` asks for one value and one
    register that holds every clbit."""
    values: dict[str, tuple[int, ...]] = {}
    places: dict[Any, Angle] = {}
    for number, parameter in enumerate(circuit.parameters):
        if flat:
            name, shape, index = ALL_PARAMETERS, (circuit.num_parameters,), number
        elif isinstance(parameter, ParameterVectorElement):
            name, shape, index = parameter.vector.name, (len(parameter.vector),), parameter.index
        else:
            name, shape, index = parameter.name, (), 0  # type: ignore[assignment]
        if values.setdefault(name, shape) != shape:
            raise CircuitError(f"two parameters or parameter vectors are named `{name}`")
        places[parameter] = (list(values).index(name), index)
    if circuit.num_input_vars:
        raise CircuitError("not supported: classical input variables")

    registers = [(register.name, len(register)) for register in circuit.cregs if len(register)]
    if flat or [clbit for register in circuit.cregs for clbit in register] != circuit.clbits:
        registers = [("c", circuit.num_clbits)] if circuit.num_clbits else []
    walker = _Walker(Angles(places), circuit.num_clbits)
    storage = {clbit: [number] for number, clbit in enumerate(circuit.clbits)}
    steps = walker.block(circuit, range(circuit.num_qubits), storage, None)
    qubits = max(circuit.num_qubits, 1)
    if flat and registers and not walker.measures:
        # A circuit that measures nothing would have its qubits sampled instead of its register.
        steps.append(("measure", qubits, walker.hidden(1)[0]))
        qubits += 1
    nodes, hidden = walker.angles.nodes.frozen(), walker.bits - circuit.num_clbits
    return Blueprint(qubits, tuple(values.items()), nodes, tuple(steps), (), tuple(registers), hidden)


class _Loop(NamedTuple):
    """Hidden bits that carry out `break` and `continue`."""

    skipping: int
    broken: int


class _Walker:
    def __init__(self, angles: Angles, clbits: int) -> None:
        self.angles = angles
        self.bits = clbits
        self.measures = False
        self._touched: set[int] = set()
        self._depth = 0

    def hidden(self, count: int) -> list[int]:
        self.bits += count
        return list(range(self.bits - count, self.bits))

    def block(
        self, circuit: QuantumCircuit, qubits: Sequence[int], storage: Storage, loop: _Loop | None
    ) -> list[Step]:
        place = dict(zip(circuit.qubits, qubits, strict=True))
        storage = {**storage, **{var: self.hidden(width(var.type)) for var in circuit.iter_declared_vars()}}
        # What follows a possible jump starts a new part, which runs only if none was taken.
        parts = [phase_steps(circuit, self.angles)]
        for item in circuit.data:
            targets = [place[qubit] for qubit in item.qubits]
            if item.name in GATES and item.is_standard_gate():
                parts[-1].append(_blueprint.gate(GATES[item.name], map(self.angles, item.params), targets))
                self._touched.update(targets)
            elif not isinstance(op := item.operation, IDLE):
                parts[-1] += self._operation(op, targets, item.clbits, storage, loop)
                if _may_jump(op):
                    parts.append([])
                if not isinstance(op, Reset):
                    self._touched.update(targets)
        return [*parts[0], *(_unless(loop.skipping, part) for part in parts[1:] if loop)]

    def _operation(
        self, op: Any, qubits: list[int], clbits: Sequence[Any], storage: Storage, loop: _Loop | None
    ) -> list[Step]:
        is_fresh = self._touched.isdisjoint(qubits) and not self._depth
        if isinstance(op, Measure):
            self.measures = True
            return [("measure", qubits[0], storage[clbits[0]][0])]
        if isinstance(op, Reset):
            return [] if is_fresh else [("reset", qubits[0])]
        if isinstance(op, Store):
            return [("assign", tuple(location(op.lvalue, storage)), to_classical(op.rvalue, storage))]
        if isinstance(op, _JUMPS):
            if loop is None:
                raise CircuitError(f"`{op.name}` stands outside any loop")
            return [("assign", tuple(loop), constant(0b11 if op.name == "break_loop" else 0b01))]
        if isinstance(op, ControlFlowOp):
            self._depth += 1
            steps = self._control_flow(op, qubits, clbits, storage, loop)
            self._depth -= 1
            return steps
        if is_fresh and (amplitudes := _amplitudes(op)) is not None:
            return [("prepare", *_blueprint.complex_parts(amplitudes), tuple(qubits))]
        if not isinstance(op, Gate) and getattr(op, "definition", None) is not None:
            return self._inner(op.definition, qubits, clbits, storage, None)
        return gate_steps(op, qubits, self.angles)

    def _inner(
        self,
        circuit: QuantumCircuit,
        qubits: list[int],
        clbits: Sequence[Any],
        storage: Storage,
        loop: _Loop | None,
    ) -> list[Step]:
        renamed = {inner: storage[outer] for inner, outer in zip(circuit.clbits, clbits, strict=True)}
        return self.block(circuit, qubits, {**storage, **renamed}, loop)

    def _control_flow(
        self, op: Any, qubits: list[int], clbits: Sequence[Any], storage: Storage, loop: _Loop | None
    ) -> list[Step]:
        def body(circuit: QuantumCircuit | None, loop: _Loop | None = loop) -> tuple[Step, ...]:
            return () if circuit is None else tuple(self._inner(circuit, qubits, clbits, storage, loop))

        if op.name == "box":
            return list(body(op.blocks[0]))
        if op.name == "if_else":
            return [("if", to_classical(op.condition, storage), *map(body, op.params))]
        if op.name == "switch_case":
            return self._switch(
                op.target, [(values, body(block)) for values, block in op.cases_specifier()], storage
            )

        own = _Loop(*self.hidden(2)) if any(_may_jump(item.operation) for item in op.blocks[0].data) else None
        start = [("assign", tuple(own), constant(0))] if own else []
        if op.name == "while_loop":
            condition = to_classical(op.condition, storage)
            if own:
                condition = combine("&&", combine("==", bits([own.broken]), constant(0)), condition)
            return [*start, ("while", condition, (*start, *body(op.blocks[0], own)))]
        indices, parameter, block = op.params
        steps: list[Step] = list(start)
        for index in indices:
            self.angles.places[parameter] = float(index)
            steps += [_unless(own.broken, [*start, *body(block, own)])] if own else body(block, None)
        return steps

    def _switch(
        self, subject: Any, cases: Sequence[tuple[Any, tuple[Step, ...]]], storage: Storage
    ) -> list[Step]:
        """One `if` for each case, on a copy of the target: a case may change the original."""
        target = self.hidden(
            width(subject.type) if hasattr(subject, "type") else len(location(subject, storage))
        )
        steps: list[Step] = [("assign", tuple(target), to_classical(subject, storage))]
        earlier: list[Classical] = []
        for values, body in cases:
            if CASE_DEFAULT in values:
                steps.append(("if", any_of(earlier), (), body))
            else:
                matches = [combine("==", bits(target), constant(value)) for value in values]
                steps.append(("if", any_of(matches), body, ()))
                earlier += matches
        return steps


def _unless(bit: int, steps: Sequence[Step]) -> Step:
    return ("if", bits([bit]), (), tuple(steps))


def _may_jump(op: Any) -> bool:
    if isinstance(op, ControlFlowOp) and op.name in ("if_else", "switch_case", "box"):
        return any(_may_jump(item.operation) for block in op.blocks for item in block.data)
    return isinstance(op, _JUMPS)


def _amplitudes(op: Any) -> Any:
    """The state that an operation prepares from zeros, if it lists the amplitudes."""
    if not isinstance(op, Initialize | StatePreparation) or op.name == "state_preparation_dg":
        return None
    is_listed = len(op.params) == 2**op.num_qubits and not isinstance(op.params[0], str)
    return np.array(op.params, dtype=np.complex128) if is_listed else None
