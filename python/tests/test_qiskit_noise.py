"""Qiskit circuits under Aer's noise models and instructions, against Aer."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import QuantumCircuit, qasm3, transpile
from qiskit.circuit import Delay, Instruction, Measure, Parameter, ParameterVector, Reset
from qiskit.circuit.library import CXGate, UnitaryGate, XGate, get_standard_gate_name_mapping
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import (
    DensityMatrix,
    Kraus,
    SparsePauliOp,
    SuperOp,
    random_pauli_list,
    random_quantum_channel,
    random_unitary,
)
from qiskit_aer import AerSimulator
from qiskit_aer import noise as aer
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import qcc
from qcc.qiskit import Estimator, Sampler
from qcc.torch import QuantumLayer

# Most of these models leave some gates perfect on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:.*noise model has:qcc.DeviceWarning")

STANDARD = get_standard_gate_name_mapping()
GATES = "id x h sx t rx ry rz u u3 p u1 r cx cz cp ecr swap rzz rzx ccx".split()


def aers_matrix(circuit, model=None):
    saved = circuit.copy()
    saved.save_density_matrix()
    # Without truncation, Aer numbers the qubits of delays as the circuit does.
    simulator = AerSimulator(method="density_matrix", noise_model=model, enable_truncation=False)
    return simulator.run(saved, shots=1).result().data()["density_matrix"]


def our_matrix(circuit, model=None, **options):
    program = qcc.compile(circuit, noise=model, **(options or {"precision": "f64", "device": "cpu"}))
    return program.density_matrix()


def check(circuit, model=None):
    """Also after a pickle, which holds the circuit as text."""
    program = qcc.compile(circuit, noise=model, precision="f64", device="cpu")
    for each in (program, pickle.loads(pickle.dumps(program))):
        assert_allclose(each.density_matrix(), aers_matrix(circuit, model), atol=1e-9)


def check_shots(circuit, model, shots=20_000, **options):
    """Each count lies within five standard deviations of Aer's."""
    theirs = AerSimulator(noise_model=model, seed_simulator=1).run(circuit, shots=shots).result().get_counts()
    [result] = Sampler(noise_model=model, seed=1, **options).run([circuit], shots=shots).result()
    ours = result.join_data().get_counts()
    for outcome in ours.keys() | theirs.keys():
        a, b = ours.get(outcome, 0), theirs.get(outcome, 0)
        assert abs(a - b) <= 5 * np.sqrt(a + b), (outcome, ours, theirs)
    return result


def model_of(**errors):
    model = NoiseModel()
    for name, error in errors.items():
        model.add_all_qubit_quantum_error(error, name)
    return model


def random_error(rng, qubits):
    p, seed = rng.uniform(0.02, 0.2), int(rng.integers(2**31))
    paulis = random_pauli_list(qubits, 3, seed, phase=False)
    kinds = [
        lambda: aer.depolarizing_error(p, qubits),
        lambda: aer.PauliError(paulis, [p, p, 1 - 2 * p]),
        lambda: aer.PauliLindbladError(paulis, [p, p / 2, p / 3]),
        lambda: aer.mixed_unitary_error(
            [(random_unitary(2**qubits, seed).data, p), (np.eye(2**qubits), 1 - p)]
        ),
        lambda: aer.QuantumError(random_quantum_channel(2**qubits, rank=2, seed=seed)),
    ]
    if qubits == 1:
        kinds += [
            lambda: aer.thermal_relaxation_error(1.0, rng.choice([0.6, 1.5]), p, 0.1),
            lambda: aer.phase_amplitude_damping_error(p, p / 2, 0.3),
            lambda: aer.reset_error(p, p / 2),
        ]
    if qubits == 2:
        relaxed = [aer.thermal_relaxation_error(1.0, t2, p) for t2 in (0.6, 1.5)]
        kinds += [lambda: aer.depolarizing_error(p, 2).compose(relaxed[0].tensor(relaxed[1]))] * 2
    return kinds[rng.integers(len(kinds))]()


