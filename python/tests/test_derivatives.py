"""Derivatives beyond the first, of programs and layers, against backpropagation on `default.qubit`."""

import functools

import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.stats import unitary_group

import qcc
from qcc.torch import QuantumLayer

WEIGHTS = 5
GATES = [
    *(qml.RX, qml.RY, qml.RZ, qml.PhaseShift, qml.Rot, qml.U3, qml.Hadamard, qml.T, qml.SX),
    *(qml.CNOT, qml.CZ, qml.SWAP, qml.CRX, qml.CRY, qml.CRZ, qml.ControlledPhaseShift),
    *(
        qml.IsingXX,
        qml.IsingYY,
        qml.IsingZZ,
        qml.SingleExcitation,
        qml.Toffoli,
        qml.QubitUnitary,
        qml.PauliRot,
    ),
]
ANGLES = [
    lambda a, b: a,
    lambda a, b: a * b - 2 * a,
    lambda a, b: torch.sin(a) / (2 + torch.cos(b)),
    lambda a, b: torch.atan2(a, b) + torch.tanh(b) ** 3,
    lambda a, b: torch.sqrt(1 + a**2) * torch.exp(-torch.abs(b)),
    lambda a, b: torch.maximum(a, b) ** 2 + torch.asin(torch.tanh(a) / 2) + torch.log(2 + b * b),
]


def random_gates(rng, x, w, wires, count):
    numbers = [x[..., 0], x[..., 1], *w]
    for _ in range(count):
        kind = rng.choice([it for it in GATES if (it.num_wires or 2) <= len(wires)])
        own = rng.permutation(wires)[: kind.num_wires or 2].tolist()
        angle = lambda: rng.choice(ANGLES)(*(numbers[at] for at in rng.permutation(len(numbers))[:2]))  # noqa: E731
        if kind is qml.QubitUnitary:
            kind(unitary_group.rvs(4, random_state=rng), own)
        elif kind is qml.PauliRot:
            qml.adjoint(kind(angle(), "".join(rng.choice(list("XYZ"), 2)), own))
        else:
            is_constant = rng.random() < 0.2
            kind(
                *(
                    torch.tensor(0.7, dtype=torch.float64) if is_constant else angle()
                    for _ in range(kind.num_params)
                ),
                own,
            )


def entangled(rng, x, w, size):
    qml.AngleEmbedding(w[:4] * x[..., :1], range(4))
    random_gates(rng, x, w, range(4), size)
    return [qml.expval(qml.Z(0) @ qml.Y(2) + 0.5 * qml.X(1)), qml.probs([3, 1])]


