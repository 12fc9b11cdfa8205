"""Qiskit's classical expressions and conditions as those of a blueprint."""

from collections.abc import Mapping
from typing import Any

from qiskit.circuit import ClassicalRegister, Clbit
from qiskit.circuit.classical import expr, types

from .._blueprint import Classical, bits, combine, constant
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

Storage = Mapping[Any, list[int]]
"""The bits of each clbit and variable in scope."""


def width(kind: Any) -> int:
    if kind.kind not in (types.Bool, types.Uint):
        raise CircuitError(f"not supported: classical values of the type {kind}")
    return int(getattr(kind, "width", 1))


def location(target: Any, storage: Storage) -> list[int]:
    """The bits that a clbit, a register, a variable or one bit of them names."""
    if isinstance(target, expr.Index):
        if not isinstance(target.index, expr.Value):
            raise CircuitError("not supported: storing at an index that is known only at run time")
        return [location(target.target, storage)[target.index.value]]
    if isinstance(target, expr.Var) and not target.standalone:
        target = target.var
    if isinstance(target, ClassicalRegister):
        return [storage[clbit][0] for clbit in target]
    return storage[target]


def to_classical(node: Any, storage: Storage) -> Classical:
    """Also takes a clbit, a register, or one of them paired with the value that it must have."""
    if isinstance(node, tuple):
        return combine("==", to_classical(node[0], storage), constant(node[1]))
    if isinstance(node, Clbit | ClassicalRegister | expr.Var):
        return bits(location(node, storage))
    mask = constant(2 ** width(node.type) - 1)
    if isinstance(node, expr.Value):
        return constant(node.value)
    if isinstance(node, expr.Index):
        return combine(
            "&", combine(">>", to_classical(node.target, storage), to_classical(node.index, storage)), mask
        )
    if isinstance(node, expr.Binary):
        operator = _OPERATORS[node.op.name]
        operands = _chain(node) if operator in _ASSOCIATIVE else [node.left, node.right]
        return _balanced(operator, [to_classical(each, storage) for each in operands], mask)
    operand = to_classical(node.operand, storage)
    if isinstance(node, expr.Cast):
        return (
            combine("!=", operand, constant(0))
            if node.type.kind is types.Bool
            else combine("&", operand, mask)
        )
    if node.op.name == "NEGATE":
        return combine("&", combine("-", constant(0), operand), mask)
    # Qiskit has cast the operand of a logical NOT to one bit.
    return combine("^", operand, mask)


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


def _balanced(operator: str, operands: list[Classical], mask: Classical) -> Classical:
    """A shallow tree: a blueprint cannot nest as deeply as the parity of a large register would."""
    if len(operands) == 1:
        return operands[0]
    middle = len(operands) // 2
    halves = (_balanced(operator, half, mask) for half in (operands[:middle], operands[middle:]))
    value = combine(operator, *halves)
    return combine("&", value, mask) if operator in _OVERFLOWING else value
