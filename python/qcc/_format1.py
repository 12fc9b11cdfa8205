"""Reads the circuits that qcc 0.1 stored for Qiskit circuits and traced QNodes, as nested lists."""

from typing import Any

import numpy as np

from . import _native
from ._bits import Bits, Integer, integer
from ._circuit import Circuit
from ._errors import InputError
from ._expression import Element, flattened


def circuit(
    qubits: int, values: Any, nodes: Any, steps: Any, outputs: Any, registers: Any, hidden_bits: int
) -> _native.Circuit:
    made = Circuit(qubits)
    for name, width in registers:
        made.register(name, width)
    made.variable(hidden_bits)
    reader = _Reader(made, [flattened(made.input(name, shape)) for name, shape in values])
    for _, function, *operands in nodes:
        reader.nodes.append(_native.call(function, *map(reader.angle, operands)))
    reader.steps(steps)
    for kind, subject in outputs:
        made.expect(observable(subject)) if kind == "expect" else made.probs(subject)
    return made._snapshot()


def observable(terms: Any) -> _native.Observable:
    return _native.Observable(
        [
            (weight, "".join(letter for _, letter in word), [qubit for qubit, _ in word])
            for weight, word in terms
        ]
    )


class _Reader:
    def __init__(self, made: Circuit, values: list[list[Element]]) -> None:
        self.nodes: list[Element] = []
        self._made = made
        self._values = values

    def angle(self, angle: Any) -> Element:
        """A constant, `[node]`, or `[value, flat index]`."""
        if not isinstance(angle, list):
            return float(angle)
        return self.nodes[angle[0]] if len(angle) == 1 else self._values[angle[0]][angle[1]]

    def steps(self, steps: Any) -> None:
        made = self._made
        for step in steps:
            match step:
                case [kind, first, second, targets, controls, inverse]:
                    with made.control([qubit for qubit, _ in controls], [value for _, value in controls]):
                        if inverse:
                            with made.inverse():
                                self._gate(kind, first, second, targets)
                        else:
                            self._gate(kind, first, second, targets)
                case ["prepare", real, imaginary, qubits]:
                    made._builder.prepare(self._amplitudes(real), self._amplitudes(imaginary), qubits)
                case ["measure", qubit, bit]:
                    made.measure(qubit, Bits([bit]))
                case ["reset", qubit]:
                    made.reset(qubit)
                case ["assign", bits, value]:
                    made.assign(Bits(bits), _integer(*value))
                case ["if", condition, then, otherwise]:
                    with made.if_(_integer(*condition)):
                        self.steps(then)
                        made.otherwise()
                        self.steps(otherwise)
                case ["while", condition, body]:
                    with made.while_(_integer(*condition)):
                        self.steps(body)
                case _:
                    raise InputError("the stored circuit is damaged")

    def _gate(self, kind: str, first: Any, second: Any, targets: list[int]) -> None:
        if kind == "gate":
            self._made.gate(first, list(map(self.angle, second)), targets)
        elif kind == "evolve":
            self._made.evolve(self.angle(second), first, targets)
        else:
            self._made.unitary(
                (np.array(first) + 1j * np.array(second)).reshape(2 ** len(targets), -1), targets
            )

    def _amplitudes(self, part: Any) -> list[Element]:
        return self._values[part] if isinstance(part, int) else list(map(self.angle, part))


def _integer(kind: str, first: Any, *operands: Any) -> Integer:
    if kind == "binary":
        return _integer(*operands[0]).apply(first, _integer(*operands[1]))
    return Bits(first) if kind == "bits" else integer(int(first))
