"""PennyLane's operations as those of a circuit. The first wire is the most significant qubit."""

import contextlib
import copy
import functools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.ops import Adjoint, Conditional, Controlled, MidMeasure
from pennylane.ops.functions import bind_new_parameters
from pennylane.ops.qubit.observables import BasisStateProjector

from .._bits import Bits, Integer, any_of
from .._circuit import Circuit
from .._native import Statistics, call
from ._channels import CHANNELS, AuxiliaryGate, KrausChannel, ReadoutError, StandardChannel
from ._data import Operands, Parameter, any_differentiated, to_numpy, with_constant_data
from ._observables import matrix_of, to_generator

NAME = "qcc"
"""In messages, which both devices share."""

_AUXILIARY = "auxiliary gates"
"""The name to which the compiler gives no errors."""

_WRAPPERS = (Controlled, Adjoint, Conditional)

# By exact type: a subclass may mean something else.
GATES = {
    qml.PauliX: "x",
    qml.PauliY: "y",
    qml.PauliZ: "z",
    qml.Hadamard: "h",
    qml.S: "s",
    qml.T: "t",
    qml.SX: "sx",
    qml.RX: "rx",
    qml.RY: "ry",
    qml.RZ: "rz",
    qml.PhaseShift: "p",
    qml.U1: "p",
    qml.U2: "u2",
    qml.U3: "u3",
    qml.Rot: "rot",
    qml.CNOT: "cx",
    qml.CZ: "cz",
    qml.CRX: "crx",
    qml.CRY: "cry",
    qml.CRZ: "crz",
    qml.ControlledPhaseShift: "cp",
    qml.Toffoli: "ccx",
    qml.SWAP: "swap",
    qml.ISWAP: "iswap",
    qml.IsingXX: "rxx",
    qml.IsingYY: "ryy",
    qml.IsingZZ: "rzz",
    qml.SingleExcitation: "single_excitation",
    qml.DoubleExcitation: "double_excitation",
}


class TimeEvolution(qml.operation.Operation):
    """exp(-i t H). Unlike PennyLane's forms of it, it has the real time as its first parameter.

    Those of H follow if they are differentiated, or look so: JAX traces constants too.
    """

    def __init__(self, time: Any, hamiltonian: Any) -> None:
        self.hyperparameters["hamiltonian"] = hamiltonian
        traced = hamiltonian.data if any_differentiated(hamiltonian) else ()
        super().__init__(time, *traced, wires=hamiltonian.wires)

    @property
    def ndim_params(self) -> tuple[int, ...]:
        return (0, *map(qml.math.ndim, self.data[1:]))

    def matrix(self, wire_order: Any = None) -> Any:
        evolution = qml.ops.Evolution(self.hyperparameters["hamiltonian"], self.data[0])
        return with_constant_data(evolution).matrix(wire_order)

    def __deepcopy__(self, memo: Any) -> "TimeEvolution":
        """PennyLane copies an operation under a modifier to bind it, which the tensors in H may not allow."""
        return copy.copy(self)

    def map_wires(self, wire_map: dict[Hashable, Hashable]) -> "TimeEvolution":
        return TimeEvolution(self.data[0], self.hyperparameters["hamiltonian"].map_wires(wire_map))


@bind_new_parameters.register
def _bind_evolution(op: TimeEvolution, data: Sequence[Any]) -> TimeEvolution:
    hamiltonian = op.hyperparameters["hamiltonian"]
    bound = TimeEvolution(data[0], bind_new_parameters(hamiltonian, data[1:]) if data[1:] else hamiltonian)
    bound.data = tuple(data)
    return bound


SPECIAL = (qml.Identity, qml.GlobalPhase, qml.MultiRZ, qml.PauliRot, TimeEvolution)

# Templates that only hand the elements of one array, of this rank, to gates. Kept whole, they cost
# PennyLane one parameter on each call instead of hundreds.
TEMPLATES = {qml.AngleEmbedding: 1, qml.BasicEntanglerLayers: 2, qml.StronglyEntanglingLayers: 3}

# Asking for an instance of PennyLane's abstract classes is slow, so the common kinds are ruled out first.
_BARE = frozenset(
    (*GATES, *TEMPLATES, qml.MultiRZ, qml.PauliRot, qml.QubitUnitary, qml.StatePrep, MidMeasure, *CHANNELS)
)
_CONTROLLED = frozenset(kind for kind in GATES if issubclass(kind, Controlled))
WIDEST_MATRIX = 10


def innermost(op: Any) -> Any:
    """The operation under any conditions, controls and adjoints."""
    while type(op) not in _BARE and isinstance(op, Controlled | Adjoint | Conditional):
        op = op.base
    return op


