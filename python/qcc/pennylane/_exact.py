"""Runs and differentiates a tape without shots. Its measurements have been made direct."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from numpy.typing import NDArray
from pennylane.exceptions import DeviceError
from pennylane.measurements import ExpectationMP, ProbabilityMP, VarianceMP
from pennylane.tape import QuantumScript

from .._circuit import Circuit
from .._native import Statistics
from .._overflow import overflowed_vjp
from .._program import Floats, Program
from ._data import Columns, Operands, Slot, to_numpy
from ._measurements import DIFFERENTIABLE
from ._observables import to_observable
from ._operations import Translator, innermost, is_matrix, matrix_refusal, parameters
from ._waiting import ForwardRun, WaitingRuns

Compiler = Callable[[Circuit, Callable[[], Circuit] | None], Program]
"""As `ProgramCache.get`."""


def translate(
    circuit: Circuit, tape: QuantumScript, wires: Sequence[Hashable], operands: Operands
) -> tuple[Statistics, list[Any]]:
    """Fills the circuit. Each measurement has an index or a slice in the statistics, or None if it needs the
    state."""
    statistics, builder = Statistics(), circuit._builder
    translator = Translator(circuit, wires, operands, statistics)
    translator.extend(tape.operations)
    places: list[int | slice | None] = []
    width = 0
    for measurement in tape.measurements:
        kind = type(measurement)
        if kind not in DIFFERENTIABLE:
            places.append(None)
        elif kind is ProbabilityMP:
            qubits = translator.qubits(measurement.wires or wires)[::-1]
            statistics.probs(builder, qubits)
            places.append(slice(width, width := width + 2 ** len(qubits)))
        else:
            if measurement.obs is None:
                eigenvalues = to_numpy(measurement.eigvals()).real.astype(np.float64)
                qubits = translator.qubits(measurement.wires)[::-1]
                statistics.diagonal(builder, eigenvalues, qubits, kind is VarianceMP)
            else:
                add = statistics.expect if kind is ExpectationMP else statistics.variance
                add(builder, to_observable(measurement.obs, translator.qubit))
            places.append(width)
            width += 1
    return statistics, places


class ExactRun:
    def __init__(
        self,
        tape: QuantumScript,
        wires: Sequence[Hashable],
        compiler: Compiler,
        earlier: WaitingRuns | None = None,
    ) -> None:
        self._earlier = earlier
        self._tape = tape
        self._wires = wires
        circuit = self._translate(abridged=True)
        self._program = compiler(circuit, self._translate if self._columns.is_abridged else None)
        self._values = self._columns.values

    def _translate(self, abridged: bool = False) -> Circuit:
        circuit, tape = Circuit(max(len(self._wires), 1)), self._tape
        self._columns = Columns(circuit, parameters(tape.operations), set(tape.trainable_params), abridged)
        self._statistics, self._places = translate(circuit, tape, self._wires, self._columns.operands)
        return circuit

    def state(self) -> NDArray[Any]:
        state = self._program.state(self._values)
        if self._program.qubits <= max(len(self._wires), 1):
            return state
        kept = self._statistics.kept_states(state.astype(np.complex128, copy=False))
        return kept.reshape(*state.shape[:-1], 2 ** len(self._wires))

    def results(self, complex128: bool, waiting: list[ForwardRun] | None) -> Any:
        """`waiting` keeps the final states for the gradients, if those may follow."""
        outputs = np.empty(0)
        if self._program.outputs:
            outputs = self._forward(waiting)
            outputs = outputs if self._statistics.are_outputs else self._statistics.evaluate(outputs)
        state = self.state() if None in self._places else np.empty(0)
        results = tuple(
            self._read(state, measurement, complex128) if place is None else outputs[..., place][()]
            for measurement, place in zip(self._tape.measurements, self._places, strict=True)
        )
        return results[0] if len(results) == 1 else results

    def _read(self, state: NDArray[Any], measurement: Any, complex128: bool) -> Any:
        # Entropies and their like are sensitive to rounding, so only the bare state stays in f32.
        if complex128 or type(measurement) is not qml.measurements.StateMP:
            state = state.astype(np.complex128, copy=False)
        # Some measurements take their wires for places in the state, whatever order they are told.
        places = {wire: place for place, wire in enumerate(self._wires)}
        return measurement.map_wires(places).process_state(state, qml.wires.Wires(range(len(places))))

    def _forward(self, waiting: list[ForwardRun] | None) -> Floats:
        slots = [] if waiting is None else [self._columns.slot(at) for at in self._tape.trainable_params]
        if waiting is None or not any(slots) or None in self._places:
            return self._program.expect(self._values)
        outputs, saved = self._program._forward(self._values, _value_names(slots))
        if self._statistics.are_outputs and not any(slot and slot.is_state for slot in slots):
            waiting.append(ForwardRun(self._program, saved))
        else:
            values = {name: np.array(array) for name, array in self._values.items()}
            waiting.append(ForwardRun(self._program, saved, values, outputs.copy()))
        return outputs

    def _outputs(self, values: dict[str, Floats], wanted: list[str] | None = None) -> Floats:
        earlier = self._earlier.outputs(self._program, values) if self._earlier else None
        return self._program.expect(values, wrt=wanted) if earlier is None else earlier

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
        cotangent = np.concatenate(columns, axis=-1).real
        values = dict(self._values)
        wanted = _value_names(slots)
        if interface == "jax":
            # JAX wants a gradient for each row that `vmap` adds, and has broadcast the parameters itself.
            rows = np.broadcast_shapes(*(array.shape[:-1] for array in (cotangent, *values.values())))
            for name in wanted:
                values[name] = np.broadcast_to(values[name], (*rows, values[name].shape[-1]))
        if not self._statistics.are_outputs:
            cotangent = self._pull_back(self._outputs(values, wanted), cotangent)
        if np.isfinite(cotangent).all():
            found = self._program.vjp(values, cotangent, wrt=wanted)
        else:
            found = overflowed_vjp(self._program, values, cotangent, wanted)
        self._add_radial_parts(found, values, slots, cotangent)
        # PyTorch's complex gradients are the conjugates of those of autograd and JAX.
        unit = 1j if interface == "torch" else -1j
        return [
            _gradient(found, slot, unit) if slot else np.zeros(np.shape(parameter))
            for slot, parameter in zip(slots, trained, strict=True)
        ]

    def jacobian(self) -> Any:
        """Nested as PennyLane expects. With a batch, each sample's derivative by its own parameters."""
        slots = [slot for slot in self._trainable_slots(strict=True) if slot]
        found = self._program.jacobian(self._values, wrt=_value_names(slots)) if slots else {}
        self._add_radial_parts(found, self._values, slots, None)
        if not self._statistics.are_outputs:
            outputs = self._outputs(self._values)
            rows = np.eye(self._statistics.evaluate(outputs).shape[-1])
            derivative = self._pull_back(outputs[..., None, :], rows)
            found = {name: derivative @ array for name, array in found.items()}

        def derivatives(place: int | slice) -> Any:
            rows = {name: array[..., place, :] for name, array in found.items()}
            gradients = tuple(_gradient(rows, slot, -1j) for slot in slots)
            return gradients[0] if len(gradients) == 1 else gradients

        jacobians = tuple(map(derivatives, self._places))
        return jacobians[0] if len(jacobians) == 1 else jacobians

    def _pull_back(self, outputs: Floats, cotangent: Floats) -> Floats:
        """The cotangent of the circuit's outputs, from that of the statistics."""
        batch = np.broadcast_shapes(outputs.shape[:-1], cotangent.shape[:-1])
        return self._statistics.pull_back(
            *(
                np.broadcast_to(each, (*batch, each.shape[-1])).astype(float, "C")
                for each in (outputs, cotangent)
            )
        )

    def _trainable_slots(self, strict: bool) -> list[Slot | None]:
        """None for a constant. autograd calls arrays trainable that it does not differentiate, and ignores
        their gradients; preprocessing has rewritten those that it does."""
        slots = [self._columns.slot(index) for index in self._tape.trainable_params]
        if slots and None in self._places:
            raise DeviceError(
                "qcc.qubit differentiates only expval, var and probs: "
                "for entropies and the purity use diff_method='finite-diff'"
            )
        if strict and None in slots:
            operator = self._tape.get_operation(slots.index(None))[0]
            if is_matrix(innermost(operator)):
                raise matrix_refusal(operator)
            raise DeviceError(f"qcc.qubit cannot differentiate {operator.name} before preprocessing the tape")
        return slots

    def _add_radial_parts(
        self, found: dict[str, Any], values: dict[str, Any], slots: Iterable[Slot | None], cotangent: Any
    ) -> None:
        """qcc normalises a prepared state. PennyLane does not, so its results grow as the squared norm."""
        names = _value_names(slot for slot in slots if slot and slot.is_state)
        if not names:
            return
        outputs = self._outputs(values)
        for name in names:
            if cotangent is None:
                found[name] += 2 * outputs[..., None] * values[name][..., None, :]
            else:
                radial = 2 * np.sum(cotangent * outputs, axis=-1, keepdims=True) * values[name]
                found[name] += radial.sum(axis=tuple(range(radial.ndim - found[name].ndim)))


def _value_names(slots: Iterable[Slot | None]) -> list[str]:
    return list({name for slot in slots if slot for name in (slot.value, slot.imaginary) if name})


def _gradient(found: dict[str, NDArray[Any]], slot: Slot, unit: complex) -> NDArray[Any]:
    array = found[slot.value]
    if slot.imaginary:
        return np.asarray(array + unit * found[slot.imaginary])
    if not slot.shape:
        return array[..., slot.start]
    return array[..., slot.start : slot.start + math.prod(slot.shape)].reshape(array.shape[:-1] + slot.shape)
