"""Differentiable states, overlaps, trained matrices, weights in observables, and outputs from shots."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.stats import unitary_group

import qcc
from qcc.torch import QuantumLayer

# Qubit 1 is idle, the prepared qubits are not the first, and phases are global.
GATES = """
qubits 7
input x[2]
param w[4]
prepare([w[0], 1, w[1]]) 5, 3
rz(x[0]) 0; h 0; crx(w[2] * x[1]) 0, 2; gphase(w[3] * w[0]); ry(w[1]) 4; rzz(w[3]) 4, 5; cx 3, 6; p(x[1]) 6
"""
X, W = np.array([[0.3, -0.8], [1.1, 0.4]]), np.array([0.5, -0.2, 0.9, 1.3])


def function_of(layer, call):
    class Wrapper(torch.nn.Module):
        def forward(self, x):
            return call(self.layer, x)

    wrapper = Wrapper()
    wrapper.layer = layer
    return lambda x, w: torch.func.functional_call(wrapper, {"layer.w": w}, (x,))


def arguments(dtype=torch.float64):
    return [torch.tensor(each, dtype=dtype, requires_grad=True) for each in (X, W)]


def check_derivatives(source, call):
    function = function_of(QuantumLayer(source, device="cpu"), call)
    assert torch.autograd.gradcheck(function, arguments(), check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, arguments(), fast_mode=True)


CALLS = {
    "state": lambda layer, x: layer.state(x),
    "few qubits": lambda layer, x: layer.density_matrix(x, qubits=[5, 0]),
    "many qubits": lambda layer, x: layer.density_matrix(x, qubits=[6, 0, 1, 4, 2]),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_states_have_two_orders_of_derivatives(call):
    check_derivatives(GATES, call)


def test_a_noisy_density_matrix_has_them_too():
    check_derivatives(GATES + "depolarize(0.1) 0; amplitude_damp(0.3) 5; cx 0, 5", CALLS["few qubits"])
    with pytest.raises(qcc.CircuitError, match="has no state vector"):
        QuantumLayer(GATES + "depolarize(0.1) 0").state(torch.zeros(2))


def test_a_density_matrix_is_the_partial_trace_of_the_state():
    layer, x = QuantumLayer(GATES).double(), torch.tensor(X)
    state = layer.state(x).reshape(2, 4, 32)
    torch.testing.assert_close(layer.density_matrix(x, qubits=range(5)), state.mT @ state.conj())
    assert_allclose(state.detach().flatten(1), layer.program.state({"x": X, "w": layer.w}))


EVOLVED = (
    GATES
    + "evolve(x[0]) w[0] * X(0) * X(2) + Z(2) * Z(3) + 0.3 * Y(4) * X(3) + w[1] * Z(6) + w[2]\nrx(w[1]) 3"
)


@pytest.mark.parametrize("source", [GATES, EVOLVED], ids=["gates", "evolution"])
def test_every_device_gives_the_gradient_of_a_state(source, target):
    def gradients(dtype, **options):
        x, w = arguments(dtype)
        state = function_of(QuantumLayer(source, **options), CALLS["state"])(x, w)
        assert state.dtype == dtype.to_complex()
        loss = 1e-25 * (state * torch.exp(1j * torch.arange(128))).real.sum()
        return torch.cat([each.flatten() for each in torch.autograd.grad(loss, [x, w])]) * 1e25

    assert_allclose(gradients(torch.float32, **target), gradients(torch.float64, device="cpu"), atol=1e-4)


def test_a_param_may_be_named_as_a_method():
    layer = QuantumLayer("qubits 1; param state; param shots; rx(state + shots) 0; expect Z(0)")
    assert layer().item() == pytest.approx(np.cos((layer.state + layer.shots).item()), abs=1e-6)


@pytest.mark.parametrize("qubits", [[5, 0], [6, 0, 3, 4, 2]])
@pytest.mark.parametrize("noise", ["", "depolarize(0.2) 0\n"])
def test_an_overlap_is_that_with_the_density_matrix(qubits, noise):
    source = f"{GATES}{noise}expect Z(0)\noverlap([w[0], 2, x[1]], [1, w[3] * w[2], 0]) {str(qubits)[1:-1]}"
    program = qcc.compile(source, precision="f64")
    own = np.zeros((2, 2 ** len(qubits)), complex)
    own[:, :3] = [[W[0] + 1j, 2 + 1j * W[3] * W[2], x[1]] for x in X]
    own /= np.linalg.norm(own, axis=1, keepdims=True)
    expected = np.einsum(
        "bi,bij,bj->b", own.conj(), program.density_matrix({"x": X, "w": W}, qubits), own
    ).real
    assert expected.min() > 1e-4
    assert_allclose(pickle.loads(pickle.dumps(program)).expect({"x": X, "w": W})[:, 1], expected, atol=1e-12)
    if not noise or len(qubits) < 5:
        check_derivatives(source, lambda layer, x: layer(x))


def test_a_gate_may_be_named_overlap():
    assert qcc.compile(
        "qubits 1; gate overlap(t) q { rx(t) q }; overlap(pi) 0; expect Z(0)"
    ).expect() == pytest.approx(-1)


def test_weights_may_depend_on_values():
    weighted = "expect (w[0] * X(0) + x[1] * Z(2)) ** 2 / w[3] + Z(4) - w[1]; probs 0"
    program, values = qcc.compile(GATES + weighted, precision="f64"), {"x": X, "w": W}
    both, z, *probabilities = (
        qcc.compile(GATES + "expect X(0) * Z(2); expect Z(4); probs 0", precision="f64").expect(values).T
    )
    expected = (W[0] ** 2 + X[:, 1] ** 2 + 2 * W[0] * X[:, 1] * both) / W[3] + z - W[1]
    assert_allclose(program.expect(values).T, [expected, *probabilities], atol=1e-12)
    function = function_of(QuantumLayer(GATES + weighted), lambda layer, x: layer(x))
    by_w = torch.autograd.functional.jacobian(function, tuple(arguments()))[1]
    assert_allclose(program.jacobian(values)["w"], by_w, atol=1e-12)
    check_derivatives(GATES + weighted, lambda layer, x: layer(x))
    with pytest.raises(qcc.SourceError, match="not Hermitian"):
        qcc.compile(GATES + "expect w[0] * X(0) * Z(0)")


def test_the_builder_writes_what_the_language_reads():
    circuit = qcc.Circuit(6)
    w = circuit.param("w", 4)
    circuit.h(range(6))
    with circuit.control(5):
        circuit.evolve(w[0], [(w[1], "X0 X1 + Y2"), (-2.0, "Z1 Z2 Z3"), (w[2] * w[1], "Z4 Y3")])
    with circuit.inverse():
        circuit.unitary([[w[3].cos(), 0], [0, w[3].cos()]], 0, [[0, w[3].sin()], [w[3].sin(), 0]])
    circuit.snapshot_expect([(w[0], "Y0")])
    circuit.expect([(w[1], "Z0"), (0.5, "X1")])
    circuit.overlap(w, [0, 1])
    found = qcc.compile(circuit, precision="f64").expect({"w": W})
    assert_allclose(qcc.compile(str(circuit), precision="f64").expect({"w": W}), found, atol=1e-14)
    assert_allclose(qcc.compile(copy.deepcopy(circuit), precision="f64").expect({"w": W}), found, atol=1e-14)
    assert "overlap(q1 q0)" in circuit.draw(200)


def with_matrix(block, matrix, imaginary=None):
    circuit = qcc.Circuit(4)
    parts = (
        [circuit.input(name, (4, 4)) for name in ("real", "imaginary")]
        if matrix is None
        else [matrix, imaginary]
    )
    circuit.ry(0.7, range(4))
    with block(circuit):
        circuit.unitary(parts[0], [2, 0], parts[1])
    circuit.cx(2, 1)
    circuit.expect("X0 Z1 + Y2 X3")
    return circuit


@pytest.mark.parametrize("block", [qcc.Circuit.inverse, lambda it: it.control(3, 0), lambda it: it.power(2)])
def test_a_matrix_may_be_a_value(block, target):
    matrices = unitary_group.rvs(4, size=2, random_state=0)
    values = {"real": matrices.real, "imaginary": matrices.imag}
    program, exact = (qcc.compile(with_matrix(block, None), **it) for it in (target, {"precision": "f64"}))
    assert_allclose(
        program.expect(values), [qcc.compile(with_matrix(block, it)).expect() for it in matrices], atol=1e-5
    )
    for name, found in program.vjp(values, [1.0]).items():
        change = 1e-6 * np.random.default_rng(0).normal(size=(2, 4, 4))
        up, down = (exact.expect({**values, name: values[name] + at * change}).sum() for at in (1, -1))
        assert (found * change).sum() * 1e6 == pytest.approx((up - down) / 2e-6, abs=1e-4)


def test_a_matrix_must_be_unitary():
    with pytest.raises(qcc.InputError, match="do not make the matrix of `unitary` unitary"):
        qcc.compile("qubits 1; input t; unitary([[1, t], [0, 1]]) 0; expect Z(0)").expect({"t": 0.5})


SAMPLED = """
qubits 3
param t
bits c[3]
ry(t) 0; cx 0, 1; rx(1) 2
snapshot expect X(0) * X(1)
s 0
measure 0..3 -> c
expect Z(0); expect Z(1); expect t * Y(0) * X(1) + 2; expect P1(2) * Z(0); probs 2; overlap([1, 1j]) 2
"""


def test_shots_give_noisy_outputs_and_exact_gradients():
    exact, sampled = (QuantumLayer(SAMPLED, init={"t": 1.1}, shots=shots) for shots in (None, 50))
    torch.manual_seed(0)
    runs = torch.stack([sampled() for _ in range(300)]).detach()
    assert torch.equal(runs[:, 1], runs[:, 2]), "terms in one basis share their shots"
    assert runs[:, 1].var().item() == pytest.approx(np.sin(1.1) ** 2 / 50, rel=0.3)
    assert ((runs.mean(0) - exact()).abs() < 5 * runs.std(0) / 300**0.5).all()
    torch.manual_seed(0)
    assert torch.equal(pickle.loads(pickle.dumps(sampled))(), runs[0])
    torch.testing.assert_close(*(torch.autograd.grad(layer().sum(), layer.t) for layer in (sampled, exact)))