def random_case(seed, qubits=4, gates=24):
    """A circuit and a model, with errors for all qubits, for some of them, for labels and in the circuit."""
    rng = np.random.default_rng(seed)
    circuit, model, taken = QuantumCircuit(qubits), NoiseModel(), set()
    circuit.ry(1.0, range(qubits))
    for name in rng.choice(GATES, gates).tolist():
        gate = STANDARD[name].base_class(*rng.uniform(-3, 3, len(STANDARD[name].params))).to_mutable()
        targets = rng.permutation(qubits)[: gate.num_qubits].tolist()
        gate.label = f"slow {name}" if rng.random() < 0.2 else None
        circuit.append(gate, targets)
        key, draw = gate.label or name, rng.random()
        if draw < 0.4 and key not in taken:
            model.add_all_qubit_quantum_error(random_error(rng, gate.num_qubits), key, warnings=False)
        elif draw < 0.7 and key not in taken:
            model.add_quantum_error(random_error(rng, gate.num_qubits), key, targets, warnings=False)
        elif draw > 0.85:
            circuit.append(random_error(rng, gate.num_qubits), targets)
        taken.add(key)
    return circuit, model


@pytest.mark.parametrize("seed", range(10))
def test_random_models_match_aer(seed):
    check(*random_case(seed))


def test_matrices_and_expectations_match_aer_on_every_target(target):
    # A software adapter takes minutes to compile the generated kernels of a longer circuit.
    circuit, model = random_case(10, qubits=3, gates=4 if target.get("kernels") == "generated" else 24)
    expected = DensityMatrix(aers_matrix(circuit, model))
    assert_allclose(our_matrix(circuit, model, **target), expected.data, atol=5e-6)
    observables = ["IIZ", "XYI", SparsePauliOp(["ZZZ", "XIY"], [0.5, -2])]
    [result] = Estimator(noise_model=model, precision="f32", **target).run([(circuit, observables)]).result()
    values = [expected.expectation_value(SparsePauliOp(each)).real for each in observables]
    assert_allclose(result.data.evs, values, atol=2e-5)
    assert not result.data.stds.any()
    assert result.metadata["method"] == "density"


def test_a_listed_error_replaces_the_default_in_its_operand_order_only():
    model = model_of(cx=aer.depolarizing_error(0.1, 2))
    model.add_quantum_error(aer.pauli_error([("IX", 0.3), ("II", 0.7)]), "cx", [2, 1], warnings=False)
    circuit = QuantumCircuit(3)
    circuit.ry(0.7, range(3))
    circuit.cx([2, 1, 0], [1, 2, 1])
    check(circuit, model)


ONE_OPERATION = {
    "label": (XGate(label="slow"), "slow"),
    "label hides name": (XGate(label="slow"), "x"),
    "label that is a gate's name": (XGate(label="h"), "h"),
    "label that is no name": (XGate(label="a `slow`\n{gate}"), "a `slow`\n{gate}"),
    "unitary": (UnitaryGate(random_unitary(2, 1)), "unitary"),
    "labelled unitary": (UnitaryGate(random_unitary(2, 1), label="slow"), "slow"),
    "parts of ecr": (STANDARD["ecr"], "x"),
    "parts of r": (STANDARD["r"].base_class(0.3, 0.4), "u"),
    "qcc's name for u": (STANDARD["u"].base_class(0.3, 0.4, 0.5), "u3"),
    "open control": (CXGate(ctrl_state=0), "x"),
    "delay": (Delay(10), "delay"),
    "reset": (Reset(), "reset"),
    "labelled reset": (Reset(label="slow"), "reset"),
}


