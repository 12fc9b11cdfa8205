"""`qcc.pennylane.jit` against the QNode itself on PennyLane's simulators, in each framework."""

import collections
import copy
import itertools
import random
import subprocess
import sys

import autograd
import jax
import jax.numpy as jnp
import networkx
import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose
from pennylane import numpy as pnp
from test_jax import enable_x64

import qcc
from qcc.pennylane import jit

FRAMEWORKS = ("autograd", "torch", "jax")
RNG = np.random.default_rng(0)
X, W = RNG.uniform(0.1, 0.9, (5, 3)), RNG.uniform(-1, 1, (2, 3, 3))
HERMITIAN = (lambda matrix: matrix + matrix.T)(RNG.normal(size=(4, 4)))


@pytest.fixture(autouse=True)
def doubles():
    with enable_x64(True):
        yield


def on(function, device="default.qubit", **options):
    return qml.QNode(function, qml.device(device, wires=3), **options)


def leaves(result):
    return qml.pytrees.flatten(result)[0]


def evaluate(framework, function, *arguments):
    """The results, their nesting, and the gradients of a real function of all of them."""

    def loss(*own):
        flat = [qml.math.reshape(each, (-1,)) + 0j for each in leaves(function(*own))]
        return sum(qml.math.sum(qml.math.sin(qml.math.real(it) + 2 * qml.math.imag(it))) for it in flat)

    numbers = tuple(range(len(arguments)))
    if framework == "torch":
        own = [torch.tensor(each, requires_grad=True) for each in arguments]
        gradients = torch.autograd.grad(loss(*own), own, materialize_grads=True)
    else:
        own = list(map(pnp.array if framework == "autograd" else jnp.array, arguments))
        gradients = (autograd.grad if framework == "autograd" else jax.grad)(loss, numbers)(*own)
    results, nesting = qml.pytrees.flatten(function(*own))
    return [np.asarray(qml.math.detach(each)) for each in (*results, *gradients)], nesting


def assert_alike(framework, qnode, *arguments, peer=None):
    # JAX is slow to run PennyLane's simulator, and its gradients are those of autograd.
    want, nesting = evaluate(peer or ("torch" if framework == "torch" else "autograd"), qnode, *arguments)
    got, own = evaluate(framework, jit(qnode), *arguments)
    assert own == nesting
    for ours, theirs in zip(got, want, strict=True):
        assert ours.shape == theirs.shape
        assert_allclose(ours, theirs, atol=1e-9, rtol=0)


def entangle(x, w):
    qml.AngleEmbedding(x, range(3))
    qml.StronglyEntanglingLayers(w, range(3))


def nested(x, w):
    entangle(x, w)
    return {"a": qml.expval(qml.Z(0)), "b": [qml.probs([2, 0]), (qml.var(qml.X(1) + qml.Z(2)),)]}


def arithmetic(x, w):
    for wire in range(3):
        qml.RY(
            np.pi * qml.math.tanh(x[..., wire]) * w[0, wire, 0] ** 2 - 1 / (2 + qml.math.cos(w[1, 0, 1])),
            wire,
        )
    qml.CRY(x @ w[0, :, 1] + qml.math.mean(x), [0, 2])
    angles = 2 * w[1, 0]
    qml.CRot(*angles, [2, 1])
    qml.RZ(qml.math.stack([w[0, 0, 0], w[1, 1, 1]]).sum(), 1)
    return [qml.expval(qml.X(1))]


def bases(x, w):
    entangle(x, w)
    return qml.expval(qml.Hermitian(HERMITIAN, [0, 2])), qml.probs(op=qml.X(0) @ qml.Y(1))


def states(x, w):
    entangle(x, w)
    return qml.state(), qml.density_matrix([2, 0]), qml.purity(1)


def weights(x, w):
    entangle(x, w)
    qml.evolve(qml.X(0) @ qml.Y(1), w[0, 0, 0])
    terms = [qml.Z(0), qml.X(0) @ qml.Z(1), qml.Y(2)]
    return qml.expval(qml.dot(w[1, 0], terms)), qml.expval(qml.Z(1) * w[1, 1, 0] + qml.X(2))


def normalised(x, w):
    qml.AmplitudeEmbedding(x, [2, 0], pad_with=0.5, normalize=True)
    qml.StronglyEntanglingLayers(w, range(3))
    return qml.probs([0, 1])


