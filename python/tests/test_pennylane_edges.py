"""Where `qcc.qubit` meets the frameworks: precision, changed arrays, traced constants and odd operators."""

import pickle
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose
from pennylane.exceptions import DeviceError
from scipy.optimize import minimize
from scipy.sparse import csr_matrix
from scipy.stats import unitary_group

jax.config.update("jax_enable_x64", True)

U = unitary_group.rvs(4, random_state=0)
B = np.array([[1.0, 2 - 1j], [2 + 1j, -0.5]])


def ours(function, wires=None, **options):
    return qml.QNode(function, qml.device("qcc.qubit", wires, seed=1), **options)


def theirs(function, wires=None, **options):
    return qml.QNode(function, qml.device("default.qubit", wires), **options)


def two_angles(x, w):
    qml.RY(x, 0)
    qml.RY(w, 0)
    return qml.expval(qml.Z(0))


def precision(qnode):
    return qnode.device._programs.latest.precision


@pytest.mark.parametrize("options", [{}, {"shots": 10}, {"diff_method": "parameter-shift"}], ids=str)
@pytest.mark.parametrize(
    ("x", "w", "expected"),
    [
        (0.5, 0.3, "f64"),
        (1, 2, "f64"),
        (np.float32(0.5), 0.3, "f32"),
        (np.float32(0.5), qml.numpy.array(0.3), "f64"),
        (torch.tensor(0.5), np.float64(0.3), "f32"),
        (torch.tensor(0.5), torch.tensor(0.3, dtype=torch.float64), "f64"),
        (torch.tensor(0.5, dtype=torch.bfloat16), 0.3, "f32"),
    ],
)
def test_precision_follows_the_data(x, w, expected, options):
    qnode = ours(two_angles, **options)
    qnode(x, w)
    assert precision(qnode) == expected


@pytest.mark.parametrize(
    ("dtype", "expected"), [(jnp.float32, "f32"), (jnp.float64, "f64"), (jnp.bfloat16, "f32")]
)
def test_precision_follows_jax(dtype, expected):
    qnode = ours(two_angles)
    assert float(jax.grad(qnode)(jnp.array(0.5, dtype), 0.3)) == pytest.approx(-np.sin(0.8), abs=4e-3)
    assert precision(qnode) == expected


def test_a_model_in_float32_runs_in_f32_both_ways():
    def circuit(inputs, w):
        qml.AmplitudeEmbedding(inputs, [0, 1], normalize=True, pad_with=0.0)
        qml.QubitUnitary(U, [0, 1])
        qml.RX(w, 0)
        return qml.expval(qml.Hermitian(B, 0))

    layer = qml.qnn.TorchLayer(ours(circuit), {"w": ()})
    layer(torch.rand(2, 3)).sum().backward()
    assert precision(layer.qnode) == "f32"
    assert layer.qnode.device.stats.forward_runs == 0


def test_each_tape_has_its_own_precision_and_an_option_fixes_it():
    tapes = [qml.tape.QuantumScript([qml.RX(kind(0.3), 0)], [qml.state()]) for kind in (np.float32, float)]
    for option, expected in ((None, [8, 16]), ("f32", [8, 8]), ("f64", [16, 16])):
        states = qml.execute(tapes, qml.device("qcc.qubit", precision=option))
        assert [state.itemsize for state in states] == expected


def test_a_device_pickled_by_the_first_release_follows_the_data():
    device = pickle.loads((Path(__file__).parent / "fixtures" / "device-release-1.pickle").read_bytes())
    assert qml.QNode(two_angles, device)(0.5, 0.3) == pytest.approx(np.cos(0.8), abs=1e-14)
    assert device.devices[0].id == "cpu"


@pytest.mark.parametrize("method", ["SLSQP", "L-BFGS-B"])
def test_an_optimiser_that_takes_differences_finds_the_ground_energy(method):
    hamiltonian = qml.Z(0) @ qml.Z(1) + 0.9 * qml.X(0) + 0.6 * qml.X(1)

    def energy(w):
        qml.AngleEmbedding(w[:2], [0, 1], "Y")
        qml.CNOT([0, 1])
        qml.AngleEmbedding(w[2:], [0, 1], "Y")
        return qml.expval(hamiltonian)

    found = minimize(ours(energy), [0.3, 0.5, 0.7, 0.2], method=method).fun
    assert found == pytest.approx(-np.hypot(1, 1.5), abs=1e-4)


