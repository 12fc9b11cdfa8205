"""`QuantumLayer.from_qnode` against `TorchLayer` on `default.qubit`."""

import copy
import pickle
import random

import numpy as np
import pennylane as qml
import pytest
import torch
from models import deep
from pennylane_catalogue import Leak
from torch.testing import assert_close

import qcc
from qcc.torch import QuantumLayer


def qnode(function, **options):
    return qml.QNode(function, qml.device("default.qubit", wires=4), **options)


def templates(inputs, w):
    qml.AngleEmbedding(inputs, range(4), rotation="Y")
    qml.BasicEntanglerLayers(w[0, :, :2].T, range(4))
    qml.RandomLayers(w[1], range(4), seed=1)
    return qml.probs([2, 0])


def arithmetic(inputs, w):
    for wire in range(4):
        qml.RY(
            np.pi * torch.tanh(inputs[..., wire]) * w[0, wire, 0] ** 2 - 1 / (2 + w[1, wire, 1].cos()), wire
        )
    qml.CRY(inputs @ w[0, :, 1] + inputs.mean(-1), [0, 3])
    qml.CRot(*w[1, 0], [3, 1])
    return qml.expval(qml.Z(0) @ qml.X(1) + 0.5 * qml.Y(3))


def amplitudes(inputs, w):
    qml.AmplitudeEmbedding(inputs, [3, 0, 1], pad_with=0.5, normalize=True)
    qml.StronglyEntanglingLayers(w, range(4))
    return qml.probs([0, 2]), qml.probs([1, 3])


def feature_map(inputs, w):
    qml.IQPEmbedding(inputs, range(4))
    qml.cond(qml.measure(0), qml.Rot)(*w[0, 0], 1)
    return [qml.expval(qml.X(1)), qml.expval(qml.Projector([1], 2))]


def powers(inputs, w):
    qml.AngleEmbedding(inputs, range(4))
    qml.pow(qml.CRY(w[0, 0, 0], [0, 1]), 0.5)
    qml.pow(qml.adjoint(qml.IsingXY(w[0, 0, 1], [1, 2])), 2)
    qml.DoubleExcitationPlus(w[0, 0, 2], range(4))
    return qml.probs([1, 2])


def matrices(inputs, w):
    qml.AngleEmbedding(inputs, range(4))
    qml.QubitUnitary(qml.RX.compute_matrix(w[0, 0, 0]), 0)
    qml.exp(qml.X(0) @ qml.Y(1), -1j * w[0, 0, 1])
    return qml.expval(qml.dot(w[1, 0], [qml.Z(0), qml.Y(0), qml.Z(1)]))


def run(layer, x):
    y = layer(x)
    return y, torch.autograd.grad(y.sin().sum(), [x, layer.w])


@pytest.mark.parametrize("batch", [(), (3,), (2, 3)], ids=str)
@pytest.mark.parametrize("function", [deep, templates, arithmetic, amplitudes, feature_map, powers, matrices])
def test_it_matches_torch_layer(function, batch):
    torch.manual_seed(0)
    theirs = qml.qnn.TorchLayer(qnode(function), {"w": (2, 4, 3)}).double()
    ours = QuantumLayer.from_qnode(qnode(function), {"w": (2, 4, 3)}).double()
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(*batch, 4, dtype=torch.float64, requires_grad=True)
    assert_close(run(ours, x), run(theirs, x), atol=1e-9, rtol=0)


def test_calls_do_not_run_the_function_again():
    calls = []

    def circuit(inputs, w):
        calls.append(None)
        qml.AngleEmbedding(inputs * w, range(4))
        return qml.expval(qml.Z(0))

    layer = QuantumLayer.from_qnode(qnode(circuit), {"w": 1}, init={"w": 2.0})
    for width in (4, 2):
        layer(torch.rand(width))
        traced = len(calls)
        x = torch.rand(5, width)
        assert_close(layer(x), torch.cos(2 * x[:, 0]))
        assert len(calls) == traced


