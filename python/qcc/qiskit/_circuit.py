"""A Qiskit circuit as qcc's: its registers, measurements and control flow."""

import contextlib
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import (
    CASE_DEFAULT,
    BreakLoopOp,
    ContinueLoopOp,
    ControlFlowOp,
    Delay,
    Gate,
    Measure,
    ParameterVectorElement,
    Reset,
    Store,
)
from qiskit.circuit.classical import expr
from qiskit.circuit.library import Initialize, StatePreparation

from .._bits import Bits, Integer, any_of
from .._circuit import Circuit
from .._errors import CircuitError
from .._expression import Element, flattened
from ._angles import Angles, is_unbound
from ._classical import Storage, location, store, to_integer, width
from ._gates import GATES, IDLE, GateWriter, definition_of, package_of
from ._noise import ChannelWriter, IdleNoise
from ._saves import Save, add_save, is_save

ALL_PARAMETERS = "parameters"
"""The value of a flat circuit: the Qiskit circuit's parameters in their own order."""
TRAINED = "trained"
"""A second value, from which the parameters that need a gradient are taken instead."""

_JUMPS = (BreakLoopOp, ContinueLoopOp)
# The hidden bits of a loop that carry out `continue` and `break`.
_SKIPPING, _BROKEN = 0, 1


def to_circuit(
    source: QuantumCircuit,
    flat: bool = False,
    noise: IdleNoise | None = None,
    skipped: Container[int] = (),
    saves: list[Save] | None = None,
    trained: Sequence[Any] = (),
) -> Circuit:
    """A parameter vector becomes an array and a parameter a scalar, unless `flat` asks for one value and one
    register that holds every clbit.

    `noise` says that a model will be matched, so the operations keep Qiskit's names and labels.
    `skipped` has the places in the circuit's data of delays and measurements to leave out.
    `saves` is filled with the save instructions that the circuit's outputs come from.
    `trained` has the parameters that a flat circuit takes from the value `TRAINED`.
    """
    if source.num_input_vars:
        raise CircuitError("not supported: classical input variables")
    circuit = Circuit(max(source.num_qubits, 1))
    registers = [(register.name, len(register)) for register in source.cregs if len(register)]
    if flat or [clbit for register in source.cregs for clbit in register] != source.clbits:
        registers = [("c", source.num_clbits)] if source.num_clbits else []
    bits = [bit for name, size in registers for bit in circuit.register(name, size)]
    if flat:
        places = declare(circuit, ALL_PARAMETERS, source.parameters) | declare(circuit, TRAINED, trained)
    else:
        places = _declare_by_name(circuit, source.parameters)
    walker = _Walker(circuit, Angles(places), noise)
    walker.block(source, range(source.num_qubits), dict(zip(source.clbits, bits, strict=True)), None, skipped)
    if flat and registers and not walker.measures:
        # A circuit that measures nothing would have its qubits sampled instead of its register.
        circuit.measure(circuit.add_qubits(1), circuit.variable())
    if saves is not None:
        saves[:] = walker.saves
    return circuit


def declare(circuit: Circuit, name: str, parameters: Sequence[Any]) -> dict[Any, Element]:
    """One value for all of them, if there are any."""
    elements = flattened(circuit.input(name, len(parameters))) if parameters else []
    return dict(zip(parameters, elements, strict=True))


def _declare_by_name(circuit: Circuit, parameters: Sequence[Any]) -> dict[Any, Element]:
    values: dict[str, tuple[tuple[int, ...], list[Element]]] = {}
    places = {}
    for parameter in parameters:
        shape: tuple[int, ...]
        if isinstance(parameter, ParameterVectorElement):
            name, shape, index = parameter.vector.name, (len(parameter.vector),), parameter.index
        else:
            name, shape, index = parameter.name, (), 0
        if name not in values:
            values[name] = shape, flattened(circuit.input(name, shape))
        if values[name][0] != shape:
            raise CircuitError(f"two parameters or parameter vectors are named `{name}`")
        places[parameter] = values[name][1][index]
    return places