def test_the_natural_gradient_of_a_singular_metric():
    def circuit(w):
        qml.Rot(*w, 0)
        return qml.expval(qml.X(0))

    start = qml.numpy.array([0.3, 0.5, 0.7])
    found, expected = (
        qml.QNGOptimizer(0.05, approx=None).step(on(circuit, 2), start) for on in (ours, theirs)
    )
    assert found[0] == pytest.approx(0.3)
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_probabilities_sum_to_1_in_f64(dtype):
    qnode = ours(lambda w: (qml.StronglyEntanglingLayers(w, range(4)), qml.probs())[1])
    probabilities = qnode(np.random.default_rng(0).random((20, 2, 4, 3)).astype(dtype))
    assert_allclose(probabilities.sum(-1), 1, rtol=0, atol=1e-14)


@pytest.mark.parametrize("kind", [torch.tensor, np.array])
def test_an_angle_that_changes_before_the_backward_pass(kind):
    x, w = kind(0.5), torch.tensor(0.3, requires_grad=True)
    result = ours(two_angles)(x, w)
    x += 1
    with torch.no_grad():
        w *= 2
    result.backward()
    assert w.grad == pytest.approx(-np.sin(0.8), abs=1e-6)


@pytest.mark.parametrize("measure", [qml.expval, qml.var])
def test_other_arrays_that_change_before_the_backward_pass(measure):
    def circuit(w, ket, matrix, observable):
        qml.StatePrep(ket, [0, 1])
        qml.RY(w, 0)
        qml.QubitUnitary(matrix, [0, 1])
        return measure(qml.Hermitian(observable, 0))

    def gradient(qnode, changes):
        w = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
        constants = [torch.tensor(each) for each in (U[0], U, B)]
        result = qnode(w, *constants)
        for each in constants if changes else ():
            each.copy_(each.flip(0).flip(-1) if each.ndim == 2 else each.flip(0))
        return torch.autograd.grad(result, w)

    assert_allclose(gradient(ours(circuit), True), gradient(theirs(circuit), False), atol=1e-9)


def test_a_buffer_that_is_reused_under_autograd():
    qnode, buffer = ours(two_angles), np.zeros(1)

    def loss(w):
        total = 0
        for x in (0.5, 1.5):
            buffer[0] = x
            total = total + qnode(buffer, w)[0]
        return total

    assert qml.grad(loss)(qml.numpy.array(0.3)) == pytest.approx(-np.sin(0.8) - np.sin(1.8))


def test_a_transform_of_the_device_that_splits_a_tape():
    qnode = qml.QNode(two_angles, qml.transforms.broadcast_expand(qml.device("qcc.qubit")))
    x, w = np.array([0.5, 1.5]), torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    qnode(x, w).sum().backward()
    assert w.grad == pytest.approx(-np.sin(x + 0.3).sum())


def test_a_transform_of_the_device_holds_under_jax():
    qnode = qml.QNode(two_angles, qml.noise.insert(qml.device("qcc.qubit"), qml.RY, 0.2, position="end"))
    assert_allclose([qnode(jnp.array(0.5), 0.3), jax.jit(qnode)(0.5, 0.3)], np.cos(1.0))


def test_an_entropy_among_idle_wires():
    def circuit():
        qml.H(1)
        qml.CNOT([1, 2])
        qml.X(3)
        return qml.vn_entropy(2)

    assert ours(circuit, 4)() == pytest.approx(np.log(2))


@pytest.mark.parametrize("shots", [None, 20_000])
def test_observables_whose_factors_are_not_hermitian(shots):
    product = -1j * (qml.X(0) @ qml.Y(0))
    commutator = 1j * qml.commutator(qml.Hermitian(B, 0), qml.Hermitian(np.diag([0.0, 1.0]), 0))
    qnode = ours(lambda: (qml.RY(0.5, 0), qml.expval(product), qml.expval(commutator))[1:], shots=shots)
    assert_allclose(qnode(), [np.cos(0.5), np.sin(0.5)], atol=0.08 if shots else 1e-12)