def dynamic(x, w):
    entangle(x, w)
    outcome = qml.measure(0)
    qml.cond(outcome, qml.RY)(w[0, 0, 0], 1)
    return qml.expval(qml.Z(1)), qml.expval(outcome)


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("function", [nested, arithmetic, bases, states, weights, normalised, dynamic])
def test_it_matches_the_qnode(function, framework):
    qnode = qml.QNode(function, qml.device("default.qubit"))
    assert_alike(framework, qnode, X[0] if framework == "jax" else X, W)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_state_that_the_function_does_not_normalise_has_pennylanes_gradient(framework):
    def circuit(x, w):
        qml.StatePrep(x, [0, 1])
        qml.StronglyEntanglingLayers(w, range(3))
        return qml.expval(qml.Z(0)), qml.state()

    assert_alike(framework, on(circuit), np.array([0.5, -0.1, 0.7, 0.5]), W)


BATCHES = {
    "in the last axis": lambda x, w: [qml.RX(row, wire) for wire, row in enumerate(x.T[::-1])],
    "of constants": lambda x, w: qml.RX(np.arange(5.0) * w[0, 0, 0], 0),
    "of two arguments and a constant": lambda x, w: qml.RX(qml.math.hstack([x[0], w[0, 0], np.ones(1)]), 0),
    "of one number": lambda x, w: qml.RX(pnp.tile(w[0, 0, :1], 4), 0),
    "of one sample": lambda x, w: qml.RX(x[:1, 0], 0),
    "of different formulas": lambda x, w: qml.RX(
        pnp.array([x[0, 0], pnp.log(x[0, 1]), 0.3, -x[1, 0] * 2]), 0
    ),
    "in a list": lambda x, w: qml.RX(pnp.array([pnp.sin(each) for each in x[:, 1]]), 0),
    "times an array": lambda x, w: qml.RX(pnp.array([1.0, 0.0, 3.0]) * x[0], 0),
}


@pytest.mark.parametrize("name", BATCHES)
def test_any_batch_has_one_circuit(name):
    def circuit(x, w):
        BATCHES[name](x, w)
        qml.StronglyEntanglingLayers(w, range(3))
        return qml.probs([0, 1])

    assert_alike("autograd", on(circuit), X, W)


def doubled(x):
    x = x + 1
    x *= 2
    return x


