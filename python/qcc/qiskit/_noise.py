"""Noise in a Qiskit circuit: its channels, and what Aer's models keep outside their dicts."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qiskit.circuit.classical import expr
from qiskit.quantum_info import Kraus, SuperOp
from qiskit.utils import apply_prefix

from .. import _native, _noise
from .._arguments import is_qiskit
from .._circuit import Circuit
from .._errors import CircuitError, DeviceWarning, Error
from ._angles import Angles


@dataclass(frozen=True)
class _Relaxation:
    qubits: list[list[float]]
    """T1 and T2 in seconds, and the excited share, of each."""
    dt: float | None


class IdleNoise:
    """What a model does to a qubit during a `delay`, besides its errors for that name.

    Aer runs its passes only on circuits that have delays, so only those are refused for an unknown pass.
    """

    _unchecked: Any = None
    """A model that is not Aer's object, until the first delay."""

    def __init__(self, model: Any) -> None:
        self._unchecked = None if _noise.is_complete(model) else model
        passes = _noise.passes_of(model)
        self._relaxations = [_Relaxation(table, dt) for _, table, dt in passes if table is not None]
        self._unknown = [name for name, table, _ in passes if table is None]

    def model(self, text: str) -> _noise.ModelCopy:
        """The copy that an old pickle of a primitive holds as this object and the model's JSON."""
        passes = [_noise.Pass("RelaxationNoisePass", each.qubits, each.dt) for each in self._relaxations]
        passes += map(_noise.Pass, self._unknown)
        return _noise.ModelCopy(text, tuple(passes), () if self._unchecked is None else None)

    def add(self, circuit: Circuit, delay: Any, qubit: int, angles: Angles) -> None:
        if self._unchecked is not None and _noise.may_lack_idle_noise(_noise.to_text(self._unchecked)):
            warnings.warn(
                "qubits do not relax during this circuit's delays: Aer leaves that noise out of a model's "
                "dict and JSON, so pass the NoiseModel itself",
                DeviceWarning,
                stacklevel=1,
            )
        self._unchecked = None
        for name in self._unknown:
            raise CircuitError(
                f"not supported: the noise model's own {name}, which acts on circuits with delays; "
                "run that pass on the circuit, and give qcc the model's `to_dict()`"
            )
        for relaxation in self._relaxations:
            if isinstance(delay.duration, expr.Expr):
                raise CircuitError("the noise of a `delay` needs its duration: schedule the circuit first")
            if qubit >= len(relaxation.qubits):
                raise CircuitError(
                    f"qubit {qubit} has a `delay`, but the noise model has no lifetimes for it"
                )
            unit = relaxation.dt if delay.unit == "dt" else apply_prefix(1.0, delay.unit)
            if unit is None:
                raise CircuitError(
                    "a `delay` is measured in dt, but the noise model does not know how long that is"
                )
            t1, t2, excited = relaxation.qubits[qubit]
            time = _native.call("*", float(unit), angles(delay.duration))
            circuit.channel("thermal_relax", [t1, t2, time, excited], [qubit])


class ChannelWriter:
    """Writes the noise instructions of Aer and of `qiskit.quantum_info`."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self._models: dict[int, tuple[Any, list[tuple[_native.NoiseModel, Sequence[int]]]]] = {}

    @staticmethod
    def takes(op: Any) -> bool:
        if op.name == "quantum_channel":
            return hasattr(op, "_quantum_error")
        return op.name in ("kraus", "superop", "roerror") and getattr(op, "definition", None) is None

    def add(self, op: Any, qubits: list[int]) -> None:
        if op.name == "roerror":
            raise CircuitError(
                "not supported: `roerror`, a readout error as an instruction; put it in a noise model instead"
            )
        if op.name == "kraus":
            self._circuit.kraus(op.params, qubits)
        elif op.name == "superop":
            if not (channel := SuperOp(op.params[0])).is_cptp():
                raise CircuitError("a `superop` must be completely positive and preserve the trace")
            self._circuit.kraus(Kraus(channel).data, qubits)
        else:
            for model, places in self._parts(op._quantum_error):
                self._circuit._builder.errors_of(model, op.name, [qubits[place] for place in places])

    def _parts(self, error: Any) -> list[tuple[_native.NoiseModel, Sequence[int]]]:
        """Models with one error each, so that Rust reads it as it reads any other."""
        if id(error) not in self._models:
            # The generators of a wide layer act independently, each on a few qubits.
            is_layer = is_qiskit(error, "noise.PauliLindbladError", "qiskit_aer")
            parts = error.subsystem_errors() if is_layer else [(error, range(error.num_qubits))]
            self._models[id(error)] = error, [(_model_of(part.to_dict()), places) for part, places in parts]
        return self._models[id(error)][1]


class MeasurementNoise:
    """Writes a model's errors for a final measurement as channels, because outputs would ignore them."""

    def __init__(self, model: _noise.ModelCopy) -> None:
        self._errors: dict[tuple[bool, int | None], list[Any]] = {}
        for error in model.to_dict()["errors"]:
            is_readout = error["type"] == "roerror"
            if is_readout or "measure" in error["operations"]:
                for qubits in error.pop("gate_qubits", None) or [[None]]:
                    self._errors.setdefault((is_readout, qubits[0]), []).append(error)

    def add(self, circuit: Circuit, qubit: int) -> None:
        for error in self._of(qubit, is_readout=False):
            circuit._builder.errors_of(_model_of(error), "quantum_channel", [qubit])
        for error in self._of(qubit, is_readout=True):
            (_, raised), (lowered, _) = error["probabilities"]
            circuit.channel("readout_error", [raised, lowered], [qubit])

    def _of(self, qubit: int, is_readout: bool) -> list[Any]:
        """Those for a listed qubit replace the default ones."""
        return self._errors.get((is_readout, qubit)) or self._errors.get((is_readout, None), [])


def _model_of(error: dict[str, Any]) -> _native.NoiseModel:
    try:
        return _native.NoiseModel(_noise.to_text({"errors": [error | {"operations": ["quantum_channel"]}]}))
    except Error as refusal:
        why = str(refusal).rpartition("`quantum_channel`: ")[2]
        raise CircuitError(f"cannot apply a `quantum_channel` instruction: {why}") from None