@pytest.mark.parametrize("sizes", [(2, 2), (3, 2)])
def test_two_levels_of_vmap(sizes):
    x, w = np.linspace(0.1, 1.5, sizes[0]), np.linspace(0.3, 2.0, sizes[1])
    qnode = ours(two_angles)
    for function, expected in ((qnode, np.cos), (jax.grad(qnode), lambda total: -np.sin(total))):
        grid = jax.vmap(jax.vmap(function, (0, None)), (None, 0))
        assert_allclose(jax.jit(grid)(x, w), expected(w[:, None] + x), atol=1e-12)


def test_vmap_of_a_jacobian_of_a_batch():
    x, w = np.array([0.1, 1.0]), np.array([0.3, 2.0])
    found = jax.vmap(jax.jacobian(lambda w: ours(two_angles)(x, w) ** 2))(w)
    assert_allclose(found, -np.sin(2 * (w[:, None] + x)), atol=1e-12)


def with_matrix(matrix, w):
    qml.RY(w, 0)
    qml.QubitUnitary(matrix, [0, 1])
    return qml.expval(qml.Z(0))


def test_a_traced_matrix_may_be_mapped_and_trained():
    matrices = np.stack([U, U.T])
    found, expected = (
        jax.vmap(jax.grad(jax.jit(on(with_matrix)), 1), (0, None))(matrices, 0.3) for on in (ours, theirs)
    )
    assert_allclose(found, expected, atol=1e-12)
    assert_allclose(*(jax.grad(jax.jit(on(with_matrix)))(U, 0.3) for on in (ours, theirs)), atol=1e-12)


@pytest.mark.parametrize("key", [jax.random.key, jax.random.PRNGKey])
def test_a_key_of_jax_as_the_seed(key):
    def draw(seed):
        return qml.QNode(lambda: (qml.H(0), qml.sample())[1], qml.device("qcc.qubit", seed=seed), shots=64)()

    assert draw(key(1)).tolist() == draw(key(1)).tolist() != draw(key(2)).tolist()
    with pytest.raises(DeviceError, match="traced key"):
        jax.jit(draw)(key(1))


def test_a_layer_in_bfloat16():
    def circuit(inputs, w):
        qml.IQPEmbedding(inputs, [0, 1])
        qml.BasicEntanglerLayers(w, [0, 1])
        qml.IsingXY(w[0, 0], [0, 1])
        return qml.expval(w[0, 1] * qml.Z(0))

    found = []
    for qnode, dtype in ((ours(circuit), torch.bfloat16), (theirs(circuit), torch.float32)):
        layer = qml.qnn.TorchLayer(qnode, {"w": (1, 2)}, {"w": torch.tensor([[0.5, 1.25]])}).to(dtype)
        result = layer(torch.tensor([[0.25, 1.5]], dtype=dtype))
        result.sum().backward()
        assert result.dtype == layer.w.grad.dtype == dtype
        found.append([result.item(), *layer.w.grad[0].tolist()])
    assert_allclose(*found, atol=0.01)


def test_outcomes_that_the_user_has_deferred():
    def circuit():
        qml.H(0)
        first = qml.measure(0, reset=True)
        qml.cond(first, qml.X)(1)
        second = qml.measure(1)
        return qml.sample(first), qml.sample([first, second]), qml.sample(wires=0), qml.counts(first + second)

    first, both, reset, counts = qml.defer_measurements(ours(circuit, shots=200))()
    assert 60 < first.sum() < 140
    assert (both == first.reshape(-1, 1)).all()
    assert not reset.any()
    assert counts == {0: 200 - first.sum(), 2: first.sum()}


def test_a_shadow_after_postselection():
    def circuit():
        qml.H(0)
        qml.CNOT([0, 1])
        qml.measure(0, postselect=1)
        return qml.classical_shadow([1, 0], seed=3)

    bits, recipes = ours(circuit, shots=300)()
    assert bits.shape == (300, 2)
    assert bits[recipes == 2].all()
    assert 0.35 < bits[recipes != 2].mean() < 0.65


