"""Pickles that qcc 0.1.0 wrote, with the results that it gave. Every later version must load them."""

import pickle
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from torch.testing import assert_close

import qcc

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(params=["as it was saved", "saved again"])
def saved(request):
    loaded = pickle.loads((FIXTURES / "programs-format-1.pickle").read_bytes())
    return loaded if request.param == "as it was saved" else pickle.loads(pickle.dumps(loaded))


@pytest.mark.parametrize("origin", ["text", "qiskit"])
def test_a_program_of_format_1(saved, origin):
    program, values, outputs, state = saved[origin]
    assert_allclose(program.expect(values), outputs, atol=1e-12)
    assert_allclose(program.state(values), state, atol=1e-12)


def test_control_flow_of_format_1(saved):
    program, counts = saved["dynamic"]
    assert program.sample(shots=8) == counts


def test_every_trace_of_a_layer_of_format_1(saved):
    layer, calls = saved["qnode"]
    for x, y, gradient in calls:
        assert_close(layer(x), y, atol=1e-12, rtol=0)
        assert_close(torch.autograd.grad(layer(x).square().sum(), layer.w)[0], gradient, atol=1e-12, rtol=0)


def test_a_device_and_a_primitive_of_format_1(saved):
    device, estimator = saved["adapters"]
    circuit = QuantumCircuit(1)
    circuit.rx(0.3, 0)
    qnode = qml.QNode(lambda: (qml.RX(0.3, 0), qml.expval(qml.Z(0)))[1], device)
    assert_allclose([qnode(), estimator.run([(circuit, "Z")]).result()[0].data.evs], np.cos(0.3), atol=1e-12)


def test_a_program_a_layer_and_a_circuit_of_format_2():
    program, layer, circuit, x, y = pickle.loads((FIXTURES / "circuit-format-2.pickle").read_bytes())
    assert_close(layer(x), y, atol=1e-12, rtol=0)
    for each in (program, qcc.compile(circuit, precision="f64")):
        assert_allclose(each.expect({"x": x, "w": layer.w}), y, atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*noise model has:qcc.DeviceWarning")
def test_noise_of_format_3():
    """The circuit has a label, a channel, and a delay that the model relaxes. The values are Aer's."""
    program, layer, y = pickle.loads((FIXTURES / "noise-format-3.pickle").read_bytes())
    assert_allclose(program.expect({"t": 0.4}), y, atol=1e-9)
    assert_allclose(layer(0.4), y, atol=1e-6)


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("qcc._stored.FORMAT", 99)
        saved = pickle.dumps(qcc.compile(qcc.Circuit(1)))
    with pytest.raises(qcc.InputError, match="format 99"):
        pickle.loads(saved)
