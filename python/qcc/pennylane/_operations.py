"""PennyLane's operations as the steps of a blueprint. The first wire is the most significant qubit."""

import functools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.devices import preprocess
from pennylane.exceptions import DeviceError
from pennylane.ops import Adjoint, Conditional, Controlled, Evolution, Exp, MidMeasure
from pennylane.ops.qubit.observables import BasisStateProjector
from pennylane.tape import QuantumScript

from .. import _blueprint
from .._blueprint import Angle, Classical, Controls, Step
from ._data import Parameters, any_differentiated, to_numpy

NAME = "qcc.qubit"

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
    qml.Toffoli: "ccx",
    qml.SWAP: "swap",
    qml.ISWAP: "iswap",
    qml.IsingXX: "rxx",
    qml.IsingYY: "ryy",
    qml.IsingZZ: "rzz",
    qml.SingleExcitation: "single_excitation",
    qml.DoubleExcitation: "double_excitation",
}
_SPECIAL = (qml.Identity, qml.GlobalPhase, qml.MultiRZ, qml.PauliRot)

# Templates that only hand the elements of one array, of this rank, to gates. Kept whole, they cost
# PennyLane one parameter on each call instead of hundreds.
TEMPLATES = {qml.AngleEmbedding: 1, qml.BasicEntanglerLayers: 2, qml.StronglyEntanglingLayers: 3}

_NAMES = frozenset(kind.__name__ for kind in (*GATES, *_SPECIAL))
_WIDEST_MATRIX = 10


def innermost(op: Any) -> Any:
    """The operation under any conditions, controls and adjoints."""
    while type(op) not in GATES and isinstance(op, Controlled | Adjoint | Conditional):
        op = op.base
    return op


def _is_native(op: Any, adjoint: bool) -> bool:
    """Whether `op` needs no decomposition. Only angles can be differentiated, if `adjoint` asks for that."""
    inner = innermost(op)
    kind = type(inner)
    if kind in GATES or kind in _SPECIAL or type(op) in (MidMeasure, BasisStateProjector):
        return True
    if kind in TEMPLATES:
        is_whole = len(inner.data[0].shape) == TEMPLATES[kind] + (inner.batch_size is not None)
        return is_whole and all(type(gate) in GATES for gate in _template_gates(inner))
    if kind is qml.BasisState:
        return not (adjoint and any_differentiated(inner))
    return is_matrix(inner) and not _is_rewritten(inner)


def is_matrix(op: Any) -> bool:
    """Whether a bare operation that is not a standard gate runs as a constant matrix."""
    kind = type(op)
    if kind in GATES or kind in _SPECIAL or kind in TEMPLATES or not 0 < len(op.wires) <= _WIDEST_MATRIX:
        return False
    if kind is qml.QubitUnitary:
        return True
    return bool(op.has_matrix and (not op.has_decomposition or (not op.data and len(op.wires) <= 2)))


def matrix_refusal(op: Any) -> DeviceError:
    """PennyLane can decompose a `QubitUnitary`, but not smoothly: the gradient would be wrong or NaN."""
    return DeviceError(
        f"{NAME} cannot differentiate the matrix of {op.name}: write it with gates that take angles"
    )


def _fresh_preparations(operations: Iterable[Any]) -> list[Any]:
    """The state preparations on wires that nothing has touched, which need no gates."""
    operations = list(operations)
    if not any(isinstance(op, qml.StatePrep) for op in operations):
        return []
    fresh, touched = [], set[Hashable]()
    for op in operations:
        if isinstance(op, qml.StatePrep) and touched.isdisjoint(op.wires):
            fresh.append(op)
        touched.update(op.wires)
    return [op for op in fresh if sum(other is op for other in operations) == 1]


def decompose(tape: QuantumScript, device_wires: Any, adjoint: bool) -> QuantumScript:
    fresh = {id(op) for op in _fresh_preparations(tape.operations)}

    def is_ready(op: Any) -> bool:
        return id(op) in fresh or _is_native(op, adjoint)

    if all(map(is_ready, tape.operations)):
        return tape
    [tape], _ = preprocess.decompose(
        tape,
        lambda op: is_ready(op) or _is_rewritten(innermost(op)),
        skip_initial_state_prep=False,
        device_wires=device_wires,
        target_gates=set(_NAMES),
        name=NAME,
    )
    with qml.QueuingManager.stop_recording():
        parts = [_rewritten(op) if _is_rewritten(innermost(op)) else [op] for op in tape.operations]
    return tape.copy(operations=[op for part in parts for op in part])


