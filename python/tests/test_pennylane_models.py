"""What research models ask of `qcc.qubit`: higher orders, forward mode, states, trained operators and
evolution."""

import pickle

import autograd
import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose
from pennylane.exceptions import DeviceError

import qcc
import qcc.pennylane
from qcc.torch import QuantumLayer

jax.config.update("jax_enable_x64", True)

RNG = np.random.default_rng(0)
W = RNG.normal(size=3)
MATRIX = RNG.normal(size=(16, 16)) + 1j * RNG.normal(size=(16, 16))
HERMITIAN = MATRIX + MATRIX.conj().T
VECTOR = RNG.normal(size=32) + 1j * RNG.normal(size=32)
VECTOR /= np.linalg.norm(VECTOR)


def like(constant, w):
    return qml.math.convert_like(constant, w) if isinstance(w, torch.Tensor) else constant


def ansatz(w):
    for wire in range(5):
        qml.RY(w[wire % 3] + wire, wire)
        qml.CRX(w[0] * w[1], [wire, (wire + 1) % 5])
    qml.RZ(w[2], 1)


def ising(w):
    return qml.dot(
        [w[0], 1.0, w[1], 0.7, 0.4], [qml.Z(0) @ qml.Z(1), qml.Z(2) @ qml.Y(3), qml.X(1), qml.X(2), qml.Y(4)]
    )


def rotation(w):
    cos, sin = qml.math.cos(w[0]) + 0j, qml.math.sin(w[0]) * qml.math.exp(1j * w[1])
    return qml.math.stack([qml.math.stack([cos, -qml.math.conj(sin)]), qml.math.stack([sin, cos])])


def after(*operations, measure=lambda w: qml.expval(qml.Z(0) @ qml.X(2))):
    def circuit(w):
        ansatz(w)
        for operation in operations:
            operation(w)
        return measure(w)

    return circuit


def prepared(w):
    amplitudes = qml.math.stack([w[0], w[1], w[2], w[0] * w[1]]) + 0j
    qml.StatePrep(amplitudes / qml.math.sqrt(qml.math.sum(qml.math.real(amplitudes) ** 2)), [1, 3])
    return after()(w)


CIRCUITS = {
    "expval": after(),
    "variance": after(measure=lambda w: qml.var(qml.Z(0) + qml.X(1))),
    "state": after(measure=lambda w: qml.state()),
    "density matrix": after(measure=lambda w: qml.density_matrix([3, 1])),
    "purity": after(measure=lambda w: qml.purity([0, 2])),
    "entropy": after(measure=lambda w: qml.vn_entropy([1])),
    "mutual information": after(measure=lambda w: qml.mutual_info([0], [3])),
    "weights": after(measure=lambda w: qml.expval(ising(w))),
    "wide Hermitian": after(measure=lambda w: qml.var(qml.Hermitian(HERMITIAN, [4, 0, 2, 1]))),
    "trained Hermitian": after(
        measure=lambda w: qml.expval(qml.Hermitian(like(HERMITIAN, w) * w[0], range(4)))
    ),
    "wide projector": after(measure=lambda w: qml.expval(qml.Projector(VECTOR, [4, 0, 2, 1, 3]))),
    "exponential": after(measure=lambda w: qml.expval(qml.exp(qml.X(0) @ qml.Z(1), w[2]))),
    "prepared state": prepared,
    "unitary": after(lambda w: qml.ops.Controlled(qml.QubitUnitary(rotation(w), 2), 4)),
    "special unitary": after(lambda w: qml.SpecialUnitary(w, 2)),
    "evolution": after(lambda w: qml.evolve(ising(w), w[2])),
    "Trotter product": after(lambda w: qml.TrotterProduct(ising(w), w[2], n=2, order=4)),
    "first-order product": after(
        lambda w: qml.TrotterProduct(ising(w), w[2], n=2), lambda w: qml.ApproxTimeEvolution(ising(w), 0.3, 2)
    ),
}