class _Walker:
    def __init__(self, circuit: Circuit, angles: Angles, noise: IdleNoise | None) -> None:
        self.measures = False
        self.saves: list[Save] = []
        self._circuit = circuit
        self._angles = angles
        self._gates = GateWriter(circuit, angles, names=noise is not None)
        self._channels = ChannelWriter(circuit)
        self._noise = noise
        self._touched: set[int] = set()
        self._depth = 0

    def block(
        self,
        source: QuantumCircuit,
        qubits: Sequence[int],
        storage: Storage,
        loop: Bits | None,
        skipped: Container[int] = (),
    ) -> None:
        circuit, angles, noise = self._circuit, self._angles, self._noise
        place = dict(zip(source.qubits, qubits, strict=True)).__getitem__
        if source.num_declared_vars:
            declared = {var: circuit.variable(width(var.type)) for var in source.iter_declared_vars()}
            storage = {**storage, **declared}
        self._gates.add_phase(source)
        with contextlib.ExitStack() as guard:
            for index, item in enumerate(source.data):
                targets = list(map(place, item.qubits))
                name = GATES.get(item.name)
                if name and item.is_standard_gate() and not (noise and (item.label or name != item.name)):
                    params = item.params
                    circuit.gate(name, params and list(map(angles, params)), targets)
                    self._touched.update(targets)
                elif index in skipped:
                    continue
                elif not isinstance(op := item.operation, IDLE):
                    self._operation(op, targets, item.clbits, storage, loop)
                    if loop is not None and _may_jump(op):
                        # What follows a possible jump runs only if none was taken.
                        guard.close()
                        guard.enter_context(circuit.if_(loop[_SKIPPING] ^ 1))
                    if noise or not isinstance(op, Reset):
                        self._touched.update(targets)
                elif noise and isinstance(op, Delay):
                    with self._gates.named(op, targets):
                        pass
                    noise.add(circuit, op, targets[0], angles)
                    self._touched.update(targets)

    def _operation(
        self, op: Any, qubits: list[int], clbits: Sequence[Any], storage: Storage, loop: Bits | None
    ) -> None:
        circuit = self._circuit
        is_fresh = not self._depth and self._touched.isdisjoint(qubits)
        if isinstance(op, Measure):
            self.measures = True
            circuit.measure(qubits, storage[clbits[0]])
        elif isinstance(op, Reset):
            with self._gates.named(op, qubits):
                circuit.reset([] if is_fresh else qubits)
        elif isinstance(op, Store):
            store(circuit, op.lvalue, op.rvalue, storage)
        elif isinstance(op, _JUMPS):
            if loop is None:
                raise CircuitError(f"`{op.name}` stands outside any loop")
            circuit.assign(loop, 0b11 if op.name == "break_loop" else 0b01)
        elif isinstance(op, ControlFlowOp):
            self._depth += 1
            self._control_flow(op, qubits, clbits, storage, loop)
            self._depth -= 1
        elif is_save(op):
            if save := add_save(circuit, op, qubits):
                self.saves.append(save)
        elif self._channels.takes(op):
            self._channels.add(op, qubits)
        elif self._noise and isinstance(op, Initialize) and _is_label_or_integer(op.params):
            # Aer runs its resets and gates, and each of those has its error.
            self._inner(op.definition.decompose(), qubits, clbits, storage, None)
        elif is_fresh and (amplitudes := _amplitudes(op, self._angles)) is not None:
            with self._gates.named(op, qubits, whole=True):
                circuit.prepare(amplitudes, qubits)
        elif not isinstance(op, Gate) and (definition := definition_of(op)) is not None:
            with self._gates.named(op, qubits):
                self._inner(definition, qubits, clbits, storage, None)
        else:
            self._gates.add(op, qubits)

    def _inner(
        self,
        source: QuantumCircuit,
        qubits: list[int],
        clbits: Sequence[Any],
        storage: Storage,
        loop: Bits | None,
    ) -> None:
        renamed = {inner: storage[outer] for inner, outer in zip(source.clbits, clbits, strict=True)}
        self.block(source, qubits, {**storage, **renamed}, loop)

    def _control_flow(
        self, op: Any, qubits: list[int], clbits: Sequence[Any], storage: Storage, loop: Bits | None
    ) -> None:
        circuit = self._circuit

        def body(source: QuantumCircuit | None) -> None:
            if source is not None:
                self._inner(source, qubits, clbits, storage, loop)

        if op.name == "box":
            body(op.blocks[0])
        elif op.name == "if_else":
            with circuit.if_(to_integer(op.condition, storage)):
                body(op.params[0])
                circuit.otherwise()
                body(op.params[1])
        elif op.name == "switch_case":
            for condition, block in self._cases(op, storage):
                with circuit.if_(condition):
                    body(block)
        else:
            self._loop(op, qubits, clbits, storage)

    def _cases(self, switch: Any, storage: Storage) -> list[tuple[Integer, QuantumCircuit]]:
        """A condition for each case, on a copy of the target: a case may change the original."""
        subject = switch.target
        size = width(subject.type) if hasattr(subject, "type") else len(location(subject, storage))
        target = self._circuit.variable(size)
        self._circuit.assign(target, to_integer(subject, storage))
        cases = []
        earlier: list[Integer] = []
        for values, block in switch.cases_specifier():
            if CASE_DEFAULT in values:
                cases.append((any_of(earlier) ^ 1, block))
            else:
                matches = [target.apply("==", value) for value in values]
                cases.append((any_of(matches), block))
                earlier += matches
        return cases

    def _loop(self, op: Any, qubits: list[int], clbits: Sequence[Any], storage: Storage) -> None:
        circuit, block = self._circuit, op.blocks[0]
        flags = circuit.variable(2) if any(_may_jump(item.operation) for item in block.data) else None

        def clear_flags() -> None:
            if flags is not None:
                circuit.assign(flags, 0)

        clear_flags()
        if op.name == "while_loop":
            condition = to_integer(op.condition, storage)
            with circuit.while_(condition if flags is None else (flags[_BROKEN] ^ 1).apply("&&", condition)):
                clear_flags()
                self._inner(block, qubits, clbits, storage, flags)
            return
        indices, counter, _ = op.params
        is_variable = isinstance(counter, expr.Var)
        is_parameter = not is_variable and counter is not None and block.has_parameter(counter)
        if is_variable:
            storage = {**storage, counter: circuit.variable(width(counter.type))}
        for index in indices:
            if is_variable:
                circuit.assign(storage[counter], index)
            body = block.assign_parameters({counter: index}) if is_parameter else block
            with contextlib.nullcontext() if flags is None else circuit.if_(flags[_BROKEN] ^ 1):
                clear_flags()
                self._inner(body, qubits, clbits, storage, flags)


def _may_jump(op: Any) -> bool:
    if isinstance(op, ControlFlowOp) and op.name in ("if_else", "switch_case", "box"):
        return any(_may_jump(item.operation) for block in op.blocks for item in block.data)
    return isinstance(op, _JUMPS)


def _is_label_or_integer(params: Sequence[Any]) -> bool:
    return len(params) == 1 or isinstance(params[0], str)


def _amplitudes(op: Any, angles: Angles) -> Any:
    """The state that an operation prepares from zeros, if it lists the amplitudes."""
    if op.name == "ParameterizedInitialize" and package_of(op) == "qiskit_machine_learning":
        return list(map(angles, op.params)) if is_unbound(op) else None
    # Under another name, a preparation was inverted or reversed.
    if not (
        isinstance(op, Initialize) or (isinstance(op, StatePreparation) and op.name == "state_preparation")
    ):
        return None
    is_listed = len(op.params) == 2**op.num_qubits and not isinstance(op.params[0], str)
    return np.array(op.params, dtype=np.complex128) if is_listed else None