FUNCTIONS = {
    "augmented": doubled,
    "elementwise": lambda x: pnp.arctan2(pnp.sqrt(x), pnp.exp(-x)) + abs(x - 0.5) + x % 0.3 + pnp.square(x),
    "extremes": lambda x: x / x.max() + pnp.min(x) + pnp.clip(x, a_min=0.2, a_max=None) + x.var(ddof=1),
    "rarer": lambda x: pnp.log1p(x) + pnp.arctanh(x) + pnp.hypot(x, 1) + pnp.exp2(x) + pnp.angle(x + 1j),
    "lists": lambda x: pnp.sin(pnp.array([x[0], 0.3, x[2]])),
    "padding": lambda x: pnp.pad(x[:1], 1, "constant") + pnp.stack([x, 2 * x])[1, 0] * 2,
    "bounds": lambda x: pnp.clip(x, 0.3, 0.6) + pnp.maximum(x, x[::-1]),
    "reductions": lambda x: (x - x.mean()) / x.std() + pnp.linalg.norm(x) + pnp.sum(x, axis=0, keepdims=True),
    "products": lambda x: pnp.dot(pnp.outer(x, x), W[0]) @ x + pnp.cumsum(x) * pnp.prod(x),
    "moves": lambda x: pnp.concatenate([pnp.roll(x, 1)[:2], pnp.diag(x).T.reshape(-1)[4:5]]),
    "choice": lambda x: pnp.where(np.array([True, False, True]), x, 2.0),
    "complex": lambda x: pnp.imag(pnp.exp(1j * x) / (x + 2j)) + pnp.abs(x + 1j),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numpys_functions(name):
    def circuit(x):
        qml.AngleEmbedding(FUNCTIONS[name](x), range(3))
        return qml.probs()

    assert_alike("autograd", on(circuit), X[0])


TENSOR_FUNCTIONS = {
    "products": lambda x: x @ torch.tensor(W[0]) + torch.nn.functional.linear(x, torch.tensor(W[1]), x),
    "reductions": lambda x: x.prod() + x.cumsum(0) + x.std() + x.max() + x.amin(0) + x.var(0, correction=0),
    "moves": lambda x: (
        torch.nn.functional.pad(x[:2], (1, 0), value=0.5) + x.gather(0, torch.tensor([2, 0, 0]))
    ),
    "choice": lambda x: torch.where(torch.tensor([True, False, True]), x, 2.0) + torch.imag((1j * x).conj()),
}


@pytest.mark.parametrize("name", TENSOR_FUNCTIONS)
def test_pytorchs_functions_beside_numpys(name):
    def circuit(x, data):
        qml.AngleEmbedding(TENSOR_FUNCTIONS[name](x), range(3))
        qml.RY(np.linalg.norm(np.concatenate([data, data])), 0)
        return qml.probs()

    ours, theirs = (
        evaluate("torch", lambda x, f=f: f(x, X[1]), X[0])[0] for f in (jit(on(circuit)), on(circuit))
    )
    assert_allclose(np.hstack(ours), np.hstack(theirs), atol=1e-9, rtol=0)


def test_a_complex_argument():
    def circuit(matrix):
        qml.RY(0.3, 0)
        qml.QubitUnitary(matrix, 0)
        return qml.probs(0)

    for framework in ("autograd", "jax"):
        assert_alike(framework, on(circuit), qml.Rot(0.1, 0.7, 0.3, 0).matrix())


def test_a_function_of_jax_numpy_is_left_to_jax():
    calls = []

    def circuit(x, w, bits):
        calls.append(None)
        qml.BasisState(bits, range(3))
        entangle(jnp.where(x > 0.5, jax.nn.gelu(x), jax.lax.stop_gradient(x)), w)
        return [qml.expval(qml.Z(0))]

    fast, qnode, bits = jit(on(circuit)), on(circuit, "qcc.qubit"), jnp.array([1, 0, 1])
    steps = [jax.value_and_grad(lambda *own, f=f: f(*own)[0], (0, 1)) for f in (fast, qnode)]
    for step in (steps[0], jax.jit(steps[0])):
        for ours, theirs in zip(*(jax.tree.leaves(f(X[0], W, bits)) for f in (step, steps[1])), strict=True):
            assert_allclose(ours, theirs, atol=1e-9)
    traced = len(calls)
    steps[0](X[1], W, bits)
    assert len(calls) == traced


def test_stop_gradient_is_kept():
    fast = jit(on(lambda x: (qml.RX(x + jax.lax.stop_gradient(x), 0), qml.expval(qml.Z(0)))[1]))
    assert jax.grad(fast)(0.2) == pytest.approx(-np.sin(0.4))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_noise_and_transforms(framework):
    def before(op, **_):
        qml.PauliError("X", op.parameters[0] ** 2, op.wires)
        qml.RX(op.data[0].reshape(()), op.wires)

    def circuit(x, w):
        qml.RX(x[0], 0)
        qml.RY(w[0, 0, 0], 0)
        qml.AmplitudeDamping(x[1], 0)
        return qml.expval(qml.Z(0) + qml.X(0)), qml.probs(0)

    noisy = qml.add_noise(on(circuit, "default.mixed"), qml.NoiseModel({qml.noise.op_eq(qml.RX): before}))
    assert_alike(framework, qml.transforms.split_non_commuting(noisy), X[0], W)


def test_the_device_decides_the_state_and_the_readout():
    def circuit(x):
        qml.RX(x, 0)
        return qml.expval(qml.Z(0)), qml.state()

    device = qml.noise.insert(qml.device("qcc.mixed", wires=1, readout_prob=0.1), qml.RX, 0.2, position="end")
    fast = jit(qml.QNode(circuit, device))
    mean, state = fast(0.1)
    assert mean == pytest.approx(0.8 * np.cos(0.3))
    assert state.shape == (2, 2)
    assert fast.devices[0].kind == "cpu"


def test_it_is_traced_once_for_each_set_of_shapes_and_of_other_arguments():
    calls, Pair = [], collections.namedtuple("Pair", "first second")

    @jit(device="cpu")
    @qml.qnode(qml.device("qcc.qubit"))
    def circuit(angles, repeats, *, observable=None, bits=(0,)):
        """Rotates."""
        calls.append(None)
        qml.BasisState(bits, [0])
        for _ in range(repeats):
            qml.RX(angles["pair"].first + angles["pair"].second[0], 0)
        return qml.expval(observable or qml.Z(0))

    def call(first, repeats=1, **options):
        before = len(calls)
        return circuit({"pair": Pair(first, [0.1])}, repeats, **options), len(calls) > before

    assert circuit.__doc__ == "Rotates."
    assert call(0.2) == (pytest.approx(np.cos(0.3)), True)
    assert call(np.float64(0.5)) == (pytest.approx(np.cos(0.6)), False)
    assert call(0.2, 2) == (pytest.approx(np.cos(0.6)), True)
    assert call(np.array([0.2, 0.5])) == (pytest.approx(np.cos([0.3, 0.6])), True)
    for bit in (1, 0):
        assert call(0.2, bits=np.array([bit])) == (pytest.approx((-1) ** bit * np.cos(0.3)), True)
    for weight in (1.0, 1.0 + 1e-11):
        assert call(-0.1, observable=weight * qml.Z(0)) == (pytest.approx(weight, abs=1e-13), True)
    slope = autograd.grad(lambda more: circuit({"pair": Pair(0.2, more)}, 1))([0.1])
    assert slope == [pytest.approx(-np.sin(0.3))]


def test_an_argument_that_has_changed_is_traced_again():
    fast = jit(on(lambda t, graph: ([qml.RX(t, 0) for _ in graph.edges], qml.expval(qml.Z(0)))[1]))
    graph = networkx.Graph([(0, 1)])
    assert fast(0.3, graph) == pytest.approx(np.cos(0.3))
    graph.add_edge(1, 2)
    assert fast(0.3, graph) == pytest.approx(np.cos(0.6))


def test_tracing_again_and_again_is_warned_of(monkeypatch):
    monkeypatch.setattr("qcc.pennylane._tracing.jit._MOST_TRACES", 2)
    fast = jit(on(lambda t: (qml.RX(t, 0), qml.expval(qml.Z(0)))[1]))
    with pytest.warns(UserWarning, match="more than 2 sets"):
        assert_allclose([fast(t) for t in range(3)], np.cos(range(3)))


def test_pennylanes_functions_take_it_as_the_qnode():
    def circuit(x):
        qml.RX(x[0], 0)
        qml.RX(x[1], 0)
        return qml.expval(qml.Z(0))

    for qnode in (on(circuit), qml.compile(on(circuit))):
        assert_alike("torch", qnode, X[0])
    fast = jit(on(circuit, "default.mixed"))
    assert qml.noise.insert(fast, qml.BitFlip, 0.1, position="start")(X[0]) == pytest.approx(0.8 * fast(X[0]))
    assert "RX" in qml.draw(fast)(X[0])


def test_higher_derivatives_and_maps():
    fast, want = jit(on(lambda t: (qml.RX(2 * t, 0), qml.expval(qml.Z(0)))[1])), -4 * np.cos(0.6)
    assert qml.grad(qml.grad(fast))(pnp.array(0.3)) == pytest.approx(want)
    assert torch.func.hessian(fast)(torch.tensor(0.3, dtype=torch.float64)).item() == pytest.approx(want)
    assert jax.jit(jax.hessian(fast))(0.3) == pytest.approx(want)
    assert_allclose(jax.jit(jax.vmap(jax.vmap(fast)))(X), np.cos(2 * X))
    assert_allclose(torch.vmap(fast)(torch.tensor(X[0])), np.cos(2 * X[0]))
    assert_allclose(torch.compile(fast, backend="eager")(torch.tensor(X[0])), np.cos(2 * X[0]))
    assert copy.deepcopy(fast)(0.3) == pytest.approx(np.cos(0.6))


def test_it_stands_in_for_the_qnode_in_a_torch_layer():
    def circuit(inputs, w):
        entangle(inputs, w)
        return [qml.expval(qml.Z(wire)) for wire in range(3)]

    theirs, ours = (qml.qnn.TorchLayer(each, {"w": W.shape}) for each in (on(circuit), jit(on(circuit))))
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(torch.tensor(X).float()), theirs(torch.tensor(X).float()))


