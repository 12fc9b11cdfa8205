"""Pickles that earlier versions wrote, with their results. Every later version must load them."""

import io
import pickle
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from torch.testing import assert_close

import qcc
from qcc.qiskit import Backend, Estimator, EstimatorGradient, Sampler, SamplerGradient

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


def relaxing():
    """Under the model of the Qiskit pickles, an excited qubit stays so with the chance `KEPT`."""
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("t"), 0)
    circuit.delay(2, 0)
    circuit.measure_all()
    return circuit


KEPT, READ = 0.75 / np.e, 0.8


@pytest.mark.parametrize("name", ["qiskit-before-options.pickle", "qiskit-format-1.pickle"])
def test_noisy_primitives(name):
    loaded = pickle.loads((FIXTURES / name).read_bytes())
    for saved in (loaded, pickle.loads(pickle.dumps(loaded))):
        estimator, sampler = saved["estimator"], saved["sampler"]
        assert (estimator.seed, sampler.seed, estimator.options.backend_options["threads"]) == (3, 4, 1)
        [result] = estimator.run([(relaxing(), "Z", np.float32([np.pi]))]).result()
        assert_allclose(result.data.evs, 1 - 2 * KEPT, atol=1e-12)
        [result] = sampler.run([(relaxing(), [np.pi])]).result()
        assert result.data.meas.get_counts()["1"] / 10_000 == pytest.approx(KEPT * READ, abs=0.02)


def test_a_back_end_and_gradients_of_format_1():
    saved, circuit = pickle.loads((FIXTURES / "qiskit-format-1.pickle").read_bytes()), relaxing()
    result = saved["backend"].run(circuit.assign_parameters([np.pi])).result()
    assert result.get_counts()["1"] / 20_000 == pytest.approx(KEPT * READ, abs=0.015)
    assert result.metadata["seed_simulator"] == 5
    assert {"cz", "cx"} & set(saved["backend"].operation_names) == {"cz"}
    of_values, of_shots = saved["gradients"]
    assert_allclose(of_values.run([circuit], ["Z"], [[1]]).result().gradients, -KEPT * np.sin(1), atol=1e-12)
    [[found]] = of_shots.run([circuit], [[1]]).result().gradients
    assert_allclose(found[1], KEPT * READ * np.sin(1) / 2, atol=1e-12)
    assert_allclose(saved["imaginary"].run([circuit], ["Y"], [[1]]).result().gradients, -1, atol=1e-12)


def test_the_qiskit_classes_store_plain_data_and_their_users_attributes():
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert module == "qcc.qiskit"
            return super().find_class(module, name)

    saved = pickle.loads((FIXTURES / "qiskit-format-1.pickle").read_bytes())
    assert saved["backend"].target is not None
    everything = [saved["backend"], saved["estimator"], saved["sampler"], *saved["gradients"]]
    for each in everything:
        each._mine = 7
    loaded = Strict(io.BytesIO(pickle.dumps(everything))).load()
    assert list(map(type, loaded)) == [Backend, Estimator, Sampler, EstimatorGradient, SamplerGradient]
    assert [(each.options, each._mine) for each in loaded] == [(each.options, 7) for each in everything]


@pytest.mark.parametrize(
    ("module", "make"), [("qcc", lambda: qcc.compile(qcc.Circuit(1))), ("qcc.qiskit", Sampler)]
)
def test_a_newer_format_is_refused(monkeypatch, module, make):
    with monkeypatch.context() as patched:
        patched.setattr(f"{module}._stored.FORMAT", 99)
        saved = pickle.dumps(make())
    with pytest.raises(qcc.InputError, match="format 99"):
        pickle.loads(saved)
