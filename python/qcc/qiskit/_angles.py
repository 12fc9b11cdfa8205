"""Qiskit's parameter expressions as the angles of a blueprint."""

from collections.abc import Mapping
from typing import Any

from qiskit.circuit import Parameter, ParameterExpression
from qiskit.circuit.parameterexpression import op_code_to_method

from .._blueprint import Angle, Nodes
from .._errors import CircuitError

_FUNCTIONS = {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "log": "ln"} | {
    name: name for name in ("sin", "cos", "tan", "exp", "abs")
}
_OPERATORS = {"__add__": "+", "__sub__": "-", "__mul__": "*", "__truediv__": "/", "__pow__": "pow"}
_REFLECTED = {"__rsub__": "-", "__rtruediv__": "/", "__rpow__": "pow"}


class Angles:
    def __init__(self, places: Mapping[Any, Angle]) -> None:
        self.nodes = Nodes()
        self.places: dict[Any, Angle] = dict(places)
        """What each parameter stands for. A loop adds its own."""

    def __call__(self, value: Any) -> Angle:
        if isinstance(value, ParameterExpression):
            if (place := self.places.get(value)) is not None:
                return place
            if isinstance(value, Parameter):
                raise CircuitError(f"a gate uses `{value}`, which is not one of the circuit's parameters")
            if value.parameters:
                return self._replay(value)
            value = value.numeric()
        if not isinstance(value, float) and complex(value).imag:
            raise CircuitError(f"the angle {value} is not real")
        return float(value.real)

    def scaled(self, factor: float, value: Any) -> Angle:
        angle = self(value)
        return factor * angle if isinstance(angle, float) else self.nodes.binary("*", factor, angle)

    def _replay(self, expression: ParameterExpression) -> Angle:
        """Runs the stack program that QPY stores: Qiskit's only other view of an expression needs SymPy."""
        stack: list[Angle] = []
        for step in expression._qpy_replay:
            stack += [self(operand) for operand in (step.lhs, step.rhs) if operand is not None]
            method, last = op_code_to_method(step.op), stack.pop()
            if method in _OPERATORS:
                stack.append(self.nodes.binary(_OPERATORS[method], stack.pop(), last))
            elif method in _REFLECTED:
                stack.append(self.nodes.binary(_REFLECTED[method], last, stack.pop()))
            elif method in _FUNCTIONS:
                stack.append(self.nodes.unary(_FUNCTIONS[method], last))
            elif method == "sign":
                inside = self.nodes.binary("/", self.nodes.unary("atan", last), 2.0)
                stack.append(
                    self.nodes.binary(
                        "+", self.nodes.unary("ceil", inside), self.nodes.unary("floor", inside)
                    )
                )
            elif method == "conjugate":
                stack.append(last)
            else:
                raise CircuitError(f"not supported: `{method}` in the parameter expression {expression}")
        return stack.pop()
