"""Runs a tape without shots, in the framework of its parameters. Its measurements have been made direct."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import pennylane as qml
from pennylane.tape import QuantumScript

from .._circuit import Circuit
from .._function import Computation, Function, Quantity, Signature
from .._program import Program
from ._columns import Columns
from ._data import AMPLITUDES, Parameter
from ._frameworks import NUMPY, Framework
from ._operations import parameters
from ._outputs import Outputs
from ._results import ResultReader
from ._structure import Structure

Compiler = Callable[[Circuit, Callable[[], Circuit] | None], Program]
"""As `ProgramCache.get`."""


class ExactRun(ResultReader):
    def __init__(
        self,
        tape: QuantumScript,
        wires: Sequence[Hashable],
        compiler: Compiler,
        framework: Framework = NUMPY,
        on_vjp: Callable[[], None] | None = None,
    ) -> None:
        super().__init__(tape, wires, Outputs(tape, wires), framework)
        self._compiler, self._on_vjp = compiler, on_vjp
        self._parameters: list[Parameter] = list(parameters(tape.operations))
        self._columns = Columns([*self._parameters, *self._layout.parameters], framework)
        self._structure = Structure(tape.operations, framework)
        self._is_traced = any(self._columns.traced) or bool(self._structure.data)

    def results(self, complex128: bool) -> Any:
        results = list(map(self._structure.refusing, self._measured(complex128)))
        return results[0] if len(results) == 1 else tuple(results)

    def state(self) -> Any:
        return self._evaluate("state")

    @functools.cached_property
    def _program(self) -> Program:
        return self._compiled(self._tape.operations)

    def _compiled(self, operations: Sequence[Any]) -> Program:
        def translate(abridged: bool = False) -> Circuit:
            circuit = Circuit(max(len(self._wires), 1))
            self._layout.fill(circuit, operations, self._columns.operands(circuit, abridged))
            return circuit

        return self._compiler(translate(abridged=True), translate if self._columns.has_states else None)

    def _evaluate(self, quantity: Quantity) -> Any:
        values = self._columns.values
        if not self._is_traced:
            if quantity == "outputs":
                return self._program.expect(values)
            return (
                self._program.state(values)
                if quantity == "state"
                else self._program.density_matrix(values, quantity)
            )
        declared = [(name, array.shape[-1:]) for name, array in values.items()]
        signature = Signature.of(declared, max(len(self._wires), 1), self._layout.width, quantity)
        # Only JAX calls this more than once, and compiled code may outlive the tape's tracers.
        program = functools.cache(lambda: self._program)

        def function(numbers: Sequence[Any]) -> Function:
            return Function(
                self._compiled(self._structure.bound(numbers)) if numbers else program(),
                signature,
                self._on_vjp,
            )

        computation = Computation(signature, self._structure.data, function)
        found = self._framework.call(computation, list(values.values()), self._columns.traced)
        return self._complex(found, quantity)

    def _squares(self) -> Iterator[Any]:
        for data, rank in self._parameters if self._columns.has_states else ():
            if rank is AMPLITUDES and self._framework.is_traced(data):
                yield qml.math.sum(qml.math.real(data * qml.math.conj(data)), axis=-1)
