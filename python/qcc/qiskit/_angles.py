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
        self._places = places

    def __call__(self, value: Any) -> Element:
        if type(value) is float:
            return value
        if isinstance(value, Parameter):
            if (place := self._places.get(value)) is None:
                raise CircuitError(f"a gate uses `{value}`, which is not one of the circuit's parameters")
            return place
        if isinstance(value, ParameterExpression):
            if value.parameters:
                return self._replay(value)
            value = value.numeric()
        if complex(value).imag:
            raise CircuitError(f"the angle {value} is not real")
        return float(value.real)

    def _replay(self, expression: ParameterExpression) -> Element:
        """Runs the stack program that QPY stores: Qiskit's only other view of an expression needs SymPy."""
        stack: list[Element] = []

        def operand(given: Any) -> Element:
            return stack.pop() if given is None else self(given)

        for step in expression._qpy_replay:
            method = op_code_to_method(step.op)
            if method in _FUNCTIONS:
                stack.append(call(_FUNCTIONS[method], operand(step.lhs)))
                continue
            if method not in _OPERATORS and method not in _REFLECTED:
                raise CircuitError(f"not supported: `{method}` in the parameter expression {expression}")
            # Either operand may be on the stack. If both are, the right one is on top.
            right, left = operand(step.rhs), operand(step.lhs)
            if method in _OPERATORS:
                stack.append(call(_OPERATORS[method], left, right))
            else:
                stack.append(call(_REFLECTED[method], right, left))
        return stack.pop() if stack else self(_remainder(expression))


def is_unbound(op: Any) -> bool:
    params = getattr(op, "params", ())
    return any(isinstance(param, ParameterExpression) and param.parameters for param in params)


def _remainder(expression: ParameterExpression) -> Any:
    """What is left of `a - a + b` or `0 * a`, for which Qiskit before 2.4 stores an empty program."""
    parameters = expression.parameters
    first, second = (expression.bind(dict.fromkeys(parameters, value)).numeric() for value in (1.0, 2.0))
    # The text alone would not tell the number 0 from a parameter named "0".
    if first == second:
        return first
    for parameter in parameters:
        if parameter.name == str(expression):
            return parameter
    raise CircuitError(f"not supported: the parameter expression {expression}")
