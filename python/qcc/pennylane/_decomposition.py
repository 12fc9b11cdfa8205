"""Rewrites a tape's operations into those that the translator knows.

Gates and templates use PennyLane's decompositions. Operator arithmetic does not: PennyLane's rules for it
often fail on a batch or on a framework's tensors, and they spell out controls that qcc applies directly.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray
from pennylane.allocation import Allocate, Deallocate
from pennylane.devices import preprocess
from pennylane.drawer.label import LabelledOp
from pennylane.exceptions import DecompositionUndefinedError, DeviceError, PowUndefinedError
from pennylane.fourier.mark import MarkedOp
from pennylane.ops import Adjoint, Conditional, Controlled, Evolution, Exp, MidMeasure, Pow, SProd, SymbolicOp
from pennylane.ops.qubit.observables import BasisStateProjector, StateVectorProjector
from pennylane.ops.qubit.special_unitary import TmpPauliRot
from pennylane.tape import QuantumScript
from scipy.linalg import fractional_matrix_power, schur

from ._channels import CHANNELS, AuxiliaryGate, is_noisy, modifier_refusal, native_channel
from ._data import any_differentiated, is_differentiated, to_numpy, with_constant_data
from ._evolution import is_imaginary, special_unitary, trotter_product, weighted_evolution
from ._gates import GATES, TimeEvolution, TrainedUnitary
from ._observables import is_on_qubits, matrix_of, product, summands
from ._operations import NAME, SPECIAL, WIDEST_MATRIX, is_matrix, matrix_refusal
from ._templates import TEMPLATES, template_circuit
from ._trained import basis_rotation, can_train, trained_unitary

_READY = frozenset(
    (
        *GATES,
        *SPECIAL,
        *CHANNELS,
        AuxiliaryGate,
        TrainedUnitary,
        qml.ECR,
        MidMeasure,
        BasisStateProjector,
        qml.Snapshot,
        Allocate,
        Deallocate,
    )
)
_NAMES = frozenset(kind.__name__ for kind in (*GATES, *SPECIAL) if kind is not TimeEvolution)

# The most that single precision leaves between a unitary and its rounded form.
_ROUNDING = 1e-5


def decompose(tape: QuantumScript, adjoint: bool) -> QuantumScript:
    """With `adjoint`, whatever is differentiated becomes a value of the program if it can."""
    if all(type(op) in _READY for op in tape.operations):
        return tape
    fresh = {id(op) for op in _fresh_preparations(tape.operations)}
    with qml.QueuingManager.stop_recording():
        try:
            parts = [[op] if id(op) in fresh else _gates(op, adjoint) for op in tape.operations]
        except RecursionError:
            raise DeviceError(f"{NAME} found no end to the decomposition of an operation") from None
    if all(map(_is_only, tape.operations, parts)):
        return tape
    return tape.copy(operations=list(itertools.chain(*parts)))


def native_gates(gates: Sequence[Any], adjoint: bool = False) -> list[Any]:
    return list(decompose(QuantumScript(gates), adjoint).operations)


def _fresh_preparations(operations: Sequence[Any]) -> list[Any]:
    """The state preparations on wires that nothing has touched, which need no gates."""
    if not any(qml.StatePrep in type(op).__mro__ for op in operations):
        return []
    fresh, touched = [], set[Hashable]()
    for op in operations:
        if isinstance(op, qml.StatePrep) and touched.isdisjoint(op.wires):
            fresh.append(op)
        if type(op) is qml.Snapshot and not op.wires:
            break  # It reads all the wires.
        touched.update(op.wires)
    return [op for op in fresh if sum(other is op for other in operations) == 1]


def _is_only(op: Any, gates: Sequence[Any]) -> bool:
    return len(gates) == 1 and gates[0] is op


def _gates(op: Any, adjoint: bool) -> list[Any]:
    if _is_ready(op, adjoint):
        return [op]
    if isinstance(op, Controlled | Adjoint | Conditional):
        return _modified(op, _gates(op.base, adjoint))
    parts = _parts(op, adjoint)
    return [op] if parts is None else [gate for part in parts for gate in _gates(part, adjoint)]


def _is_ready(op: Any, adjoint: bool) -> bool:
    kind = type(op)
    if kind in TEMPLATES:
        return template_circuit(op) is not None
    if kind is qml.BasisState:
        return not (adjoint and any_differentiated(op))
    if kind is qml.QubitUnitary:
        return is_matrix(op) and not (adjoint and any_differentiated(op) and can_train(op))
    return kind in _READY


def _modified(op: Any, gates: list[Any]) -> list[Any]:
    """The gates of `op.base`, each under the condition, the controls or the adjoint of `op`."""
    modify: Callable[[Any], Any]
    if isinstance(op, Conditional):
        return [_conditional(op.meas_val, gate) for gate in gates]
    if any(type(gate) in (MidMeasure, BasisStateProjector) for gate in gates):
        raise DeviceError(f"{NAME} cannot control or invert the measurement in {op.name}")
    if is_noisy(gates):
        raise modifier_refusal(op)
    if isinstance(op.base, qml.Snapshot):
        return gates
    # PennyLane forgets the control values of a ControlledQubitUnitary when it binds new parameters.
    if _is_only(op.base, gates) and not isinstance(op.base, Conditional | qml.QubitUnitary):
        return [op]
    if isinstance(op, Adjoint):
        modify, gates = Adjoint, gates[::-1]
    else:
        modify = lambda gate: Controlled(gate, op.control_wires, op.control_values)  # noqa: E731

    def modified(gate: Any) -> Any:
        if type(gate) is Conditional:
            return Conditional(gate.meas_val, modified(gate.base))
        return gate if type(gate) is qml.Snapshot else modify(gate)

    inner = [modified(gate) for gate in gates if type(gate) not in (Allocate, Deallocate)]
    allocations, releases = (
        [gate for gate in gates if type(gate) is kind] for kind in (Allocate, Deallocate)
    )
    return [*allocations, *inner, *releases]


def _conditional(condition: Any, gate: Any) -> Any:
    if type(gate) is Conditional:
        return Conditional(condition & gate.meas_val, gate.base)
    return gate if type(gate) in (Allocate, Deallocate) else Conditional(condition, gate)


def _parts(op: Any, adjoint: bool) -> Iterable[Any] | None:
    """One step of decomposition, or None for an operation that stays a matrix."""
    if not is_on_qubits(op):
        raise DeviceError(f"{op.name} is not supported by {NAME}, which has no qutrits")
    if isinstance(op, qml.operation.Channel):
        return native_channel(op)
    if isinstance(op, qml.QubitDensityMatrix):
        raise DeviceError(
            f"QubitDensityMatrix is not supported by {NAME}: make the state with channels, or with a "
            "StatePrep on more wires"
        )
    if type(op) is StateVectorProjector:
        gates = op.diagonalizing_gates()
        return [*gates, qml.Projector([0] * len(op.wires), op.wires), *map(Adjoint, gates[::-1])]
    if isinstance(op, LabelledOp | MarkedOp):
        return [op.base]
    if isinstance(op, Exp):
        return _exponential(op)
    if isinstance(op, Pow):
        return _power(op)
    if type(op) is qml.ControlledSequence:
        powers = [Pow(op.base, 2**place) for place in range(len(op.control))]
        return [Controlled(power, wire) for power, wire in zip(powers[::-1], op.control, strict=True)]
    if type(op) is TmpPauliRot:
        return [qml.PauliRot(op.data[0], op.hyperparameters["pauli_word"], op.wires)]
    if isinstance(op, qml.StatePrep) and _is_sparse(op):
        return [qml.StatePrep(to_numpy(op.data[0]).ravel(), op.wires)]
    if isinstance(op, SProd) and qml.math.is_abstract(op.scalar):
        # The run refuses this angle if it is not real.
        return [qml.GlobalPhase(1j * qml.math.log(op.scalar + 0j)), op.base]
    if isinstance(op, SProd) and np.allclose(np.abs(to_numpy(op.scalar)), 1, rtol=0, atol=1e-6):
        return [qml.GlobalPhase(-qml.math.angle(op.scalar)), op.base]
    is_trained = adjoint and any_differentiated(op)
    if type(op) is qml.SpecialUnitary:
        return [special_unitary(op) if is_trained else _constant(op)]
    if type(op) in (qml.TrotterProduct, qml.ApproxTimeEvolution) and (product := trotter_product(op)):
        return product
    if type(op) is qml.BasisRotation and is_trained:
        return basis_rotation(op)
    if not is_matrix(op):
        return _decomposition(op)
    if type(op) in (qml.DoubleExcitationPlus, qml.DoubleExcitationMinus) or (is_trained and _has_angle(op)):
        return [_by_generator(op, 1)]
    return [trained_unitary(op) if is_trained else _constant(op)]


def _decomposition(op: Any) -> Iterable[Any]:
    if op.has_decomposition:
        try:
            return op.decomposition()  # type: ignore[no-any-return]
        except DecompositionUndefinedError as error:
            raise DeviceError(f"{op.name} is not supported by {NAME}: {error}") from error
    # This finds the rules of PennyLane's decomposition graph, if that is enabled, and otherwise refuses.
    [tape], _ = preprocess.decompose(
        QuantumScript([op]),
        lambda each: each is not op,
        skip_initial_state_prep=False,
        num_work_wires=0,
        target_gates=set(_NAMES),
        name=NAME,
    )
    return tape.operations  # type: ignore[no-any-return]


def _constant(op: Any) -> Any:
    return qml.QubitUnitary(_constant_matrix(op), op.wires)


def _constant_matrix(op: Any) -> NDArray[Any]:
    """Only what SciPy computes needs NumPy's arrays. PennyLane binds some other operations wrongly."""
    return matrix_of(with_constant_data(op) if isinstance(op, Exp | Pow | qml.SpecialUnitary) else op)


