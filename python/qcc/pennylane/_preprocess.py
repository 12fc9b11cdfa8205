"""The transforms that bring a tape into the form that the device runs."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import pennylane as qml
from pennylane.devices import preprocess
from pennylane.exceptions import DeviceError
from pennylane.measurements import (
    ClassicalShadowMP,
    ExpectationMP,
    ProbabilityMP,
    SampleMeasurement,
    ShadowExpvalMP,
)
from pennylane.ops import Conditional, Evolution, Pow, SymbolicOp
from pennylane.tape import QuantumScript

from ._channels import ReadoutError, has_readout_error, is_standard, is_trained_channel
from ._data import any_differentiated, is_bfloat16, is_differentiated, to_numpy
from ._decomposition import decompose
from ._gates import GATES
from ._measurements import AS_OUTPUTS
from ._operations import NAME, innermost, is_matrix, postselects, unconditioned
from ._stand_ins import StandIn

Transformed = tuple[Sequence[QuantumScript], Callable[[Sequence[Any]], Any]]


def unchanged(tape: QuantumScript) -> Transformed:
    return [tape], lambda results: results[0]


def wire_order(tape: QuantumScript, device_wires: Sequence[Hashable] | None) -> list[Hashable]:
    """The tape's wires, most significant first, in the order of `default.qubit`."""
    used = tape.wires.labels
    if device_wires:
        known, present = set(device_wires), set(used)
        return [wire for wire in device_wires if wire in present] + [
            wire for wire in used if wire not in known
        ]
    gated = tape.op_wires
    is_numbered = set(used) == set(range(len(used))) and set(gated) == set(range(len(gated)))
    return list(range(len(used)) if is_numbered else used)


def claims_gradient(tape: QuantumScript, order: int) -> bool:
    """The strength of a channel has only a gradient, so its higher derivatives are left to the
    parameter-shift rule. Where that rule would be wrong, for a measurement that is not linear or a
    postselection, qcc refuses them."""
    if tape.shots:
        return False
    if order == 1 or not any(map(is_trained_channel, tape.operations)):
        return True
    return _trains_postselection(tape) or not all(type(each) in AS_OUTPUTS for each in tape.measurements)


def _trains_postselection(tape: QuantumScript) -> bool:
    """Its probability then divides the results, which are no longer sums of sines."""
    last = max((place for place, op in enumerate(tape.operations) if postselects(op)), default=0)
    return any(map(any_differentiated, tape.operations[:last]))


@qml.transform
def prepare_operations(
    tape: QuantumScript, device_wires: Any, adjoint: bool, resets: bool = False, snapshots: bool = False
) -> Transformed:
    """Names the wires of every measurement, and decomposes the operations.

    With `resets` or shots, an allocated wire may be reset and used again. With `snapshots`, those are kept.
    """
    tape = name_wires(tape if snapshots else _without_snapshots(tape), device_wires, resets)
    if (decomposed := decompose(tape, adjoint)) is tape:
        return unchanged(tape)
    if snapshots and any(type(op) is Conditional and type(op.base) is qml.Snapshot for op in decomposed):
        raise DeviceError("a snapshot cannot depend on a measurement: move it out of `qml.cond`")
    return unchanged(
        _allocated(decomposed if snapshots else _without_snapshots(decomposed), device_wires, resets)
    )


def _without_snapshots(tape: QuantumScript) -> QuantumScript:
    kept = [op for op in tape.operations if type(unconditioned(op)) is not qml.Snapshot]
    if len(kept) == len(tape.operations):
        return tape
    return tape.copy(operations=kept, trainable_params=tape.trainable_params)


def name_wires(tape: QuantumScript, device_wires: Any, resets: bool = False) -> QuantumScript:
    """Snapshots are left as they are: with all the wires, they would leave none fresh or free."""
    tape = _allocated(tape, device_wires, resets)
    with qml.QueuingManager.stop_recording():
        preprocess.validate_device_wires(QuantumScript([qml.Identity(tape.wires)]), device_wires, name=NAME)
    if all(each.wires or each.obs is not None for each in tape.measurements):
        return tape
    wires = device_wires or qml.wires.Wires(wire_order(tape, None))
    [named], _ = preprocess.validate_device_wires(QuantumScript([], tape.measurements), wires, name=NAME)
    return tape.copy(operations=tape.operations, measurements=named.measurements)


def with_readout_error(tape: QuantumScript, probability: float | None) -> QuantumScript:
    """A second call changes nothing."""
    if not probability or has_readout_error(tape.operations):
        return tape
    for measurement in tape.measurements:
        trained = list(filter(is_differentiated, measurement.obs.data if measurement.obs is not None else ()))
        # The errors strike in the observable's eigenbasis, which these parameters would turn.
        if trained and (type(measurement) is not ExpectationMP or any(map(qml.math.ndim, trained))):
            raise DeviceError(
                f"with `readout_prob`, {NAME} trains no observable, except for the coefficients in `expval`"
            )
    with qml.QueuingManager.stop_recording():
        operations = [*tape.operations, ReadoutError(tape.wires, float(probability))]
    return tape.copy(operations=operations, trainable_params=tape.trainable_params)


