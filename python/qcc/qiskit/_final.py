"""The measurements that end a Qiskit circuit."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from qiskit.circuit import Barrier, Delay, IfElseOp, Measure, Store, SwitchCaseOp, WhileLoopOp
from qiskit.circuit.classical import expr
from qiskit.circuit.controlflow import node_resources


class Final(NamedTuple):
    """A measurement whose bit nothing reads, and whose qubit nothing uses. Places are in a circuit's data."""

    place: int
    delays: list[int]
    """The places of those that follow it on its qubit."""


def final_measurements(source: Any, repeated: bool = False) -> list[Final]:
    """With `repeated`, another final measurement may follow one on its qubit or its bit."""
    found = []
    used: set[Any] = set()
    waiting: dict[Any, list[int]] = {}
    for index, item in reversed(list(enumerate(source.data))):
        bits = (*item.qubits, *item.clbits)
        if item.is_standard_gate():
            used.update(bits)
        elif isinstance(op := item.operation, Delay):
            waiting.setdefault(bits[0], []).append(index)
        elif isinstance(op, Measure) and used.isdisjoint(bits):
            found.append(Final(index, waiting.pop(bits[0], [])))
            used.update(() if repeated else bits)
        elif not isinstance(op, Barrier):
            used.update(bits, _classical_operands(op))
    return found


def delays_after_final_measurements(source: Any, repeated: bool) -> set[int]:
    """Their noise changes no result, but it would make those measurements earlier ones."""
    if not {"delay", "measure"} <= source.count_ops().keys():
        return set()
    return {place for final in final_measurements(source, repeated) for place in final.delays}


def stored_bits(source: Any) -> set[Any]:
    """The clbits that a measurement or a store may change."""
    found: set[Any] = set()
    for item in source.data:
        if item.is_standard_gate():
            continue
        found.update(item.clbits)
        if isinstance(op := item.operation, Store):
            found.update(_clbits(op.lvalue))
        for block in getattr(op, "blocks", ()):
            found |= stored_bits(block)
    return found


def _classical_operands(op: Any) -> Sequence[Any]:
    """An instruction need not list these among its operands."""
    if isinstance(op, IfElseOp | WhileLoopOp):
        return _clbits(op.condition[0] if isinstance(op.condition, tuple) else op.condition)
    if isinstance(op, SwitchCaseOp):
        return _clbits(op.target)
    if isinstance(op, Store):
        return (*_clbits(op.rvalue), *_clbits(op.lvalue))
    return ()


def _clbits(subject: Any) -> Sequence[Any]:
    resources = node_resources(expr.lift(subject))
    return (*resources.clbits, *(clbit for register in resources.cregs for clbit in register))
