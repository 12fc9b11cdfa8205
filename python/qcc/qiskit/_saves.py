"""Aer's save instructions as snapshots."""

import warnings
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._circuit import Circuit
from .._errors import CircuitError
from .._native import Observable
from .._program import Floats
from ._gates import package_of

_WITH_VARIANCE = "save_expval_var"
_AS_DICT = "save_probabilities_dict"
# Aer leaves smaller probabilities out of a dict.
_LEAST_IN_DICT = 1e-10


@dataclass(frozen=True)
class Save:
    """A save instruction that has become the next `width` outputs of a circuit."""

    name: str
    label: str
    width: int

    def as_in_aer(self, outputs: Floats) -> Any:
        """From its outputs, shaped (batch..., width). A dict's values have the batch's shape."""
        if self.name == "save_expval":
            return outputs[..., 0][()]
        if self.name == _WITH_VARIANCE:
            return np.stack([outputs[..., 0], outputs[..., 1] - outputs[..., 0] ** 2], axis=-1)
        if self.name == _AS_DICT:
            seen = np.flatnonzero((outputs.reshape(-1, self.width) > _LEAST_IN_DICT).any(axis=0))
            return {outcome: outputs[..., outcome][()] for outcome in seen.tolist()}
        return outputs


def is_save(op: Any) -> bool:
    return op.name.startswith("save_") and package_of(op) == "qiskit_aer"


def add_save(circuit: Circuit, op: Any, qubits: list[int]) -> Save | None:
    """What no snapshot can give is left out with a warning, because the other results do not need it."""
    try:
        return Save(op.name, op.label, _add_snapshots(circuit, op, qubits))
    except CircuitError as refusal:
        warnings.warn(f"`{op.name}` with the label {op.label!r} is left out: {refusal}", stacklevel=1)
        return None


def _add_snapshots(circuit: Circuit, op: Any, qubits: list[int]) -> int:
    """How many outputs they have."""
    if op.name in ("save_expval", _WITH_VARIANCE):
        # Each label has its weight in the operator, and then in the operator's square.
        sums = [
            [(weights[power], label[::-1], qubits) for label, weights in op.params if weights[power]]
            for power in range(2 if op.name == _WITH_VARIANCE else 1)
        ]
    elif op.name == "save_amplitudes_sq":
        sums = [[(1.0, f"{index:0{len(qubits)}b}"[::-1], qubits)] for index in op.params]
    elif op.name in ("save_probabilities", _AS_DICT):
        sums = None
    else:
        raise CircuitError(
            "a snapshot holds expectations or probabilities; for a state, end the circuit there and ask "
            "`qcc.compile(circuit)` for its `state()` or `density_matrix()`"
        )
    if op._subtype != "average":
        raise CircuitError(
            "a snapshot is a mean over all runs, so it cannot be `pershot`, `conditional` or `unnormalized`"
        )
    if sums is None:
        circuit.snapshot_probs(qubits)
        return 1 << len(qubits)
    for terms in sums:
        circuit.snapshot_expect(Observable(terms))
    return len(sums)


def check_label(label: str, taken: Container[str]) -> None:
    if label in taken:
        raise CircuitError(f"two save instructions have the label {label!r}: give each its own")


def by_label(saves: Sequence[Save], outputs: Floats) -> dict[str, Any]:
    """What Aer's results hold, from outputs that start with those of the saves."""
    found: dict[str, Any] = {}
    start = 0
    for save in saves:
        check_label(save.label, found)
        found[save.label] = save.as_in_aer(outputs[..., start : start + save.width])
        start += save.width
    return found


def snapshots(saves: Sequence[Save], outputs: Floats, shape: tuple[int, ...]) -> dict[str, Any]:
    """A pub's metadata, from a row of outputs for each of its sets of parameters, which have this shape."""
    return {"snapshots": by_label(saves, outputs.reshape(*shape, outputs.shape[-1]))} if saves else {}