def is_evolution(op: Any) -> bool:
    """Whether a bare operation is exp(-i t H) for a sum H, which PennyLane does not decompose."""
    if type(op) not in (Evolution, Exp) or len(op.wires) > _WIDEST_MATRIX or op.has_decomposition:
        return False
    if type(op) is Evolution:
        return True
    if qml.math.is_abstract(op.coeff) or any_differentiated(op.base) or not op.base.is_verified_hermitian:
        return False
    coefficient = to_numpy(op.coeff)
    return coefficient.dtype.kind == "c" and not coefficient.real.any()


def _is_rewritten(op: Any) -> bool:
    """PennyLane mistakes its own arrays for differentiated ones, and in unwrapping a controlled matrix it
    forgets the control values."""
    if type(op) in (qml.QubitUnitary, qml.SpecialUnitary):
        return isinstance(op.data[0], qml.numpy.tensor) and len(op.wires) <= _WIDEST_MATRIX
    return is_evolution(op)


def _rewritten(op: Any) -> list[Any]:
    if isinstance(op, Controlled):
        return [Controlled(each, op.control_wires, op.control_values) for each in _rewritten(op.base)]
    if isinstance(op, Adjoint):
        return [Adjoint(each) for each in reversed(_rewritten(op.base))]
    if isinstance(op, Conditional):
        return [Conditional(op.meas_val, each) for each in _rewritten(op.base)]
    if isinstance(op, Exp):
        return _exact_evolution(op)
    return [qml.QubitUnitary(type(op)(to_numpy(op.data[0]), op.wires).matrix(), op.wires)]


def _exact_evolution(op: Any) -> list[Any]:
    """In the generator's eigenbasis the evolution is a product of Z rotations."""
    if any_differentiated(op.base):
        raise DeviceError(
            f"{NAME} differentiates `evolve` only by its time: "
            "use qml.TrotterProduct to train the generator, or detach its coefficients"
        )
    generator = to_numpy(op.base.matrix(op.wires))
    if not np.allclose(generator, generator.conj().T):
        raise DeviceError(f"the generator of {op} is not Hermitian")
    time = op.data[0] if type(op) is Evolution else -qml.math.imag(op.coeff)
    energies, basis = np.linalg.eigh(generator)
    diagonal, wires = np.arange(len(energies)), op.wires[::-1]
    rotations = [
        qml.MultiRZ(2 * weight * time, [wires[place] for place, _ in word])
        if word
        else qml.GlobalPhase(weight * time)
        for weight, word in _blueprint.pauli_terms(diagonal, diagonal, energies, range(len(wires)))
    ]
    return [qml.QubitUnitary(basis.conj().T, op.wires), *rotations, qml.QubitUnitary(basis, op.wires)]


def native_gates(gates: Sequence[Any]) -> list[Any]:
    return list(decompose(QuantumScript(gates), None, adjoint=False).operations)


def _template_gates(op: Any) -> list[Any]:
    kind: Any = type(op)
    shape = tuple(op.data[0].shape[-TEMPLATES[kind] :])
    return _numbered_template(kind, shape, len(op.wires), tuple(op.hyperparameters.items()))


@functools.lru_cache(maxsize=64)
def _numbered_template(kind: Any, shape: tuple[int, ...], wires: int, settings: Any) -> list[Any]:
    """The template's gates on wires 0, 1, ..., each angle being its own flat index."""
    numbers = np.arange(np.prod(shape)).reshape(shape)
    with qml.QueuingManager.stop_recording():
        return list(
            kind.compute_decomposition(numbers, wires=qml.wires.Wires(range(wires)), **dict(settings))
        )


