"""The adjoint method of `qcc.qubit` from PyTorch, autograd and JAX, against backpropagation."""

import jax
import numpy as np
import pennylane as qml
import pytest
import torch
from models import deep
from numpy.testing import assert_allclose

jax.config.update("jax_enable_x64", True)

RNG = np.random.default_rng(0)
W = RNG.normal(size=(1, 3, 3))
MATRIX = np.array([[1.0, 2 - 1j], [2 + 1j, -0.5]])


def ansatz(x, w):
    qml.AngleEmbedding(x, range(3), rotation="Y")
    qml.StronglyEntanglingLayers(w, range(3))
    qml.CRX(w[0, 0, 0] * x[..., 1], [0, 2])
    qml.IsingXY(w[0, 1, 1], [1, 2])


def expectations(x, w):
    ansatz(x, w)
    return qml.expval(qml.Z(0)), qml.expval(qml.Hermitian(MATRIX, 1) @ qml.Y(2))


def probabilities(x, w):
    ansatz(x, w)
    return qml.probs([2, 0])


def mixed(x, w):
    ansatz(x, w)
    return qml.var(qml.X(0) + qml.Z(1)), qml.probs(op=qml.Y(1)), qml.var(qml.Hermitian(MATRIX, 2))


def amplitudes(x, w):
    qml.AmplitudeEmbedding(x, [1, 0], pad_with=0.5, normalize=True)
    qml.StronglyEntanglingLayers(w, range(3))
    return qml.probs([0, 1])


def coefficients(x, w):
    ansatz(x, w)
    return qml.expval(qml.Hamiltonian(w[0, 2], [qml.X(0), qml.Z(1) @ qml.Z(2), qml.I(0)]))


def feedback(x, w):
    ansatz(x, w)
    qml.cond(qml.measure(0), qml.RY)(w[0, 0, 1], 1)
    return qml.expval(qml.Z(1))


def cosine(t):
    qml.RX(t, 0)
    return qml.expval(qml.Z(0))


def loss(results):
    parts = results if isinstance(results, tuple) else [results]
    total = 0.0
    for part in parts:
        weights = np.cos(1.0 + np.arange(qml.math.size(part))).reshape(qml.math.shape(part))
        total = total + qml.math.sum(part * qml.math.convert_like(weights, part))
    return total


def by_torch(qnode, *args):
    tensors = [torch.tensor(arg, requires_grad=True) for arg in args]
    return [gradient.numpy(force=True) for gradient in torch.autograd.grad(loss(qnode(*tensors)), tensors)]


def by_autograd(qnode, *args):
    return qml.grad(lambda *args: loss(qnode(*args)), argnums=list(range(len(args))))(
        *map(qml.numpy.array, args)
    )


def by_jax(qnode, *args):
    return jax.grad(lambda *args: loss(qnode(*args)), range(len(args)))(*map(jax.numpy.array, args))


def by_jit(qnode, *args):
    return jax.jit(lambda *args: by_jax(qnode, *args))(*args)


def ours(function, **options):
    return qml.QNode(function, qml.device("qcc.qubit", precision="f64"), **options)


def check(differentiate, function, *args, **options):
    expected = by_torch(qml.QNode(function, qml.device("default.qubit")), *args)
    for pair in zip(differentiate(ours(function, **options), *args), expected, strict=True):
        assert_allclose(*pair, atol=1e-8, strict=True)


@pytest.mark.parametrize("batch", [(), (1,), (2,)], ids=str)
@pytest.mark.parametrize("function", [expectations, probabilities, mixed, amplitudes, coefficients, feedback])
@pytest.mark.parametrize("differentiate", [by_torch, by_autograd])
def test_gradients(differentiate, function, batch):
    check(differentiate, function, np.random.default_rng(1).normal(size=(*batch, 3)), W)


@pytest.mark.parametrize("batch", [(), (2,)], ids=str)
@pytest.mark.parametrize("function", [expectations, mixed, amplitudes])
@pytest.mark.parametrize("differentiate", [by_jax, by_jit])
def test_gradients_from_jax(differentiate, function, batch):
    check(differentiate, function, np.random.default_rng(1).normal(size=(*batch, 3)), W)


def test_jacobians_in_every_framework():
    x = RNG.normal(size=(2, 3))
    qnode = ours(probabilities)
    expected = qml.jacobian(qml.QNode(probabilities, qml.device("default.qubit")), 1)(x, qml.numpy.array(W))
    assert_allclose(qml.jacobian(qnode, 1)(x, qml.numpy.array(W)), expected, atol=1e-9)
    assert_allclose(jax.jacobian(qnode, 1)(x, W), expected, atol=1e-9)
    jacobian = torch.autograd.functional.jacobian(lambda w: qnode(torch.tensor(x), w), torch.tensor(W))
    assert_allclose(jacobian, expected, atol=1e-9)