def is_matrix(op: Any) -> bool:
    """Whether a bare operation that is not a standard gate runs as a constant matrix, or as several."""
    kind = type(op)
    if kind in CHANNELS:
        return kind is KrausChannel
    if kind in GATES or kind in SPECIAL or kind in TEMPLATES or not 0 < len(op.wires) <= WIDEST_MATRIX:
        return False
    if kind is qml.QubitUnitary:
        return True
    # A template may have parameters that its `data` does not list.
    is_fixed = not op.data and len(op.wires) <= 2 and ".templates." not in kind.__module__
    return bool(op.has_matrix and (is_fixed or not op.has_decomposition))


def matrix_refusal(op: Any) -> DeviceError:
    """PennyLane can decompose a `QubitUnitary`, but not smoothly: the gradient would be wrong or NaN."""
    if type(channel := innermost(op)) is KrausChannel:
        return DeviceError(
            f"{NAME} cannot differentiate the matrices of {channel.hyperparameters['origin']}: "
            "write it with PennyLane's own channels, or use diff_method='finite-diff'"
        )
    return DeviceError(
        f"{NAME} cannot differentiate the matrix of {op.name}: write it with gates that take angles"
    )


def generator_refusal() -> DeviceError:
    return DeviceError(
        f"{NAME} differentiates `evolve` only by its time, unless the generator's terms commute: "
        "use qml.TrotterProduct to train the generator, or detach its coefficients"
    )


def template_gates(op: Any) -> list[Any]:
    kind: Any = type(op)
    shape = tuple(op.data[0].shape[-TEMPLATES[kind] :])
    return _numbered_template(kind, shape, len(op.wires), tuple(op.hyperparameters.items()))


@functools.lru_cache(maxsize=64)
def _numbered_template(kind: Any, shape: tuple[int, ...], wires: int, settings: Any) -> list[Any]:
    """Each gate's name ("" if qcc lacks it), the flat indices of its angles and the places of its wires."""
    numbers = np.arange(np.prod(shape)).reshape(shape)
    with qml.QueuingManager.stop_recording():
        gates = kind.compute_decomposition(numbers, wires=qml.wires.Wires(range(wires)), **dict(settings))
    return [(GATES.get(type(gate), ""), np.ravel(gate.data).tolist(), gate.wires.labels) for gate in gates]


def parameters(operations: Iterable[Any]) -> Iterator[Parameter]:
    """Those that are not part of a circuit's structure, as matrices and basis states are."""
    index = 0
    for op in operations:
        if data := op.data:
            kind = type(op) if type(op) in _BARE else type(innermost(op))
            if kind is TimeEvolution:
                yield index, data[0], 0
            elif kind in GATES or kind in SPECIAL or kind is StandardChannel:
                for place, each in enumerate(data, index):
                    yield place, each, 0
            elif kind in TEMPLATES or qml.StatePrep in kind.__mro__:
                yield index, data[0], TEMPLATES.get(kind)
            index += len(data)


