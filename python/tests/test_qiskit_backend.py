"""The back end, against Aer's simulator."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit.circuit import Clbit, Parameter, ParameterVector
from qiskit.circuit.library import QFTGate, UnitaryGate
from qiskit.primitives import BackendEstimatorV2, BackendSamplerV2
from qiskit.providers import BackendV2
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp, Statevector, random_unitary
from qiskit.result import Result
from qiskit.transpiler import PassManager, generate_preset_pass_manager
from qiskit.transpiler.passes import ElidePermutations
from qiskit_aer import AerSimulator
from qiskit_aer import noise as aer
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import qcc
from qcc.qiskit import Backend, Estimator, Sampler


def assert_same_counts(ours, theirs):
    """Each lies within five standard deviations of the other."""
    assert sum(ours.values()) == sum(theirs.values())
    for outcome in ours.keys() | theirs.keys():
        a, b = ours.get(outcome, 0), theirs.get(outcome, 0)
        assert abs(a - b) <= 5 * np.sqrt(a + b), (outcome, ours, theirs)


def counts(backend, circuit, shots=4000, **options):
    return backend.run(circuit, shots=shots, seed_simulator=1, **options).result().get_counts()


def uniform(qubits=4):
    circuit = QuantumCircuit(qubits)
    circuit.h(range(qubits))
    circuit.measure_all()
    return circuit


def flipping(gate="x", chance=1.0):
    model = aer.NoiseModel()
    model.add_all_qubit_quantum_error(aer.pauli_error([("X", chance), ("I", 1 - chance)]), gate)
    return model


def one():
    circuit = QuantumCircuit(1)
    circuit.x(0)
    circuit.measure_all()
    return circuit


@pytest.fixture(scope="module")
def manila():
    device = FakeManilaV2()
    return device, Backend.from_backend(device), AerSimulator.from_backend(device)


@pytest.mark.parametrize("level", [0, 3])
def test_transpiled_circuits_give_aers_counts(level):
    low, high = ClassicalRegister(1, "low"), ClassicalRegister(10, "high")
    circuit = QuantumCircuit(QuantumRegister(4), low, high)
    circuit.initialize([0.6, 0.8], 3)
    circuit.append(UnitaryGate(random_unitary(8, seed=1)), [2, 0, 1])
    circuit.append(QFTGate(3), [1, 2, 3])
    circuit.mcx([0, 1, 2], 3)
    circuit.measure(0, low)
    with circuit.if_test((low, 1)):
        circuit.reset(1)
    with circuit.for_loop(range(2)):
        circuit.crx(0.4, 2, 1)
    with circuit.switch(low) as case, case(0):
        circuit.h(2)
    with circuit.while_loop((low, 1)):
        circuit.h(0)
        circuit.measure(0, low)
    circuit.x(0)
    circuit.measure(range(4), [low[0], high[9], high[0], high[4]])
    backend, reference = Backend(), AerSimulator()
    ours = counts(backend, generate_preset_pass_manager(level, backend).run(circuit))
    assert_same_counts(ours, counts(reference, transpile(circuit, reference, optimization_level=0)))


def test_any_width_is_transpiled_and_runs():
    circuit = QuantumCircuit(150)
    circuit.h(0)
    circuit.cx(range(149), range(1, 150))
    circuit.measure_all()
    backend = Backend()
    result = backend.run(transpile(circuit, backend), shots=50, memory=True, seed_simulator=1).result()
    assert result.get_counts().keys() == set(result.get_memory()) == {"0" * 150, "1" * 150}


def test_the_job_and_its_result(target):
    backend = Backend(shots=10, precision="f32", **target)
    named = one()
    named.name, named.metadata = "named", {"mine": 1}
    job = backend.run([uniform(), named, QuantumCircuit(1)])
    assert isinstance(backend, BackendV2)
    assert (job.backend(), job.done(), job.in_final_state(), job.cancel()) == (backend, True, True, False)
    result = Result.from_dict(job.result().to_dict())
    assert (result.success, result.job_id, result.backend_name) == (True, job.job_id(), "qcc")
    assert result.get_counts(named) == {"1": 10}
    assert result.data(2) == {}
    experiment = result.results[1]
    assert (experiment.shots, experiment.header["metadata"]) == (10, {"mine": 1})
    assert (experiment.metadata["method"], experiment.metadata["precision"]) == ("statevector", "f32")
    assert result.results[0].metadata["device"] == target["device"]


def test_bits_outside_registers_are_shown_whole():
    circuit = QuantumCircuit(QuantumRegister(1), ClassicalRegister(1), [Clbit(), Clbit()])
    circuit.x(0)
    circuit.measure(0, 2)
    assert counts(Backend(), circuit, 3) == {"100": 3}


def test_seeds_repeat_and_experiments_differ():
    backend = Backend(seed_simulator=3, shots=200, device="cpu")
    circuits = [uniform()] * 2
    result = backend.run(circuits, memory=True).result()
    assert result.get_memory(0) != result.get_memory(1)
    assert result.get_counts() == backend.run(circuits).result().get_counts()
    assert result.get_counts() != backend.run(circuits, seed_simulator=4).result().get_counts()
    unseeded = Backend(device="cpu").run(circuits).result()
    again = Backend(device="cpu").run(circuits, seed_simulator=unseeded.metadata["seed_simulator"]).result()
    assert unseeded.get_counts() == again.get_counts()


@pytest.mark.parametrize("memory", [False, True])
def test_parameter_binds_give_an_experiment_for_each_set(memory):
    a, b = Parameter("a"), ParameterVector("b", 1)
    circuit = QuantumCircuit(2)
    circuit.rx(np.pi * b[0], 1)
    circuit.rx(np.pi * a, 0)
    circuit.measure_all()
    circuits = [circuit, one(), circuit]
    binds = [{b[0]: [0, 1, 1], a: [1, 0, 1]}, {}, {a: [0], b[0]: [0]}]
    found = counts(Backend(), circuits, 5, parameter_binds=binds, memory=memory)
    assert found == [{"01": 5}, {"10": 5}, {"11": 5}, {"1": 5}, {"00": 5}]


def test_qiskits_primitives_run_on_it():
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("t"), 0)
    circuit.cx(0, 1)
    backend = Backend(seed_simulator=1, device="cpu")
    [result] = BackendEstimatorV2(backend=backend).run([(circuit, ["ZI", "XX"], [0.7])]).result()
    assert_allclose(result.data.evs, [np.cos(0.7), np.sin(0.7)], atol=5 / 64)
    circuit.add_register(ClassicalRegister(9, "wide"))
    circuit.measure(0, 8)
    circuit.measure_all()
    sampler = BackendSamplerV2(backend=backend)
    first, second = (sampler.run([(circuit, [[np.pi], [1.0]])]).result()[0].data for _ in range(2))
    assert (first.wide.get_int_counts(0), first.meas.get_counts(0)) == ({256: 1024}, {"11": 1024})
    assert first.meas == second.meas


@pytest.mark.parametrize("form", [lambda model: model, aer.NoiseModel.to_dict], ids=["object", "dict"])
def test_the_transpiler_keeps_to_the_gates_of_a_noise_model(form):
    model = flipping("sx", 0.2)
    model.add_all_qubit_readout_error([[0.9, 0.1], [0.3, 0.7]])
    circuit = QuantumCircuit(1)
    circuit.ry(0.4, 0)
    circuit.measure_all()
    backend = Backend(noise_model=form(model))
    native = transpile(circuit, backend)
    assert native.count_ops().keys() == {"rz", "sx", "barrier", "measure"}
    assert_same_counts(counts(backend, native), counts(AerSimulator(noise_model=model), native))
    backend.set_options(noise_model=None)
    assert "ry" in backend.operation_names


def test_a_noise_model_is_read_whenever_it_is_given():
    model = flipping()
    backend = Backend(model)
    assert counts(backend, one(), 2) == {"0": 2}
    assert counts(backend, one(), 2, noise_model=None) == {"1": 2}
    model.add_all_qubit_readout_error([[0, 1], [1, 0]])
    assert counts(backend, one(), 2) == {"0": 2}
    assert counts(backend, one(), 2, noise_model=model) == {"1": 2}
    backend.options.noise_model = model
    assert counts(backend, one(), 2) == {"1": 2}


@pytest.mark.parametrize("scheduling", [None, "asap"])
def test_a_device_has_aers_noise_and_relaxes_only_during_delays(manila, scheduling):
    device, backend, reference = manila
    circuit = QuantumCircuit(2)
    circuit.x(0)
    circuit.barrier()
    for _ in range(12):
        circuit.reset(1)
    circuit.measure_all()
    native = transpile(
        circuit, backend, initial_layout=[0, 1], scheduling_method=scheduling, optimization_level=0
    )
    assert (backend.num_qubits, backend.dt, backend.name) == (5, device.dt, "qcc(fake_manila)")
    found = counts(backend, native)
    assert_same_counts(found, counts(reference, native))
    assert (found["00"] > 1000) == bool(scheduling)


def test_copies_and_primitives_keep_the_relaxation(manila):
    device, backend, _ = manila
    circuit = QuantumCircuit(5)
    circuit.x(2)
    circuit.delay(100, 2, "us")
    expected = 1 - 2 * np.exp(-100e-6 / device.qubit_properties(2).t1)
    estimators = [Estimator.from_backend(device), Estimator(noise_model=backend.options.noise_model)]
    estimators += map(Estimator.from_backend, (pickle.loads(pickle.dumps(backend)), copy.deepcopy(backend)))
    for estimator in estimators:
        assert estimator.run([(circuit, "IIZII")]).result()[0].data.evs == pytest.approx(expected, abs=2e-3)
    assert Sampler.from_backend(backend, noise_model=None).options.backend_options == {}


def test_from_a_simulator_and_copies():
    assert counts(Backend.from_backend(BasicSimulator()), one(), 2, parameter_binds=[]) == {"1": 2}
    original = Backend(shots=7)
    for backend in (Backend.from_backend(original), copy.copy(original)):
        backend.set_options(noise_model=flipping())
        assert "ry" not in backend.operation_names
        assert backend.run(one()).result().get_counts() == {"0": 7}
    assert original.options.noise_model is None


def test_few_qubits_of_a_wide_device():
    device = GenericBackendV2(40, coupling_map=[[q, q + 1] for q in range(39)], seed=1)
    circuit = QuantumCircuit(3)
    circuit.h(0)
    circuit.cx(0, [1, 2])
    circuit.measure_all()
    backend = Backend.from_backend(device)
    native = transpile(
        circuit, backend, initial_layout=[33, 31, 35], scheduling_method="alap", seed_transpiler=1
    )
    result = backend.run(native, shots=10**6, seed_simulator=1).result()
    assert result.results[0].metadata["method"] == "density"
    found = result.get_counts()
    assert len(found) == 8
    assert 0.9 < (found["000"] + found["111"]) / 10**6 < 0.999


def test_save_instructions_and_channels_pass_the_transpiler():
    t = Parameter("t")
    circuit = QuantumCircuit(2)
    circuit.ry(t, 0)
    circuit.cx(0, 1)
    circuit.save_statevector()
    circuit.append(aer.amplitude_damping_error(0.3), [1])
    circuit.rx(Parameter("u"), 1)
    circuit.save_density_matrix([1])
    circuit.save_expectation_value(SparsePauliOp("ZZ"), [0, 1])
    circuit.measure_all()
    backend = Backend()
    binds = [dict(zip(circuit.parameters, [[0.3, 1.0], [0.5, 0.2]], strict=True))]
    result = backend.run(transpile(circuit, backend), parameter_binds=binds).result()
    assert result.get_statevector(1) == Statevector([np.cos(0.5), 0, 0, np.sin(0.5)])
    del circuit.data[2]
    expected = AerSimulator(method="density_matrix").run(circuit.assign_parameters([1.0, 0.2])).result()
    for label in ("density_matrix", "expectation_value"):
        assert_allclose(result.data(1)[label], expected.data()[label], atol=1e-12)
    circuit.save_statevector()
    with pytest.raises(qcc.CircuitError, match="`save_statevector` after a measurement"):
        backend.run(circuit, parameter_binds=binds)


def test_a_saved_state_follows_swaps_that_the_transpiler_leaves_out():
    circuit = QuantumCircuit(3)
    circuit.ry(0.3, 0)
    circuit.crx(1.0, 0, 1)
    circuit.swap([0, 1], [1, 2])
    expected = Statevector(circuit)
    circuit.save_statevector()
    native = PassManager(ElidePermutations()).run(circuit)
    assert "swap" not in native.count_ops()
    assert Backend().run(native).result().get_statevector() == expected


@pytest.mark.parametrize("label", ["statevector", "counts", "memory"])
def test_no_saved_result_replaces_another(label):
    circuit = QuantumCircuit(1, 1)
    circuit.save_statevector()
    circuit.save_probabilities(label=label)
    with pytest.raises(qcc.CircuitError, match=f"'{label}': give"):
        Backend().run(circuit)


def test_a_state_is_saved_beside_a_variable():
    circuit = QuantumCircuit(1)
    flag = circuit.add_var("flag", True)
    circuit.save_statevector()
    with circuit.if_test(flag):
        circuit.x(0)
    assert Backend().run(circuit).result().get_statevector() == Statevector([1, 0])
    circuit.save_statevector("later")
    with pytest.raises(qcc.CircuitError, match="after a measurement or a condition"):
        Backend().run(circuit)


def test_bad_input_is_named(manila):
    backend, unbound = Backend(), QuantumCircuit(1)
    unbound.rx(t := Parameter("t"), 0)
    for call, message in [
        (lambda: Backend(fusion_enable=True), "unknown option `fusion_enable`"),
        (lambda: backend.run(one(), shot=3), "unknown option `shot`"),
        (lambda: backend.set_options(memory=True, shots=0), "`shots` must be"),
        (lambda: backend.run(one(), method="stabilizer"), "stabilizer"),
        (lambda: backend.run(one(), seed_simulator=-1), "a seed is"),
        (lambda: backend.run("h 0"), "takes a QuantumCircuit"),
        (lambda: backend.run(unbound), "`t` .* has no value"),
        (lambda: backend.run(unbound, parameter_binds={t: [1]}), "a dict for each"),
        (lambda: backend.run(unbound, parameter_binds=[{Parameter("s"): [1]}]), "'s'"),
        (lambda: Backend.from_backend("manila"), "takes a BackendV2"),
        (lambda: manila[1].run(uniform(6)), "has 6 qubits, but .* has 5"),
    ]:
        with pytest.raises(qcc.Error, match=message):
            call()
    assert backend.options.memory is False


def test_only_qiskit_itself_is_needed():
    script = """
import sys
sys.modules.update(dict.fromkeys(["qiskit_aer", "qiskit_machine_learning", "qiskit_algorithms"]))
from qiskit import QuantumCircuit
from qcc.qiskit import Backend
backend = Backend(device="cpu")
print("cx" in backend.operation_names, backend.run(QuantumCircuit(1, 1), shots=2).result().get_counts())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.stdout == "True {'0': 2}\n", done.stderr