def _allocated(tape: QuantumScript, device_wires: Any, resets: bool) -> QuantumScript:
    """The tape with wires of the device in place of those that it allocates."""
    if any(type(op) is qml.allocation.Allocate for op in tape.operations):
        [tape], _ = preprocess.device_resolve_dynamic_wires(tape, device_wires, resets or bool(tape.shots))
    return tape


@qml.transform
def suit_torch(tape: QuantumScript) -> Transformed:
    """Replaces what PennyLane's interface to PyTorch mishandles: it cannot convert bfloat16, and it takes the
    arrays of `pennylane.numpy` for tensors that need a gradient."""

    def suited(data: Any) -> Any:
        if type(data) is qml.numpy.tensor:
            return to_numpy(data)[()]
        return data.float() if is_bfloat16(data) else data

    parameters = enumerate(tape.get_parameters(trainable_only=False))
    changed = {index: new for index, old in parameters if (new := suited(old)) is not old}
    if not changed:
        return unchanged(tape)
    with qml.QueuingManager.stop_recording():
        return unchanged(tape.bind_new_parameters(list(changed.values()), list(changed)))


@qml.transform
def split_unbatchable(tape: QuantumScript, fills_shots: bool) -> Transformed:
    """A batch stays whole, unless its samples differ in a matrix or in how many shots they keep."""
    asked = (each.asked if isinstance(each, StandIn) else each for each in tape.measurements)
    if (
        any(isinstance(each, ClassicalShadowMP | ShadowExpvalMP) for each in asked)
        or (tape.shots and not fills_shots and any(map(postselects, tape.operations)))
        or any(_has_batch_of_matrices(op) for op in tape.operations if type(op) not in GATES)
    ) and tape.batch_size:
        return qml.transforms.broadcast_expand(tape)  # type: ignore[no-any-return]
    return unchanged(tape)


def _has_batch_of_matrices(op: Any) -> bool:
    inner = innermost(op)
    return is_matrix(inner) and inner.batch_size is not None


def accepts_exactly(measurement: Any) -> bool:
    return isinstance(measurement, qml.measurements.StateMeasurement)


def accepts_with_shots(measurement: Any) -> bool:
    if not isinstance(measurement, SampleMeasurement | ClassicalShadowMP | ShadowExpvalMP):
        return False
    is_rotated = type(measurement) is ProbabilityMP and measurement.obs is not None
    return not is_rotated or bool(measurement.obs.has_diagonalizing_gates)


@qml.transform
def validate_adjoint(tape: QuantumScript) -> Transformed:
    if tape.shots:
        # PennyLane chooses the method by the first tape of a batch.
        raise DeviceError(f"the adjoint method of {NAME} cannot differentiate a circuit with shots")
    return unchanged(tape)


@qml.transform
def validate_shifts(tape: QuantumScript) -> Transformed:
    """A method that shifts the tape's parameters takes those that PennyLane does not list for constants."""
    unlisted = (each for op in tape.operations if type(op) not in GATES for each in _unlisted(op))
    if trained := list(filter(is_differentiated, unlisted)):
        cause = (
            "PennyLane's parameter-shift rule and finite differences miss the gradient by the exponent of "
            "`pow` and by the coefficients in `evolve`: use the adjoint method, which takes no shots, "
            "or put the factor into an angle or the time"
        )
        _refuse_gradient(cause, trained)
    return unchanged(tape)


@qml.transform
def validate_shift_rule(tape: QuantumScript, is_shift_rule: bool) -> Transformed:
    if is_shift_rule and _trains_postselection(tape):
        warnings.warn(
            "PennyLane's parameter-shift rule gives a wrong gradient by any parameter that changes the "
            "probability of a postselection: use the adjoint method, which takes no shots",
            stacklevel=1,
        )
    for op in filter(is_trained_channel, tape.operations):
        if is_standard(op) and any(is_differentiated(each) and qml.math.ndim(each) for each in op.data):
            cause = f"PennyLane shifts a batch of strengths in {op.name} as one: use the adjoint method"
            _refuse_gradient(cause, op.data)
        if is_shift_rule and tape.shots and op.grad_method == "F":
            warnings.warn(
                f"{op.name} has no parameter-shift rule, and PennyLane's finite difference of shots is only "
                "noise: train its strengths without shots",
                stacklevel=1,
            )
    return unchanged(tape)


def _refuse_gradient(cause: str, trained: Sequence[Any]) -> None:
    if qml.math.get_interface(*trained) != "torch":
        raise DeviceError(cause)
    # A tensor requires a gradient also where only the values are wanted.
    warnings.warn(cause, stacklevel=1)


def _unlisted(op: Any) -> Iterator[Any]:
    if isinstance(op, Pow):
        yield op.z
    elif isinstance(op, Evolution):
        yield from op.base.data
    for inner in [op.base] if isinstance(op, SymbolicOp) else getattr(op, "operands", ()):
        yield from _unlisted(inner)
