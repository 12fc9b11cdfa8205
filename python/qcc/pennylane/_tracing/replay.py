"""A traced tape, and a call of it."""

import functools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from pennylane.tape import QuantumScript

from ..._cache import ProgramCache
from ..._circuit import Circuit
from ..._function import Computation, Function, Quantity, Signature
from ..._native import Observable
from ..._options import Precision
from ..._program import Program
from .._frameworks import Framework
from .._operations import parameters
from .._outputs import Outputs
from .._results import ResultReader
from .inputs import declare
from .operands import TracedOperands
from .table import Table


class TracedTape:
    """After the tape's own outputs, its circuit gives the squared length of each state that it prepares."""

    def __init__(
        self, tape: QuantumScript, wires: Sequence[Hashable], table: Table, shapes: Sequence[tuple[int, ...]]
    ) -> None:
        self.tape, self.wires, self.layout = tape, wires, Outputs(tape, wires, weighs=True)
        operands = TracedOperands(table, [*parameters(tape.operations), *self.layout.parameters])
        squares, circuit = operands.squares(), Circuit(max(len(wires), 1))
        self.inputs, leaves = declare(circuit, table, shapes, operands.formulas.leaves, operands.batch)
        elements = operands.formulas.elements(leaves)
        self.layout.fill(circuit, tape.operations, operands.bound(elements))
        for square in squares:
            circuit.expect([(elements[square], Observable([(1.0, "", [])]))])
        self.circuit, self.squares = circuit._finish(), len(squares)
        self._programs: dict[Precision, Program] = {}
        self.signature = functools.cache(
            functools.partial(Signature.of, self.circuit.values, self.circuit.qubits, self.circuit.outputs)
        )

    def is_like(self, other: "TracedTape") -> bool:
        return self.circuit == other.circuit and self.inputs == other.inputs

    def program(self, cache: ProgramCache, precision: Precision) -> Program:
        if precision not in self._programs:
            self._programs[precision] = cache.get(self.circuit, precision=precision)
        cache.latest = self._programs[precision]
        return self._programs[precision]


class Replay(ResultReader):
    def __init__(
        self, traced: TracedTape, program: Program, arrays: Sequence[Any], framework: Framework
    ) -> None:
        """The arrays are real, and NumPy's unless the framework traces them."""
        super().__init__(traced.tape, traced.wires, traced.layout, framework)
        self._traced, self._compiled = traced, program
        self._values = [each.value(arrays, framework) for each in traced.inputs]
        self._are_traced = list(map(framework.is_traced, self._values))
        self._is_traced = any(self._are_traced)

    def results(self, complex128: bool) -> Any:
        found = self._measured(complex128)
        return found[0] if len(found) == 1 else tuple(found)

    @property
    def _program(self) -> Program:
        return self._compiled

    def _evaluate(self, quantity: Quantity) -> Any:
        if quantity == "outputs":
            return self._outputs
        return self._complex(self._value(quantity), quantity)

    def _squares(self) -> Iterable[Any]:
        count = self._traced.squares if self._is_traced else 0
        return (self._outputs[..., self._layout.width + at] for at in range(count))

    @functools.cached_property
    def _outputs(self) -> Any:
        return self._value("outputs")

    def _value(self, quantity: Quantity) -> Any:
        function = Function(self._compiled, self._traced.signature(quantity))
        if self._is_traced:
            return self._framework.call(Computation.of(function), self._values, self._are_traced)
        found, _ = function.value([np.asarray(each, np.float64, "C") for each in self._values])
        return found if quantity == "outputs" else self._framework.result(found)
