"""`qml.snapshots`, against `default.qubit` and `default.mixed`."""

import jax
import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose
from pennylane.exceptions import DeviceError

jax.config.update("jax_enable_x64", True)

WIRES = ["a", 2, 0, 5]
MATRIX = np.cos(np.arange(256.0)).reshape(16, 16)
MATRIX += MATRIX.T

DIFFERENTIABLE = [
    lambda a, b: qml.expval(qml.Z(a) @ qml.X(b) - 0.5 * qml.Y(a)),
    lambda a, b: qml.var(qml.X(a) + qml.Z(b)),
    lambda a, b: qml.probs([a, b]),
    lambda a, b: qml.probs(op=qml.Y(a) @ qml.H(b)),
    lambda a, b: qml.expval(qml.Hermitian(MATRIX, WIRES)),
    lambda a, b: qml.var(qml.Hermitian(MATRIX, WIRES)),
    lambda a, b: qml.purity([a, b]),
]
EXACT = [
    *DIFFERENTIABLE,
    lambda a, b: None,
    lambda a, b: qml.state(),
    lambda a, b: qml.probs(),
    lambda a, b: qml.density_matrix([a, b]),
    lambda a, b: qml.density_matrix(WIRES),
    lambda a, b: qml.vn_entropy(a),
    lambda a, b: qml.mutual_info(a, b),
]


def random_circuit(seed, kinds, between=lambda wire: None):
    def circuit(x):
        rng = np.random.default_rng(seed)
        for place, wire in enumerate(WIRES):
            qml.RY(0.5 + place, wire)
        for step in range(8):
            a, b = (WIRES[n] for n in rng.choice(4, 2, replace=False))
            qml.Snapshot([None, None, f"step {step}"][step % 3], kinds[rng.integers(len(kinds))](a, b))
            qml.IsingXY(rng.uniform(1, 2), [a, b])
            qml.RX(x if step > 1 else 0.4, a)
            if step % 3 == 2:
                between(a)
        return qml.expval(qml.Z(2)), qml.probs(0)

    return circuit


def snapshots(name, circuit, wires=None, **options):
    return qml.snapshots(qml.QNode(circuit, qml.device(name, wires=wires, seed=1), **options))


def assert_same(found, expected, tolerance=1e-9):
    assert list(found) == list(expected)
    for tag in expected:
        for left, right in zip(*map(jax.tree.leaves, (found[tag], expected[tag])), strict=True):
            assert np.shape(left) == np.shape(right)
            assert_allclose(left, right, atol=tolerance, err_msg=str(tag))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(16))
def test_random_snapshots(seed):
    postselects, is_batch = seed % 4 == 1, seed % 4 == 2
    circuit = random_circuit(seed, EXACT, lambda wire: qml.Projector([1], wire) if postselects else None)
    wires, x = [*WIRES[::-1], "idle"] if seed % 3 else None, np.array([0.3, 1.1]) if is_batch else 0.7
    assert_same(snapshots("qcc.qubit", circuit, wires)(x), snapshots("default.qubit", circuit, wires)(x))


@pytest.mark.parametrize("seed", range(6))
def test_random_snapshots_with_noise(seed):
    circuit = random_circuit(seed, EXACT, lambda wire: qml.AmplitudeDamping(0.3, wire))
    assert_same(snapshots("qcc.mixed", circuit, WIRES)(0.7), snapshots("default.mixed", circuit, WIRES)(0.7))


@pytest.mark.parametrize("seed", range(6))
def test_random_snapshots_between_measurements(seed):
    def measure(wire):
        qml.cond(qml.measure(wire, reset=seed % 2 == 0), qml.RY)(0.8, 5)

    circuit = random_circuit(seed, DIFFERENTIABLE, measure)
    assert_same(snapshots("qcc.qubit", circuit)(0.7), snapshots("default.qubit", circuit)(0.7))


@pytest.mark.parametrize("seed", range(6))
def test_gradients_of_snapshots(seed):
    def circuit(x):
        qml.RY(x, 0)
        qml.Snapshot("weighted", qml.expval(qml.s_prod(x, qml.X(0))))
        qml.Snapshot("unused")
        return random_circuit(seed, DIFFERENTIABLE)(x)

    def loss(name, x):
        found = snapshots(name, circuit)(x)
        parts = [found[tag] for tag in found if tag not in ("unused", "execution_results")]
        return sum(qml.math.sum(each**2) for each in [*parts, *found["execution_results"]])

    slope = (loss("default.qubit", 0.7 + 1e-5) - loss("default.qubit", 0.7 - 1e-5)) / 2e-5
    differentiate = [
        lambda f: qml.grad(f)(qml.numpy.array(0.7)),
        lambda f: torch.autograd.functional.jacobian(f, torch.tensor(0.7, dtype=torch.float64)),
        lambda f: jax.jit(jax.grad(f))(0.7),
    ][seed % 3]
    assert_allclose(differentiate(lambda x: loss("qcc.qubit", x)), slope, rtol=1e-6, atol=1e-8)


def test_snapshots_under_vmap():
    circuit, xs = random_circuit(3, EXACT), np.array([0.3, 1.1])
    found = jax.vmap(lambda x: list(snapshots("qcc.qubit", circuit)(x).values())[:-1])(xs)
    for row, x in enumerate(xs):
        expected = list(snapshots("default.qubit", circuit)(x).values())[:-1]
        assert_same(dict(enumerate(each[row] for each in found)), dict(enumerate(expected)))