def _is_sparse(op: Any) -> bool:
    return any(hasattr(each, "toarray") for each in op.data)


def _has_angle(op: Any) -> bool:
    """Whether the operation is exp(i t G), for its only parameter t and its generator G."""
    return not isinstance(op, SymbolicOp) and op.has_generator and op.ndim_params == (0,)


def _by_generator(op: Any, exponent: Any) -> Any:
    return TimeEvolution(op.data[0] * -exponent, [op.generator()])


def _exponential(op: Any) -> list[Any]:
    """As exp(-i t H), with every factor in t, so that new factors compile nothing."""
    time, base = op.data[0] if isinstance(op, Evolution) else 1j * op.coeff, op.base
    while isinstance(base, SProd):
        time, base = product(time, base.scalar), base.base
    if not any_differentiated(base) and _is_anti_hermitian(base):
        time, base = 1j * time, SProd(-1j, base)
    is_batch = base.batch_size is not None or any(map(qml.math.ndim, (base.pauli_rep or {}).values()))
    if is_batch or any_differentiated(base):
        terms = summands(base)
        if not any(any_differentiated(operator) for _, operator in terms):
            if not any(is_imaginary(product(time, weight)) for weight, _ in terms):
                return [weighted_evolution(time, terms)]
        elif is_differentiated(time) or any_differentiated(base):
            return [trained_unitary(op)]
        return [_constant(op)]
    return [_constant(op) if is_imaginary(time) else TimeEvolution(time, [base])]


