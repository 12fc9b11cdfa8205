"""Gradients of dynamic circuits, postselection and snapshots, through `compile`, `Circuit` and layers."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import qcc
from qcc.torch import QuantumLayer

FEEDBACK = """
qubits 3; input x[2]; param w[6]; bits c[2]; var tries[2]
rx(x[0]) 0; ry(x[1]) 1; cry(w[0]) 0, 2; rzz(w[1]) 1, 2; h 1
snapshot expect X(1) * Z(2)
measure 0 -> c[0]
while c[0] == 1 && tries < 3 { reset 0; cry(w[2]) 1, 0; measure 0 -> c[0]; tries += 1 }
if tries == 1 { rx(w[3] * x[0]) 2 } else { ry(w[4]) 1 }
snapshot probs 1
crx(w[5]) 2, 0; ry(1) 0; postselect(0) 0
expect Y(2) + Z(1) * Z(2)
"""


def values_of(program, batch=3):
    rng = np.random.default_rng(1)
    inputs = {name: rng.uniform(0.3, 2, (batch, *shape)) for name, shape in program.inputs.items()}
    return inputs | {name: rng.uniform(0.3, 2, shape) for name, shape in program.params.items()}


def differences(program, values, name, step=1e-5):
    """The Jacobian by a value of one axis."""
    moved = [
        [program.expect(values | {name: values[name] + sign * step * unit}) for sign in (1, -1)]
        for unit in np.eye(values[name].shape[-1])
    ]
    return np.stack([(up - down) / (2 * step) for up, down in moved], axis=-1)


def filtered():
    """Its outputs are 0, 1/2, 1/2 and sin(t)."""
    circuit = qcc.Circuit(2)
    circuit.ry(circuit.param("t"), 0)
    circuit.cx(0, 1)
    circuit.h(1)
    circuit.snapshot_expect("X", [0])
    circuit.snapshot_probs([1])
    circuit.postselect(1)
    circuit.expect("X0")
    return circuit


@pytest.mark.parametrize("noise", ["", "amplitude_damp(w[0] / 4) 1; depolarize(0.1) 2;"])
def test_gradients_match_finite_differences(noise, target):
    text = FEEDBACK.replace("measure 0 -> c[0]\n", f"{noise} measure 0 -> c[0]\n")
    exact, program = qcc.compile(text, precision="f64", device="cpu"), qcc.compile(text, **target)
    values = values_of(exact)
    expected = {name: differences(exact, values, name) for name in values}
    assert np.abs(expected["w"]).max(axis=(0, 1)).min() > 0.01
    assert_allclose(program.expect(values), exact.expect(values), atol=1e-4)
    for name, found in exact.jacobian(values).items():
        assert_allclose(found, expected[name], atol=1e-8)
    cotangent = np.random.default_rng(2).normal(size=(3, 4))
    pulled = program.vjp(values, cotangent)
    assert_allclose(pulled["x"], np.einsum("bo,boi->bi", cotangent, expected["x"]), atol=1e-4)
    assert_allclose(pulled["w"], np.einsum("bo,boi->i", cotangent, expected["w"]), atol=1e-4)


def test_a_layer_passes_gradcheck():
    torch.manual_seed(0)
    layer = QuantumLayer(FEEDBACK, device="cpu").double()
    x, w = torch.rand(2, 2).double().requires_grad_(), layer.w.detach().requires_grad_()
    assert torch.autograd.gradcheck(lambda x, w: torch.func.functional_call(layer, {"w": w}, x), (x, w))


def test_outputs_are_conditional_on_the_postselections_before_them(target):
    t = np.array([0.4, 1.1])
    program = qcc.compile(filtered(), **target)
    assert_allclose(program.expect({"t": t}), [[0, 0.5, 0.5, np.sin(each)] for each in t], atol=1e-4)
    assert_allclose(program.jacobian({"t": t})["t"], [[0, 0, 0, np.cos(each)] for each in t], atol=1e-4)


def test_a_postselected_circuit_has_a_state_and_all_its_shots(target):
    program, values = qcc.compile(filtered(), **target), {"t": 1.0}
    amplitudes = np.array([np.cos(0.5), np.sin(0.5), 0, 0])
    assert_allclose(program.state(values), amplitudes, atol=1e-4)
    assert_allclose(program.density_matrix(values), np.outer(amplitudes, amplitudes), atol=1e-4)
    counts = program.sample(values, shots=10_000, seed=1)
    assert counts.keys() == {"00", "01"}
    assert sum(counts.values()) == 10_000
    assert abs(counts["01"] / 10_000 - amplitudes[1] ** 2) < 0.02


@pytest.mark.parametrize("call", ["expect", "jacobian", "sample", "state", "probabilities", "density_matrix"])
def test_postselecting_what_cannot_happen_is_an_error(call):
    program = qcc.compile("qubits 2; input t; rx(t) 0; h 1; postselect(1) 0; expect Z(1)", device="cpu")
    with pytest.raises(qcc.CircuitError, match="postselect"):
        getattr(program, call)({"t": [1.0, 0.0]})
    getattr(program, call)({"t": [1.0, 2.0]})


def test_circuits_programs_and_layers_are_stored_with_both():
    circuit, expected = filtered(), [0, 0.5, 0.5, np.sin(1)]
    for restore in (copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))):
        assert str(restore(circuit)) == str(circuit)
        assert_allclose(restore(qcc.compile(circuit)).expect({"t": 1}), expected, atol=1e-4)
        assert_allclose(restore(QuantumLayer(circuit, init={"t": 1.0}))().detach(), expected, atol=1e-4)
    assert "postselect(0)" in circuit.draw()


def test_snapshots_take_one_run():
    def forward_passes(steps):
        text = f"""qubits 8; param t; h 0..8
            for s in 0..{steps} {{
                for i in 0..8 {{ rzz(t) i, (i + 1) % 8; rx(0.3) i }}
                snapshot expect X(0)
            }}"""
        program = qcc.compile(text, device="cpu")
        assert program.expect({"t": 0.2}).shape == (steps,)
        return program.stats.passes

    assert 0 < forward_passes(80) <= 5 * forward_passes(20)


def test_a_layer_learns_to_correct_a_teleportation():
    text = """qubits 3; input x; param w[2]; bits c[2]
        ry(x) 0; h 1; cx 1, 2; cx 0, 1; h 0; measure 0..2 -> c
        if c[1] == 1 { rx(w[0]) 2 }; if c[0] == 1 { rz(w[1]) 2 }
        expect Z(2); expect X(2)"""
    layer, x = QuantumLayer(text, init={"w": [1.0, 2.0]}), torch.linspace(0, 3, 5)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        (-(layer(x) * torch.stack([x.cos(), x.sin()], -1)).mean()).backward()
        optimizer.step()
    assert_allclose(layer.w.detach(), [np.pi, np.pi], atol=0.05)


def test_wrong_calls_of_a_circuit_are_refused():
    circuit = qcc.Circuit(2)
    for value in (2, -1, 0.5, "0", None):
        with pytest.raises(qcc.InputError, match="reads 0 or 1"):
            circuit.postselect(0, value)
    for call in (circuit.postselect, circuit.snapshot_probs):
        with pytest.raises(qcc.CircuitError, match="out of range"):
            call(2)
    with pytest.raises(qcc.CircuitError, match="snapshot"), circuit.if_(circuit.register("c")):
        circuit.snapshot_expect("Z0")
    with pytest.raises(qcc.CircuitError, match="postselect"), circuit.inverse():
        circuit.postselect(0)
    assert qcc.compile(circuit).outputs == 0