def steps(measure):
    def circuit():
        for _ in range(30):
            qml.RX(0.1, 0)
            qml.CNOT([0, 1])
            qml.Snapshot("step", measure())
        return qml.expval(qml.Z(1))

    return circuit


def test_native_snapshots_take_one_run_and_share_a_tag():
    circuit, device = steps(lambda: qml.expval(qml.Z(0))), qml.device("qcc.qubit")
    with device.tracker:
        found = qml.snapshots(qml.QNode(circuit, device))()
    assert device.tracker.totals["simulations"] == 1
    assert device._programs.latest.outputs == 31
    assert_same(found, snapshots("default.qubit", circuit)())
    assert qml.QNode(circuit, device)() == pytest.approx(found["execution_results"])
    assert device._programs.latest.outputs == 1


def test_each_state_is_computed_from_the_one_before():
    circuit, device = steps(qml.state), qml.device("qcc.qubit")
    assert_same(qml.snapshots(qml.QNode(circuit, device))(), snapshots("default.qubit", circuit)())
    # Those of the result, of the first stage and of all later ones.
    assert device._programs._entries.cache_info().currsize == 3


def test_a_state_has_the_wires_of_later_operations():
    def circuit():
        qml.Snapshot()
        qml.H(0)
        qml.adjoint(lambda: (qml.Snapshot("inverted"), qml.S(0)))()
        qml.StatePrep([0.6, 0.8], 1)
        qml.Snapshot("last")
        qml.RX(0.3, 2)
        return qml.expval(qml.Z(3))

    found = snapshots("qcc.qubit", circuit)()
    assert [np.shape(each) for each in found.values()] == [(8,), (8,), (8,), ()]
    assert_allclose(found["last"], np.kron(np.kron([1, -1j], [0.6, 0.8]), [1, 0]) / np.sqrt(2), atol=1e-12)


@pytest.mark.parametrize("shots", [None, 4000])
def test_snapshots_with_shots(shots):
    def circuit():
        qml.RY(1.0, 0)
        qml.Snapshot("workflow", qml.expval(qml.Z(0)))
        qml.Snapshot("samples", qml.sample(), shots=4000)
        qml.Snapshot("state")
        qml.CNOT([0, 1])
        outcome = qml.measure(1, reset=True)
        qml.Snapshot("exact", qml.expval(outcome), shots=None)
        qml.Snapshot("counts", qml.counts(outcome), shots=(4000, 10))
        qml.measure(0, postselect=1)
        qml.Snapshot("kept", qml.sample(wires=[0, 1]), shots=3)
        return qml.expval(qml.Z(0))

    found, one = snapshots("qcc.qubit", circuit, shots=shots)(), np.sin(0.5) ** 2
    assert found["workflow"] == pytest.approx(np.cos(1.0), abs=0.06 if shots else 1e-12)
    assert found["samples"].shape == (4000, 2)
    assert_allclose(found["samples"].mean(axis=0), [one, 0], atol=0.03)
    assert_allclose(found["state"], [np.cos(0.5), 0, np.sin(0.5), 0], atol=1e-12)
    assert found["exact"] == pytest.approx(one)
    assert [sum(each.values()) for each in found["counts"]] == [4000, 10]
    assert found["counts"][0][1] / 4000 == pytest.approx(one, abs=0.03)
    assert found["kept"].tolist() == [[1, 0]] * 3
    assert found["execution_results"] == pytest.approx(-1)


def test_snapshots_of_a_wide_circuit():
    def circuit():
        qml.RY(1.0, 0)
        for wire in range(69):
            qml.CNOT([wire, wire + 1])
            qml.Snapshot("z", qml.expval(qml.Z(wire + 1)))
        qml.Snapshot("purity", qml.purity(69))
        return qml.expval(qml.Z(69))

    found = snapshots("qcc.qubit", circuit)()
    assert_allclose(found["z"], [np.cos(1.0)] * 69, atol=1e-10)
    assert found["purity"] == pytest.approx((1 + np.cos(1.0) ** 2) / 2)


def test_a_snapshot_of_the_state_has_a_gradient():
    def circuit(x):
        for _ in range(2):
            qml.RX(x, 0)
            qml.Snapshot()
        return qml.probs(0)

    states = snapshots("qcc.qubit", circuit)
    assert qml.grad(lambda x: qml.math.real(states(x)[1][0]))(qml.numpy.array(0.3)) == pytest.approx(
        -np.sin(0.3)
    )


def test_snapshots_that_are_refused():
    def conditional():
        qml.cond(qml.measure(0), qml.Snapshot)()
        return qml.expval(qml.Z(0))

    assert qml.QNode(conditional, qml.device("qcc.qubit"))() == pytest.approx(1)
    with pytest.raises(DeviceError, match="cannot depend on a measurement"):
        snapshots("qcc.qubit", conditional)()
    with pytest.raises(DeviceError, match="no single state"):
        snapshots("qcc.qubit", lambda: (qml.measure(0), qml.Snapshot(), qml.probs(0))[-1])()
    sampled = snapshots(
        "qcc.qubit", lambda x: (qml.RX(x, 0), qml.Snapshot("t", qml.probs(0), 9), qml.probs(0))[-1]
    )
    with pytest.raises(DeviceError, match="cannot differentiate shots"):
        qml.grad(lambda x: sampled(x)["t"][0])(qml.numpy.array(0.3))
    with pytest.raises(DeviceError, match="only with the adjoint method"):
        jax.jit(snapshots("qcc.qubit", lambda x: (qml.RX(x, 0), qml.probs(0))[-1], shots=5))(0.3)
