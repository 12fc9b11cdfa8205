"""Runs and differentiates a tape without shots. Its measurements have been made direct."""

import functools
import math
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray
from pennylane.exceptions import DeviceError
from pennylane.measurements import DensityMatrixMP, StateMP
from pennylane.tape import QuantumScript

from .._circuit import Circuit
from .._overflow import overflowed_vjp
from .._program import Floats, Program
from ._data import Columns, Slot, to_numpy
from ._measurements import DIFFERENTIABLE, LOCAL
from ._operations import (
    TimeEvolution,
    generator_refusal,
    innermost,
    is_matrix,
    is_mixed,
    matrix_refusal,
    parameters,
)
from ._outputs import Outputs

Compiler = Callable[[Circuit, Callable[[], Circuit] | None], Program]
"""As `ProgramCache.get`."""

# Few machines hold a state of more wires. The density matrix of some of them needs only their light cone.
_WIDEST_STATE = 30


def check_differentiable(tape: QuantumScript, trained: Collection[int]) -> None:
    """Refuses the gradient by these parameters of a preprocessed tape, unless the adjoint method gives it."""
    if trained and not all(type(measurement) in DIFFERENTIABLE for measurement in tape.measurements):
        raise DeviceError(
            "qcc differentiates only expval, var and probs, without shots: "
            "for entropies and the purity use diff_method='finite-diff'"
        )
    for index in set(trained) - {index for index, _, _ in parameters(tape.operations)}:
        operator = tape.par_info[index]["op"]
        if type(innermost(operator)) is TimeEvolution:
            raise generator_refusal()
        if is_matrix(innermost(operator)):
            raise matrix_refusal(operator)
        raise DeviceError(f"qcc cannot differentiate {operator.name} before preprocessing the tape")


