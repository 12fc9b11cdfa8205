"""Runs a tape without shots, in the framework of its parameters. Its measurements have been made direct."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.measurements import DensityMatrixMP, StateMP
from pennylane.tape import QuantumScript

from .._circuit import Circuit
from .._function import Function, Quantity, Signature
from .._program import Program
from ._columns import Columns
from ._data import AMPLITUDES, Parameter
from ._frameworks import NUMPY, Computation, Framework
from ._measurements import AS_OUTPUTS, LOCAL
from ._operations import is_mixed, parameters, postselects
from ._outputs import Outputs
from ._structure import Structure

Compiler = Callable[[Circuit, Callable[[], Circuit] | None], Program]
"""As `ProgramCache.get`."""

# Few machines hold a state of more wires. The density matrix of some of them needs only their light cone.
_WIDEST_STATE = 30


class ExactRun:
    def __init__(
        self,
        tape: QuantumScript,
        wires: Sequence[Hashable],
        compiler: Compiler,
        framework: Framework = NUMPY,
        on_vjp: Callable[[], None] | None = None,
    ) -> None:
        self._tape, self._wires, self._compiler = tape, wires, compiler
        self._framework, self._on_vjp = framework, on_vjp
        self._layout = Outputs(tape, wires)
        self._parameters: list[Parameter] = list(parameters(tape.operations))
        self._columns = Columns([*self._parameters, *self._layout.parameters], framework)
        self._structure = Structure(tape.operations, framework)
        self._is_traced = any(self._columns.traced) or bool(self._structure.data)

    def results(self, complex128: bool) -> Any:
        layout, found = self._layout, iter(())
        if layout.width:
            found = iter(layout.results(self._unnormalised(self._evaluate("outputs"), layout.unconditional)))
        read = self._reader(complex128) if None in layout.places else None
        results = [
            read(measurement) if read and place is None else next(found)
            for measurement, place in zip(self._tape.measurements, layout.places, strict=True)
        ]
        results = [self._structure.refusing(self._framework.result(each)) for each in results]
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
        if quantity == "outputs":
            return found
        axes = (signature.width // 2,) if quantity == "state" else (2 ** len(quantity),) * 2
        return self._framework.module.reshape(
            found[..., 0::2] + 1j * found[..., 1::2], (*found.shape[:-1], *axes)
        )

    def _unnormalised(self, found: Any, count: int | None = None, axes: int = 1, power: float = 1.0) -> Any:
        """qcc normalises a prepared state. PennyLane does not, so the derivatives of its results are as if
        those grew as the squared norm, until a postselection normalises it. Only the first `count` numbers
        come before that."""
        framework = self._framework
        for data, rank in self._parameters if self._columns.has_states and count != 0 else ():
            if rank is AMPLITUDES and framework.is_traced(data):
                square = qml.math.sum(qml.math.real(data * qml.math.conj(data)), axis=-1)
                change = (square / framework.detach(square)) ** power - 1
                change = framework.module.reshape(change, (*change.shape, *[1] * axes))
                if count is not None and count < found.shape[-1]:
                    change = change * framework.result(np.arange(found.shape[-1]) < count)
                found = found + found * change
        return found

    def _reader(self, complex128: bool) -> Callable[[Any], Any]:
        """Answers the measurements that need the state."""
        is_local = all(type(each) in (*LOCAL, *AS_OUTPUTS) for each in self._tape.measurements)
        is_conditional = any(map(postselects, self._tape.operations))
        count = 0 if is_conditional else None
        needs_matrix = len(self._wires) > _WIDEST_STATE or (is_conditional and self._is_traced)
        if is_mixed(self._tape.operations) or (is_local and needs_matrix):

            @functools.cache
            def density_matrix(wires: tuple[Hashable, ...]) -> Any:
                qubits = tuple(len(self._wires) - 1 - self._wires.index(wire) for wire in reversed(wires))
                return _doubles(self._unnormalised(self._evaluate(qubits), count, axes=2))

            return functools.partial(self._read_mixed, density_matrix)
        return functools.partial(
            self._read, self._unnormalised(self.state(), count, power=0.5), complex128=complex128
        )

    def _read_mixed(self, density_matrix: Callable[..., Any], measurement: Any) -> Any:
        if type(measurement) is StateMP:
            raise DeviceError(
                "a circuit with noise or a mid-circuit measurement has no single state vector: use "
                'qml.density_matrix, or the device "qcc.mixed", whose qml.state() is the density matrix'
            )
        wires = tuple(measurement.wires if type(measurement) in LOCAL else self._wires)
        matrix = density_matrix(wires)
        if type(measurement) is DensityMatrixMP:
            return matrix
        measurement = measurement.map_wires({wire: place for place, wire in enumerate(wires)})
        try:
            return measurement.process_density_matrix(matrix, qml.wires.Wires(range(len(wires))))
        except NotImplementedError:
            name = type(measurement).__name__
            raise DeviceError(f"of a mixed state, {name} needs a `process_density_matrix` method") from None

    def _read(self, state: Any, measurement: Any, complex128: bool) -> Any:
        # Entropies and their like are sensitive to rounding, so only the bare state stays in f32.
        if complex128 or type(measurement) is not StateMP:
            state = _doubles(state)
        elif self._is_traced and self._program.precision == "f32":
            state = qml.math.cast(state, "complex64")
        # Some measurements take their wires for places in the state, whatever order they are told.
        places = {wire: place for place, wire in enumerate(self._wires)}
        return measurement.map_wires(places).process_state(state, qml.wires.Wires(range(len(places))))


def _doubles(array: Any) -> Any:
    """A framework's arrays are in its widest precision already."""
    return array.astype(np.complex128, copy=False) if type(array) is np.ndarray else array
