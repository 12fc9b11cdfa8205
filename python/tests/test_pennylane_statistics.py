"""Variances, postselection and evolution on `qcc.qubit`, which Rust computes, against `default.qubit`."""

import jax
import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose
from pennylane.exceptions import DeviceError

import qcc

jax.config.update("jax_enable_x64", True)

RNG = np.random.default_rng(0)
W = RNG.normal(size=(1, 4, 3))


def hermitian(qubits):
    matrix = RNG.normal(size=(2**qubits,) * 2) + 1j * RNG.normal(size=(2**qubits,) * 2)
    return matrix + matrix.conj().T


H2, H4 = hermitian(2), hermitian(4)
MEASUREMENTS = {
    "sum": lambda m: qml.var(0.5 * qml.X(0) @ qml.Y(1) - qml.Z(1) + qml.X(3)),
    "matrix": lambda m: qml.var(qml.Hermitian(H2, [3, 1])),
    "projector": lambda m: qml.var(qml.Projector([1, 0], [2, 0])),
    "wide matrix": lambda m: qml.var(qml.Hermitian(H4, [2, 0, 3, 1])),
    "wide mean": lambda m: qml.expval(qml.Hermitian(H4, [2, 0, 3, 1])),
    "outcome": lambda m: qml.var(3 * m + 1),
    "probs": lambda m: qml.probs([3, 0]),
}


def qnode(device, measurement, postselect):
    def circuit(w):
        qml.StronglyEntanglingLayers(w, range(4))
        qml.measure(1, postselect=1 if postselect else None)
        qml.CRY(w[0, 0, 0], [1, 2])
        qml.measure(2, postselect=0 if postselect else None)
        outcome = qml.measure(0)
        qml.H(1)
        return measurement(outcome)

    return qml.QNode(circuit, device)


def ours():
    return qml.device("qcc.qubit", precision="f64")


@pytest.mark.parametrize("postselect", [False, True])
@pytest.mark.parametrize("name", MEASUREMENTS)
def test_values_and_gradients(name, postselect):
    found, expected = (
        qnode(each, MEASUREMENTS[name], postselect) for each in (ours(), qml.device("default.qubit"))
    )
    assert_allclose(found(W), expected(W), atol=1e-9)
    step = 1e-5 * RNG.normal(size=W.shape)
    slope = (expected(W + step) - expected(W - step)) / 2
    by_torch = torch.autograd.functional.jacobian(found, torch.tensor(W)).numpy()
    for jacobian in (by_torch, qml.jacobian(found)(qml.numpy.array(W)), jax.jit(jax.jacobian(found))(W)):
        assert_allclose(np.tensordot(jacobian, step, 3), slope, atol=1e-11)


def test_the_devices_own_jacobian_of_a_postselected_variance():
    def tape(a, b):
        gates = [qml.RY(a, 0), qml.CRX(b, [0, 1]), qml.H(0), qml.Projector([1], 0)]
        return qml.tape.QuantumScript(gates, [qml.var(qml.Z(1)), qml.probs(1)], trainable_params=[0, 1])

    device, reference = ours(), qml.device("default.qubit")
    for place, step in enumerate(1e-5 * np.eye(2)):
        above, below = (reference.execute(tape(*([0.7, 1.1] + sign * step))) for sign in (1, -1))
        for found, high, low in zip(device.compute_derivatives(tape(0.7, 1.1)), above, below, strict=True):
            assert_allclose(found[place], (high - low) / 2e-5, atol=1e-7)


def test_postselection_in_a_batch_with_an_impossible_sample():
    def run(measurement, t):
        gates = [qml.RX(t, 0), qml.CRY(0.8, [0, 1]), qml.Projector([1], 0)]
        return ours().execute(qml.tape.QuantumScript(gates, [measurement]))

    t = np.array([0.5, 1.0])
    assert_allclose(run(qml.expval(qml.Z(1)), t), [np.cos(0.8)] * 2, atol=1e-12)
    assert_allclose(run(qml.state(), t), [[0, 0, -1j * np.cos(0.4), -1j * np.sin(0.4)]] * 2, atol=1e-12)
    for measurement in (qml.expval(qml.Z(1)), qml.state()):
        with pytest.raises(qcc.Error, match="postselect"):
            run(measurement, t - 0.5)


GENERATORS = {
    "matrix": qml.Hermitian(H2, [2, 0]),
    "mixed": qml.Hermitian(H2, [2, 0]) + 0.5 * qml.X(1) @ qml.Y(0),
    "commuting": qml.X(0) @ qml.X(1) + 0.3 * qml.Z(0) @ qml.Z(1),
}


@pytest.mark.parametrize("name", GENERATORS)
def test_a_batch_of_times_compiles_once(name):
    def circuit(t):
        qml.StronglyEntanglingLayers(W, range(4))
        qml.evolve(GENERATORS[name], t)
        return qml.state()

    device, times = ours(), np.array([0.3, -1.2])
    found, expected = (qml.QNode(circuit, each) for each in (device, qml.device("default.qubit")))
    found(times + 1)
    first = device._programs.latest
    assert_allclose(found(times), [expected(t) for t in times], atol=1e-9)
    assert device._programs.latest is first


def test_a_generator_must_be_hermitian():
    with pytest.raises(DeviceError, match="not Hermitian"):
        qml.QNode(lambda: (qml.evolve(qml.X(0) + 1j * qml.Z(0), 0.3), qml.state())[1], ours())()


@pytest.mark.parametrize("modifier", [qml.adjoint, lambda body: qml.ctrl(qml.adjoint(body), 2)])
def test_a_condition_under_a_modifier(modifier):
    @qml.set_shots(20)
    @qml.qnode(qml.device("qcc.qubit", wires=4))
    def circuit():
        qml.X(0)
        qml.X(2)
        bit = qml.measure(0)
        modifier(lambda: qml.cond(bit, qml.RY)(np.pi / 2, 1))()
        return qml.expval(qml.X(1))

    assert circuit() == -1


@pytest.mark.parametrize("postselects", [False, True])
@pytest.mark.parametrize("wires", [[2, 0, 1], [1, 2, 0, "idle"], None])
def test_entropies_follow_the_labels_of_wires(wires, postselects):
    @qml.qnode(qml.device("qcc.qubit", wires=wires, precision="f64"))
    def circuit():
        qml.H(2)
        qml.H(0)
        qml.CNOT([0, 1])
        if postselects:
            qml.Projector([1], [2])
        return qml.vn_entropy(0), qml.vn_entropy(2), qml.mutual_info(0, 1), qml.purity(1)

    np.testing.assert_allclose(circuit(), [np.log(2), 0, 2 * np.log(2), 0.5], atol=1e-9)
