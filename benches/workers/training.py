"""Training steps, forward and backward, of two hybrid models.

`chain` is RX on the inputs, one Rot and a chain of CNOTs. `deep` is RX on the inputs and six strongly
entangling layers. Both output Z on every qubit.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import torch
from timing import best_of

LAYERS = 6


def weights(model: str, n: int, layers: int = LAYERS) -> np.ndarray:
    shape = (3,) if model == "chain" else (layers, n, 3)
    return np.random.default_rng(1).uniform(-1, 1, shape).astype(np.float32)


def gates(model: str, n: int, layers: int = LAYERS) -> str:
    if model == "chain":
        body = "param w[3]\nrot(w[0], w[1], w[2]) 0\nfor i in 0..n - 1 { cx i, i + 1 }"
    else:
        body = f"""param w[{layers}, n, 3]
            for k in 0..{layers} {{
                for i in 0..n {{ rot(w[k, i, 0], w[k, i, 1], w[k, i, 2]) i }}
                for i in 0..n {{ cx i, (i + k % (n - 1) + 1) % n }}
            }}"""
    head = f"const n = {n}\nqubits n\ninput x[n]\nfor i in 0..n {{ rx(x[i]) i }}"
    return f"{head}\n{body}\n"


def qnode(model: str, n: int, engine: str) -> Any:
    import pennylane as qml

    if engine == "lightning.qubit":
        device = qml.device(engine, wires=n, c_dtype=np.complex64)
        options = {"diff_method": "adjoint", "device_vjp": True}
    else:
        device, options = qml.device(engine, wires=n), {}

    @qml.qnode(device, **options)
    def circuit(inputs: Any, w: Any) -> list[Any]:
        for i in range(n):
            qml.RX(inputs[..., i], wires=i)
        if model == "chain":
            qml.Rot(*w, wires=0)
            for i in range(n - 1):
                qml.CNOT([i, i + 1])
        else:
            qml.StronglyEntanglingLayers(w, wires=range(n))
        return [qml.expval(qml.Z(i)) for i in range(n)]

    return circuit


def build(model: str, n: int, engine: str) -> Any:
    """`engine` is `QuantumLayer`, `from_qnode` or the name of a PennyLane device."""
    start = torch.tensor(weights(model, n))
    shapes = {"w": tuple(start.shape)}
    if engine in ("QuantumLayer", "from_qnode"):
        from qcc.torch import QuantumLayer

        if engine == "QuantumLayer":
            layer = QuantumLayer(gates(model, n) + "for i in 0..n { expect Z(i) }")
        else:
            layer = QuantumLayer.from_qnode(qnode(model, n, "default.qubit"), shapes)
    else:
        import pennylane as qml

        layer = qml.qnn.TorchLayer(qnode(model, n, engine), shapes)
    with torch.no_grad():
        layer.w.copy_(start)
    return layer


def stepper(layer: Any, n: int, batch: int) -> Callable[[], float]:
    rng = np.random.default_rng(2)
    x = torch.tensor(rng.uniform(0, 1, (batch, n)), dtype=torch.float32)
    mix = torch.tensor(rng.normal(size=(batch, n)), dtype=torch.float32)

    def step() -> float:
        layer.zero_grad()
        loss = (layer(x) * mix).sum()
        loss.backward()
        return float(loss.detach())

    return step


def step(model: str, n: int, batch: int, engine: str, repeats: int) -> dict[str, Any]:
    """The first step with the layer's construction, the shortest later one, the loss and the gradient."""
    if engine == "QuantumLayer":
        import qcc.torch  # noqa: F401 (imports are not part of the first call)
    start = time.perf_counter()
    layer = build(model, n, engine)
    run = stepper(layer, n, batch)
    run()
    first = time.perf_counter() - start
    seconds, loss = best_of(run, repeats)
    # Short steps are noisy, so every engine gets at least half a second of them.
    if seconds * repeats < 0.5:
        seconds, loss = best_of(run, int(0.5 / seconds))
    return {"first": first, "seconds": seconds, "loss": loss, "gradient": layer.w.grad.ravel().tolist()}


def vjp(n: int, batch: int, layers: int, outputs: int, repeats: int) -> dict[str, float]:
    """The times of a forward run and of a vector-Jacobian product of the deep model."""
    import qcc

    pairs = [(i % n, (i + 1 + i // n % (n - 1)) % n) for i in range(outputs)]
    expects = "".join(f"expect Z({a}) * Z({b})\n" for a, b in pairs)
    program = qcc.compile(gates("deep", n, layers) + expects, device="cpu")
    rng = np.random.default_rng(2)
    values = {"x": rng.uniform(0, 1, (batch, n)), "w": weights("deep", n, layers)}
    cotangent = rng.normal(size=(batch, outputs))
    forward, _ = best_of(lambda: program.expect(values), repeats + 1)
    backward, _ = best_of(lambda: program.vjp(values, cotangent), repeats + 1)
    return {"forward": forward, "vjp": backward}


def memory_over_steps(n: int, batch: int, steps: int) -> list[int]:
    """Resident bytes after the first tenth of the steps, and after all of them."""
    run = stepper(build("deep", n, "QuantumLayer"), n, batch)
    resident = []
    for count in (steps // 10, steps - steps // 10):
        for _ in range(count):
            run()
        resident.append(psutil.Process().memory_info().rss)
    return resident
