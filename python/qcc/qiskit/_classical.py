"""Qiskit's classical expressions and conditions as those of a circuit."""

from collections.abc import Mapping
from typing import Any

from qiskit.circuit import ClassicalRegister, Clbit
from qiskit.circuit.classical import expr, types

from .._bits import Bits, Integer, integer
from .._circuit import Circuit
from .._errors import CircuitError

_OPERATORS = {
    "BIT_AND": "&",
    "BIT_OR": "|",
    "BIT_XOR": "^",
    "LOGIC_AND": "&&",
    "LOGIC_OR": "||",
    "EQUAL": "==",
    "NOT_EQUAL": "!=",
    "LESS": "<",
    "LESS_EQUAL": "<=",
    "GREATER": ">",
    "GREATER_EQUAL": ">=",
    "SHIFT_LEFT": "<<",
    "SHIFT_RIGHT": ">>",
    "ADD": "+",
    "SUB": "-",
    "MUL": "*",
    "DIV": "/",
}
_OVERFLOWING = ("<<", "+", "-", "*")
_ASSOCIATIVE = ("&", "|", "^", "&&", "||", "+", "*")

Storage = Mapping[Any, Bits]
"""The bits of each clbit and variable in scope."""


def width(kind: Any) -> int:
    if kind.kind not in (types.Bool, types.Uint):
        raise CircuitError(f"not supported: classical values of the type {kind}")
    return int(getattr(kind, "width", 1))


def location(target: Any, storage: Storage) -> Bits:
    """The bits that a clbit, a register, a variable or one bit of them names."""
    if isinstance(target, expr.Index):
        bits, index = location(target.target, storage), int(target.index.value)
        if index >= len(bits):
            raise CircuitError(f"the index {index} is out of range for {len(bits)} bits")
        return bits[index]
    if isinstance(target, expr.Var) and not target.standalone:
        target = target.var
    if isinstance(target, ClassicalRegister):
        return Bits([location(clbit, storage).numbers[0] for clbit in target])
    if target not in storage:
        raise CircuitError(f"an instruction uses {target}, which is not in its scope")
    return storage[target]


def store(circuit: Circuit, target: Any, value: Any, storage: Storage) -> None:
    stored = to_integer(value, storage)
    if isinstance(target, expr.Index) and not isinstance(target.index, expr.Value):
        whole, index = location(target.target, storage), to_integer(target.index, storage)
        circuit.assign(whole, whole ^ ((whole >> index ^ stored) & 1) << index)
    else:
        circuit.assign(location(target, storage), stored)


def to_integer(node: Any, storage: Storage) -> Integer:
    """Also takes a clbit, a register, or one of them paired with the value that it must have."""
    if isinstance(node, tuple):
        return to_integer(node[0], storage).apply("==", node[1])
    if isinstance(node, Clbit | ClassicalRegister | expr.Var):
        return location(node, storage)
    mask = (1 << width(node.type)) - 1
    if isinstance(node, expr.Value):
        return integer(node.value)
    if isinstance(node, expr.Index):
        return to_integer(node.target, storage) >> to_integer(node.index, storage) & mask
    if isinstance(node, expr.Binary):
        operator = _OPERATORS[node.op.name]
        operands = _chain(node) if operator in _ASSOCIATIVE else [node.left, node.right]
        return _balanced(operator, [to_integer(each, storage) for each in operands], mask)
    operand = to_integer(node.operand, storage)
    if isinstance(node, expr.Cast):
        return operand.apply("!=", 0) if node.type.kind is types.Bool else operand & mask
    if node.op.name == "NEGATE":
        return -operand & mask
    # Qiskit has cast the operand of a logical NOT to one bit.
    return operand ^ mask


def _chain(root: Any) -> list[Any]:
    """The operands that repeats of the root's operator join, in order."""
    operands, pending = [], [root]
    while pending:
        node = pending.pop()
        if isinstance(node, expr.Binary) and node.op == root.op and node.type == root.type:
            pending += [node.right, node.left]
        else:
            operands.append(node)
    return operands


def _balanced(operator: str, operands: list[Integer], mask: int) -> Integer:
    """A shallow tree: an integer cannot nest as deeply as the parity of a large register would."""
    if len(operands) == 1:
        return operands[0]
    middle = len(operands) // 2
    left, right = (_balanced(operator, half, mask) for half in (operands[:middle], operands[middle:]))
    value = left.apply(operator, right)
    return value & mask if operator in _OVERFLOWING else value
