"""Values, gradients and training against PennyLane's `default.qubit`, on the CPU and both GPU tiers."""

import functools
import pickle

import pennylane as qml
import pytest
import qiskit
import torch
from models import DEEP, deep, random_model
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit.quantum_info import SparsePauliOp, Statevector
from torch import nn
from torch.testing import assert_close

from qcc.torch import QuantumLayer


def values_and_gradients(layer, dtype):
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        layer.to(dtype).w.copy_(torch.randn(6, generator=generator) * 3)
    x = (torch.randn(3, 3, generator=generator) * 3).to(dtype).requires_grad_()
    y = layer(x)
    gradients = torch.autograd.grad(y, [x, layer.w], torch.randn(y.shape, generator=generator).to(dtype))
    return [each.detach().double() for each in (y, *gradients)]


@functools.cache
def reference(seed):
    qnode = qml.QNode(random_model(seed)[1], qml.device("default.qubit"))
    return values_and_gradients(qml.qnn.TorchLayer(qnode, {"w": 6}), torch.float64)


@pytest.mark.parametrize("seed", range(3))
def test_random_circuits(target, seed):
    found = values_and_gradients(QuantumLayer(random_model(seed)[0], **target), torch.float32)
    assert_close(found, reference(seed), atol=1e-4, rtol=0)


@pytest.mark.parametrize("seed", range(12))
def test_random_circuits_in_f64_by_every_route(seed):
    text, function = random_model(seed)
    qnode = qml.QNode(function, qml.device("qcc.qubit", precision="f64"))
    for layer in (
        QuantumLayer(text),
        qml.qnn.TorchLayer(qnode, {"w": 6}),
        QuantumLayer.from_qnode(qnode, {"w": 6}),
    ):
        assert_close(values_and_gradients(layer, torch.float64), reference(seed), atol=1e-9, rtol=0)


def losses(quantum):
    torch.manual_seed(0)
    nn.init.uniform_(quantum.w, -1, 1)
    model = nn.Sequential(nn.Linear(5, 4), quantum, nn.Linear(4, 2))
    features = torch.randn(16, 5)
    labels = (features[:, 0] > features[:, 1]).long()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    found = []
    for _ in range(20):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(features), labels)
        loss.backward()
        optimizer.step()
        found.append(loss.item())
    return found


@functools.cache
def reference_losses():
    return losses(qml.qnn.TorchLayer(qml.QNode(deep, qml.device("default.qubit")), {"w": (2, 4, 3)}))


def test_twenty_steps_give_the_same_losses(target):
    found = losses(QuantumLayer(DEEP, **target))
    assert found == pytest.approx(reference_losses(), abs=1e-3)
    assert found[-1] < found[0] / 2


def test_twenty_steps_on_the_pennylane_device():
    layer = qml.qnn.TorchLayer(qml.QNode(deep, qml.device("qcc.qubit")), {"w": (2, 4, 3)})
    assert losses(layer) == pytest.approx(reference_losses(), abs=1e-3)


@pytest.mark.parametrize("export", [lambda circuit: circuit, qiskit.qasm3.dumps], ids=["object", "text"])
def test_a_qiskit_ansatz_trains(export):
    # Twelve weights, so that sorting their exported names as text would misplace some.
    circuit = z_feature_map(3, reps=1).compose(real_amplitudes(3, reps=3, parameter_prefix="w"))
    torch.manual_seed(0)
    layer = QuantumLayer(export(circuit), params=["w"], expect=["Z0", "Z1 X2"])
    x = torch.rand(3)
    state = Statevector(circuit.assign_parameters([*layer.w.tolist(), *x.tolist()]))
    expected = [state.expectation_value(SparsePauliOp(word)).real for word in ("IIZ", "XZI")]
    assert layer(x).tolist() == pytest.approx(expected, abs=1e-4)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        layer(x).sum().backward()
        optimizer.step()
    assert layer(x).sum() < -1.9


def test_a_layer_made_from_a_file_outlives_it(tmp_path):
    (tmp_path / "gates.inc").write_text("gate turn(a) q { ry(2 * a) q; }")
    path = tmp_path / "model.qasm"
    path.write_text(
        'OPENQASM 3; include "stdgates.inc"; include "gates.inc"; input float t; qubit q; turn(t) q;'
    )
    saved = pickle.dumps(QuantumLayer(path, params="t", expect="Z0"))
    path.unlink()
    layer = pickle.loads(saved)
    assert_close(layer()[0], torch.cos(2 * layer.t))
