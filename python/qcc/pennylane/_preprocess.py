"""The transforms that bring a tape into the form that the device runs."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import pennylane as qml
from autograd.tracer import isbox
from pennylane.devices import preprocess
from pennylane.exceptions import DeviceError
from pennylane.measurements import ClassicalShadowMP, ExpectationMP, SampleMeasurement, ShadowExpvalMP
from pennylane.ops import MidMeasure
from pennylane.ops.qubit.observables import BasisStateProjector
from pennylane.tape import QuantumScript

from ._data import any_differentiated, is_differentiated
from ._measurements import is_differentiable
from ._observables import summands
from ._operations import NAME, TEMPLATES, decompose, innermost, is_evolution, is_matrix, matrix_refusal

SECOND_DERIVATIVE = (
    "the adjoint method of qcc.qubit gives only first derivatives: "
    "pass max_diff=2 to the QNode, which then uses the parameter-shift rule"
)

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
    """Also where the adjoint method will refuse it, if the parameter-shift rule that PennyLane would choose
    instead gives a wrong gradient: for a measurement that is not linear, or a trained matrix."""
    if tape.shots:
        return False
    if order == 1 or not all(map(is_differentiable, tape.measurements)):
        return True
    trained = (innermost(op) for op in tape.operations if any_differentiated(op))
    return any(is_matrix(op) and not is_evolution(op) for op in trained)


@qml.transform
def prepare_operations(tape: QuantumScript, device_wires: Any, adjoint: bool) -> Transformed:
    """Names the wires of every measurement, defers what must be exact, and decomposes the rest."""
    [tape], _ = preprocess.validate_device_wires(tape, device_wires, name=NAME)
    if not device_wires and not all(each.wires or each.obs is not None for each in tape.measurements):
        [tape], _ = preprocess.validate_device_wires(tape, qml.wires.Wires(wire_order(tape, None)), name=NAME)
    tape = decompose(tape, device_wires, adjoint)
    if any(isinstance(op, qml.allocation.Allocate) for op in tape.operations):
        [tape], _ = preprocess.device_resolve_dynamic_wires(tape, device_wires, allow_resets=bool(tape.shots))
    has_outcomes = any(type(op) is MidMeasure for op in tape.operations)
    if has_outcomes and not tape.shots:
        # Deferring may name new wires, so it comes after they are checked: they need not be the device's.
        return qml.defer_measurements(tape)  # type: ignore[no-any-return]
    return unchanged(tape)


@qml.transform
def split_unbatchable(tape: QuantumScript) -> Transformed:
    """A batch stays whole, unless its samples differ in a matrix or in how many shots they keep."""
    has_shadows = any(isinstance(each, ClassicalShadowMP | ShadowExpvalMP) for each in tape.measurements)
    if (
        has_shadows or any(_differs_by_sample(op, bool(tape.shots)) for op in tape.operations)
    ) and tape.batch_size:
        return qml.transforms.broadcast_expand(tape)  # type: ignore[no-any-return]
    return unchanged(tape)


def _differs_by_sample(op: Any, has_shots: bool) -> bool:
    if type(op) is MidMeasure:
        return op.postselect is not None
    if type(op) is BasisStateProjector:
        return has_shots
    inner = innermost(op)
    return is_matrix(inner) and inner.batch_size is not None


def accepts_exactly(measurement: Any) -> bool:
    return isinstance(measurement, qml.measurements.StateMeasurement)


def accepts_with_shots(measurement: Any) -> bool:
    if not isinstance(measurement, SampleMeasurement | ClassicalShadowMP | ShadowExpvalMP):
        return False
    if measurement.obs is None:
        return True
    is_summed = type(measurement) is ExpectationMP
    operators = [operator for _, operator in summands(measurement.obs)] if is_summed else [measurement.obs]
    return all(operator.has_diagonalizing_gates for operator in operators)


@qml.transform
def validate_adjoint(tape: QuantumScript) -> Transformed:
    """Refuses early what autograd is differentiating. PyTorch and JAX may want only the values, so their
    refusal waits for the backward pass."""
    if tape.shots:
        # PennyLane chooses the method by the first tape of a batch.
        raise DeviceError(f"the adjoint method of {NAME} cannot differentiate a circuit with shots")
    boxes = list(filter(isbox, tape.get_parameters(trainable_only=False)))
    if any(isbox(box._value) for box in boxes):
        raise DeviceError(SECOND_DERIVATIVE)
    for op in tape.operations if boxes else ():
        if is_matrix(innermost(op)) and any(map(isbox, op.data)):
            raise matrix_refusal(op)
    return unchanged(tape)


@qml.transform
def broadcast_tracers(tape: QuantumScript) -> Transformed:
    """Gives each of JAX's traced parameters the default dtype and the tape's batch axis.

    Its callback then wants one gradient for each row of every parameter, however `vmap` adds rows, and JAX
    itself sums those of a shared parameter.
    """
    import jax.numpy as jnp

    batch = () if tape.batch_size is None else (tape.batch_size,)

    def uniform(op: Any) -> Any:
        inner = innermost(op)
        if is_matrix(inner):
            return op
        rank = 1 if isinstance(inner, qml.StatePrep) else TEMPLATES.get(type(inner), 0)
        data = [
            jnp.broadcast_to(each, batch + each.shape[each.ndim - rank :]).astype(
                complex if rank and jnp.iscomplexobj(each) else float
            )
            if is_differentiated(each)
            else each
            for each in op.data
        ]
        return qml.ops.functions.bind_new_parameters(op, data)

    with qml.QueuingManager.stop_recording():
        operations = [uniform(op) if any_differentiated(op) else op for op in tape.operations]
    return unchanged(tape.copy(operations=operations))