def test_jax_vmap():
    x = RNG.normal(size=(2, 3))
    mapped = jax.vmap(ours(probabilities), in_axes=(0, None))
    for pair in zip(by_jit(mapped, x, W), by_torch(ours(probabilities), x, W), strict=True):
        assert_allclose(*pair, atol=1e-9)
    per_sample = jax.vmap(lambda row: by_jax(ours(probabilities), row, W)[1])(x)
    assert_allclose(per_sample, [by_torch(ours(probabilities), row, W)[1] for row in x], atol=1e-9)


def test_the_time_of_an_evolution():
    generator = qml.Hamiltonian(
        [0.3, 0.5, 0.2, 1], [qml.X(2) @ qml.X(1), qml.Z(2), qml.Y(1) @ qml.Z(0), qml.I(0)]
    )

    def circuit(t):
        ansatz(np.ones(3), W)
        qml.evolve(generator, t)
        return qml.probs([0, 1])

    exact = qml.QNode(circuit, qml.device("default.qubit"))
    expected = (loss(exact(0.7 + 1e-5)) - loss(exact(0.7 - 1e-5))) / 2e-5
    assert_allclose(by_autograd(ours(circuit), np.array(0.7)), [expected], atol=1e-8)


def test_a_batch_is_one_execution_and_one_vjp_with_no_option_set():
    device = qml.device("qcc.qubit", wires=4)
    layer = qml.qnn.TorchLayer(qml.QNode(deep, device), {"w": (2, 4, 3)})
    with qml.Tracker(device) as tracker:
        layer(torch.rand(32, 4, requires_grad=True)).sum().backward()
    assert (tracker.totals["simulations"], tracker.totals["vjps"]) == (1, 1)


def test_the_devices_own_jacobian():
    tape = qml.tape.QuantumScript([qml.RX(0.3, 0), qml.RY(0.5, 0)], [qml.expval(qml.Z(0)), qml.probs(0)])
    expectation, distribution = qml.device("qcc.qubit", precision="f64").compute_derivatives(tape)
    expected = np.array([-np.sin(0.3) * np.cos(0.5), -np.cos(0.3) * np.sin(0.5)])
    assert_allclose(expectation, expected, atol=1e-9)
    assert_allclose(distribution, np.outer(expected, [0.5, -0.5]), atol=1e-9)


def test_complex_amplitudes():
    def circuit(ket):
        qml.StatePrep(ket / qml.math.linalg.norm(ket), [0, 1])
        return qml.expval(qml.X(0) @ qml.Y(1))

    check(by_torch, circuit, RNG.normal(size=4) + 1j * RNG.normal(size=4))


@pytest.mark.parametrize("differentiate", [by_torch, by_autograd])
def test_a_trained_hermitian(differentiate):
    def circuit(t):
        ansatz(np.ones(3), W)
        observable = qml.Hermitian(t * qml.math.convert_like(np.kron(MATRIX, MATRIX.real), t), [2, 0])
        return qml.expval(observable), qml.expval(observable @ qml.X(1))

    # The loss is linear in t.
    expected = loss(qml.QNode(circuit, qml.device("default.qubit"))(np.array(1.0)))
    assert_allclose(differentiate(ours(circuit), np.array(0.7)), [expected], atol=1e-9)


def test_a_trained_projector_is_normalised():
    gradient = qml.grad(ours(lambda ket: qml.expval(qml.Projector(ket, 0))))(qml.numpy.array([0.6, 0.8]))
    assert_allclose(gradient, [1.2 * 0.64, -1.6 * 0.36], atol=1e-12)


def test_postselection():
    def circuit(x, w):
        ansatz(x, w)
        qml.measure(0, postselect=1)
        return qml.expval(qml.Z(1)), qml.probs(2)

    check(by_torch, circuit, RNG.normal(size=3), W)


@pytest.mark.parametrize("method", ["adjoint", "parameter-shift"])
def test_a_named_method(method):
    check(by_torch, expectations, RNG.normal(size=3), W, diff_method=method)


def test_finite_differences_run_in_f64_by_themselves():
    qnode = qml.QNode(cosine, qml.device("qcc.qubit"), diff_method="finite-diff")
    assert qml.grad(qnode)(qml.numpy.array(0.7)) == pytest.approx(-np.sin(0.7), abs=1e-6)


def test_shots_fall_back_to_parameter_shift():
    qnode = qml.QNode(
        lambda t: (qml.RX(t, 0), qml.expval(qml.Z(0)))[1], qml.device("qcc.qubit", seed=0), shots=50_000
    )
    assert by_torch(qnode, 0.7)[0] == pytest.approx(-np.sin(0.7) * np.cos(1), abs=0.02)


@pytest.mark.parametrize("max_diff", [1, 2])
def test_a_second_derivative_needs_no_max_diff(max_diff):
    qnode = ours(cosine, max_diff=max_diff)
    assert qml.grad(qml.grad(qnode))(qml.numpy.array(0.7)) == pytest.approx(-np.cos(0.7))
    assert torch.autograd.functional.hessian(qnode, torch.tensor(0.7)) == pytest.approx(
        -np.cos(0.7), abs=1e-6
    )