class ExactRun:
    def __init__(
        self,
        tape: QuantumScript,
        wires: Sequence[Hashable],
        compiler: Compiler,
        earlier: "ExactRun | None" = None,
    ) -> None:
        """`earlier` is a forward run whose outputs the gradients may reuse, if it had the same values."""
        self._earlier = earlier
        self._kept_outputs: Floats | None = None
        self._tape = tape
        self._wires = wires
        circuit = self._translate(abridged=True)
        self.program = compiler(circuit, self._translate if self._columns.is_abridged else None)
        self._values = self._columns.values

    def _translate(self, abridged: bool = False) -> Circuit:
        circuit, tape = Circuit(max(len(self._wires), 1)), self._tape
        self._columns = Columns(circuit, parameters(tape.operations), set(tape.trainable_params), abridged)
        self._layout = Outputs(circuit, tape, self._wires, self._columns.operands)
        self._places = self._layout.places
        return circuit

    def state(self) -> NDArray[Any]:
        return self.program.state(self._values)

    def _density_matrix(self, wires: tuple[Hashable, ...]) -> NDArray[Any]:
        qubits = [len(self._wires) - 1 - self._wires.index(wire) for wire in reversed(wires)]
        return self.program.density_matrix(self._values, qubits).astype(np.complex128, copy=False)

    def results(self, complex128: bool, saves: bool) -> Any:
        """With `saves`, the run keeps its values and its final states for the gradients."""
        outputs = np.empty(0)
        if self.program.outputs:
            outputs = self._forward() if saves else self.program.expect(self._values)
            outputs = self._layout.evaluate(outputs)
        read = self._reader(complex128) if None in self._places else None
        results = tuple(
            read(measurement) if read and place is None else outputs[..., place][()]
            for measurement, place in zip(self._tape.measurements, self._places, strict=True)
        )
        return results[0] if len(results) == 1 else results

    def _reader(self, complex128: bool) -> Callable[[Any], Any]:
        """Answers the measurements that need the state."""
        is_local = all(type(each) in (*LOCAL, *DIFFERENTIABLE) for each in self._tape.measurements)
        if is_mixed(self._tape.operations) or (is_local and len(self._wires) > _WIDEST_STATE):
            return functools.partial(self._read_mixed, functools.cache(self._density_matrix))
        return functools.partial(self._read, self.state(), complex128=complex128)

    def _read_mixed(self, density_matrix: Callable[..., NDArray[Any]], measurement: Any) -> Any:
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
        rows = matrix if matrix.ndim <= 3 else matrix.reshape(-1, *matrix.shape[-2:])
        try:
            found = measurement.process_density_matrix(rows, qml.wires.Wires(range(len(wires))))
        except NotImplementedError:
            name = type(measurement).__name__
            raise DeviceError(f"of a mixed state, {name} needs a `process_density_matrix` method") from None
        return found if rows is matrix else found.reshape(matrix.shape[:-2] + found.shape[1:])

    def _read(self, state: NDArray[Any], measurement: Any, complex128: bool) -> Any:
        # Entropies and their like are sensitive to rounding, so only the bare state stays in f32.
        if complex128 or type(measurement) is not StateMP:
            state = state.astype(np.complex128, copy=False)
        # Some measurements take their wires for places in the state, whatever order they are told.
        places = {wire: place for place, wire in enumerate(self._wires)}
        measurement, wires = measurement.map_wires(places), qml.wires.Wires(range(len(places)))
        if state.ndim <= 2:
            return measurement.process_state(state, wires)
        found = measurement.process_state(state.reshape(-1, state.shape[-1]), wires)
        return found.reshape(state.shape[:-1] + found.shape[1:])

    def _forward(self) -> Floats:
        slots = [self._columns.slot(index) for index in self._tape.trainable_params]
        if not any(slots) or None in self._places:
            return self.program.expect(self._values)
        # Angles have been copied already, but amplitudes are still the user's own array.
        for name in _value_names(self._columns.states()):
            self._values[name] = self._values[name].copy()
        outputs, self._saved = self.program._forward(self._values, _value_names(slots))
        self._kept_outputs = outputs.copy()
        return outputs

    def _outputs(self, wanted: list[str] | None = None) -> Floats:
        run, values = self._earlier or self, self._values
        is_same = run is self or (
            run.program is self.program and all(np.array_equal(run._values[at], values[at]) for at in values)
        )
        if is_same and run._kept_outputs is not None:
            return run._kept_outputs
        return self.program.expect(values, wrt=wanted)

    def vjp(self, cotangents: Any, interface: str) -> list[NDArray[Any]]:
        """One gradient for each trainable parameter, in its shape."""
        slots = self._trainable_slots(strict=interface != "autograd")
        trained = self._tape.get_parameters()
        if not any(slots):
            return [np.zeros(np.shape(parameter)) for parameter in trained]
        parts = [cotangents] if len(self._places) == 1 else cotangents
        columns = [
            to_numpy(part)[..., None] if isinstance(place, int) else to_numpy(part)
            for part, place in zip(parts, self._places, strict=True)
        ]
        if len({column.shape[:-1] for column in columns}) > 1:
            batch = np.broadcast_shapes(*(column.shape[:-1] for column in columns))
            columns = [np.broadcast_to(column, (*batch, column.shape[-1])) for column in columns]
        cotangent = np.concatenate([columns[index] for index in self._layout.order], axis=-1).real
        values, wanted = self._values, _value_names(slots)
        if not self._layout.are_results:
            cotangent = self._layout.pull_back(self._outputs(wanted), cotangent)
        if np.isfinite(cotangent).all():
            found = self.program.vjp(values, cotangent, wrt=wanted)
        else:
            found = overflowed_vjp(self.program, values, cotangent, wanted)
        self._add_radial_parts(found, slots, cotangent)
        # PyTorch's complex gradients are the conjugates of those of autograd and JAX.
        unit = 1j if interface == "torch" else -1j
        return [
            _gradient(found, slot, unit) if slot else np.zeros(np.shape(parameter))
            for slot, parameter in zip(slots, trained, strict=True)
        ]

    def jacobian(self) -> Any:
        """Nested as PennyLane expects. With a batch, each sample's derivative by its own parameters."""
        slots = [slot for slot in self._trainable_slots(strict=True) if slot]
        found = self.program.jacobian(self._values, wrt=_value_names(slots)) if slots else {}
        self._add_radial_parts(found, slots, None)
        if not self._layout.are_results:
            outputs = self._outputs()
            rows = np.eye(self._layout.evaluate(outputs).shape[-1])
            derivative = self._layout.pull_back(outputs[..., None, :], rows)
            found = {name: derivative @ array for name, array in found.items()}

        def derivatives(place: int | slice | None) -> Any:
            rows = {name: array[..., place, :] for name, array in found.items()}
            gradients = tuple(_gradient(rows, slot, -1j) for slot in slots)
            return gradients[0] if len(gradients) == 1 else gradients

        jacobians = tuple(map(derivatives, self._places))
        return jacobians[0] if len(jacobians) == 1 else jacobians

    def _trainable_slots(self, strict: bool) -> list[Slot | None]:
        """None for a constant. autograd calls arrays trainable that it does not differentiate, and ignores
        their gradients; preprocessing has rewritten those that it does."""
        trained = self._tape.trainable_params
        slots = [self._columns.slot(index) for index in trained]
        if None in self._places or (strict and None in slots):
            check_differentiable(self._tape, trained)
        return slots

    def _add_radial_parts(self, found: dict[str, Any], slots: Iterable[Slot | None], cotangent: Any) -> None:
        """qcc normalises a prepared state. PennyLane does not, so its results grow as the squared norm, until
        a postselection normalises it."""
        names = _value_names(slot for slot in slots if slot and slot.is_state)
        if not names:
            return
        outputs, values = self._outputs().copy(), self._values
        outputs[..., self._layout.unconditional :] = 0
        for name in names:
            if cotangent is None:
                found[name] += 2 * outputs[..., None] * values[name][..., None, :]
            else:
                radial = 2 * np.sum(cotangent * outputs, axis=-1, keepdims=True) * values[name]
                radial = radial.sum(axis=tuple(range(radial.ndim - found[name].ndim)))
                shared = tuple(axis for axis, size in enumerate(found[name].shape) if size == 1)
                found[name] += radial.sum(axis=shared, keepdims=True)


def _value_names(slots: Iterable[Slot | None]) -> list[str]:
    return list({name for slot in slots if slot for name in (slot.value, slot.imaginary) if name})


def _gradient(found: dict[str, NDArray[Any]], slot: Slot, unit: complex) -> NDArray[Any]:
    array = found[slot.value]
    if slot.imaginary:
        return np.asarray(array + unit * found[slot.imaginary])
    if not slot.shape:
        return array[..., slot.start]
    return array[..., slot.start : slot.start + math.prod(slot.shape)].reshape(array.shape[:-1] + slot.shape)