@pytest.mark.parametrize(("op", "name"), ONE_OPERATION.values(), ids=ONE_OPERATION)
def test_operations_are_matched_as_aer_matches_them(op, name):
    circuit = QuantumCircuit(3)
    circuit.append(op, [2, 0][: op.num_qubits])
    circuit.ry(0.7, range(3))
    circuit.barrier()
    circuit.append(op, [1, 2][: op.num_qubits])
    check(circuit, model_of(**{name: aer.pauli_error([("X", 0.2), ("I", 0.8)])}))


@pytest.mark.parametrize("name", ["initialize", "reset"])
def test_initialize_is_one_operation(name):
    circuit = QuantumCircuit(2)
    circuit.initialize([0.6, 0.8j], 0)
    circuit.cx(0, 1)
    circuit.initialize([0.96, 0.28], 1)
    circuit.measure_all()
    check_shots(circuit, model_of(**{name: aer.pauli_error([("X", 0.2), ("I", 0.8)])}), 5000)


def test_a_composite_gate_has_its_own_error_or_else_those_of_its_parts():
    inner = QuantumCircuit(2, name="entangle")
    inner.h(0)
    inner.cx(0, 1)
    error = aer.depolarizing_error(0.2, 2)
    for block in (inner.to_gate(), inner.to_instruction()):
        circuit = QuantumCircuit(3)
        circuit.append(block, [2, 0])
        parts = model_of(cx=error, h=aer.reset_error(0.3))
        assert_allclose(our_matrix(circuit, parts), aers_matrix(circuit.decompose(), parts), atol=1e-12)
        whole = circuit.decompose()
        whole.append(error, [2, 0])
        parts.add_all_qubit_quantum_error(error, "entangle")
        assert_allclose(our_matrix(circuit, parts), aers_matrix(whole), atol=1e-12)


def test_gates_that_a_model_does_not_know_are_warned_of():
    circuit = QuantumCircuit(2)
    circuit.ecr(0, 1)
    with pytest.warns(qcc.DeviceWarning, match="transpile"):
        Estimator(noise_model=model_of(cx=aer.depolarizing_error(0.1, 2))).run([(circuit, "ZZ")])


def test_noise_instructions_need_no_model():
    channel = random_quantum_channel(4, rank=3, seed=1)
    circuit = QuantumCircuit(5)
    circuit.ry(0.7, range(5))
    circuit.append(Kraus(channel), [2, 0])
    circuit.append(SuperOp(channel), [1, 2])
    circuit.append(Instruction("superop", 2, 0, [SuperOp(channel).data]), [3, 1])
    circuit.append(aer.thermal_relaxation_error(1, 0.5, 0.2).to_instruction(), [4])
    check(circuit)


def test_a_pauli_lindblad_layer_may_be_wide():
    whole = QuantumCircuit(6)
    whole.ry(0.7, range(6))
    # Aer takes minutes over the whole layer's superoperator.
    parts = whole.copy()
    whole.append(aer.PauliLindbladError(["XIIIZY", "IIZXII"], [0.1, 0.2]), range(6))
    parts.append(aer.PauliLindbladError(["XZY"], [0.1]), [0, 1, 5])
    parts.append(aer.PauliLindbladError(["ZX"], [0.2]), [2, 3])
    assert_allclose(our_matrix(whole), aers_matrix(parts), atol=1e-12)