def with_gate(gate):
    def circuit(t):
        ansatz(np.ones(3), W)
        qml.H(3)
        gate(t)
        qml.H(3)
        return qml.probs([0, 1, 3])

    return circuit


def with_measurement(measurement):
    def circuit(t):
        qml.IsingXX(t, [0, 1])
        return measurement()

    return circuit


def check_values(function, **options):
    """With arguments that a framework could differentiate, but does not."""
    expected = qml.QNode(function, qml.device("default.qubit"))(np.array(0.7))
    qnode = ours(function, **options)
    assert_allclose(qnode(qml.numpy.array(0.7)), expected, atol=1e-9)
    tensor = torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    assert_allclose(qnode(tensor).detach(), expected, atol=1e-9)
    assert_allclose(jax.jit(qnode)(jax.numpy.array(0.7)), expected, atol=1e-9)


def central_difference(function):
    exact = qml.QNode(function, qml.device("default.qubit"))
    return (loss(exact(np.array(0.7 + 1e-5))) - loss(exact(np.array(0.7 - 1e-5)))) / 2e-5


BEYOND_ANGLES = {
    "matrix": with_gate(lambda t: qml.QubitUnitary(qml.RX.compute_matrix(t), 0)),
    "wrapped matrix": with_gate(
        lambda t: qml.adjoint(qml.ops.Controlled(qml.QubitUnitary(qml.IsingXY.compute_matrix(t), [1, 2]), 3))
    ),
    "purity": with_measurement(lambda: qml.purity(0)),
    "entropy": with_measurement(lambda: qml.vn_entropy(0)),
    "state": with_measurement(qml.state),
}


@pytest.mark.parametrize("name", BEYOND_ANGLES)
def test_matrices_and_states_have_values_and_gradients(name):
    check_values(BEYOND_ANGLES[name])
    peer, qnode = qml.QNode(BEYOND_ANGLES[name], qml.device("default.qubit")), ours(BEYOND_ANGLES[name])
    up, down = (loss(np.real(peer(0.7 + step))) for step in (1e-5, -1e-5))
    for differentiate in (by_torch, by_autograd, by_jax):
        [found] = differentiate(lambda t: qml.math.real(qnode(t)), np.array(0.7))
        assert found == pytest.approx((up - down) / 2e-5, abs=1e-8)


@pytest.mark.parametrize("name", ["purity", "entropy"])
def test_finite_differences_serve_it(name):
    found = by_autograd(ours(BEYOND_ANGLES[name], diff_method="finite-diff"), np.array(0.7))
    assert_allclose(found, [central_difference(BEYOND_ANGLES[name])], atol=1e-5)


def generator(weight=0.5):
    return qml.X(0) @ qml.Y(1) + qml.s_prod(weight, qml.Z(0)) + 0.3 * qml.I(1)


EVOLUTIONS = {
    "bare": lambda t: qml.evolve(generator(), t),
    "adjoint": lambda t: qml.adjoint(qml.evolve(generator(), t)),
    "controlled": lambda t: qml.ctrl(qml.evolve(generator(), t), 3, control_values=[0]),
    "conditional": lambda t: qml.cond(qml.measure(2), qml.evolve)(generator(), t),
    "exp": lambda t: qml.exp(generator(), -1j * t),
}


@pytest.mark.parametrize("name", EVOLUTIONS)
def test_every_form_of_evolution(name):
    circuit = with_gate(EVOLUTIONS[name])
    check_values(circuit)
    for differentiate in (by_torch, by_autograd, by_jax):
        assert_allclose(differentiate(ours(circuit), np.array(0.7)), [central_difference(circuit)], atol=1e-8)


@pytest.mark.parametrize("differentiate", [by_torch, by_autograd])
def test_a_generator_is_trained(differentiate):
    circuit = with_gate(lambda t: qml.evolve(generator(t), t))
    up, down = (loss(qml.QNode(circuit, qml.device("default.qubit"))(0.7 + step)) for step in (1e-5, -1e-5))
    assert differentiate(ours(circuit), np.array(0.7))[0] == pytest.approx((up - down) / 2e-5, abs=1e-8)


@pytest.mark.parametrize(
    "gate",
    [
        lambda t: qml.SpecialUnitary(t * np.arange(3.0), 1),
        lambda t: qml.ctrl(qml.QubitUnitary(t**0 * qml.RX.compute_matrix(0.7), 0), 3, control_values=[0]),
    ],
)
def test_matrices_from_pennylanes_arrays_outside_a_gradient(gate):
    expected = qml.QNode(with_gate(gate), qml.device("default.qubit"))(np.array(0.7))
    assert_allclose(ours(with_gate(gate))(qml.numpy.array(0.7)), expected, atol=1e-9)


def test_a_cotangent_that_overflowed_gives_nan():
    t = torch.tensor([0.3, 0.7], dtype=torch.float64, requires_grad=True)
    ours(cosine)(t).backward(torch.tensor([np.inf, 1.0], dtype=torch.float64))
    assert_allclose(t.grad, [np.nan, -np.sin(0.7)], atol=1e-9)