def _is_anti_hermitian(op: Any) -> bool:
    sentence = op.pauli_rep
    weights = sentence.values() if sentence is not None else [weight for weight, _ in summands(op)]
    return not any(to_numpy(weight).real.any() for weight in weights)


def _power(op: Any) -> Iterable[Any] | None:
    """As on `default.qubit`, a fraction scales an angle that is trainable, and otherwise takes the principal
    power of the matrix. The two differ once an eigenvalue's phase has passed pi."""
    base, z = op.base, op.z
    if isinstance(base, Controlled):
        return [Controlled(Pow(base.base, z), base.control_wires, base.control_values)]
    is_whole = not is_differentiated(z) and np.ndim(z) == 0 and float(z).is_integer()
    if is_noisy(parts := [] if is_whole else _gates(base, True)):
        raise modifier_refusal(op)
    # Some operations do not list all their parameters, but their gates do.
    data = [] if is_whole else [each for gate in parts for each in gate.data] + [*base.data]
    is_trainable = is_differentiated(z) or any(map(_is_trainable, data))
    if isinstance(base, Adjoint) and (is_whole or is_trainable):
        return [Adjoint(Pow(base.base, z))]
    gates = _own_power(base, int(z) if is_whole else z)
    if is_whole:
        return [base if z > 0 else Adjoint(base)] * abs(int(z)) if gates is None else gates
    if gates is not None and (is_trainable or len(op.wires) > WIDEST_MATRIX or _is_short_rotation(base)):
        return gates
    if is_trainable and _has_angle(base):
        return [_by_generator(base, z)]
    if len(op.wires) > WIDEST_MATRIX:
        raise DeviceError(f"{NAME} finds a fractional power of {base.name} on at most {WIDEST_MATRIX} wires")
    if trained := list(filter(is_differentiated, data)):
        # JAX traces constants too, so there the refusal waits for the backward pass.
        is_traced = qml.math.get_interface(*trained) == "jax" and not is_differentiated(z)
        if is_traced and base.data and base.has_matrix and op.batch_size is None:
            return None
        raise matrix_refusal(op)
    if is_differentiated(z):
        phases, vectors = _eigenphases(_base_matrix(base))
        return [TimeEvolution(-z, [qml.Hermitian(vectors * phases @ vectors.conj().T, op.wires)])]
    return _principal_power(base, to_numpy(z), gates)


