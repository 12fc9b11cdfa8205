"""The results of a tape without shots, from its program's outputs and state, in the user's framework."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.measurements import DensityMatrixMP, StateMP
from pennylane.tape import QuantumScript

from .._function import Quantity
from .._program import Program
from ._frameworks import Framework
from ._measurements import AS_OUTPUTS, LOCAL
from ._operations import is_mixed, postselects
from ._outputs import Outputs

# Few machines hold a state of more wires. The density matrix of some of them needs only their light cone.
_WIDEST_STATE = 30


class ResultReader(ABC):
    """The tape's measurements have been made direct."""

    _is_traced: bool

    def __init__(
        self, tape: QuantumScript, wires: Sequence[Hashable], layout: Outputs, framework: Framework
    ) -> None:
        self._tape, self._wires, self._layout, self._framework = tape, wires, layout, framework

    @property
    @abstractmethod
    def _program(self) -> Program: ...

    @abstractmethod
    def _evaluate(self, quantity: Quantity) -> Any:
        """A state or a density matrix is complex."""

    @abstractmethod
    def _squares(self) -> Iterable[Any]:
        """The squared length of each traced state that is prepared."""

    def _measured(self, complex128: bool) -> list[Any]:
        layout, found = self._layout, iter(())
        if layout.width:
            found = iter(layout.results(self._unnormalised(self._evaluate("outputs"), layout.unconditional)))
        read = self._reader(complex128) if None in layout.places else None
        return [
            self._framework.result(read(measurement) if read and place is None else next(found))
            for measurement, place in zip(self._tape.measurements, layout.places, strict=True)
        ]

    def _complex(self, found: Any, quantity: Quantity) -> Any:
        """From the pairs of real numbers that a function gives."""
        if quantity == "outputs":
            return found
        axes = (found.shape[-1] // 2,) if quantity == "state" else (2 ** len(quantity),) * 2
        return self._framework.module.reshape(
            found[..., 0::2] + 1j * found[..., 1::2], (*found.shape[:-1], *axes)
        )

    def _unnormalised(self, found: Any, count: int | None = None, axes: int = 1, power: float = 1.0) -> Any:
        """qcc normalises a prepared state. PennyLane does not, so the derivatives of its results are as if
        those grew as the squared norm, until a postselection normalises it. Only the first `count` numbers
        come before that."""
        framework = self._framework
        for square in self._squares() if count != 0 else ():
            change = (square / framework.detach(square)) ** power - 1
            change = framework.module.reshape(change, (*change.shape, *[1] * axes))
            if count is not None and count < found.shape[-1]:
                change = change * framework.result(np.arange(found.shape[-1]) < count)
            found = found + found * change
        return found

    def _reader(self, complex128: bool) -> Callable[[Any], Any]:
        """Answers the measurements that need the state."""
        is_local = all(type(each) in (*LOCAL, *AS_OUTPUTS) for each in self._tape.measurements)
        is_conditional = any(map(postselects, self._tape.operations))
        count = 0 if is_conditional else None
        needs_matrix = len(self._wires) > _WIDEST_STATE or (is_conditional and self._is_traced)
        if is_mixed(self._tape.operations) or (is_local and needs_matrix):

            @functools.cache
            def density_matrix(wires: tuple[Hashable, ...]) -> Any:
                qubits = tuple(len(self._wires) - 1 - self._wires.index(wire) for wire in reversed(wires))
                return _doubles(self._unnormalised(self._evaluate(qubits), count, axes=2))

            return functools.partial(self._read_mixed, density_matrix)
        return functools.partial(
            self._read, self._unnormalised(self._evaluate("state"), count, power=0.5), complex128=complex128
        )

    def _read_mixed(self, density_matrix: Callable[..., Any], measurement: Any) -> Any:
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
        try:
            return measurement.process_density_matrix(matrix, qml.wires.Wires(range(len(wires))))
        except NotImplementedError:
            name = type(measurement).__name__
            raise DeviceError(f"of a mixed state, {name} needs a `process_density_matrix` method") from None

    def _read(self, state: Any, measurement: Any, complex128: bool) -> Any:
        # Entropies and their like are sensitive to rounding, so only the bare state stays in f32.
        if complex128 or type(measurement) is not StateMP:
            state = _doubles(state)
        elif self._is_traced and self._program.precision == "f32":
            state = qml.math.cast(state, "complex64")
        # Some measurements take their wires for places in the state, whatever order they are told.
        places = {wire: place for place, wire in enumerate(self._wires)}
        return measurement.map_wires(places).process_state(state, qml.wires.Wires(range(len(places))))


def _doubles(array: Any) -> Any:
    """A framework's arrays are in its widest precision already."""
    return array.astype(np.complex128, copy=False) if type(array) is np.ndarray else array
