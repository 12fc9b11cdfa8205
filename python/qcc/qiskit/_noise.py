"""Noise in a Qiskit circuit: its channels, and what Aer's models keep outside their dicts."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit.circuit import Barrier, Delay, IfElseOp, Measure, Store, SwitchCaseOp, WhileLoopOp
from qiskit.circuit.classical import expr
from qiskit.circuit.controlflow import node_resources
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
        self._unchecked = None if _noise.is_aers(model) else model
        self._relaxations = []
        self._unknown = []
        for each in _noise.passes_of(model):
            if type(each).__name__ != "RelaxationNoisePass" or each._ops != (Delay,):
                self._unknown.append(type(each).__name__)
                continue
            table = np.column_stack([each._t1s, each._t2s, each._p1s]).astype(float)
            self._relaxations.append(_Relaxation(table.tolist(), each._dt))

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


def delays_after_final_measurements(source: Any) -> set[int]:
    """Their places in the circuit's data. Nothing reads a final measurement's bit or uses its qubit."""
    found: set[int] = set()
    if not {"delay", "measure"} <= source.count_ops().keys():
        return found
    used: set[Any] = set()
    waiting: dict[Any, list[int]] = {}
    for index, item in reversed(list(enumerate(source.data))):
        op, bits = item.operation, (*item.qubits, *item.clbits)
        if isinstance(op, Delay):
            waiting.setdefault(bits[0], []).append(index)
        elif isinstance(op, Measure) and used.isdisjoint(bits):
            found.update(waiting.pop(bits[0], ()))
        elif not isinstance(op, Barrier):
            used.update(bits, _tested_bits(op))
    return found


def _tested_bits(op: Any) -> Sequence[Any]:
    """An instruction need not list these among its operands."""
    if isinstance(op, IfElseOp | WhileLoopOp):
        subject = op.condition[0] if isinstance(op.condition, tuple) else op.condition
    elif isinstance(op, SwitchCaseOp):
        subject = op.target
    elif isinstance(op, Store):
        subject = op.rvalue
    else:
        return ()
    return tuple(node_resources(expr.lift(subject)).clbits)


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
            self._models[id(error)] = error, [(_model_of(part), places) for part, places in parts]
        return self._models[id(error)][1]


def _model_of(error: Any) -> _native.NoiseModel:
    try:
        return _native.NoiseModel(
            _noise.to_text({"errors": [error.to_dict() | {"operations": ["quantum_channel"]}]})
        )
    except Error as refusal:
        why = str(refusal).rpartition("`quantum_channel`: ")[2]
        raise CircuitError(f"cannot apply a `quantum_channel` instruction: {why}") from None