def loss_of(circuit, device, **settings):
    qnode = qml.QNode(circuit, qml.device(device, wires=5), **settings)

    def loss(w):
        found = qml.math.reshape(qnode(w), (-1,))
        return qml.math.sum(qml.math.real(found * like(np.exp(1j * np.arange(len(found))), w)))

    return loss


def differences(function, step):
    """Of the fourth order."""

    def derivative(w):
        at = lambda shift: np.array([function(w + shift * step * unit) for unit in np.eye(len(w))])  # noqa: E731
        return (8 * (at(1) - at(-1)) - at(2) + at(-2)) / (12 * step)

    return derivative


@pytest.mark.parametrize("circuit", CIRCUITS.values(), ids=CIRCUITS)
def test_gradients_and_hessians_in_every_framework(circuit):
    # Values alone, since `default.qubit` cannot differentiate all of these in every framework.
    peer, loss = loss_of(circuit, "default.qubit"), loss_of(circuit, "qcc.qubit", diff_method="backprop")
    assert_allclose(loss(W), peer(W), atol=1e-10)
    gradient = differences(peer, 1e-3)(W)
    assert_allclose(qml.grad(loss)(qml.numpy.array(W)), gradient, atol=1e-7)
    assert_allclose(jax.jit(jax.jacfwd(loss))(W), gradient, atol=1e-7)
    hessian = differences(lambda w: torch.autograd.functional.jacobian(loss, torch.tensor(w)).numpy(), 1e-3)(
        W
    )
    assert_allclose(torch.autograd.functional.hessian(loss, torch.tensor(W)), hessian, atol=1e-6)


def test_every_order_of_modes_agrees_with_backpropagation():
    loss, peer = (loss_of(CIRCUITS["variance"], name, max_diff=3) for name in ("qcc.qubit", "default.qubit"))
    expected = qml.jacobian(qml.jacobian(qml.grad(peer)))(qml.numpy.array(W))
    assert_allclose(qml.jacobian(qml.jacobian(qml.grad(loss)))(qml.numpy.array(W)), expected, atol=1e-9)
    assert_allclose(autograd.make_jvp(autograd.hessian(loss))(W)(W)[1], expected @ W, atol=1e-9)
    forward, reverse = jax.jacfwd, jax.jacrev
    for first, second, last in [(forward, forward, reverse), (reverse, reverse, forward)]:
        assert_allclose(jax.jit(last(second(first(loss))))(W), expected, atol=1e-9)
    assert_allclose(jax.vmap(jax.jacrev(jax.hessian(loss)))(jnp.stack([W, W]))[1], expected, atol=1e-9)
    assert_allclose(torch.func.jacfwd(torch.func.hessian(loss))(torch.tensor(W)), expected, atol=1e-9)


def test_a_block_encoding_is_trained_where_pennylane_keeps_its_gradient():
    circuit = after(lambda w: qml.BlockEncode(qml.math.reshape(w, (1, 3)) / 4, [0, 2]))
    peer, loss = (loss_of(circuit, name) for name in ("default.qubit", "qcc.qubit"))
    assert_allclose(qml.grad(loss)(qml.numpy.array(W)), differences(peer, 1e-3)(W), atol=1e-8)
    assert_allclose(jax.jit(jax.hessian(loss))(W), differences(differences(peer, 1e-2), 1e-2)(W), atol=1e-6)
    found = loss(torch.tensor(W, requires_grad=True))
    assert found.item() == pytest.approx(peer(W))
    with pytest.raises(DeviceError, match="detaches"):
        found.backward()


def test_higher_orders_shift_nothing():
    device = qml.device("qcc.qubit", wires=5)
    with device.tracker:
        qml.jacobian(qml.grad(qml.QNode(after(), device, max_diff=2)))(qml.numpy.array(W))
    assert device.tracker.totals["simulations"] == 1