class Translator:
    """Collects the steps of a tape's operations. Mid-circuit measurements write bits 0, 1, ..."""

    def __init__(self, wires: Sequence[Hashable], parameters: Parameters, operations: Iterable[Any]) -> None:
        self.qubit = {wire: len(wires) - 1 - place for place, wire in enumerate(wires)}
        self.steps: list[Step] = []
        self.bits = 0
        self.bit_of: dict[Any, int] = {}
        """By the identifier of each mid-circuit measurement."""
        self.postselected: dict[int, int] = {}
        self._parameters = parameters
        self._index = 0
        self.extend(operations)

    def extend(self, operations: Iterable[Any]) -> None:
        for op in operations:
            self.steps += self._steps(op, (), False)
            self._index += len(op.data)

    def qubits(self, wires: Iterable[Hashable]) -> tuple[int, ...]:
        return tuple([self.qubit[wire] for wire in wires])

    def measure(self, wire: Hashable, postselect: int | None = None) -> Step:
        if postselect is not None:
            self.postselected[self.bits] = int(postselect)
        self.bits += 1
        return ("measure", self.qubit[wire], self.bits - 1)

    def _steps(self, op: Any, controls: Controls, inverse: bool) -> list[Step]:
        kind = type(op)
        if kind in GATES:
            return [("gate", GATES[kind], self._angles(op), self.qubits(op.wires.labels), controls, inverse)]
        if isinstance(op, Controlled):
            added = zip(self.qubits(op.control_wires), map(bool, op.control_values), strict=True)
            return self._steps(op.base, (*controls, *added), inverse)
        if isinstance(op, Adjoint):
            return self._steps(op.base, controls, not inverse)
        if isinstance(op, Conditional):
            return [("if", self._condition(op.meas_val), tuple(self._steps(op.base, controls, inverse)), ())]
        if kind is qml.Identity:
            return []
        if kind is qml.GlobalPhase:
            return [_blueprint.gate("gphase", self._angles(op), (), controls, not inverse)]
        return self._steps_on(op, self.qubits(op.wires), controls, inverse)

    def _steps_on(self, op: Any, qubits: tuple[int, ...], controls: Controls, inverse: bool) -> list[Step]:
        kind = type(op)
        if kind in (qml.MultiRZ, qml.PauliRot):
            word = op.hyperparameters.get("pauli_word", "Z" * len(qubits))
            return [_blueprint.evolve(word, self._angles(op)[0], qubits, controls, inverse)]
        if kind in TEMPLATES:
            angles = self._parameters.angles(self._index, op.data[0], TEMPLATES[kind])
            return [
                _blueprint.gate(
                    GATES[type(gate)],
                    [angles[number] for number in gate.data],
                    [qubits[wire] for wire in gate.wires.labels],
                    controls,
                    inverse,
                )
                for gate in _template_gates(op)[:: -1 if inverse else 1]
            ]
        if kind is qml.BasisState:
            ones = [qubit for qubit, bit in zip(qubits, to_numpy(op.data[0]), strict=True) if bit]
            return [_blueprint.gate("x", (), [qubit], controls) for qubit in ones]
        if isinstance(op, qml.StatePrep):
            return [("prepare", *self._parameters.amplitudes(self._index, op.data[0]), qubits[::-1])]
        if kind is MidMeasure:
            self.bit_of[op.meas_uid] = self.bits
            return [self.measure(op.wires[0], op.postselect), *[("reset", qubits[0])] * bool(op.reset)]
        if kind is BasisStateProjector:
            return [self.measure(wire, bit) for wire, bit in zip(op.wires, to_numpy(op.data[0]), strict=True)]
        if is_matrix(op):
            matrix = to_numpy(op.data[0] if kind is qml.QubitUnitary else op.matrix())
            return [_blueprint.unitary(matrix, qubits[::-1], controls, inverse)]
        raise DeviceError(
            f"{op.name} is not supported by qcc.qubit until the device has preprocessed the tape"
        )

    def _angles(self, op: Any) -> tuple[Angle, ...]:
        angles = self._parameters.angles
        return tuple([angles(index, data, 0)[0] for index, data in enumerate(op.data, self._index)])

    def _condition(self, value: Any) -> Classical:
        number = _blueprint.bits(
            self.bit_of[measurement.meas_uid] for measurement in value.measurements[::-1]
        )
        holding = [index for index, (_, holds) in enumerate(value.items()) if holds]
        return _blueprint.any_of([_blueprint.combine("==", number, _blueprint.constant(i)) for i in holding])
