"""The gradient of the `deep` model on the fastest trainers outside PennyLane, each at its best, in f32.

The loss is one weighted sum of Z over the batch, because MindQuantum pays for each further observable.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from timing import best_call

from workers.models import LAYERS, gates, weights
from workers.simulators import THREADS

Step = Callable[[], np.ndarray]


def ring(n: int, layer: int) -> list[tuple[int, int]]:
    return [(q, (q + layer % (n - 1) + 1) % n) for q in range(n)]


def mindquantum(n: int, x: np.ndarray, w: np.ndarray, mix: np.ndarray) -> Step:
    import mindquantum as mq

    encoder, ansatz = mq.Circuit([mq.RX(f"x{q}").on(q) for q in range(n)]), mq.Circuit()
    for k in range(LAYERS):
        for q in range(n):
            for i, gate in enumerate((mq.RZ, mq.RY, mq.RZ)):
                ansatz += gate(f"w{k}_{q}_{i}").on(q)
        ansatz += mq.Circuit([mq.X.on(target, control) for control, target in ring(n, k)])
    loss = sum((mq.QubitOperator(f"Z{q}", float(mix[q])) for q in range(n)), mq.QubitOperator())
    step = mq.Simulator("mqvector", n, dtype=mq.complex64).get_expectation_with_grad(
        mq.Hamiltonian(loss, dtype=mq.complex64),
        encoder.as_encoder().no_grad() + ansatz.as_ansatz(),
        parallel_worker=THREADS,
    )
    return lambda: step(x, w.ravel())[2].real.sum((0, 1))


def tensorcircuit(n: int, x: np.ndarray, w: np.ndarray, mix: np.ndarray) -> Step:
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")
    signs = 1 - 2 * (np.arange(2**n)[:, None] >> np.arange(n)[::-1] & 1)
    diagonal = (signs @ mix).astype(np.float32)

    def loss(w: Any, x: Any) -> Any:
        circuit = tc.Circuit(n)
        for q in range(n):
            circuit.rx(q, theta=x[q])
        for k in range(LAYERS):
            for q in range(n):
                for i, gate in enumerate((circuit.rz, circuit.ry, circuit.rz)):
                    gate(q, theta=w[k, q, i])
            for pair in ring(n, k):
                circuit.cx(*pair)
        return circuit.probability() @ diagonal

    step = jax.jit(jax.grad(lambda w, x: jax.vmap(loss, (None, 0))(w, x).sum()))
    return lambda: np.asarray(step(w, x))


def qcc_vjp(n: int, x: np.ndarray, w: np.ndarray, mix: np.ndarray) -> Step:
    import qcc

    loss = " + ".join(f"{float(mix[q])!r} * Z({q})" for q in range(n))
    program, ones = qcc.compile(f"{gates('deep', n)}expect {loss}", device="cpu"), np.ones((len(x), 1))
    return lambda: program.vjp({"x": x, "w": w}, ones, wrt=["w"])["w"]


TRAINERS = {"qcc": qcc_vjp, "mindquantum": mindquantum, "tensorcircuit": tensorcircuit}


def gradient(engine: str, n: int, batch: int, repeats: int) -> dict[str, Any]:
    """The first call, which may compile, the shortest later one, and the gradient of the weights."""
    rng = np.random.default_rng(2)
    x, mix = (rng.uniform(0, 1, shape).astype(np.float32) for shape in ((batch, n), n))
    step = TRAINERS[engine](n, x, weights("deep", n), mix)
    start = time.perf_counter()
    step()
    first = time.perf_counter() - start
    seconds, result = best_call(step, repeats)
    return {"first": first, "seconds": seconds, "gradient": np.ravel(result).tolist()}