def test_noise_that_cannot_be_applied_is_refused():
    circuit = QuantumCircuit(1, 1)
    circuit.measure(0, 0)
    circuit.append(aer.ReadoutError([[0.9, 0.1], [0.2, 0.8]]).to_instruction(), [], [0])
    with pytest.raises(qcc.CircuitError, match=r"roerror.*noise model"):
        Sampler().run([circuit])
    circuit = QuantumCircuit(1)
    circuit.append(Instruction("superop", 1, 0, [np.eye(4)[[0, 2, 1, 3]]]), [0])
    with pytest.raises(qcc.CircuitError, match="superop"):
        qcc.compile(circuit)
    circuit = QuantumCircuit(5)
    circuit.append(CXGate(label="slow"), [0, 1])
    with pytest.raises(qcc.CircuitError, match="`slow` acts on 1 qubit"):
        qcc.compile(circuit, noise=model_of(slow=aer.reset_error(0.1))).sample()
    circuit.append(aer.PauliError(["XXXXX", "IIIII"], [0.1, 0.9]), range(5))
    with pytest.raises(qcc.CircuitError, match=r"quantum_channel.*5 qubits"):
        qcc.compile(circuit)
    with pytest.raises(qcc.InputError, match="noise_model"):
        Estimator(noise=NoiseModel(), noise_model=NoiseModel())


@pytest.fixture(scope="module")
def device():
    backend = FakeManilaV2()
    circuit = QuantumCircuit(4)
    circuit.ry(0.7, range(4))
    circuit.cx([0, 1, 0], [1, 2, 3])
    circuit.delay(20, 1, "us")
    circuit.delay(16_000, 2)
    return transpile(circuit, backend, seed_transpiler=1), NoiseModel.from_backend(backend, temperature=50)


def test_a_devices_model_matches_aer_with_its_idle_relaxation(device):
    circuit, model = device
    check(circuit, model)
    with pytest.warns(qcc.DeviceWarning, match="do not relax"):
        assert not np.allclose(our_matrix(circuit, model), our_matrix(circuit, model.to_dict()), atol=1e-3)
    estimator = pickle.loads(pickle.dumps(Estimator(noise_model=model)))
    expected = DensityMatrix(aers_matrix(circuit, model)).expectation_value(SparsePauliOp("IZZZI")).real
    assert_allclose(estimator.run([(circuit, "IZZZI")]).result()[0].data.evs, expected, atol=1e-9)


@pytest.mark.parametrize("method", ["density", "trajectories"])
def test_a_devices_shots_match_aer(device, method):
    circuit, model = device
    assert check_shots(circuit.measure_all(inplace=False), model, method=method).metadata["method"] == method


def test_idle_noise_is_never_dropped(device):
    circuit, model = device
    text = 'OPENQASM 3; include "stdgates.inc"; qubit q; x q; delay[20us] q;'
    with pytest.raises(qcc.CircuitError, match="delay"):
        qcc.compile(text, noise=model)
    custom = NoiseModel()
    custom._custom_noise_passes.append(aer.LocalNoisePass(lambda op, qubits: aer.reset_error(0.1), Delay))
    with pytest.raises(qcc.CircuitError, match="LocalNoisePass"):
        qcc.compile(circuit, noise=custom)


def test_a_delay_may_last_for_a_parameter(device):
    _, model = device
    circuit, time = QuantumCircuit(1), Parameter("time")
    circuit.x(0)
    circuit.delay(time, 0, "us")
    [result] = Estimator(noise_model=model).run([(circuit, "Z", [[0.0], [80.0]])]).result()
    matrices = [aers_matrix(circuit.assign_parameters([each]), model).data for each in (0.0, 80.0)]
    assert_allclose(result.data.evs, [(matrix[0, 0] - matrix[1, 1]).real for matrix in matrices], atol=1e-9)


def with_measurement_errors(model):
    model = copy.deepcopy(model)
    model.add_all_qubit_quantum_error(aer.amplitude_damping_error(0.15), "measure")
    model.add_all_qubit_readout_error([[0.9, 0.1], [0.25, 0.75]])
    model.add_readout_error([[0.7, 0.3], [0.05, 0.95]], [1], warnings=False)
    return model


@pytest.mark.parametrize("method", ["density", "trajectories"])
def test_shots_have_readout_errors(method, target):
    circuit, model = QuantumCircuit(3), model_of(cx=aer.depolarizing_error(0.2, 2))
    circuit.ry(0.7, range(3))
    circuit.cx(0, 1)
    circuit.measure_all()
    check_shots(circuit, with_measurement_errors(model), 5000, method=method, precision="f32", **target)