def _base_matrix(base: Any) -> NDArray[Any]:
    """PennyLane's own is not reliable for a template, or for operators that hold its trainable arrays."""
    is_plain = base.has_matrix and not any(map(qml.math.requires_grad, base.data))
    if is_plain or _is_sparse(base) or not base.wires:
        return _constant_matrix(base)
    parts = (with_constant_data(gate) for gate in _gates(base, False) if type(gate) is not qml.Snapshot)
    gates = [qml.Identity(base.wires), *parts]
    return to_numpy(qml.matrix(QuantumScript(gates), wire_order=base.wires))


def _is_trainable(data: Any) -> bool:
    return bool(is_differentiated(data) or qml.math.requires_grad(data))


def _own_power(base: Any, z: Any) -> list[Any] | None:
    # The rules of fixed gates branch on the exponent, and that of a matrix needs plain numbers.
    if not base.data and (is_differentiated(z) or np.ndim(z)):
        return None
    if isinstance(base, qml.QubitUnitary) and (_is_sparse(base) or any_differentiated(base)):
        return None
    try:
        gates = base.pow(z)
    except PowUndefinedError:
        return None
    return list(gates) if isinstance(gates, list | tuple) else [gates]


def _is_short_rotation(op: Any) -> bool:
    return type(op) in GATES and all(np.all(np.abs(to_numpy(angle)) < np.pi) for angle in op.data)


def _principal_power(base: Any, z: Any, gates: list[Any] | None) -> list[Any]:
    """`gates` are preferred if they are right, because they compile once for all angles."""
    # PennyLane has no power of a template to agree with, so rounding need not choose the side of the cut.
    rule = _matrix_power if base.has_matrix else _power_by_phases
    power = np.vectorize(rule, [complex], signature="(n,n),()->(n,n)")
    matrix = power(_base_matrix(base), z)
    if gates and base.wires and not any(isinstance(gate, Pow) for gate in gates):
        found = qml.matrix(QuantumScript(map(with_constant_data, gates)), wire_order=base.wires)
        if np.allclose(found, matrix, rtol=0, atol=1e-9):
            return gates
    return [
        qml.QubitUnitary(matrix, base.wires) if base.wires else qml.GlobalPhase(-np.angle(matrix[..., 0, 0]))
    ]


def _matrix_power(matrix: NDArray[Any], z: float) -> NDArray[Any]:
    """SciPy's, which PennyLane uses, unless rounding has split an eigenvalue -1 across the branch cut."""
    power = fractional_matrix_power(matrix, z)
    if (defect := _unitary_defect(matrix)) > _ROUNDING or _unitary_defect(power) < 100 * defect + 1e-12:
        return power  # type: ignore[no-any-return]
    return _power_by_phases(matrix, z)


def _power_by_phases(matrix: NDArray[Any], z: float) -> NDArray[Any]:
    phases, vectors = _eigenphases(matrix)
    return vectors * np.exp(1j * z * phases) @ vectors.conj().T  # type: ignore[no-any-return]


def _unitary_defect(matrix: NDArray[Any]) -> float:
    return float(np.abs(matrix @ matrix.conj().T - np.eye(len(matrix))).max())


def _eigenphases(matrix: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Those of a unitary, in (-pi, pi], and its eigenvectors."""
    if matrix.ndim > 2 or (defect := _unitary_defect(matrix)) > _ROUNDING:
        raise DeviceError(f"{NAME} finds this power, or its gradient, only for a single unitary")
    triangle, vectors = schur(matrix.astype(complex), output="complex")
    phases = np.angle(np.diag(triangle))
    return np.where(phases < 1e-9 + 10 * defect - np.pi, np.pi, phases), vectors
