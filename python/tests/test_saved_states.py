"""A training step runs each circuit forwards once, whichever way it is called."""

import functools
import json
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pennylane as qml
import pytest
import torch
from torch.testing import assert_close

import qcc
from qcc import _native
from qcc._function import Function
from qcc.torch import QuantumLayer

BATCH = 3
SOURCE = """
qubits 4; input x[4]; param w[4]
for i in 0..4 { rx(x[i]) i }
for i in 0..4 { cry(w[i]) i, (i + 1) % 4 }
for i in 0..4 { crx(0.7) i, (i + 2) % 4 }
for i in 0..4 { expect Z(i) }
"""


@pytest.fixture
def runs(monkeypatch):
    """The forward runs of every call to every program."""
    counts, real = [], _native.Program

    class Counting:
        def __init__(self, *arguments):
            self.inner = real(*arguments)

        def __getattr__(self, name):
            def call(*arguments):
                result = getattr(self.inner, name)(*arguments)
                if name in ("value", "pull_back", "jacobian"):
                    counts.append(json.loads(self.inner.stats())[-1]["forward_runs"])
                return result

            return call

    monkeypatch.setattr(_native, "Program", Counting)
    return counts


def layer_of(**options):
    torch.manual_seed(0)
    return QuantumLayer(SOURCE, **options)


def gradient(model, layer):
    model(torch.linspace(-1, 2, 4 * BATCH).reshape(BATCH, 4)).square().sum().backward()
    return layer.w.grad


def test_a_layer_runs_forwards_once(target):
    layer = layer_of(**target)
    outputs = layer(torch.rand(BATCH, 4))
    assert (layer.stats.forward_runs, layer.stats.backward_runs) == (BATCH, 0)
    outputs.sum().backward()
    assert (layer.stats.forward_runs, layer.stats.backward_runs) == (0, BATCH)
    assert (layer.stats.submissions > 0) == (target["device"] != "cpu")


def test_a_layer_that_is_used_twice_holds_both_batches(target, runs):
    found = []
    for budget, expected in ((1 << 20, 0), (0, BATCH)):
        layer = layer_of(**target, max_saved=budget)
        found.append(gradient(torch.nn.Sequential(layer, layer), layer))
        assert runs[-4:] == [BATCH, BATCH, expected, expected]
    assert found[0].abs().max() > 0.01
    assert_close(*found)


def test_a_compiled_layer_runs_forwards_once():
    layer, plain = layer_of(device="cpu"), layer_of(device="cpu", max_saved=0)
    found = gradient(torch.compile(layer, backend="aot_eager", fullgraph=True), layer)
    assert (layer.stats.forward_runs, layer.stats.backward_runs) == (0, BATCH)
    assert_close(found, gradient(plain, plain))


def test_a_mapped_layer_runs_forwards_once():
    layer = layer_of(device="cpu")
    torch.func.vmap(layer)(torch.rand(BATCH, 4, requires_grad=True)).sum().backward()
    assert (layer.stats.forward_runs, layer.stats.backward_runs) == (0, BATCH)


def test_a_program_announces_its_gradients():
    program = pickle.loads(pickle.dumps(qcc.compile(SOURCE, device="cpu", max_saved=1 << 20)))
    values = {"x": np.ones((BATCH, 4)), "w": np.arange(4.0)}
    assert program.stats is None
    expected = program.jacobian(values, wrt=["w"])["w"]
    assert (program.stats.method, program.stats["forward_runs"]) == ("statevector", BATCH)
    program.expect(values, wrt=["w"])
    np.testing.assert_allclose(program.jacobian(values, wrt=["w"])["w"], expected, atol=1e-6)
    assert program.stats.forward_runs == 0


def qnode_on(device, measure):
    @qml.qnode(device)
    def circuit(x, w):
        for i in range(4):
            qml.RX(x + i, i)
        for i in range(4):
            qml.CRY(w[i], [i, (i + 1) % 4])
        for i in range(4):
            qml.CRX(0.7, [i, (i + 2) % 4])
        return measure(qml.Z(0) + 0.5 * qml.X(2))

    return circuit