def test_a_matrix_has_the_gradient_of_each_entry():
    def circuit(matrix):
        ansatz(W)
        qml.QubitUnitary(matrix, [3, 4])
        qml.Hadamard(3)
        return qml.expval(qml.Z(0)), qml.probs(3)

    found = []
    for name in ("qcc.qubit", "default.qubit"):
        matrix = torch.tensor(scipy.linalg.expm(1j * HERMITIAN[:4, :4]), requires_grad=True)
        mean, probabilities = qml.QNode(circuit, qml.device(name))(matrix)
        found.append(torch.autograd.grad(mean + probabilities[0], matrix)[0])
    torch.testing.assert_close(*found)


def test_a_traced_basis_state_is_no_obstacle():
    def circuit(w, bits):
        qml.BasisState(bits, [0, 1])
        return after()(w)

    ours, peer = (qml.QNode(circuit, qml.device(name, wires=5)) for name in ("qcc.qubit", "default.qubit"))
    rows = np.array([[0, 1], [1, 1]])
    expected = [autograd.hessian(peer)(W, bits) for bits in rows]
    assert_allclose(jax.jit(jax.vmap(jax.hessian(ours), (None, 0)))(W, rows), expected, atol=1e-9)


def test_a_second_derivative_by_a_strength_needs_the_shift_rule():
    circuit = lambda p: (qml.RX(p, 0), qml.BitFlip(p, 0), qml.expval(qml.Z(0)))[-1]  # noqa: E731
    second = lambda **settings: qml.grad(qml.grad(qml.QNode(circuit, qml.device("qcc.mixed"), **settings)))  # noqa: E731
    with pytest.raises(qcc.CircuitError, match="only the gradient by a strength"):
        second()(qml.numpy.array(0.2))
    assert second(max_diff=2)(qml.numpy.array(0.2)) == pytest.approx(4 * np.sin(0.2) - 0.6 * np.cos(0.2))


def test_kraus_operators_are_refused_and_not_taken_for_constants():
    class Flip(qml.operation.Channel):
        @staticmethod
        def compute_kraus_matrices(p):
            return [(1 - p) ** 0.5 * like(np.eye(2), p), p**0.5 * like(1 - np.eye(2), p)]

    qnode = qml.QNode(lambda p: (Flip(p, 0), qml.expval(qml.Z(0)))[1], qml.device("qcc.mixed"))
    p = torch.tensor(0.2, dtype=torch.float64, requires_grad=True)
    assert qnode(p).item() == pytest.approx(0.6)
    for attempt in (
        lambda: qnode(p).backward(),
        lambda: qml.grad(qnode)(qml.numpy.array(0.2)),
        lambda: jax.grad(qnode)(0.2),
    ):
        with pytest.raises(DeviceError, match="cannot differentiate the matrices"):
            attempt()


SINGLES, DOUBLES = qml.qchem.excitations(2, 6)
START = qml.qchem.hf_state(2, 6)
TEMPLATES = {
    "UCCSD": (8, lambda w: qml.UCCSD(w, range(6), *qml.qchem.excitations_to_wires(SINGLES, DOUBLES), START)),
    "AllSinglesDoubles": (8, lambda w: qml.AllSinglesDoubles(w, range(6), START, SINGLES, DOUBLES)),
    "kUpCCGSD": ((1, 18), lambda w: qml.kUpCCGSD(w, range(6), init_state=START)),
    "GateFabric": ((1, 2, 2), lambda w: qml.GateFabric(w, range(6), START, include_pi=True)),
    "ParticleConservingU1": ((1, 5, 2), lambda w: qml.ParticleConservingU1(w, range(6), START)),
    "FermionicDouble": ((), lambda w: qml.FermionicDoubleExcitation(w, wires1=[5, 1, 0], wires2=[2, 4, 3])),
    "SimplifiedTwoDesign": (6, lambda w: qml.SimplifiedTwoDesign(w, np.ones((1, 5, 2)), range(6))),
}