def in_place(x):
    angles = np.zeros(1)
    angles[0] = x[0]
    qml.RX(angles[0], 0)


PRIVATE, COUNT = np.random.default_rng(0), itertools.count()
UNFAITHFUL = {
    "branch": lambda x: qml.RX(x[0], 0) if x[0] > 0 else None,
    "equality": lambda x: qml.X(0) if x[0] == 1 else None,
    "closeness": lambda x: qml.X(0) if qml.math.allclose(x, 1) else None,
    "number": lambda x: qml.RX(float(x[0]), 0),
    "index": lambda x: qml.X(int(qml.math.argmax(x))),
    "in place": in_place,
    "random": lambda x: qml.RX(x[0], 0) if random.random() < 0.999 else None,
    "own generator": lambda x: qml.RX(x[0] * PRIVATE.uniform(), 0),
    "counter": lambda x: qml.RX(0.1 * next(COUNT), 0),
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("name", UNFAITHFUL)
def test_what_cannot_be_traced_is_refused(name, framework):
    fast = jit(on(lambda x: (UNFAITHFUL[name](x), qml.expval(qml.Z(0)))[1]))
    with pytest.raises(qcc.CircuitError, match="cannot be traced faithfully"):
        fast({"autograd": pnp.array, "torch": torch.tensor, "jax": jnp.array}[framework](X[0]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (qml.RX(qml.math.detach(x[0]), 0), qml.probs(0))[1],
        lambda x: (qml.RX(qml.math.toarray(x)[0], 0), qml.probs(0))[1],
        lambda x: (qml.BasisState(x.round(), range(3)), qml.probs(0))[1],
        lambda x: qml.expval(qml.s_prod(x[0], qml.Hermitian(HERMITIAN, [0, 1]))),
        lambda x: (qml.RX(np.ravel(x, "K")[0], 0), qml.probs(0))[1],
        lambda x: (qml.RX(x[0] if hasattr(x, "_node") else 0.0, 0), qml.probs(0))[1],
        lambda x: qml.var(qml.X(0) * x[0] + qml.Z(0)),
    ],
)
def test_what_only_jax_can_trace_is_refused_elsewhere(function):
    with pytest.raises(qcc.CircuitError, match="cannot be traced faithfully"):
        qml.jacobian(jit(on(function)))(pnp.array(X[0]))


def test_a_rare_choice_of_a_generator_of_its_own_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(qcc.CircuitError, match="random numbers"):
        jit(on(lambda x: (rng.random() < 1e-9 or qml.RX(x, 0), qml.probs(0))[1]))(0.1)


def test_a_change_through_a_view_is_refused():
    def circuit(x):
        head = x[:1]
        head += 1
        qml.RX(x[0], 0)
        return qml.probs(0)

    with pytest.raises(qcc.CircuitError, match="real arrays"):
        jit(on(circuit))(x := np.zeros(2))
    assert not x.any()


def test_a_trained_array_from_outside_is_refused():
    def loss(outside):
        return jit(on(lambda x: (qml.RX(x * outside, 0), qml.expval(qml.Z(0)))[1]))(0.1)

    with pytest.raises(qcc.CircuitError, match="not one of its arguments"):
        qml.grad(loss)(pnp.array(0.3))


def test_other_mistakes_are_named():
    with pytest.raises(qcc.InputError, match="takes a QNode"):
        jit(nested)
    with pytest.raises(qcc.CircuitError, match="shots"):
        jit(on(nested, shots=10))
    with pytest.raises(qcc.InputError, match="whether a generator has changed"):
        jit(on(nested))(X, (each for each in W))
    with pytest.raises(qcc.InputError, match="does not know"):
        jit(on(nested, "default.qutrit"))
    with pytest.raises(ValueError, match="Weights tensor"):
        jit(on(nested))(X, W[:, :2])


def test_pennylane_is_left_as_it_was():
    before = (qml.math.is_abstract, qml.math.detach, qml.equal, pnp.tensor.__array_ufunc__)
    with pytest.raises(qcc.CircuitError):
        jit(on(lambda x: qml.probs(int(x))))(0.0)
    assert before == (qml.math.is_abstract, qml.math.detach, qml.equal, pnp.tensor.__array_ufunc__)


def test_it_does_not_import_pytorch():
    code = """
import sys
import pennylane as qml, qcc.pennylane
qnode = qml.QNode(lambda t: (qml.RX(t, 0), qml.expval(qml.Y(0)))[1], qml.device("qcc.qubit"))
print(qml.grad(qcc.pennylane.jit(qnode))(qml.numpy.array(0.0)))
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert float(done.stdout) == pytest.approx(-1)
