"""Qiskit's parameter expressions as the angles of a circuit."""

from collections.abc import Mapping
from typing import Any

from qiskit.circuit import Parameter, ParameterExpression
from qiskit.circuit.parameterexpression import op_code_to_method

from .._errors import CircuitError
from .._expression import Element
from .._native import call

_FUNCTIONS = {name: name for name in "sin cos tan arcsin arccos arctan exp log abs sign".split()}
_FUNCTIONS["conjugate"] = "conj"
_OPERATORS = {"__add__": "+", "__sub__": "-", "__mul__": "*", "__truediv__": "/", "__pow__": "pow"}
_REFLECTED = {"__rsub__": "-", "__rtruediv__": "/", "__rpow__": "pow"}


class Angles:
    def __init__(self, places: Mapping[Any, Element]) -> None:
        self.places: dict[Any, Element] = dict(places)
        """What each parameter stands for. A loop adds its own."""

    def __call__(self, value: Any) -> Element:
        if type(value) is float:
            return value
        if isinstance(value, ParameterExpression):
            if (place := self.places.get(value)) is not None:
                return place
            if isinstance(value, Parameter):
                raise CircuitError(f"a gate uses `{value}`, which is not one of the circuit's parameters")
            if value.parameters:
                return self._replay(value)
            value = value.numeric()
        if complex(value).imag:
            raise CircuitError(f"the angle {value} is not real")
        return float(value.real)

    def _replay(self, expression: ParameterExpression) -> Element:
        """Runs the stack program that QPY stores: Qiskit's only other view of an expression needs SymPy."""
        stack: list[Element] = []
        for step in expression._qpy_replay:
            for operand in (step.lhs, step.rhs):
                if operand is not None:
                    stack.append(self(operand))
            method, last = op_code_to_method(step.op), stack.pop()
            if method in _OPERATORS:
                stack.append(call(_OPERATORS[method], stack.pop(), last))
            elif method in _REFLECTED:
                stack.append(call(_REFLECTED[method], last, stack.pop()))
            elif method in _FUNCTIONS:
                stack.append(call(_FUNCTIONS[method], last))
            else:
                raise CircuitError(f"not supported: `{method}` in the parameter expression {expression}")
        return stack.pop()