@pytest.mark.parametrize(("shape", "template"), TEMPLATES.values(), ids=TEMPLATES)
def test_templates_are_decomposed_once(shape, template, monkeypatch):
    def circuit(w):
        if not shape:
            qml.AngleEmbedding(np.arange(1.0, 7.0), range(6))
        template(w)
        return qml.state()

    ours, peer = (qml.QNode(circuit, qml.device(name, wires=6)) for name in ("qcc.qubit", "default.qubit"))
    first, second = (RNG.normal(size=shape) for _ in range(2))
    expected = peer(second)
    ours(first)
    monkeypatch.setattr(type(template(first)), "decomposition", None)
    assert_allclose(ours(second), expected, atol=1e-12)


def test_a_hamiltonian_is_converted_once_but_not_if_it_changes(monkeypatch):
    words = [qml.pauli.string_to_pauli_word("".join(RNG.choice(list("XYZ"), 5))) for _ in range(20)]
    hamiltonian = qml.Hamiltonian(RNG.normal(size=20).tolist(), words)
    ours, peer = (
        loss_of(after(measure=lambda w: qml.expval(hamiltonian)), it) for it in ("qcc.qubit", "default.qubit")
    )
    ours(W)
    with monkeypatch.context() as patch:
        patch.setattr(qcc.pennylane._observables, "_converted", None)
        before = ours(2 * W)
    assert before == pytest.approx(peer(2 * W))
    pickle.dumps(hamiltonian)
    hamiltonian.pauli_rep[qml.pauli.PauliWord({})] = 3.0
    assert ours(2 * W) == pytest.approx(before + 3)


def test_a_new_time_compiles_nothing():
    device = qml.device("qcc.qubit")
    qnode = qml.QNode(
        lambda t: after(lambda w: qml.evolve(ising(W), t), lambda w: qml.TrotterProduct(ising(W), t))(W),
        device,
    )
    qnode(0.3)
    program = device._programs.latest
    qnode(0.9)
    assert device._programs.latest is program


def test_the_metric_tensor_serves_the_natural_gradient():
    def circuit(w):
        ansatz(w)
        qml.BasicEntanglerLayers(qml.math.stack([w, 2 * w]), range(3))
        return qml.expval(ising(W))

    ours, peer = (qml.QNode(circuit, qml.device(name, wires=5)) for name in ("qcc.qubit", "default.qubit"))
    w, metric = qml.numpy.array(W), qcc.pennylane.metric_tensor(ours)
    expected = qml.adjoint_metric_tensor(peer)(w)
    for each in (w, torch.tensor(W, requires_grad=True), jnp.array(W)):
        assert_allclose(metric(each), expected, atol=1e-10)
    optimizer = qml.QNGOptimizer(0.1, approx=None)
    assert_allclose(
        optimizer.step(ours, w, metric_tensor_fn=metric),
        w - 0.1 * np.linalg.solve(expected, qml.grad(peer)(w)),
    )


@pytest.mark.parametrize(
    "name", ["state", "density matrix", "weights", "wide projector", "evolution", "Trotter product"]
)
def test_a_layer_traces_them(name):
    qnode = qml.QNode(lambda inputs, w: CIRCUITS[name](w), qml.device("default.qubit", wires=6))
    layer = pickle.loads(pickle.dumps(QuantumLayer.from_qnode(qnode, {"w": 3}, {"w": torch.tensor(W)})))
    assert_allclose(layer(torch.zeros(6, dtype=torch.float64)).detach(), qnode(None, W), atol=1e-10)


def rotated(x):
    qml.RX(x, 0)
    return qml.expval(qml.Z(0))


def test_the_cache_of_results_mixes_no_gradients_up():
    batched = qml.batch_params(qml.QNode(rotated, qml.device("qcc.qubit"), max_diff=2))
    assert_allclose(qml.grad(lambda x: sum(batched(x)))(qml.numpy.full(3, 0.3)), [-np.sin(0.3)] * 3)
    cached = qml.QNode(rotated, qml.device("qcc.qubit"), cache={})
    cached(torch.tensor(0.3))
    for _ in range(2):
        x = torch.tensor(0.3, requires_grad=True)
        assert torch.autograd.grad(cached(x), x)[0].item() == pytest.approx(-np.sin(0.3))


