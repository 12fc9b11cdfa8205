"""Training steps, forward and backward, of the two hybrid models."""

import importlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import torch
from timing import best_call

from workers.models import gates, weights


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
    # Imports are not part of the first call.
    for module in ("qcc.torch",) if engine == "QuantumLayer" else ("qcc.torch", "qcc.pennylane"):
        importlib.import_module(module)
    start = time.perf_counter()
    layer = build(model, n, engine)
    run = stepper(layer, n, batch)
    run()
    first = time.perf_counter() - start
    seconds, loss = best_call(run, repeats)
    return {"first": first, "seconds": seconds, "loss": loss, "gradient": layer.w.grad.ravel().tolist()}


def memory_over_steps(n: int, batch: int, steps: int) -> list[int]:
    """Resident bytes after the first tenth of the steps, and after all of them."""
    run = stepper(build("deep", n, "QuantumLayer"), n, batch)
    resident = []
    for count in (steps // 10, steps - steps // 10):
        for _ in range(count):
            run()
        resident.append(psutil.Process().memory_info().rss)
    return resident
