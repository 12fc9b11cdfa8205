"""Shots of a circuit that measures some qubits after each layer, through Qiskit."""

from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from timing import best_of


def circuit_of(n: int, layers: int, seed: int) -> QuantumCircuit:
    """After each two rows of bricks, a tenth of the qubits is measured and put back to 0."""
    rng = np.random.default_rng(seed)
    measured = [[q for q in range(n) if rng.random() < 0.1] for _ in range(layers)]
    circuit = QuantumCircuit(n, n + sum(map(len, measured)))
    bits = iter(range(n, circuit.num_clbits))
    for qubits in measured:
        for first in (0, 1):
            for q in range(n):
                circuit.ry(rng.uniform(-1, 1), q)
                circuit.rz(rng.uniform(-3, 3), q)
            for q in range(first, n - 1, 2):
                circuit.cx(q, q + 1)
        for q, bit in zip(qubits, bits, strict=False):
            circuit.measure(q, bit)
            with circuit.if_test((bit, 1)):
                circuit.x(q)
    circuit.measure(range(n), range(n))
    return circuit


def measure(engine: str, n: int, shots: int, seed: int, repeats: int, layers: int = 6) -> dict[str, Any]:
    """The time from a new simulator to its counts, and how often each bit is 1."""
    circuit = circuit_of(n, layers, seed)
    if engine == "qcc":
        from qcc.qiskit import Sampler

        def run() -> dict[str, int]:
            return Sampler(precision="f32").run([circuit], shots=shots).result()[0].join_data().get_counts()
    else:
        from qiskit_aer import AerSimulator

        def run() -> dict[str, int]:
            branching = engine == "aer-branching"
            aer = AerSimulator(method="statevector", precision="single", shot_branching_enable=branching)
            return aer.run(circuit, shots=shots).result().get_counts()

    seconds, counts = best_of(run, repeats)
    ones = np.average([list(map(int, bits)) for bits in counts], 0, list(counts.values()))
    return {"seconds": seconds, "ones": ones.tolist()}