def test_a_trained_basis_has_values_and_refuses_its_gradient():
    def circuit(x):
        qml.RY(0.4, 0)
        matrix = x * like(np.eye(2)[::-1].copy(), x) + like(np.diag([1.0, 3.0]), x)
        return qml.probs(op=qml.Hermitian(matrix, 0))

    ours, peer = (qml.QNode(circuit, qml.device(name)) for name in ("qcc.qubit", "default.qubit"))
    found = ours(torch.tensor(0.3, dtype=torch.float64, requires_grad=True))
    assert_allclose(found.detach(), peer(0.3))
    for differentiate in (found[0].backward, lambda: qml.jacobian(ours)(qml.numpy.array(0.3))):
        with pytest.raises(DeviceError, match="gives their basis"):
            differentiate()


@pytest.mark.parametrize(
    "template",
    [
        lambda w: qml.AngleEmbedding([w[0], w[1]], [0, 1]),
        lambda w: qml.StronglyEntanglingLayers([[[w[0], w[1], 0.3]]], [0]),
        lambda w: qml.UCCSD(
            [w[0], w[1]], range(3), s_wires=[[0, 1], [0, 1, 2]], init_state=np.array([1, 0, 0])
        ),
    ],
)
def test_a_list_of_autograds_numbers_is_trained(template):
    circuit = lambda w: (template(w), qml.expval(qml.Z(0) + 2 * qml.Z(1)))[1]  # noqa: E731
    qnodes = (qml.QNode(circuit, qml.device(name, wires=3)) for name in ("qcc.qubit", "default.qubit"))
    assert_allclose(*(qml.grad(qnode)(qml.numpy.array(W)) for qnode in qnodes), atol=1e-12)


def test_results_keep_their_types():
    device, tape = qml.device("qcc.qubit"), qml.tape.make_qscript(rotated)(np.float32(0.3))
    assert device.compute_derivatives(tape).dtype == np.float64
    for cotangent in (2.0, (2.0,)):
        assert device.compute_vjp(tape, cotangent) == pytest.approx([-2 * np.sin(0.3)])
    state = qml.QNode(lambda x: (qml.RX(x, 0), qml.state())[1], device)
    assert state(torch.tensor(0.3, requires_grad=True)).dtype == torch.complex64


def test_layers_with_shots_or_a_state_compile_into_one_graph():
    def circuit(inputs, w):
        qml.RX(inputs[..., 0] * w, 0)
        return qml.state()

    qnode, x = qml.QNode(circuit, qml.device("default.qubit", wires=1)), torch.rand(3, 1)
    layer = QuantumLayer.from_qnode(qnode, {"w": ()})
    assert_allclose(torch.compile(layer, backend="eager", fullgraph=True)(x).detach(), layer(x).detach())
    sampled = QuantumLayer("qubits 1; input x; rx(x) 0; expect Z(0)", shots=1)
    assert torch.compile(sampled, backend="eager", fullgraph=True)(x[:, 0]).abs().eq(1).all()
    with pytest.raises(qcc.CircuitError, match="exact state"):
        QuantumLayer.from_qnode(qnode, {"w": ()}, shots=10)


@pytest.mark.parametrize(
    "product",
    [
        lambda: qml.TrotterProduct(ising(W), 0.4, n=2),
        lambda: qml.TrotterProduct(ising(W), 0.4, order=2),
        lambda: qml.TrotterProduct(qml.sum(qml.X(0) + qml.X(1), qml.Z(0), 2 * qml.Y(1)), 0.4, order=4),
        lambda: qml.ApproxTimeEvolution(ising(W), 0.4, 2),
        lambda: qml.ApproxTimeEvolution(qml.Hamiltonian([0.5], [qml.X(0)]), 0.4, 2),
    ],
)
def test_two_roots_of_a_trotter_product_make_the_product(product):
    roots = after(*[lambda _: qml.pow(product(), 0.5)] * 2)
    expected = loss_of(after(lambda _: product()), "default.qubit")(W)
    assert loss_of(roots, "qcc.qubit")(W) == pytest.approx(expected, abs=1e-9)