def independent_groups(rng, x, w, size):
    for wires in ([0, 3], [1, 4], [2]):
        qml.RY(w[wires[0]] * x[..., 0], wires[0])
        random_gates(rng, x, w, wires, size // 4)
    return [qml.expval(qml.Z(0) @ qml.Z(1) @ qml.X(2)), qml.probs([0, 1])]


def light_cones(rng, x, w, size):
    for first in (0, 1):
        for wire in range(first, 11, 2):
            qml.RY(w[wire % WEIGHTS] + x[..., first] ** 2, wire)
            qml.CRX(w[(wire + 1) % WEIGHTS] * w[0], [wire, wire + 1])
    return [qml.expval(qml.Z(1) @ qml.Z(10)), qml.expval(qml.Y(5))]


def trailing_cliffords(rng, x, w, size):
    for wire in range(8):
        random_gates(rng, x, w, [wire], 2)
    for wire in range(7):
        qml.CNOT([wire, wire + 1])
    qml.Hadamard(0)
    return [qml.expval(qml.Z(wire)) for wire in (1, 4, 7)]


def prepared(rng, x, w, size):
    qml.AmplitudeEmbedding(w[:4] + 0.1, [2, 0], normalize=True)
    qml.AmplitudeEmbedding(w[3:] ** 2 + 0.1, [1], normalize=True)
    random_gates(rng, x, w, range(3), size // 2)
    return [qml.expval(qml.X(0) @ qml.Z(1)), qml.probs([2])]


def noisy(rng, x, w, size):
    for wire in range(2):
        qml.RX(w[wire] + x[..., wire], wire + 1)
        random_gates(rng, x, w, range(3), size // 3)
        if type(w) is torch.Tensor:
            # `default.mixed` rounds some gates to single precision, so the peer dilates the channels.
            flip, damping = (torch.tensor(p, dtype=torch.float64).sqrt().asin() * 2 for p in (0.1, 0.2))
            qml.RY(flip, 3 + wire), qml.CNOT([3 + wire, wire])
            qml.CRY(damping, [wire + 1, 5 + wire]), qml.CNOT([5 + wire, wire + 1])
        else:
            qml.BitFlip(0.1, wire), qml.AmplitudeDamping(0.2, wire + 1)
    return [qml.expval(qml.Z(0) @ qml.Y(2)), qml.probs([1])]


def dynamic(rng, x, w, size):
    random_gates(rng, x, w, range(3), size // 3)
    qml.RY(w[0], 0)
    qml.cond(qml.measure(0, reset=True), qml.RX)(w[1] * w[2], 1)
    qml.CRY(w[3], [1, 2])
    random_gates(rng, x, w, range(3), size // 3)
    return [qml.expval(qml.Z(0) @ qml.Y(2)), qml.probs([1])]


def postselected(rng, x, w, size):
    random_gates(rng, x, w, range(3), size // 2)
    qml.RY(w[0], 0)
    qml.measure(0, postselect=0)
    random_gates(rng, x, w, [1, 2], size // 3)
    return [qml.expval(qml.Y(2)), qml.probs([1])]


@qml.QueuingManager.stop_recording()
def hamiltonian(weights, wires):
    words = [qml.Z(a) @ qml.Z(a + 1) for a in range(wires - 1)] + [qml.X(a) for a in range(wires)]
    return qml.dot([weights[at % len(weights)] for at in range(len(words))], words)


def evolved(rng, x, w, size):
    random_gates(rng, x, w, range(5), size // 4)
    generator = hamiltonian([w[0], 0.5, w[1] * w[2]], 5)
    if type(w) is torch.Tensor:
        # `default.qubit` has no gradient by the weights of an evolution.
        with qml.QueuingManager.stop_recording():
            matrix = sum(
                weight * torch.tensor(qml.matrix(word, range(5)) + 0j)
                for weight, word in zip(*generator.terms(), strict=True)
            )
        qml.QubitUnitary(torch.matrix_exp(-1j * w[3] * matrix), range(5))
    else:
        qml.evolve(generator, w[3])
    random_gates(rng, x, w, range(5), size // 4)
    return [qml.expval(qml.Z(0) @ qml.Y(2)), qml.probs([1])]


def derivatives(model, x, w):
    """The gradients of the first three orders, each of a random projection of the one before."""
    generator, found = torch.Generator().manual_seed(1), []
    parts = [model(x)]
    for _ in range(3):
        weights = [torch.randn(part.shape, generator=generator, dtype=torch.float64) for part in parts]
        total = sum((part * weight).sum() for part, weight in zip(parts, weights, strict=True))
        parts = torch.autograd.grad(total, [x, w], create_graph=True, materialize_grads=True)
        found.append(torch.cat([part.detach().flatten() for part in parts]).numpy())
    return found


@functools.cache
def reference(family, seed, size):
    """A QNode on `default.qubit`, its arguments, and its derivatives there."""

    def circuit(inputs, w):
        return family(np.random.default_rng(seed), inputs, w, size)

    rng = np.random.default_rng(seed)
    x, w = (torch.tensor(rng.uniform(-1, 1, shape), requires_grad=True) for shape in ((2, 2), WEIGHTS))
    peer = qml.QNode(circuit, qml.device("default.qubit"))
    return peer, x, w, derivatives(lambda x: torch.stack([torch.hstack(peer(row, w)) for row in x]), x, w)


def compare(family, seed, size, tolerance, **options):
    peer, x, w, expected = reference(family, seed, size)
    layer = QuantumLayer.from_qnode(peer, {"w": WEIGHTS}, {"w": w}, **options)
    for found, wanted in zip(derivatives(layer, x, layer.w), expected, strict=True):
        assert np.abs(wanted).max() > 1e-3
        assert_allclose(found, wanted, rtol=0, atol=tolerance * max(1, np.abs(wanted).max()))


FAMILIES = [
    entangled,
    independent_groups,
    light_cones,
    trailing_cliffords,
    prepared,
    noisy,
    dynamic,
    postselected,
    evolved,
]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("precision", "tolerance"), [("f64", 1e-9), ("f32", 1e-4)])
def test_third_derivatives_on_the_cpu(family, precision, tolerance):
    for seed in range(2):
        compare(family, seed, 16, tolerance, device="cpu", precision=precision)


@pytest.mark.parametrize("family", FAMILIES)
def test_third_derivatives_on_the_table_tier(family, gpu):
    compare(family, 2, 12, 1e-4, device=gpu, kernels="table", precision="f32")


@pytest.mark.parametrize("family", [entangled, independent_groups])
def test_third_derivatives_on_generated_kernels(family, gpu):
    # A software adapter takes long to compile these.
    compare(family, 3, 4, 1e-4, device=gpu, kernels="generated", precision="f32")


def test_a_product_of_many_groups_keeps_them_apart():
    n, t = 200, 0.05
    program = qcc.compile(
        f"qubits {n}; param t; rx(t) 0..{n}", expect=[" ".join(f"Z{q}" for q in range(n))], precision="f64"
    )
    second = n * (n - 1) * np.cos(t) ** (n - 2) * np.sin(t) ** 2 - n * np.cos(t) ** n
    assert_allclose(program.jvp({"t": t}, {"t": 1.0}), [-n * np.cos(t) ** (n - 1) * np.sin(t)], rtol=1e-10)
    assert_allclose(program.hvp({"t": t}, [1.0], {"t": 1.0})["t"], second, rtol=1e-10)


SOURCE = """
qubits 3
input x[2]
param w[3]
ry(x[0] * w[0]) 0; rx(x[1] + w[1]**2) 1; cry(w[2]) 0, 2; rzz(w[0]) 1, 2; h 2; gphase(w[1] * x[0])
expect Z(0) * Z(1) + w[2] * x[1] * Z(2)
probs 1, 2
"""
VALUES = {"x": np.array([[0.3, -0.8], [1.1, 0.4]]), "w": np.array([0.5, -0.2, 0.9])}


def test_jvp_and_hvp_are_products_with_the_jacobian():
    program, step = qcc.compile(SOURCE, precision="f64"), 1e-5
    tangents = {"w": np.array([[[1.0, -2.0, 0.5]], [[0.0, 1e-20, 0.0]], [[0.0, 0.0, 0.0]]])}
    expected = np.einsum("bok,ack->abo", program.jacobian(VALUES)["w"], tangents["w"])
    assert_allclose(program.jvp(VALUES, tangents), expected, rtol=1e-9, atol=1e-34)
    cotangent, along = np.arange(5.0), tangents["w"][0, 0]
    up, down = (program.vjp({**VALUES, "w": VALUES["w"] + at * along}, cotangent) for at in (step, -step))
    found = program.hvp(VALUES, cotangent, {"w": along})
    assert list(found) == ["x", "w"]
    for name in found:
        assert_allclose(found[name], (up[name] - down[name]) / (2 * step), atol=1e-7)


def test_the_metric_tensor_is_pennylanes(target):
    def circuit(w):
        for block in range(2):
            for wire in range(3):
                qml.RY(w[3 * block + wire], wire)
                qml.PhaseShift(w[wire] * 2, wire)
            qml.CNOT([block, block + 1])
        return qml.state()

    source = """qubits 3; param w[2, 3]
        for b in 0..2 { for q in 0..3 { ry(w[b, q]) q; p(2 * w[0, q]) q }; cx b, b + 1 }"""
    w = np.random.default_rng(0).normal(size=(2, 6))
    peer = qml.adjoint_metric_tensor(qml.QNode(circuit, qml.device("default.qubit", wires=3)))
    found = qcc.compile(source, **target).metric_tensor({"w": w.reshape(2, 2, 3)})
    assert_allclose(found, [peer(qml.numpy.array(row)) for row in w], atol=1e-5)


@pytest.fixture
def model():
    layer = QuantumLayer(SOURCE, device="cpu").double()
    x, w = (torch.tensor(VALUES[name], requires_grad=True) for name in "xw")
    return lambda x, w: torch.func.functional_call(layer, {"w": w}, (x,)), x, w


def test_pytorchs_checks_pass(model):
    function, *arguments = model
    assert torch.autograd.gradcheck(function, arguments, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, arguments, check_fwd_over_rev=True, check_batched_grad=True)


def test_every_way_to_a_hessian_agrees(model):
    function, x, w = model
    loss = lambda w: function(x.detach(), w).square().sum()  # noqa: E731
    expected, w = torch.autograd.functional.hessian(loss, w), w.detach()
    forward, reverse = torch.func.jacfwd, torch.func.jacrev
    assert expected.abs().min() > 1e-3
    for outer in (forward, reverse):
        for inner in (forward, reverse):
            torch.testing.assert_close(outer(inner(loss))(w), expected)
    torch.testing.assert_close(torch.autograd.functional.hessian(loss, w, vectorize=True), expected)
    torch.testing.assert_close(torch.autograd.functional.hvp(loss, w, w)[1], expected @ w)
    torch.testing.assert_close(torch.vmap(torch.func.hessian(loss))(torch.stack([w, w]))[1], expected)
    torch.testing.assert_close(forward(forward(forward(loss)))(w), reverse(reverse(reverse(loss)))(w))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-10)])
def test_the_fifth_order_works_and_the_sixth_is_refused(dtype, tolerance):
    layer, x = (
        QuantumLayer("qubits 1; input x; ry(2 * x) 0; expect Z(0)"),
        torch.tensor(0.4, dtype=dtype, requires_grad=True),
    )
    found = layer(x)
    for order in range(1, 6):
        [found] = torch.autograd.grad(found.sum(), x, create_graph=True)
        assert found.item() / 2**order == pytest.approx(np.cos(0.8 + order * np.pi / 2), abs=tolerance)
    with pytest.raises(qcc.CircuitError, match="order of this derivative is too high"):
        torch.autograd.grad(found, x)


def test_snapshots_have_derivatives():
    program = qcc.compile(
        "qubits 1; param t; ry(t) 0; snapshot expect t * Z(0); ry(t) 0; snapshot probs 0; expect X(0)",
        precision="f64",
    )
    t = 0.3
    expected = [np.cos(t) - t * np.sin(t), -np.sin(2 * t), np.sin(2 * t), 2 * np.cos(2 * t)]
    assert_allclose(program.jvp({"t": t}, {"t": 1.0}), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("source", "tangents", "message"),
    [
        (
            "qubits 1; param t; bit_flip(t) 0; expect Z(0)",
            {"t": 1.0},
            "only the gradient by a strength of `bit_flip`",
        ),
        ("qubits 1; param t; rx(sqrt(t)) 0; expect Z(0)", {"t": 1.0}, "or its derivative gives .* `t` is 0"),
        ("qubits 1; param t; rx(t) 0; expect Z(0)", {"s": 1.0}, "tangent for `s`"),
        ("qubits 1; param t; rx(t) 0; expect Z(0)", {"t": np.nan}, "the tangent of t"),
    ],
)
def test_refusals_name_their_cause(source, tangents, message):
    with pytest.raises(qcc.Error, match=message):
        qcc.compile(source).jvp({"t": 0.0}, tangents)


def test_a_strength_has_a_gradient_through_a_derivative():
    program = qcc.compile("qubits 1; param t; param p; rx(t) 0; bit_flip(p) 0; expect Z(0)", precision="f64")
    found = program.hvp({"t": 0.3, "p": 0.1}, [1.0], {"t": 1.0})
    assert_allclose([found["t"], found["p"]], [-0.8 * np.cos(0.3), 2 * np.sin(0.3)], atol=1e-10)


@pytest.mark.parametrize("angle", [3e-3, 0.5])
def test_a_rare_postselection_keeps_its_derivatives(angle):
    text = f"qubits 2; param a; ry(a) 0; ry({angle}) 1; cx 1, 0; postselect(1) 0; expect Z(1)"
    single, double, values = qcc.compile(text), qcc.compile(text, precision="f64"), {"a": angle}
    assert_allclose(single.jvp(values, {"a": 1}), double.jacobian(values)["a"], rtol=1e-5)
    assert_allclose(*(it.hvp(values, [1.0], {"a": 1})["a"] for it in (single, double)), rtol=1e-4)


def test_a_tangent_of_any_size_works_or_is_refused():
    program = qcc.compile("qubits 1; param a; ry(a) 0; expect Z(0)")
    for size in (1e-300, 1e80):
        assert program.jvp({"a": 0.3}, {"a": size}) / size == pytest.approx(-np.sin(0.3))
    with pytest.raises(qcc.InputError, match="too large"):
        program.jvp({"a": 0.3}, {"a": 1e300})


def test_trajectories_have_no_tangents():
    program = qcc.compile("qubits 1; param t; rx(t) 0; bit_flip(0.1) 0; expect Z(0)", method="trajectories")
    with pytest.raises(qcc.CircuitError, match="trajectories give no derivatives"):
        program.jvp({"t": 1}, {"t": 1})