def test_copies_and_transforms():
    layer, x = QuantumLayer.from_qnode(qnode(deep), {"w": (2, 4, 3)}), torch.rand(3, 4)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), torch.func.vmap(layer), compiled):
        assert_close(other(x), layer(x))


OUTSIDE = torch.tensor(0.3, requires_grad=True)


def set_in_place(inputs, w):
    inputs[..., 0] = w
    qml.RX(inputs[..., 0], 0)


def set_through_a_copy(inputs, w):
    angles = torch.zeros(2, dtype=torch.float64)
    angles[0] = w
    qml.RX(angles[0], 0)


def without_gradient(inputs, w):
    with torch.no_grad():
        angle = 2 * w
    qml.RX(angle, 0)


UNFAITHFUL = {
    "branch": lambda inputs, w: qml.RX(w, 0) if w > 0 else None,
    "number": lambda inputs, w: qml.RX(float(w), 0),
    "numpy": lambda inputs, w: qml.RX(np.asarray(w), 0),
    "detach": lambda inputs, w: qml.RX(w.detach(), 0),
    "random": lambda inputs, w: qml.RX(random.random(), 0),
    "dropout": lambda inputs, w: qml.RX(w, 0) if random.random() < 0.999 else None,
    "torch random": lambda inputs, w: qml.RX(w, 0) if torch.rand(()) < 0.999 else None,
    "batch statistics": lambda inputs, w: qml.RX(inputs[..., 0] - inputs.mean(), 0),
    "outside tensor": lambda inputs, w: qml.RX(OUTSIDE, 0),
    "basis embedding": lambda inputs, w: qml.BasisEmbedding(inputs, range(4)),
    "kraus matrices": lambda inputs, w: Leak(w, [0, 1]),
    "inverse of a channel": lambda inputs, w: qml.adjoint(qml.BitFlip(0.1, 0)),
    "in place": set_in_place,
    "copy in place": set_through_a_copy,
    "no_grad": without_gradient,
}


@pytest.mark.parametrize("name", UNFAITHFUL)
def test_what_cannot_be_traced_is_refused(name):
    def circuit(inputs, w):
        UNFAITHFUL[name](inputs, w)
        return qml.expval(qml.Z(0))

    with pytest.raises(qcc.CircuitError, match="cannot be traced faithfully"):
        QuantumLayer.from_qnode(qnode(circuit), {"w": ()})


@pytest.mark.parametrize(
    "make",
    [
        lambda: qnode(lambda inputs, w: qml.var(qml.Z(0))),
        lambda: qnode(lambda inputs, w: (qml.state(), qml.probs(0))),
        lambda: qnode(lambda inputs, w: qml.purity(0)),
        lambda: qnode(lambda inputs, w: qml.expval(qml.Z(0)), shots=(10, 10)),
        lambda: qml.transforms.split_non_commuting(qnode(lambda inputs, w: qml.expval(qml.Z(0) + qml.X(0)))),
    ],
)
def test_other_results_are_refused(make):
    with pytest.raises(qcc.CircuitError, match="cannot be traced faithfully"):
        QuantumLayer.from_qnode(make(), {"w": ()})


def test_wrong_arguments_are_named():
    with pytest.raises(qcc.InputError, match="takes a QNode"):
        QuantumLayer.from_qnode(deep, {"w": 3})
    with pytest.raises(qcc.InputError, match="weight_shapes"):
        QuantumLayer.from_qnode(qnode(deep), {"v": 3})
    with pytest.raises(qcc.InputError, match="2 features"):
        QuantumLayer.from_qnode(qnode(deep), {"w": (2, 4, 3)})(torch.rand(5, 2))


def test_a_function_of_the_batch_size_is_refused():
    def circuit(inputs, w):
        qml.RY(w * inputs[:, 0] / len(inputs), 0)
        return qml.expval(qml.Z(0))

    with pytest.raises(qcc.CircuitError, match="batches of different sizes"):
        QuantumLayer.from_qnode(qnode(circuit), {"w": ()})