def test_the_estimator_ignores_errors_of_measurement():
    circuit, model = random_case(13, qubits=3, gates=8)
    pubs = [(circuit.measure_all(inplace=False), ["IZZ", "XIZ"])]
    found = [
        Estimator(noise_model=each).run(pubs).result()[0] for each in (model, with_measurement_errors(model))
    ]
    assert_allclose(found[0].data.evs, found[1].data.evs, atol=1e-12)


def test_dynamic_circuits_match_aer(target):
    circuit = QuantumCircuit(3, 3)
    circuit.ry(1.9, 0)
    circuit.cx(0, 1)
    circuit.append(Measure(label="first"), [0], [0])
    with circuit.if_test((0, 1)) as otherwise:
        circuit.x(2)
        circuit.reset(1)
    with otherwise:
        circuit.append(aer.pauli_error([("X", 0.3), ("I", 0.7)]), [2])
    with circuit.for_loop(range(2)):
        circuit.cx(0, 2)
    circuit.measure([1, 2], [1, 2])
    flip = aer.pauli_error([("X", 0.2), ("I", 0.8)])
    model = model_of(cx=aer.depolarizing_error(0.2, 2), x=aer.amplitude_damping_error(0.3), reset=flip)
    result = check_shots(circuit, with_measurement_errors(model), 5000, precision="f32", **target)
    assert result.metadata["method"] == "trajectories"


def test_trajectories_report_their_standard_errors():
    circuit, model = random_case(14, qubits=3, gates=8)
    circuit.rx(Parameter("t"), 0)
    pubs = [(circuit, [["IZZ"], ["XIY"]], [[0.3], [1.0], [2.0]])]
    [exact] = Estimator(noise_model=model).run(pubs).result()
    estimator = Estimator(noise_model=model, method="trajectories", trajectories=3000, seed=1)
    [first], [second] = (estimator.run(pubs).result() for _ in range(2))
    assert first.metadata["method"] == "trajectories"
    assert first.data.stds.shape == (2, 3)
    assert (abs(first.data.evs - exact.data.evs) < 5 * first.data.stds).all()
    assert_array_equal(first.data.evs, second.data.evs)


def test_a_precision_allows_enough_trajectories_to_meet_it():
    circuit = QuantumCircuit(2, 1)
    circuit.h(0)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x(1)
    model = model_of(x=aer.amplitude_damping_error(0.4))
    pubs = [(circuit, SparsePauliOp(["ZZ", "II"], [3, 100]))]
    assert Estimator(noise_model=model).run(pubs).result()[0].data.evs == pytest.approx(101.8)
    estimator = Estimator(noise_model=model, method="trajectories", seed=1)
    [result] = estimator.run(pubs, precision=0.02).result()
    assert 0.01 < result.data.stds <= 0.02
    assert abs(result.data.evs - 101.8) < 5 * result.data.stds


def test_gradients_match_differences_of_aers_values(device):
    _, model = device
    w = ParameterVector("w", 3)
    circuit = QuantumCircuit(3)
    for qubit in range(3):
        circuit.ry(w[qubit], qubit)
    circuit.cx([0, 1], [1, 2])
    circuit = transpile(circuit, FakeManilaV2(), initial_layout=[0, 1, 2], seed_transpiler=1)
    observable, start = SparsePauliOp(["IIZZI", "IIXIX"]), np.array([0.3, 1.1, -0.7])

    def value(point):
        return DensityMatrix(aers_matrix(circuit.assign_parameters(point), model)).expectation_value(
            observable
        )

    layer = QuantumLayer(circuit, params=[w], expect=observable, noise=model, init={"w": torch.tensor(start)})
    layer().sum().backward()
    differences = [(value(start + step) - value(start - step)).real / 2e-5 for step in 1e-5 * np.eye(3)]
    assert_allclose(layer.w.grad, differences, atol=1e-8)


