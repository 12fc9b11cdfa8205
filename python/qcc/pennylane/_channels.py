"""PennyLane's noise channels as the three kinds that the translator knows."""

from collections.abc import Iterable
from typing import Any

import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.operation import Channel, Operation
from pennylane.ops import Conditional

from .._arguments import finite_lifetime
from ._data import any_differentiated, to_numpy

# By exact type, as gates are: qcc's name, and where each of its strengths is among PennyLane's parameters.
_TABLE = {
    qml.BitFlip: ("bit_flip", [0]),
    qml.PhaseFlip: ("phase_flip", [0]),
    qml.DepolarizingChannel: ("depolarize", [0]),
    qml.PhaseDamping: ("phase_damp", [0]),
    qml.AmplitudeDamping: ("amplitude_damp", [0]),
    qml.GeneralizedAmplitudeDamping: ("generalized_amplitude_damp", [0, 1]),
    qml.ResetError: ("reset_error", [0, 1]),
    qml.ThermalRelaxationError: ("thermal_relax", [1, 2, 3, 0]),
}


class StandardChannel(Operation):
    """A channel of qcc's table. Unlike PennyLane's, it takes an axis of its strengths for a batch."""

    def __init__(self, *strengths: Any, wires: Any, channel: str) -> None:
        self.hyperparameters["channel"] = channel
        super().__init__(*strengths, wires=wires)

    @property
    def ndim_params(self) -> tuple[int, ...]:
        return (0,) * len(self.data)


class KrausChannel(Operation):
    """Its parameters are the Kraus matrices. `origin` names the user's channel in refusals."""

    def __init__(self, *matrices: Any, wires: Any, origin: str) -> None:
        self.hyperparameters["origin"] = origin
        super().__init__(*matrices, wires=wires)


class ReadoutError(Operation):
    """Every later reading of each wire is flipped with this probability. It is a tape's last operation."""

    def __init__(self, wires: Any, probability: float) -> None:
        self.hyperparameters["probability"] = probability
        super().__init__(wires=wires)


class AuxiliaryGate(Operation):
    """A gate without parameters that only helps to spell a channel, so a noise model gives it no errors."""

    def __init__(self, wires: Any, gate: Any) -> None:
        self.hyperparameters["gate"] = gate
        super().__init__(wires=wires)

    @staticmethod
    def compute_matrix(gate: Any) -> Any:
        return gate.compute_matrix()


CHANNELS = (StandardChannel, KrausChannel, ReadoutError)


def native_channel(op: Channel) -> list[Any]:
    """Strengths stay in the user's framework, which differentiates whatever they were computed from."""
    if type(op) in _TABLE:
        name, places = _TABLE[type(op)]
        strengths = [op.data[place] for place in places]
        if type(op) is qml.ThermalRelaxationError:
            # They may reach the circuit as values, which must be finite too.
            strengths[:2] = map(finite_lifetime, strengths[:2])
        return [StandardChannel(*strengths, wires=op.wires, channel=name)]
    if type(op) is qml.PauliError:
        return _pauli_error(op.data[0], dict(zip(op.wires, op.hyperparameters["operators"], strict=True)))
    if not any_differentiated(op):
        # In single precision the matrices would lose a little of the trace.
        op = op.__copy__()
        op.data = tuple(map(_in_double_precision, op.data))
    return [KrausChannel(*op.kraus_matrices(), wires=op.wires, origin=op.name)]


def _in_double_precision(data: Any) -> Any:
    array = to_numpy(data)
    return array.astype({"f": float, "c": complex}.get(array.dtype.kind, array.dtype))[()]


def _pauli_error(probability: Any, word: dict[Any, str]) -> list[Any]:
    """An error on one wire, between gates that spread it to the others."""
    factors = [(wire, letter) for wire, letter in word.items() if letter != "I"]
    if not factors:
        return []
    (first, own), *others = factors
    spreading = {"X": qml.CNOT, "Y": qml.CY, "Z": qml.CZ}
    gates = [AuxiliaryGate([first, wire], spreading[letter]) for wire, letter in others]
    if own == "Z" and others:
        gates, own = [AuxiliaryGate(first, qml.H), *gates], "X"
    strengths = [probability if letter == own else 0.0 for letter in "XYZ"]
    return [*gates, StandardChannel(*strengths, wires=first, channel="pauli_channel"), *gates[::-1]]


def is_noisy(operations: Iterable[Any]) -> bool:
    """For operations that have been decomposed."""
    return any(type(op.base if type(op) is Conditional else op) in CHANNELS for op in operations)


def readout_probability(operations: Iterable[Any]) -> float:
    return next((op.hyperparameters["probability"] for op in operations if type(op) is ReadoutError), 0.0)


def has_readout_error(operations: Iterable[Any]) -> bool:
    return readout_probability(operations) > 0


def is_standard(op: Any) -> bool:
    return type(op) in _TABLE


def is_trained_channel(op: Any) -> bool:
    """For operations that have not been decomposed."""
    return Channel in type(op).__mro__ and any_differentiated(op)


def modifier_refusal(op: Any) -> DeviceError:
    return DeviceError(
        f"{op.name} is not supported by qcc: a channel has no controlled form, inverse or fractional power"
    )
