"""A circuit's method for each gate and channel. They are made from Rust's tables, and only their types
are listed."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._arguments import whole_numbers
from ._errors import CircuitError, InputError
from ._expression import Angles, elements_of

Qubits: TypeAlias = int | Iterable[int]


class GateMethods:
    """Each takes the gate's angles and then its qubits. A one-qubit gate also takes several qubits, with
    one angle for all or one for each."""

    gphase: Callable[[Angles], None]
    id: Callable[[Qubits], None]
    u0: Callable[[Angles, Qubits], None]
    x: Callable[[Qubits], None]
    y: Callable[[Qubits], None]
    z: Callable[[Qubits], None]
    h: Callable[[Qubits], None]
    s: Callable[[Qubits], None]
    sdg: Callable[[Qubits], None]
    t: Callable[[Qubits], None]
    tdg: Callable[[Qubits], None]
    sx: Callable[[Qubits], None]
    sxdg: Callable[[Qubits], None]
    rx: Callable[[Angles, Qubits], None]
    ry: Callable[[Angles, Qubits], None]
    rz: Callable[[Angles, Qubits], None]
    p: Callable[[Angles, Qubits], None]
    u2: Callable[[Angles, Angles, Qubits], None]
    u3: Callable[[Angles, Angles, Angles, Qubits], None]
    rot: Callable[[Angles, Angles, Angles, Qubits], None]
    cx: Callable[[int, int], None]
    cy: Callable[[int, int], None]
    cz: Callable[[int, int], None]
    ch: Callable[[int, int], None]
    csx: Callable[[int, int], None]
    crx: Callable[[Angles, int, int], None]
    cry: Callable[[Angles, int, int], None]
    crz: Callable[[Angles, int, int], None]
    cp: Callable[[Angles, int, int], None]
    cu3: Callable[[Angles, Angles, Angles, int, int], None]
    cu: Callable[[Angles, Angles, Angles, Angles, int, int], None]
    swap: Callable[[int, int], None]
    iswap: Callable[[int, int], None]
    rxx: Callable[[Angles, int, int], None]
    ryy: Callable[[Angles, int, int], None]
    rzz: Callable[[Angles, int, int], None]
    single_excitation: Callable[[Angles, int, int], None]
    ccx: Callable[[int, int, int], None]
    cswap: Callable[[int, int, int], None]
    rccx: Callable[[int, int, int], None]
    c3x: Callable[[int, int, int, int], None]
    c3sqrtx: Callable[[int, int, int, int], None]
    rc3x: Callable[[int, int, int, int], None]
    double_excitation: Callable[[Angles, int, int, int, int], None]
    c4x: Callable[[int, int, int, int, int], None]
    U: Callable[[Angles, Angles, Angles, Qubits], None]
    u: Callable[[Angles, Angles, Angles, Qubits], None]
    u1: Callable[[Angles, Qubits], None]
    phase: Callable[[Angles, Qubits], None]
    CX: Callable[[int, int], None]
    cu1: Callable[[Angles, int, int], None]
    cphase: Callable[[Angles, int, int], None]


class ChannelMethods:
    """Each takes the channel's strengths and then its qubits, as a gate takes its angles."""

    depolarize: Callable[[Angles, Qubits], None]
    depolarize2: Callable[[Angles, int, int], None]
    phase_flip2: Callable[[Angles, int, int], None]
    pauli_channel: Callable[[Angles, Angles, Angles, Qubits], None]
    bit_flip: Callable[[Angles, Qubits], None]
    phase_flip: Callable[[Angles, Qubits], None]
    phase_damp: Callable[[Angles, Qubits], None]
    amplitude_damp: Callable[[Angles, Qubits], None]
    generalized_amplitude_damp: Callable[[Angles, Angles, Qubits], None]
    reset_error: Callable[[Angles, Angles, Qubits], None]
    thermal_relax: Callable[..., None]
    readout_error: Callable[[Angles, Angles, Qubits], None]


def _method(kind: str, name: str, numbers: Sequence[str], required: int, qubits: int) -> Callable[..., None]:
    """`kind` names the method that applies it once. Of its `numbers`, the first `required` must be given."""
    listed = [number if place < required else f"[{number}]" for place, number in enumerate(numbers)]
    usage = f"{name}({', '.join(listed + ['qubit'] * qubits)})"
    counts = range(required + qubits, len(numbers) + qubits + 1)
    noun = "angles" if kind == "gate" else "strengths"

    def method(self: Any, *operands: Any) -> None:
        if len(operands) not in counts:
            raise CircuitError(
                f"`{usage}` takes {' or '.join(map(str, counts))} operands, not {len(operands)}"
            )
        apply, split = getattr(self, kind), len(operands) - qubits
        if qubits != 1 or isinstance(operands[-1], int):
            apply(name, operands[:split], operands[split:])
            return
        targets = whole_numbers("a qubit", operands[-1])
        columns = [elements_of(operand) for operand in operands[:-1]]
        for shape in {column.shape for column in columns} - {(), (len(targets),)}:
            raise InputError(f"`{name}` got {noun} of the shape {shape} for the qubits {targets}")
        if (last := max(targets, default=-1)) >= self.qubits:
            raise CircuitError(f"qubit {last} is out of range: the circuit has {self.qubits}")
        for target, *row in zip(
            targets, *(np.broadcast_to(each, len(targets)) for each in columns), strict=True
        ):
            apply(name, row, [target])

    method.__name__, method.__qualname__ = name, f"Circuit.{name}"
    method.__doc__ = f"`{usage}` applies the built-in {kind} of that name."
    return method


for _name, _angles, _qubits in _native.Builder.gates():
    setattr(GateMethods, _name, _method("gate", _name, ["angle"] * _angles, _angles, _qubits))
for _channel in _native.Builder.channels():
    setattr(ChannelMethods, _channel[0], _method("channel", *_channel))
