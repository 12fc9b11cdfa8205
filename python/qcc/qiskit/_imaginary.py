"""The imaginary part of a gradient, which the real-time evolution of an ansatz needs.

One more qubit chooses between two copies of the circuit, of which only the second is differentiated. The
gradients of X and Y on that qubit, times an observable O, are then the two parts of ⟨ψ|O|∂ψ⟩.
"""

import enum
from collections.abc import Sequence
from typing import Any

from qiskit import QuantumCircuit

from .._circuit import Circuit
from .._errors import CircuitError, InputError
from .._native import Observable
from ._angles import Angles
from ._circuit import ALL_PARAMETERS, TRAINED, declare
from ._final import final_measurements
from ._gates import GateWriter
from ._observables import Terms
from ._saves import is_save


class DerivativeType(enum.Enum):
    """Machine Learning and Algorithms each have such a class, and compare a gradient's with their own."""

    REAL = "real"
    IMAG = "imag"
    COMPLEX = "complex"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, enum.Enum) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    @staticmethod
    def of(given: Any) -> "DerivativeType":
        name = str(getattr(given, "name", given)).upper()
        if name not in DerivativeType.__members__:
            raise InputError(
                f'`derivative_type` is a DerivativeType, "real", "imag" or "complex", not {given!r}'
            )
        return DerivativeType[name]


def two_copies(source: QuantumCircuit, trained: Sequence[Any]) -> Circuit:
    chooser = source.num_qubits
    circuit = Circuit(chooser + 1)
    fixed = declare(circuit, ALL_PARAMETERS, source.parameters)
    moving = fixed | declare(circuit, TRAINED, trained)
    skipped = {final.place for final in final_measurements(source, repeated=True)}
    circuit.h(chooser)
    for value, places in enumerate((fixed, moving)):
        writer = GateWriter(circuit, Angles(places))
        try:
            with circuit.control(chooser, value):
                writer.add_phase(source)
                for place, item in enumerate(source.data):
                    if place not in skipped and not is_save(item.operation):
                        writer.add(item.operation, [source.find_bit(qubit).index for qubit in item.qubits])
        except CircuitError as refusal:
            raise CircuitError(f"an imaginary derivative needs a circuit of gates alone: {refusal}") from None
    return circuit


def both_parts(observables: Sequence[Terms], chooser: int) -> list[Observable]:
    """Two for each, whose gradients are the real and the imaginary part of 2⟨ψ|O|∂ψ⟩."""
    return [
        Observable([(2 * weight, letters + axis, (*qubits, chooser)) for weight, letters, qubits in terms])
        for terms in observables
        for axis in "XY"
    ]
