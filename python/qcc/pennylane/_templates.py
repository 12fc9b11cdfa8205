"""Templates whose gates do not depend on their parameters, and whose angles are each linear in one of those.

Each is decomposed once, into a circuit that later calls append. Kept whole, it also costs PennyLane one
parameter on each call instead of hundreds.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pennylane as qml

from .. import _native
from .._circuit import Circuit
from .._expression import flattened
from ._gates import GATES

_EXCITATIONS = (qml.FermionicSingleExcitation, qml.FermionicDoubleExcitation)
_ROTATIONS = (qml.PauliRot, qml.MultiRZ)
_BASIS_STATES = (qml.BasisState, qml.BasisEmbedding)

# By exact type: a subclass may mean something else.
TEMPLATES = frozenset(
    (
        *_EXCITATIONS,
        qml.AllSinglesDoubles,
        qml.AngleEmbedding,
        qml.ArbitraryStatePreparation,
        qml.ArbitraryUnitary,
        qml.BasicEntanglerLayers,
        qml.GateFabric,
        qml.OrbitalRotation,
        qml.ParticleConservingU1,
        qml.ParticleConservingU2,
        qml.QAOAEmbedding,
        qml.SimplifiedTwoDesign,
        qml.StronglyEntanglingLayers,
        qml.UCCSD,
        qml.kUpCCGSD,
    )
)


def template_circuit(op: Any, has_model: bool = False) -> _native.Circuit | None:
    """On the template's own wires, with one input for the elements of all its parameters. It is None if the
    template does not fit. A noise model needs the gates of an excitation, to put its errors between them."""
    shapes, extra = [], op.batch_size is not None
    for data, rank in zip(op.data, op.ndim_params, strict=True):
        shape = getattr(data, "shape", None if rank else ())
        if shape is None or not rank <= len(shape) <= rank + extra:
            return None
        shapes.append(tuple(shape[len(shape) - rank :]))
    try:
        key = _Key(op, (type(op), tuple(shapes), op.wires.labels, _frozen(op.hyperparameters)))
    except TypeError:  # A setting is traced.
        return None
    return _circuit(key, has_model)


class _Key:
    """Equal for templates that differ only in their parameters. It lets go of the template once that is
    used."""

    def __init__(self, op: Any, settings: tuple[Any, ...]) -> None:
        self.op, self.settings, self._hash = op, settings, hash(settings)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self.settings == other.settings


def _frozen(setting: Any) -> Any:
    kind = type(setting)
    if kind is int or kind is str or setting is None:
        return setting
    if kind is list or kind is tuple or kind is qml.wires.Wires:
        return tuple([each if type(each) is int else _frozen(each) for each in setting])
    if kind is dict:
        return _frozen(list(setting.items()))
    if hasattr(setting, "shape") and not isinstance(setting, type):
        return _frozen(np.asarray(setting).tolist())
    return setting


@functools.lru_cache(maxsize=256)
def _circuit(key: _Key, has_model: bool) -> _native.Circuit | None:
    op, shapes = vars(key).pop("op"), key.settings[1]
    count = sum(map(math.prod, shapes))
    # These show each angle's constant, its slope and its element, and the last checks them.
    probes = (
        np.zeros(count),
        np.ones(count),
        np.arange(count, dtype=float),
        np.random.default_rng(0).normal(size=count),
    )
    with qml.QueuingManager.stop_recording():
        found = [list(_leaves(_with_elements(op, shapes, probe), has_model)) for probe in probes]
    gates = found[0]
    if any(
        None in each or [(type(it), it.wires) for it in each] != [(type(it), it.wires) for it in gates]
        for each in found
    ):
        return None
    angles = [[data for it in each if type(it) not in _BASIS_STATES for data in it.data] for each in found]
    if any(np.ndim(angle) for angle in angles[0]):
        return None
    constants, ones, numbered, checked = np.array(angles, dtype=float)
    slopes = ones - constants
    places = (
        np.rint((numbered - constants) / np.where(slopes, slopes, 1.0)).astype(int).clip(0, max(count - 1, 0))
    )
    if not count or not np.allclose(constants + slopes * probes[-1][places], checked, rtol=0, atol=1e-13):
        return None
    circuit = Circuit(len(op.wires))
    elements = flattened(circuit.input("elements", count))
    linear = (
        _native.call("+", _native.call("*", slope, elements[place]), constant) if slope else constant
        for constant, slope, place in zip(constants.tolist(), slopes.tolist(), places.tolist(), strict=True)
    )
    for gate in gates:
        _add(circuit, gate, linear, op.wires.indices(gate.wires))
    return circuit._finish()


def _with_elements(op: Any, shapes: Sequence[tuple[int, ...]], elements: Any) -> Any:
    parts = np.split(elements, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    return qml.ops.functions.bind_new_parameters(
        op, [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    )


def _leaves(op: Any, has_model: bool) -> Iterator[Any]:
    """None stands for an operation that cannot be among them."""
    kind = type(op)
    if (
        kind in GATES
        or kind in (*_ROTATIONS, *_BASIS_STATES, qml.GlobalPhase)
        or (kind in _EXCITATIONS and not has_model)
    ):
        yield op
    elif kind is qml.ops.Exp and type(op.base) is qml.Identity and not np.real(op.coeff):
        yield qml.GlobalPhase(-np.imag(op.coeff))
    elif kind in TEMPLATES or kind in (qml.CRot, qml.FermionicSWAP):
        for part in op.decomposition():
            yield from _leaves(part, has_model)
    else:
        yield None


def _add(circuit: Circuit, gate: Any, angles: Iterator[Any], qubits: list[int]) -> None:
    kind = type(gate)
    if kind in GATES:
        circuit.gate(GATES[kind], [next(angles) for _ in gate.data], qubits)
    elif kind in _ROTATIONS:
        circuit.evolve(next(angles), gate.hyperparameters.get("pauli_word", "Z" * len(qubits)), qubits)
    elif kind is qml.GlobalPhase:
        with circuit.inverse():
            circuit.gate("gphase", [next(angles)], ())
    elif kind in _BASIS_STATES:
        circuit.x([qubit for qubit, bit in zip(qubits, gate.data[0], strict=True) if bit])
    elif kind is qml.FermionicSingleExcitation:
        circuit.excitation(next(angles), qubits[:1], qubits[-1:], qubits[1:-1])
    else:
        count = len(gate.hyperparameters["wires1"])
        lower, upper = qubits[:count], qubits[count:]
        circuit.excitation(
            next(angles), [upper[0], upper[-1]], [lower[0], lower[-1]], lower[1:-1] + upper[1:-1]
        )
