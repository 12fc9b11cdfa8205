"""Higher derivatives, states, chemistry, evolution and wide observables."""

from collections.abc import Callable
from typing import Any

import numpy as np

from workers.dynamic import device, two_calls
from workers.noise import timed


def training_step(
    engine: str, circuit: Callable[..., Any], n: int, weights: Any, loss: Callable[[Any], Any], repeats: int
) -> dict[str, Any]:
    """The gradient of `loss`, which takes the model. qcc's model is a layer, and the peer's is the QNode."""
    import pennylane as qml

    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=n))
    if engine == "qcc":
        from qcc.torch import QuantumLayer

        model = QuantumLayer.from_qnode(qnode, {"w": tuple(weights.shape)}).to(weights.dtype)
        model.load_state_dict({"w": weights})
        [trained] = model.parameters()
    else:
        trained = weights.requires_grad_()

        def model(inputs: Any) -> Any:
            return qnode(inputs, trained)

    def run() -> Any:
        trained.grad = None
        loss(model).backward()
        return trained.grad.numpy()

    return timed(run, repeats)


def pinn(engine: str, n: int, seed: int, repeats: int) -> dict[str, Any]:
    """The residual of u'' + u = 0 at 64 points, so the step takes a third derivative."""
    import pennylane as qml
    import torch

    def circuit(inputs: Any, w: Any) -> Any:
        for block in w:
            for q in range(n):
                qml.RY(inputs[..., 0] * (q + 1) / n, q)
            qml.StronglyEntanglingLayers(block, range(n))
        return qml.expval(qml.Z(0))

    def loss(model: Any) -> Any:
        x = torch.linspace(0, 1, 64, dtype=torch.float64)[:, None].requires_grad_()
        derivative = u = model(x)
        for _ in range(2):
            derivative = torch.autograd.grad(derivative.sum(), x, create_graph=True)[0][:, 0]
        return ((derivative + u) ** 2).mean()

    weights = torch.tensor(np.random.default_rng(seed).uniform(-1, 1, (2, 2, n, 3)))
    return training_step(engine, circuit, n, weights, loss, repeats)


def fidelity(engine: str, n: int, seed: int, repeats: int) -> dict[str, Any]:
    """A loss on the overlaps between the states of a batch of 16."""
    import pennylane as qml
    import torch

    def circuit(inputs: Any, w: Any) -> Any:
        for layer in w:
            qml.AngleEmbedding(inputs, range(n))
            qml.StronglyEntanglingLayers(layer[None], range(n))
        return qml.state()

    def loss(model: Any) -> Any:
        states = model(x)
        return (states @ states.conj().T).abs().square().mean()

    rng = np.random.default_rng(seed)
    x, weights = (torch.tensor(rng.uniform(-0.4, 0.4, shape)).float() for shape in ((16, n), (4, n, 3)))
    return training_step(engine, circuit, n, weights, loss, repeats)


def water(engine: str, n: int, ansatz: str, seed: int, repeats: int, traces: bool = False) -> dict[str, Any]:
    """One gradient of water's energy, which has 1,086 terms, by 140 excitations."""
    import pennylane as qml

    places = np.array([[0, 0, 0], [1.43, 1.11, 0], [-1.43, 1.11, 0]])
    factors, words = qml.qchem.molecular_hamiltonian(qml.qchem.Molecule(["O", "H", "H"], places))[0].terms()
    hamiltonian = qml.Hamiltonian([float(np.real(factor)) for factor in factors], words)
    (singles, doubles), start = qml.qchem.excitations(10, n), qml.qchem.hf_state(10, n)

    @qml.qnode(device(engine, n), diff_method="adjoint")
    def circuit(w: Any) -> Any:
        if ansatz == "givens":
            qml.AllSinglesDoubles(w, range(n), start, singles, doubles)
        else:
            qml.UCCSD(w, range(n), *qml.qchem.excitations_to_wires(singles, doubles), start)
        return qml.expval(hamiltonian)

    if traces and engine == "qcc":
        from qcc.pennylane import jit

        circuit = jit(circuit)
    weights = qml.numpy.array(np.random.default_rng(seed).normal(0, 0.05, len(singles) + len(doubles)))
    return timed(lambda: qml.grad(circuit)(weights), repeats)


def ising(engine: str, n: int, is_exact: bool, seed: int, repeats: int) -> dict[str, Any]:
    """An Ising chain in a transverse field evolves exactly, or by ten Trotter steps of second order."""
    import pennylane as qml

    words = [qml.Z(q) @ qml.Z(q + 1) for q in range(n - 1)] + [qml.X(q) for q in range(n)]
    hamiltonian = qml.dot([1.0] * (n - 1) + [0.7] * n, words)

    @qml.qnode(device(engine, n))
    def circuit(t: float) -> Any:
        qml.evolve(hamiltonian, t) if is_exact else qml.TrotterProduct(hamiltonian, t, n=10, order=2)
        return qml.expval(qml.Z(0))

    return two_calls(circuit, seed, repeats)


def hermitian(engine: str, n: int, seed: int, repeats: int) -> dict[str, Any]:
    """The gradient of a dense observable on all qubits."""
    import pennylane as qml

    rng = np.random.default_rng(seed)
    weights, matrix = rng.uniform(0, 6, (2, n, 3)), rng.normal(size=(2**n, 2**n))

    @qml.qnode(device(engine, n))
    def circuit(t: Any) -> Any:
        qml.StronglyEntanglingLayers(t * weights, range(n))
        return qml.expval(qml.Hermitian(matrix + matrix.T, range(n)))

    return two_calls(lambda t: qml.grad(circuit)(qml.numpy.array(t)), seed, repeats)


def deep_pinn(n: int, layers: int, batch: int) -> None:
    """One step that takes a third derivative, for its peak memory."""
    import torch

    from qcc.torch import QuantumLayer

    layer = QuantumLayer(f"""
        qubits {n}; input x; param w[{layers}, {n}]
        for b in 0..{layers} {{
            for q in 0..{n} {{ ry(x * w[b, q] + q) q }}
            for q in 0..{n} {{ cx q, (q + 1) % {n} }}
        }}
        expect Z(0)
    """)
    x = torch.rand(batch, requires_grad=True)
    derivative = u = layer(x)[:, 0]
    for _ in range(2):
        [derivative] = torch.autograd.grad(derivative.sum(), x, create_graph=True)
    (derivative + u).square().mean().backward()