def test_a_layer_keeps_the_names_of_a_files_own_gates(tmp_path):
    circuit = QuantumCircuit(2)
    circuit.ry(0.7, [0, 1])
    circuit.ecr(0, 1)
    model = model_of(ecr=aer.depolarizing_error(0.3, 2), x=aer.reset_error(0.5))
    (tmp_path / "circuit.qasm").write_text(qasm3.dumps(circuit))
    layer = QuantumLayer(tmp_path / "circuit.qasm", expect="Z0", noise=model, precision="f64")
    assert_allclose(layer.program.density_matrix(), aers_matrix(circuit, model), atol=1e-12)


def test_only_trajectories_take_seeds_from_a_generator():
    def two_runs(kind, circuit, **options):
        estimator = kind(seed=np.random.default_rng(1), **options)
        return [estimator.run([(circuit, "Z")], precision=0.1).result()[0].data.evs for _ in range(2)]

    circuit = QuantumCircuit(1)
    assert_allclose(two_runs(Estimator, circuit), two_runs(StatevectorEstimator, circuit), atol=1e-12)
    circuit.ry(1.0, 0)
    noisy = {"noise_model": model_of(ry=aer.amplitude_damping_error(0.5)), "method": "trajectories"}
    first, second = two_runs(Estimator, circuit, trajectories=5000, **noisy)
    assert first != second
    assert [first, second] == two_runs(Estimator, circuit, trajectories=5000, **noisy)


def test_the_estimator_ignores_delays_after_final_measurements(device):
    _, model = device
    circuit = QuantumCircuit(2, 1)
    circuit.sx(0)
    circuit.x(1)
    circuit.delay(20, 0, "us")
    circuit.delay(30, 1, "us")
    state = DensityMatrix(aers_matrix(circuit, model))
    circuit.measure(0, 0)
    circuit.barrier()
    circuit.delay(Parameter("time"), 0, "us")
    [result] = Estimator(noise_model=model).run([(circuit, "ZY", [50.0])]).result()
    assert_allclose(result.data.evs, state.expectation_value(SparsePauliOp("ZY")).real, atol=1e-9)
    # A measurement that a condition reads is not final, so its qubit goes on to relax.
    circuit.if_test((circuit.clbits[0], 1), QuantumCircuit(1), [1], [])
    estimator = Estimator(noise_model=model, trajectories=1000, seed=1)
    assert estimator.run([(circuit, "IZ", [1e4])]).result()[0].data.evs > 0.8


@pytest.mark.parametrize("state", ["01", "r-", 1])
def test_initialize_from_a_label_or_an_integer_takes_the_errors_of_its_parts(state):
    circuit = QuantumCircuit(3)
    circuit.ry(0.7, 0)
    circuit.cx(0, 1)
    circuit.initialize(state, [2, 0])
    error = aer.pauli_error([("Y", 0.2), ("I", 0.8)])
    check(circuit, model_of(reset=error, x=error, h=error, initialize=aer.depolarizing_error(0.5, 2)))


def test_a_dict_that_may_have_lost_idle_relaxation_is_warned_of():
    def count(model):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            Estimator(noise_model=model).run([(circuit, "Z")])
        return sum("do not relax" in str(each.message) for each in caught)

    circuit, error = QuantumCircuit(1), aer.thermal_relaxation_error(1.0, 0.6, 0.1)
    circuit.x(0)
    assert count(model_of(x=error).to_dict()) == 0
    circuit.delay(10, 0)
    circuit.delay(10, 0)
    assert count(model_of(x=error).to_dict()) == 1
    assert count(model_of(x=error)) == 0
    assert count(model_of(x=error, delay=error).to_dict()) == 0
    assert count(model_of(x=aer.depolarizing_error(0.1, 1)).to_dict()) == 0