def two_calls(circuit, framework):
    def loss(w):
        return circuit(0.2, w) * circuit(0.9, w)

    if framework == "autograd":
        return qml.grad(loss)(qml.numpy.arange(4.0))
    if framework == "jax":
        return jax.grad(loss)(jax.numpy.arange(4.0))
    w = torch.arange(4.0, requires_grad=True)
    return torch.autograd.grad(loss(w), w)[0]


@functools.cache
def two_calls_of_default_qubit(measure):
    return two_calls(qnode_on(qml.device("default.qubit"), measure), "autograd")


@pytest.mark.parametrize("measure", [qml.expval, qml.var])
@pytest.mark.parametrize("framework", ["torch", "autograd", "jax"])
def test_the_pennylane_device_runs_forwards_once(framework, measure, target, runs):
    found = two_calls(qnode_on(qml.device("qcc.qubit", **target), measure), framework)
    assert runs == [1, 1, 0, 0]
    np.testing.assert_allclose(found, two_calls_of_default_qubit(measure), atol=1e-4)


@pytest.mark.parametrize("measure", [qml.expval, qml.var])
def test_a_jitted_qnode_runs_forwards_once(measure, runs):
    circuit = qnode_on(qml.device("qcc.qubit", device="cpu"), measure)
    found = jax.jit(jax.value_and_grad(lambda w: circuit(0.2, w) ** 2))(jax.numpy.arange(4.0))[1]
    expected = jax.grad(lambda w: qnode_on(qml.device("default.qubit"), measure)(0.2, w) ** 2)
    np.testing.assert_allclose(found, expected(jax.numpy.arange(4.0)), atol=1e-4)
    assert runs == [1, 0]


def test_threads_share_a_device():
    circuit = qnode_on(qml.device("qcc.qubit", device="cpu"), qml.var)
    tapes = [
        qml.workflow.construct_tape(circuit)(x, torch.arange(4.0, requires_grad=True)) for x in range(24)
    ]

    def slope(tape):
        [result] = qml.execute([tape], circuit.device, diff_method="best")
        return torch.autograd.grad(result, tape.operations[4].data[0])[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(slope, tapes)) == list(map(slope, tapes))


def test_a_run_is_held_only_as_long_as_its_result(monkeypatch):
    outputs, forward = [], Function.value

    def tracked(self, values, wrt):
        found, _ = forward(self, values, wrt)
        token = torch.empty(0)
        outputs.append(weakref.ref(token))
        return found, token

    monkeypatch.setattr(Function, "value", tracked)
    tape = qml.tape.QuantumScript([qml.RX(torch.ones((), requires_grad=True), 0)], [qml.var(qml.Z(0))])
    device = qml.device("qcc.qubit", device="cpu")
    for _ in range(5):
        [result] = qml.execute([tape], device, diff_method="best")
        result.backward()
    assert [token() is None for token in outputs] == [True] * 4 + [False]


def test_nothing_is_saved_where_no_gradient_can_follow(monkeypatch):
    announced, forward = [], Function.value
    monkeypatch.setattr(
        Function, "value", lambda self, values, wrt: announced.append(wrt) or forward(self, values, wrt)
    )
    circuit, w = (
        qnode_on(qml.device("qcc.qubit", device="cpu"), qml.expval),
        torch.ones(4, requires_grad=True),
    )
    circuit(0.2, qml.numpy.arange(4.0))
    with torch.no_grad():
        circuit(0.2, w)
    circuit(0.2, w)
    assert list(map(any, announced)) == [True]


def test_a_loss_of_the_state_runs_forwards_once(target, runs):
    def gradient(**options):
        layer = QuantumLayer(SOURCE + "rz(w[0]) 1", init={"w": torch.arange(4.0)}, **target, **options)
        states = layer.state(torch.linspace(0, 2, 4 * BATCH).reshape(BATCH, 4))
        return torch.autograd.grad((states.real + states.imag**3).sum(), layer.w)[0]

    assert_close(gradient(), gradient(max_saved=0))
    _, resumed, _, repeated = runs
    assert repeated - resumed == BATCH