def test_an_array_in_place_of_one_angle_is_named():
    def circuit(inputs, w):
        qml.RY(w, 0)
        return qml.expval(qml.Z(0))

    with pytest.raises(qcc.InputError, match=r"'w': \(1,\).*one angle has the shape \(\)"):
        QuantumLayer.from_qnode(qnode(circuit), {"w": (1,)})(torch.rand(4))


KINKS = {
    "clamp": lambda x: x.clamp(0, 1),
    "clamp above": lambda x: x.clamp(max=0.5) + x.clamp_min(-1).clamp(-np.inf, 0),
    "clamp by tensors": lambda x: x.clamp(x.flip(-1), torch.tensor(2.0)),
    "arccos of a clamp": lambda x: torch.arccos((x + 0.25).clamp(-1, 1)),
    "extremes": lambda x: torch.maximum(x, x.flip(-1)) + 2 * torch.minimum(x, torch.zeros(())),
    "relu": lambda x: torch.relu(x) + x.abs() + torch.nn.functional.hardtanh(x),
    "clamp by infinite tensors": lambda x: x.clamp(torch.tensor([0, -np.inf, -1, -np.inf])),
    "remainder": lambda x: x % 0.75 + 2 * (x % -0.75) + x % torch.tensor([0.5, -0.5, -0.25, 2]),
    "remainder by an input": lambda x: torch.tensor(2.9, dtype=torch.float64) % (x - 0.75),
    "normalize": lambda x: torch.nn.functional.normalize(x, dim=-1),
    "norm": lambda x: x + torch.linalg.norm(x, dim=-1, keepdim=True) - x.norm(3, dim=-1, keepdim=True),
    "softmax": lambda x: (400 * x).softmax(-1) + x.softmax(-1),
}


@pytest.mark.parametrize("name", KINKS)
def test_functions_with_kinks_have_the_gradients_of_pytorch(name):
    def circuit(inputs, w):
        qml.AngleEmbedding(KINKS[name](inputs) + w, range(4))
        return [qml.expval(qml.Y(wire)) for wire in range(4)]

    theirs = qml.qnn.TorchLayer(qnode(circuit), {"w": 4}).double()
    ours = QuantumLayer.from_qnode(qnode(circuit), {"w": 4}).double()
    ours.load_state_dict(theirs.state_dict())
    rows = [[0.0, 0.0, 0.0, 0.0], [1.0, 0.5, -1.0, 0.0], [0.3, -2.0, 1.5, 0.3]]
    x = torch.tensor(rows, dtype=torch.float64, requires_grad=True)
    assert_close(run(ours, x), run(theirs, x), atol=1e-9, rtol=1e-9)


def test_what_the_device_adds_is_traced():
    def layer(device):
        def circuit(inputs, w):
            qml.RX(inputs[..., 0] + w, 0)
            return qml.expval(qml.Z(0))

        return QuantumLayer.from_qnode(qml.QNode(circuit, device), {"w": ()}, {"w": 0.1})

    mixed = qml.device("default.mixed", wires=1)
    rotated = layer(qml.noise.insert(mixed, qml.RX, 0.2, position="end"))
    assert rotated(torch.zeros(1)).item() == pytest.approx(np.cos(0.3))
    noise = qml.NoiseModel({qml.noise.op_eq(qml.RX): qml.noise.partial_wires(qml.DepolarizingChannel, 0.3)})
    for device in (
        qml.add_noise(mixed, noise),
        qml.add_noise(qml.device("qcc.qubit"), noise),
        qml.noise.insert(mixed, qml.BitFlip, 0.2, position="end"),
        qml.device("default.mixed", wires=1, readout_prob=0.2),
        qml.device("qcc.mixed", readout_prob=0.2),
    ):
        assert layer(device)(torch.zeros(1)).item() == pytest.approx(0.6 * np.cos(0.1))


def test_an_input_that_changes_before_the_backward_pass_is_an_error():
    layer, x = QuantumLayer.from_qnode(qnode(deep), {"w": (2, 4, 3)}), torch.rand(4)
    result = layer(x).sum()
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward()