class Translator:
    """Adds a tape's operations to a circuit. Each mid-circuit measurement gets a register of one bit."""

    def __init__(
        self,
        circuit: Circuit,
        wires: Sequence[Hashable],
        operands: Operands,
        statistics: Statistics | None = None,
    ) -> None:
        """`statistics` postselects exactly. Without it the circuit is for shots, and may measure."""
        self.qubit = {wire: len(wires) - 1 - place for place, wire in enumerate(wires)}
        self.bit_of: dict[Any, int] = {}
        """By the identifier of each mid-circuit measurement."""
        self.postselected: dict[int, int] = {}
        """The value that some of the bits must have."""
        self._circuit = circuit
        self._operands = iter(operands)
        self._statistics = statistics
        self._bits = 0

    def extend(self, operations: Iterable[Any]) -> None:
        for op in operations:
            self._add(op)

    def qubits(self, wires: Iterable[Hashable]) -> list[int]:
        return [self.qubit[wire] for wire in wires]

    def measure(self, qubits: Sequence[int], postselect: int | None = None) -> Sequence[int]:
        """Measures into a new register, and returns the numbers of its bits."""
        bits = self._circuit.register(f"c{self._bits}", len(qubits))
        self._circuit.measure(qubits, bits)
        self._bits += len(qubits)
        if postselect is not None:
            self.postselected.update(dict.fromkeys(bits.numbers, int(postselect)))
        return bits.numbers

    def _add(self, op: Any) -> None:
        kind, circuit = type(op), self._circuit
        if kind in GATES:
            # A controlled gate's `wires` takes longer to compute than everything else here.
            wires = op.control_wires.labels + op.base.wires.labels if kind in _CONTROLLED else op.wires.labels
            circuit.gate(GATES[kind], self._angles(op), self.qubits(wires))
        elif kind in _BARE:
            self._add_on(op, self.qubits(op.wires.labels))
        elif isinstance(op, _WRAPPERS):
            self._add_wrapped(op)
        elif kind is qml.GlobalPhase:
            with circuit.inverse():
                circuit.gate("gphase", self._angles(op), ())
        else:
            self._add_on(op, self.qubits(op.wires))

    def _add_wrapped(self, op: Any) -> None:
        circuit, modifiers = self._circuit, []
        with contextlib.ExitStack() as blocks:
            while isinstance(op, _WRAPPERS) and type(op) not in GATES and type(op) not in _BARE:
                if isinstance(op, Conditional):
                    blocks.enter_context(circuit.if_(self._condition(op.meas_val)))
                elif isinstance(op, Adjoint):
                    modifiers.append(circuit.inverse())
                else:
                    values = list(map(bool, op.control_values))
                    modifiers.append(circuit.control(self.qubits(op.control_wires), values))
                op = op.base
            # Only gates can stand under a modifier, so the conditions are outermost.
            for modifier in modifiers:
                blocks.enter_context(modifier)
            self._add(op)

    def _add_on(self, op: Any, qubits: list[int]) -> None:
        kind, circuit = type(op), self._circuit
        if kind in (qml.MultiRZ, qml.PauliRot):
            circuit.evolve(
                self._angles(op)[0], op.hyperparameters.get("pauli_word", "Z" * len(qubits)), qubits
            )
        elif kind is TimeEvolution:
            generator = to_generator(op.hyperparameters["hamiltonian"], self.qubit)
            circuit.evolve(call("*", 2.0, next(self._operands)[0]), generator)
        elif kind in TEMPLATES:
            angles = next(self._operands)
            for name, numbers, wires in template_gates(op):
                circuit.gate(name, [angles[number] for number in numbers], [qubits[wire] for wire in wires])
        elif kind is qml.Identity:
            circuit.id(qubits)
        elif kind is qml.ECR:
            # qcc has no such gate, but the noise models of devices do.
            with circuit._named("ecr", qubits):
                circuit.unitary(matrix_of(op), qubits[::-1])
        elif kind is AuxiliaryGate:
            with circuit._named(_AUXILIARY, ()):
                circuit.unitary(op.matrix(), qubits[::-1])
        elif kind is StandardChannel:
            circuit.channel(op.hyperparameters["channel"], self._angles(op), qubits)
        elif kind is KrausChannel:
            circuit.kraus(list(map(to_numpy, op.data)), qubits[::-1])
        elif kind is ReadoutError:
            circuit.readout_error(
                op.hyperparameters["probability"], op.hyperparameters["probability"], qubits
            )
        elif kind is qml.BasisState:
            circuit.x([qubit for qubit, bit in zip(qubits, to_numpy(op.data[0]), strict=True) if bit])
        elif qml.StatePrep in kind.__mro__:
            real, imaginary = next(self._operands)
            circuit.prepare(real, qubits[::-1], imaginary)
        elif kind is MidMeasure and self._statistics is None:
            [self.bit_of[op.meas_uid]] = self.measure(qubits, op.postselect)
            if op.reset:
                circuit.reset(qubits)
        elif kind is BasisStateProjector:
            for qubit, bit in zip(qubits, to_numpy(op.data[0]), strict=True):
                if self._statistics is None:
                    self.measure([qubit], bit)
                else:
                    self._statistics.postselect(circuit._builder, qubit, bool(bit))
        elif kind is MidMeasure:
            raise DeviceError(f"{NAME} has no single state to read after a mid-circuit measurement")
        elif is_matrix(op):
            circuit.unitary(to_numpy(op.data[0]) if kind is qml.QubitUnitary else matrix_of(op), qubits[::-1])
        else:
            raise DeviceError(f"{op.name} is not supported by qcc until the device has preprocessed the tape")

    def _angles(self, op: Any) -> list[Any]:
        return [next(self._operands)[0] for _ in data] if (data := op.data) else []

    def _condition(self, value: Any) -> Integer:
        number = Bits([self.bit_of[measurement.meas_uid] for measurement in value.measurements[::-1]])
        if len(number) == 1 and not value.has_processing:
            return number
        return any_of([number.apply("==", index) for index, (_, holds) in enumerate(value.items()) if holds])