@pytest.mark.parametrize("wires", [None, 3])
@pytest.mark.parametrize("shots", [None, 10])
def test_wires_that_are_allocated(wires, shots):
    def circuit():
        for _ in range(2):
            with qml.allocate(1) as [spare]:
                qml.X(spare)
                qml.CNOT([spare, 0])
        qml.X(0)
        return qml.probs(0)

    assert_allclose(ours(circuit, wires, shots=shots)(), [0, 1], atol=1e-12)


@pytest.mark.parametrize("angle", [0.4, 4.0, 7.0])
@pytest.mark.parametrize(
    "gate", [qml.RX, qml.PhaseShift, lambda t, wire: qml.evolve(qml.X(wire) + qml.Z(wire), t)]
)
def test_a_fractional_power_past_half_a_turn(gate, angle):
    def circuit(t):
        qml.H(0)
        qml.pow(gate(t, 0), 0.3)
        return qml.state()

    assert_allclose(ours(circuit)(angle), theirs(circuit)(angle), atol=1e-12)


def test_a_sparse_state_on_wires_that_were_used():
    circuit = lambda: (qml.Z(0), qml.StatePrep(csr_matrix(U[0]), [0, 1]), qml.state())[-1]  # noqa: E731
    assert_allclose(ours(circuit)(), U[0], atol=1e-12)


def test_a_parameter_that_pennylane_does_not_list():
    qnode = ours(lambda z: (qml.pow(qml.X(0), z), qml.expval(qml.Z(0)))[1])
    for slope in (qml.grad(qnode)(qml.numpy.array(0.3)), jax.grad(qnode)(0.3)):
        assert slope == pytest.approx(-np.pi * np.sin(0.3 * np.pi))


def test_a_controlled_sequence_of_an_evolution():
    generator = qml.X(0) + 0.5 * qml.Z(0)

    def circuit(t, is_spelled):
        qml.AngleEmbedding([0.7, 1.1, 1.9], range(3))
        if is_spelled:
            qml.ctrl(qml.evolve(generator, 2 * t), 1)
            qml.ctrl(qml.evolve(generator, t), 2)
        else:
            qml.ControlledSequence(qml.evolve(generator, t), [1, 2])
        return qml.state()

    assert_allclose(ours(circuit)(0.4, False), theirs(circuit)(0.4, True), atol=1e-12)


@pytest.mark.parametrize("options", [{"shots": 100}, {"diff_method": "finite-diff"}])
@pytest.mark.parametrize(
    "gate", [lambda t: qml.pow(qml.X(0), t), lambda t: qml.evolve(qml.s_prod(t, qml.X(0)), 0.7)]
)
def test_a_gradient_that_shifts_would_miss_is_not_lost_in_silence(gate, options):
    def circuit(t, w):
        gate(t)
        qml.RX(w, 0)
        return qml.expval(qml.Z(0))

    qnode, t = ours(circuit, **options), torch.tensor(0.6, requires_grad=True)
    with pytest.raises(DeviceError, match="miss the gradient"):
        qml.grad(qnode)(qml.numpy.array(0.6), qml.numpy.array(0.2))
    with pytest.warns(UserWarning, match="miss the gradient"):
        qnode(t, 0.2 * t)
    with warnings.catch_warnings(action="error"), torch.no_grad():
        assert qnode(t, 0.2 * t) == pytest.approx(theirs(circuit)(0.6, 0.12), abs=0.4)


@pytest.mark.parametrize("angle", [0.3, 0.7, 1.1, 2.0])
def test_the_root_of_a_template_takes_every_eigenvalue_minus_one_to_i(angle):
    @qml.qnode(qml.device("qcc.qubit"))
    def circuit():
        qml.pow(qml.Reflection(qml.RY(angle, 0) @ qml.H(1), angle), 0.5)
        return qml.state()

    axis = np.kron([np.cos(angle / 2), np.sin(angle / 2)], [0.5**0.5] * 2)
    root = 1j * np.eye(4) + (np.exp(0.5j * (angle - np.pi)) - 1j) * np.outer(axis, axis)
    np.testing.assert_allclose(circuit(), root[:, 0], rtol=0, atol=1e-9)
