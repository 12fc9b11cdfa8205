"""Training steps under JAX, and the jobs of Qiskit Machine Learning."""

import time
from typing import Any

import numpy as np

from workers.noise import timed


def jax_step(engine: str, n: int, seed: int, repeats: int) -> dict[str, Any]:
    """The compiled gradient of four entangling layers, for a batch of 64."""
    import jax
    import pennylane as qml

    @qml.qnode(qml.device("qcc.qubit" if engine == "qcc" else engine, wires=n))
    def model(x: Any, w: Any) -> Any:
        qml.AngleEmbedding(x, range(n))
        qml.StronglyEntanglingLayers(w, range(n))
        return qml.expval(qml.Z(0))

    rng = np.random.default_rng(seed)
    x, weights = (jax.numpy.array(rng.uniform(-1, 1, shape)) for shape in ((64, n), (4, n, 3)))
    start = time.perf_counter()
    if engine == "qcc":
        from qcc.pennylane import jit

        model = jit(model)
    step = jax.jit(jax.grad(lambda w, x: (jax.vmap(model, (0, None))(x, w) ** 2).mean()))
    step(weights, x).block_until_ready()
    first = time.perf_counter() - start
    return timed(lambda: np.asarray(step(weights, x)), repeats) | {"first": first}


def qiskit_network(engine: str, n: int, seed: int, repeats: int) -> dict[str, Any]:
    """The gradients of an `EstimatorQNN` for a batch of 32. The peer is its default primitives."""
    from qiskit.circuit.library import real_amplitudes, z_feature_map
    from qiskit_machine_learning.neural_networks import EstimatorQNN

    primitives = {}
    if engine == "qcc":
        from qcc.qiskit import Estimator, EstimatorGradient

        primitives = {"estimator": Estimator(), "gradient": EstimatorGradient()}
    features, ansatz = z_feature_map(n, reps=1), real_amplitudes(n, reps=2)
    network = EstimatorQNN(
        circuit=features.compose(ansatz),
        input_params=features.parameters,
        weight_params=ansatz.parameters,
        default_precision=0.0,
        **primitives,
    )
    rng = np.random.default_rng(seed)
    x, weights = rng.uniform(0, 1, (32, n)), rng.uniform(-1, 1, ansatz.num_parameters)
    return timed(lambda: network.backward(x, weights)[1], repeats)
