"""`EstimatorGradient` and `SamplerGradient`, against differences of Qiskit's and Aer's exact values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Delay, Parameter, ParameterVector
from qiskit.circuit.classical import expr
from qiskit.circuit.library import PauliEvolutionGate, real_amplitudes
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import Operator, Pauli, SparseObservable, SparsePauliOp, Statevector
from qiskit_aer import AerSimulator
from qiskit_aer import noise as aer

import qcc
from qcc.qiskit import Estimator, EstimatorGradient, Sampler, SamplerGradient

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*noise model has:qcc.DeviceWarning", "ignore::scipy.sparse.SparseEfficiencyWarning"
)

POINT = np.array([0.3, -0.8, 1.1])
OBSERVABLE = SparsePauliOp(["ZXI", "IYY", "III"], [1, -0.5, 2])


def differences(function, point=POINT):
    steps = 1e-5 * np.eye(len(point))
    return np.array([function(point + step) - function(point - step) for step in steps]) / 2e-5


def tangled():
    """Its parameters are shared between gates, in expressions and in the global phase."""
    a, b, c = ParameterVector("p", 3)
    circuit = QuantumCircuit(3, global_phase=a * c)
    circuit.h([0, 2])
    circuit.u(a * b, c.sin(), 0.2 - a, 1)
    circuit.crx(2 * c + b, 0, 1)
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XY", "ZI"]), b), [1, 2])
    circuit.cp(a / (2 + c), 2, 0)
    circuit.ry(a, 0)
    return circuit


def state(circuit, point):
    return Statevector(circuit.assign_parameters(point))


def slopes(circuit, observable, point=POINT):
    return differences(lambda at: state(circuit, at).expectation_value(observable).real, point)


def dense(gradient, outcomes):
    """Shaped (parameters, outcomes)."""
    assert all(type(key) is int and key < outcomes for each in gradient for key in each)
    return np.array([[each.get(outcome, 0) for outcome in range(outcomes)] for each in gradient])


def sampled(circuit, outcomes, point=POINT, **options):
    return dense(SamplerGradient(**options).run([circuit], [point]).result().gradients[0], outcomes)


def test_circuits_observables_and_parameters_may_all_differ():
    first, second = tangled(), real_amplitudes(3, reps=0)
    a, b, c = first.parameters
    entries = [
        (first, OBSERVABLE, POINT, None, [0, 1, 2]),
        (second, Pauli("ZZX"), POINT, second.parameters[1:], [1, 2]),
        (first, OBSERVABLE, 2 * POINT, [c, a], [2, 0]),
        (first, Operator(OBSERVABLE), -POINT, [b, b], [1, 1]),
        (first, Pauli("XIZ"), POINT, [], []),
        (first, Pauli("IIX"), POINT, [c], [2]),
    ]
    circuits, observables, points, parameters, _ = zip(*entries, strict=True)
    result = EstimatorGradient(device="cpu").run(circuits, observables, points, parameters).result()
    for found, (circuit, observable, point, _, places) in zip(result.gradients, entries, strict=True):
        assert_allclose(found, slopes(circuit, observable, point)[places], atol=1e-8)
    assert (result.metadata[2]["parameters"], result.metadata[2]["device"]) == ([c, a], "cpu")


@pytest.mark.parametrize("target", ["cpu", "table"], indirect=True)
def test_both_gradients_in_f32(target):
    circuit, point = tangled(), np.float32(POINT)
    projector = SparseObservable.from_label("0+I")
    result = EstimatorGradient(**target).run([circuit], [projector], [point]).result()
    expected = slopes(circuit, SparsePauliOp.from_sparse_observable(projector))
    assert_allclose(result.gradients[0], expected, atol=1e-5)
    assert result.metadata[0]["precision"] == "f32"
    expected = differences(lambda at: state(circuit, at).probabilities())
    assert_allclose(sampled(circuit, 8, point, **target), expected, atol=1e-5)


def test_parameters_without_a_gradient_may_need_numbers_or_have_no_derivative():
    w, x = Parameter("w"), Parameter("x")
    circuit = QuantumCircuit(1)
    circuit.ry(x**0.5 + w, 0)
    gradient = EstimatorGradient()
    assert_allclose(gradient.run([circuit], ["Z"], [[0.3, 0]], [[w]]).result().gradients, [[-np.sin(0.3)]])
    circuit.rv(0, x, 0, 0)
    found = gradient.run([circuit] * 2, ["Z"] * 2, [[0.3, 0], [0.1, 4]], [[w]] * 2).result().gradients
    assert_allclose(found, -np.sin([[0.3], [6.1]]))
    with pytest.raises(qcc.CircuitError, match="`rv` with unbound parameters"):
        gradient.run([circuit], ["Z"], [[0.3, 1]])


def test_imaginary_and_complex_derivatives():
    circuit = tangled()
    moved = differences(lambda at: state(circuit, at).data)
    expected = 2 * moved @ (OBSERVABLE.to_matrix() @ state(circuit, POINT).data).conj()
    circuit.save_probabilities()
    circuit.measure_all()
    for kind, part in (("imag", expected.imag), ("complex", expected)):
        job = EstimatorGradient(derivative_type=kind).run(
            [circuit], [OBSERVABLE], [POINT], [circuit.parameters[:0:-1]]
        )
        assert_allclose(job.result().gradients[0], part[:0:-1], atol=1e-8)
    circuit.reset(0)
    with pytest.raises(qcc.CircuitError, match="gates alone"):
        EstimatorGradient(derivative_type="imag").run([circuit], [OBSERVABLE], [POINT])


@pytest.mark.parametrize("names", [("c", "d"), ("c", "meas")])
def test_outcomes_are_those_of_the_registers(names):
    circuit = tangled()
    first, second = ClassicalRegister(1, names[0]), ClassicalRegister(70, names[1])
    circuit.add_register(first, second)
    circuit.measure([2, 0], [first[0], second[68]])
    expected = differences(lambda at: state(tangled(), at).probabilities([0] if "meas" in names else [2, 0]))
    keys = [0, 1 << 68] if "meas" in names else [0, 1, 1 << 69, 1 << 69 | 1]
    [found] = SamplerGradient().run([circuit], [POINT], [circuit.parameters[::-1]]).result().gradients
    assert [list(each) for each in found] == [keys] * 3
    assert_allclose([list(each.values()) for each in found], expected[::-1], atol=1e-8)


def test_outcomes_that_cannot_happen_are_left_out():
    circuit = QuantumCircuit(2, 2)
    circuit.ry(Parameter("t"), 0)
    circuit.cx(0, 1)
    assert SamplerGradient().run([circuit], [[1.0]]).result().gradients == [[{0: 0}]]
    circuit.measure([0, 1], [0, 1])
    [[found]] = SamplerGradient().run([circuit], [[1.0]]).result().gradients
    assert found == pytest.approx({0: -np.sin(1) / 2, 3: np.sin(1) / 2})


@pytest.mark.parametrize("flip", [0.0, 0.2])
def test_the_bits_of_a_dynamic_circuit(flip):
    a, b = ParameterVector("p", 2)
    circuit = QuantumCircuit(QuantumRegister(1), bits := ClassicalRegister(3))
    circuit.ry(a, 0)
    circuit.measure(0, 0)
    circuit.reset(0)
    with circuit.if_test((0, 1)):
        circuit.ry(b, 0)
        circuit.store(expr.index(bits, 2), True)
    circuit.measure(0, 1)

    def chances(at):
        first, second = (np.sin(angle / 2) ** 2 * (1 - flip) for angle in at)
        return np.array([1 - first, 0, 0, 0, 0, first * (1 - second), 0, first * second])

    # No X is written, so its error must not show.
    model = aer.NoiseModel()
    model.add_all_qubit_readout_error([[1, 0], [flip, 1 - flip]])
    model.add_all_qubit_quantum_error(aer.reset_error(0.5), "x")
    found = sampled(circuit, 8, POINT[:2], noise_model=model if flip else None)
    assert_allclose(found, differences(chances, POINT[:2]), atol=1e-8)


def test_noisy_gradients_match_differences_of_aers_values():
    circuit, model = real_amplitudes(3, reps=0), aer.NoiseModel()
    circuit.cx([0, 1], [1, 2])
    circuit.h(2)
    before_measuring = aer.amplitude_damping_error(0.3)
    default, listed = np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.7, 0.3], [0.05, 0.95]])
    model.add_all_qubit_quantum_error(aer.depolarizing_error(0.1, 2), "cx")
    model.add_all_qubit_quantum_error(aer.phase_amplitude_damping_error(0.2, 0.1), "ry")
    model.add_quantum_error(before_measuring, "measure", [1])
    model.add_all_qubit_readout_error(default)
    model.add_readout_error(listed, [2], warnings=False)
    simulator = AerSimulator(method="density_matrix", noise_model=model)

    def matrix(at):
        bound = circuit.assign_parameters(at)
        bound.save_density_matrix()
        return simulator.run(bound, shots=1).result().data()["density_matrix"]

    def exact(at):
        found = matrix(at)
        read = found.evolve(before_measuring.to_quantumchannel(), [1]).probabilities()
        return np.append(
            read @ np.kron(listed, np.kron(default, default)), found.expectation_value(OBSERVABLE).real
        )

    expected, measured = differences(exact), circuit.measure_all(inplace=False)
    result = EstimatorGradient(Estimator(noise_model=model)).run([measured], [OBSERVABLE], [POINT]).result()
    assert_allclose(result.gradients[0], expected[:, 8], atol=1e-8)
    assert_allclose(sampled(measured, 8, sampler=Sampler(noise_model=model)), expected[:, :8], atol=1e-8)


def test_the_length_of_a_delay_has_a_gradient():
    model = aer.NoiseModel()
    model._custom_noise_passes.append(aer.RelaxationNoisePass([2.0] * 2, [2.0] * 2, op_types=Delay))
    circuit = QuantumCircuit(2)
    circuit.x(0)
    circuit.delay(Parameter("t"), 0, "s")
    circuit.measure_all()
    circuit.delay(1, unit="s")
    rate = np.exp(-0.25) / 2
    assert_allclose(sampled(circuit, 4, [0.5], noise_model=model), [[rate, -rate, 0, 0]], atol=1e-12)


def test_bad_input_is_named():
    circuit, run = tangled(), EstimatorGradient().run
    imaginary = EstimatorGradient(derivative_type="imag", noise_model={"errors": []})
    for call, message in [
        (lambda: run([circuit] * 2, ["ZZZ"], [POINT] * 2), "`observables` needs an entry for each of the 2"),
        (lambda: run([circuit], ["ZZZ"], [POINT[:2]]), "has 3 parameters, but"),
        (lambda: run([circuit], ["ZZ"], [POINT]), "has 2 qubits, but its circuit has 3"),
        (lambda: run([circuit], [Pauli("iZZZ")], [POINT]), "not Hermitian"),
        (lambda: run([circuit], [None], [POINT]), "cannot read observable 0"),
        (lambda: run([circuit], ["ZZZ"], [POINT], [[Parameter("other")]]), "other.* is not a parameter"),
        (lambda: run([circuit], ["ZZZ"], [POINT], [[{}]]), "is not a parameter"),
        (lambda: run([QuantumCircuit(1)], ["Z"], [[]]), "has no parameters"),
        (lambda: imaginary.run([circuit], ["ZZZ"], [POINT]), "takes no noise model"),
        (lambda: EstimatorGradient(StatevectorEstimator()), "takes a qcc.qiskit.Estimator"),
        (lambda: EstimatorGradient(derivative_type="both"), "`derivative_type` is"),
        (lambda: SamplerGradient(Sampler(), device="cpu"), "give `device` to the Sampler"),
    ]:
        with pytest.raises(qcc.InputError, match=message):
            call()
    with pytest.raises(qcc.OutOfMemoryError, match=f"derivatives of {2**70} outcomes"):
        SamplerGradient().run([real_amplitudes(70, reps=0)], [np.ones(70)])
