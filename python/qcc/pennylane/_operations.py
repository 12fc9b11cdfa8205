"""PennyLane's operations as those of a circuit. The first wire is the most significant qubit."""

import contextlib
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.ops import Adjoint, Conditional, Controlled, MidMeasure
from pennylane.ops.qubit.observables import BasisStateProjector

from .._bits import Bits
from .._circuit import Circuit
from .._expression import flattened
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
from ._data import AMPLITUDES, ENTRIES, Operands, Parameter, to_numpy
from ._expressions import identity, sources, values_of
from ._gates import GATES, TimeEvolution, TrainedUnitary
from ._observables import matrix_of, to_generator
from ._outcomes import Outcomes
from ._stand_ins import SampledOutcomes
from ._templates import TEMPLATES, template_circuit

NAME = "qcc"
"""In messages, which both devices share."""

_AUXILIARY = "auxiliary gates"
"""The name to which the compiler gives no errors."""

_MODIFIERS = (Controlled, Adjoint)

SPECIAL = (qml.Identity, qml.GlobalPhase, qml.MultiRZ, qml.PauliRot, TimeEvolution)

# Asking for an instance of PennyLane's abstract classes is slow, so the common kinds are ruled out first.
_BARE = frozenset(
    (*GATES, *TEMPLATES, qml.MultiRZ, qml.PauliRot, qml.QubitUnitary, qml.StatePrep, MidMeasure, *CHANNELS)
)
_CONTROLLED = frozenset(kind for kind in GATES if issubclass(kind, Controlled))
_WITH_ANGLES = frozenset((*GATES, *SPECIAL, StandardChannel))
_WITH_VALUES = _WITH_ANGLES | TEMPLATES | {TrainedUnitary}

WIDEST_MATRIX = 10
WIDEST_TRAINED_MATRIX = 8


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
    if kind in _WITH_VALUES or not 0 < len(op.wires) <= WIDEST_MATRIX:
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
    if type(channel := innermost(op)) is KrausChannel:
        return DeviceError(
            f"{NAME} cannot differentiate the matrices of {channel.hyperparameters['origin']}: "
            "write it with PennyLane's own channels, or use diff_method='finite-diff'"
        )
    if innermost(op).name == "BlockEncode" and len(innermost(op).wires) <= WIDEST_TRAINED_MATRIX:
        return DeviceError(
            f"{NAME} cannot differentiate the matrix of BlockEncode under PyTorch, because PennyLane "
            "detaches it: use autograd or JAX, or give the whole matrix to QubitUnitary"
        )
    return DeviceError(
        f"{NAME} cannot differentiate the matrix of {op.name}: write it with gates that take angles, or as a "
        f"QubitUnitary on at most {WIDEST_TRAINED_MATRIX} wires"
    )


def has_values(op: Any) -> bool:
    """Whether its parameters are values of a program, and not part of the circuit as basis states are."""
    kind = type(op) if type(op) in _BARE else type(innermost(op))
    return kind in _WITH_VALUES or qml.StatePrep in kind.__mro__


def parameters(operations: Iterable[Any]) -> Iterator[Parameter]:
    """Those that are values."""
    for op in operations:
        if (data := op.data) and has_values(op):
            inner = op if type(op) in _BARE else innermost(op)
            if type(inner) in TEMPLATES:
                yield from zip(data, inner.ndim_params, strict=True)
            else:
                rank = (
                    0
                    if type(inner) in _WITH_ANGLES
                    else ENTRIES
                    if type(inner) is TrainedUnitary
                    else AMPLITUDES
                )
                yield from ((each, rank) for each in data)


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

    def operand(self) -> Any:
        """The next one. Those of the measurements follow those of the operations."""
        return next(self._operands)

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
            (time, *weights), settings = self._angles(op), op.hyperparameters
            generators = [to_generator(each, self.qubit) for each in settings["operators"]]
            summands = list(zip(weights or [1.0] * len(generators), generators, strict=True))
            if settings["trotter"]:
                circuit.trotter(call("*", 2.0, time), summands, *settings["trotter"])
            else:
                circuit.evolve(call("*", 2.0, time), summands)
        elif kind in TEMPLATES and (template := template_circuit(op, self._has_model)):
            circuit._builder.append(template, [angle for _ in op.data for angle in self.operand()], qubits)
        elif kind is TrainedUnitary:
            real, imaginary = self.operand()
            circuit._builder.symbolic_unitary(
                flattened(real), [] if imaginary is None else flattened(imaginary), qubits[::-1]
            )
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
            real, imaginary = self.operand()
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
