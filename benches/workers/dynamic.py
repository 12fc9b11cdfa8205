"""Shots of a circuit too wide for any state vector, a gradient through postselections, and snapshots."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workers.noise import bricks, ones, timed


def wide_shots(engine: str, n: int, count: int, seed: int, repeats: int) -> dict[str, Any]:
    """To how often each qubit is 1. qcc gets a new sampler for each run, so that its compilation counts."""
    circuit = bricks(n, 6, seed).measure_all(inplace=False)
    if engine == "qcc":
        from qcc.qiskit import Sampler

        def run() -> Any:
            return ones(
                Sampler(precision="f32").run([circuit], shots=count).result()[0].data.meas.get_counts()
            )
    else:
        from qiskit_aer import AerSimulator

        aer = AerSimulator(method="matrix_product_state", precision="single")

        def run() -> Any:
            return ones(aer.run(circuit, shots=count).result().get_counts())

    return timed(run, repeats)


def device(engine: str, wires: int | None) -> Any:
    import pennylane as qml

    return qml.device("qcc.qubit" if engine == "qcc" else engine, wires=wires)


def two_calls(call: Callable[[float], Any], seed: int, repeats: int) -> dict[str, Any]:
    """Each run takes a new value first, so that no cached result can serve."""
    rng = np.random.default_rng(seed)
    return timed(lambda: [call(t) for t in (rng.uniform(0.2, 0.4), 0.3)][1], repeats)


def postselect(engine: str, n: int, seed: int, repeats: int) -> dict[str, Any]:
    """The gradient of two entangling layers, after which all qubits but two are postselected."""
    import pennylane as qml

    weights = np.random.default_rng(seed).uniform(0, 6, (2, n, 3))

    # `default.qubit` may want a wire for each measurement, so the device has no fixed ones.
    @qml.qnode(device(engine, None))
    def circuit(t: Any) -> Any:
        qml.StronglyEntanglingLayers(t * weights, range(n))
        for q in range(2, n):
            qml.measure(q, postselect=0)
        return qml.expval(qml.Z(0))

    return two_calls(lambda t: qml.grad(circuit)(qml.numpy.array(t)), seed, repeats)


def snapshots(engine: str, n: int, seed: int, repeats: int) -> dict[str, Any]:
    """The magnetisation of one spin after each of 100 steps of a kicked Ising ring."""
    import pennylane as qml

    @qml.qnode(device(engine, n))
    def circuit(t: float) -> Any:
        for _ in range(100):
            for q in range(n):
                qml.IsingZZ(t, [q, (q + 1) % n])
                qml.RX(0.3, q)
            qml.Snapshot(measurement=qml.expval(qml.Z(0)))
        return qml.expval(qml.Z(0))

    return two_calls(lambda t: list(qml.snapshots(circuit)(t).values()), seed, repeats)
