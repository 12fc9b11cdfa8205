"""PennyLane's operations as those of a circuit. The first wire is the most significant qubit."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.ops import Adjoint, Conditional, Controlled, MidMeasure
from pennylane.ops.functions import bind_new_parameters
from pennylane.ops.qubit.observables import BasisStateProjector

from .._bits import Bits
from .._circuit import Circuit
from .._native import call
from ._channels import (
    CHANNELS,
    AuxiliaryGate,
    KrausChannel,
    ReadoutError,
    StandardChannel,
    is_noisy,
    readout_probability,
)
from ._data import Operands, Parameter, any_differentiated, to_numpy, with_constant_data
from ._expressions import identity, sources, values_of
from ._observables import matrix_of, to_generator
from ._outcomes import Outcomes
from ._stand_ins import SampledOutcomes

NAME = "qcc"
"""In messages, which both devices share."""

_AUXILIARY = "auxiliary gates"
"""The name to which the compiler gives no errors."""

_MODIFIERS = (Controlled, Adjoint)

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


def unconditioned(op: Any) -> Any:
    """For an operation that has been decomposed, as the next functions are."""
    return op.base if type(op) is Conditional else op


def postselects(op: Any) -> bool:
    kind = type(op := unconditioned(op))
    return kind is BasisStateProjector or (kind is MidMeasure and op.postselect is not None)


def is_mixed(operations: Sequence[Any]) -> bool:
    """Whether they leave no single state."""
    bare = map(unconditioned, operations)
    return is_noisy(operations) or any(type(op) is MidMeasure and op.postselect is None for op in bare)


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
    """Adds a tape's operations to a circuit.

    `stand_ins` are the measurements that will read outcomes. If it `discards`, a postselection only measures,
    and leaves it to the caller to drop shots. `has_model` says that a noise model will meet the circuit.
    Of the `coherent` wires, the final outputs read more than the bit.
    """

    def __init__(
        self,
        circuit: Circuit,
        wires: Sequence[Hashable],
        operations: Sequence[Any],
        operands: Operands,
        stand_ins: Sequence[Any] = (),
        discards: bool = False,
        has_model: bool = False,
        coherent: Iterable[Hashable] = (),
    ) -> None:
        self.qubit = {wire: len(wires) - 1 - place for place, wire in enumerate(wires)}
        self.reported: dict[Hashable, int] = {}
        """The place in a shot of each outcome that a statistic needs, by its measurement's `identity`."""
        self.wanted: dict[int, int] = {}
        """The value that the shots which are not discarded have at some places."""
        self.has_postselected = False
        self._circuit = circuit
        self._operations = operations
        self._operands = iter(operands)
        self._discards = discards
        self._has_model = has_model
        self._done = 0
        self._shown = 0
        self._spare: list[int] = []
        self._misreading = readout_probability(operations)
        self._sampled = {
            identity(op) for each in stand_ins if type(each) is SampledOutcomes for op in sources(each.asked)
        }
        measurements = [op for op in operations if type(unconditioned(op)) is MidMeasure]
        self._coherent = set(coherent if measurements else ())
        self._outcomes = Outcomes(circuit, measurements)
        for op in operations:
            if type(op) is Conditional:
                self._outcomes.prepare(op.meas_val)
        for each in stand_ins:
            for value in () if type(each) is SampledOutcomes else _read_values(each.asked):
                self._outcomes.prepare(value, self._misreads(each))

    def advance(self, position: int | None = None) -> None:
        """Adds the operations up to this position, or all that are left."""
        operations = self._operations[self._done : position]
        self._done += len(operations)
        for is_conditional, run in itertools.groupby(operations, lambda op: type(op) is Conditional):
            if is_conditional:
                self._add_conditionals(list(run))
            else:
                for op in run:
                    self._add(op)

    def qubits(self, wires: Iterable[Hashable]) -> list[int]:
        return [self.qubit[wire] for wire in wires]

    def measure(self, qubits: Sequence[int]) -> range:
        """Measures into a new register, and returns the places of its bits in a shot."""
        bits, places = self._register(len(qubits))
        self._circuit.measure(qubits, bits)
        return places

    @contextlib.contextmanager
    def loaded(self, snapshot: Any) -> Iterator[tuple[list[int], Sequence[Any]]]:
        """Puts the outcomes that a snapshot reads on spare qubits, since outputs are read from qubits.

        Gives those qubits, and for a single expression its value on each of their basis states.
        """
        tables = [
            self._outcomes.table(each, self._misreads(snapshot)) for each in _read_values(snapshot.asked)
        ]
        if type(snapshot.asked) is qml.measurements.ProbabilityMP:
            digits = [table.lookup(table.column.array()) for table in tables[::-1]]
        else:
            digits = tables[0].digits()
        qubits = self._spare_qubits(max(len(digits), 1))
        for digit, qubit in zip(digits, qubits, strict=False):
            with self._circuit.if_(digit):
                self._circuit.x(qubit)
        yield qubits, tables[0].column.values
        self._circuit.reset(qubits)

    def _misreads(self, snapshot: Any) -> bool:
        return snapshot.is_reported and self._misreading > 0

    def _spare_qubits(self, count: int) -> list[int]:
        """They are 0, and are shared by all who return them so."""
        self._spare += self._circuit.add_qubits(max(count - len(self._spare), 0))
        return self._spare[:count]

    def _register(self, width: int) -> tuple[Bits, range]:
        first = self._shown
        self._shown += width
        return self._circuit.register(f"c{first}_{width}", width), range(first, self._shown)

    def _add_conditionals(self, operations: Sequence[Any]) -> None:
        """Gates under one condition share a block, in which they can be optimised together."""
        conditions = [self._outcomes.condition(op.meas_val) for op in operations]
        for _, run in itertools.groupby(zip(conditions, operations, strict=True), lambda pair: id(pair[0])):
            pairs = list(run)
            with self._circuit.if_(pairs[0][0]):
                for _, op in pairs:
                    self._add(op.base)

    def _add_measurement(self, op: Any) -> None:
        circuit, outcomes, [qubit] = self._circuit, self._outcomes, self.qubits(op.wires)
        bit, misread = outcomes.bit(op), outcomes.bit(op, misread=True)
        shown = None
        if identity(op) in self._sampled:
            shown, [self.reported[identity(op)]] = self._register(1)
        if op.postselect is None:
            if bit is None:
                bit = circuit.variable() if shown is None or self._misreading else shown
            circuit.measure(qubit, bit)
            if op.wires[0] in self._coherent and not op.reset:
                # Outputs would ignore a measurement that no gate follows. This gate only changes a phase.
                with circuit._named(_AUXILIARY, ()):
                    circuit.z(qubit)
        else:
            self._postselect(qubit, int(op.postselect))
            if shown is not None and not self._misreading:
                circuit.measure(qubit, bit := shown)
        outcome = bit if bit is not None else int(op.postselect)
        if self._misreading and (misread is not None or shown is not None):
            [spare], misread = self._spare_qubits(1), circuit.variable() if misread is None else misread
            with circuit.if_(outcome):
                circuit.x(spare)
            circuit.bit_flip(self._misreading, spare)
            circuit.measure(spare, misread)
            circuit.reset(spare)
            outcome = misread
        if shown is not None and shown is not outcome:
            circuit.assign(shown, outcome)
        outcomes.record(op)
        if op.reset and (op.postselect is None or self._has_model):
            circuit.reset(qubit)
        elif op.reset and op.postselect:
            circuit.x(qubit)  # Unlike a reset, this leaves a single state.

    def _postselect(self, qubit: int, value: int) -> None:
        self.has_postselected = True
        if not self._discards:
            self._circuit.postselect(qubit, value)
            return
        bit, [place] = self._register(1)
        self._circuit.measure(qubit, bit)
        if value and self._circuit._open_blocks:
            # The shots that skip the block leave the bit at 0, and must be kept.
            self._circuit.assign(bit, bit ^ 1)
            value = 0
        self.wanted[place] = value

    def _add(self, op: Any) -> None:
        kind, circuit = type(op), self._circuit
        if kind in GATES:
            # A controlled gate's `wires` takes longer to compute than everything else here.
            wires = op.control_wires.labels + op.base.wires.labels if kind in _CONTROLLED else op.wires.labels
            circuit.gate(GATES[kind], self._angles(op), self.qubits(wires))
        elif kind in _BARE:
            self._add_on(op, self.qubits(op.wires.labels))
        elif isinstance(op, _MODIFIERS):
            self._add_modified(op)
        elif kind is qml.GlobalPhase:
            with circuit.inverse():
                circuit.gate("gphase", self._angles(op), ())
        else:
            self._add_on(op, self.qubits(op.wires))

    def _add_modified(self, op: Any) -> None:
        if isinstance(op, Adjoint):
            block = self._circuit.inverse()
        else:
            block = self._circuit.control(self.qubits(op.control_wires), list(map(bool, op.control_values)))
        with block:
            self._add(op.base)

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
        elif kind is MidMeasure:
            self._add_measurement(op)
        elif kind is BasisStateProjector:
            for qubit, bit in zip(qubits, to_numpy(op.data[0]), strict=True):
                self._postselect(qubit, int(bit))
        elif kind is not Conditional and is_matrix(op):
            circuit.unitary(to_numpy(op.data[0]) if kind is qml.QubitUnitary else matrix_of(op), qubits[::-1])
        else:
            raise DeviceError(f"{op.name} is not supported by qcc until the device has preprocessed the tape")

    def _angles(self, op: Any) -> list[Any]:
        return [next(self._operands)[0] for _ in data] if (data := op.data) else []


def _read_values(measurement: Any) -> list[Any]:
    """The expressions that an exact measurement needs. `probs` takes the bare outcomes, as in PennyLane."""
    if type(measurement) is qml.measurements.ProbabilityMP:
        return [qml.ops.MeasurementValue([each]) for each in sources(measurement)]
    return values_of(measurement)
