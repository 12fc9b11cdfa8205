"""The Estimator and the Sampler, against Qiskit's reference primitives."""

import pickle

import numpy as np
import pytest
from models import assert_alike
from numpy.testing import assert_allclose, assert_array_equal
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Gate, Parameter
from qiskit.circuit.classical import expr, types
from qiskit.circuit.controlflow.for_loop import ForLoopContext
from qiskit.circuit.library import efficient_su2, real_amplitudes
from qiskit.circuit.random import random_circuit
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparseObservable, SparsePauliOp, random_pauli_list
from scipy.optimize import minimize

from qcc.qiskit import Estimator, Sampler


def parametrised(seed):
    circuit = efficient_su2(4, reps=1).compose(random_circuit(4, 4, max_operands=3, seed=seed))
    circuit.rzz(Parameter("a") * circuit.parameters[3] + 1, 0, 2)
    return circuit


def random_observables(rng, shape):
    observables = np.empty(shape, dtype=object)
    for index in np.ndindex(shape):
        observables[index] = SparsePauliOp(random_pauli_list(4, 3, seed=rng, phase=False), rng.normal(size=3))
    return observables.tolist()


SHAPES = [((), ()), ((3,), ()), ((), (3,)), ((3,), (3,)), ((2, 1), (3,)), ((1, 2), (2, 3, 1)), ((1,), (1, 1))]


@pytest.mark.parametrize(("seed", "shapes"), list(enumerate(SHAPES)), ids=str)
def test_the_estimator_broadcasts_as_qiskit_does(seed, shapes):
    rng, circuit = np.random.default_rng(seed), parametrised(seed)
    observables = random_observables(rng, shapes[0])
    pubs = [
        (circuit, observables, rng.normal(size=(*shapes[1], circuit.num_parameters))),
        (random_circuit(4, 5, seed=seed), observables),
    ]
    expected = StatevectorEstimator().run(pubs).result()
    for precision, tolerance in (("f32", 1e-4), ("f64", 1e-9)):
        found = Estimator(precision=precision).run(pubs).result()
        assert found.metadata == expected.metadata
        for ours, theirs in zip(found, expected, strict=True):
            assert (ours.metadata, ours.data.shape) == (theirs.metadata, theirs.data.shape)
            assert_alike(ours.data.evs, theirs.data.evs, atol=tolerance)
            assert_array_equal(ours.data.stds, theirs.data.stds, strict=True)


def test_projectors_and_values_by_name(target):
    circuit = parametrised(0)
    values = {parameter: [0.1 * place, 1.0] for place, parameter in enumerate(reversed(circuit.parameters))}
    observable = SparseObservable.from_list([("+0rZ", 1.0), ("1-Il", -2.0)])
    expected = StatevectorEstimator().run(
        [(circuit, SparsePauliOp.from_sparse_observable(observable), values)]
    )
    estimator = Estimator(**target)
    found = estimator.run([(circuit, observable, values)])
    assert_alike(found.result()[0].data.evs, expected.result()[0].data.evs, atol=1e-4)
    assert estimator.devices[0].id == target["device"]


def test_a_precision_adds_the_noise_that_qiskit_adds():
    pubs = [(random_circuit(2, 3, seed=0), ["ZZ", "XI"]), (random_circuit(2, 3, seed=1), "ZZ", None, 0.5)]
    found, expected = (
        kind(seed=3).run(pubs, precision=0.1).result() for kind in (Estimator, StatevectorEstimator)
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.metadata == theirs.metadata
        assert_allclose(ours.data.evs, theirs.data.evs, atol=1e-4)


def test_a_job_is_finished():
    job = Estimator().run([(QuantumCircuit(1), "Z")])
    assert (job.done(), job.running(), job.cancelled(), job.in_final_state()) == (True, False, False, True)
    assert job.status().name == "DONE"
    assert job.job_id()


@pytest.mark.parametrize(("seed", "shape"), list(enumerate([(), (2,), (2, 1)])), ids=str)
def test_the_sampler_fills_registers_as_qiskit_does(seed, shape):
    circuit = parametrised(seed)
    low, wide, unused = (
        ClassicalRegister(2, "low"),
        ClassicalRegister(11, "wide"),
        ClassicalRegister(1, "unused"),
    )
    circuit.add_register(low, wide, unused)
    circuit.measure([3, 0, 1, 2], [low[0], low[1], wide[9], wide[2]])
    pub = (circuit, np.random.default_rng(seed).normal(size=(*shape, circuit.num_parameters)), 4000)
    [ours], [theirs] = (kind(seed=1).run([pub], shots=5).result() for kind in (Sampler, StatevectorSampler))
    assert (ours.metadata, ours.data.shape, list(ours.data)) == (
        theirs.metadata,
        theirs.data.shape,
        list(theirs.data),
    )
    for name, bits in theirs.data.items():
        own = ours.data[name]
        assert (own.num_bits, own.array.shape, own.array.dtype) == (
            bits.num_bits,
            bits.array.shape,
            bits.array.dtype,
        )
    for index in np.ndindex(shape):
        found, expected = (result.join_data().get_counts(index) for result in (ours, theirs))
        assert max(abs(found.get(key, 0) - expected.get(key, 0)) for key in found | expected) < 180


def test_seeds_repeat_and_pubs_differ():
    circuit = QuantumCircuit(4)
    circuit.h(range(4))
    circuit.measure_all()

    def shots(seed):
        return [result.data.meas for result in Sampler(seed=seed, device="cpu").run([circuit] * 2).result()]

    first, second = shots(1)
    assert first.num_shots == 1024
    assert first != second
    assert shots(1) == [first, second] != shots(2)


def outcomes(circuit):
    # Before version 2.4, Qiskit wants a value for the parameter of a loop.
    pub = (circuit, [0.0] * circuit.num_parameters)
    return set(Sampler(seed=0).run([pub], shots=300).result()[0].join_data().get_int_counts())


def test_registers_that_nothing_measures():
    circuit = QuantumCircuit(2, 1)
    circuit.x([0, 1])
    assert outcomes(circuit) == {0}
    with pytest.warns(UserWarning, match="no classical registers"):
        assert not list(Sampler().run([QuantumCircuit(1)]).result()[0].data)


def test_if_else_and_reset():
    circuit = QuantumCircuit(3, 3)
    circuit.h(0)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)) as otherwise:
        circuit.x(1)
    with otherwise:
        circuit.x(2)
    circuit.reset(0)
    circuit.cx(0, 1)
    circuit.measure([1, 2], [1, 2])
    assert outcomes(circuit) == {0b011, 0b100}
    [result] = Estimator().run([(circuit, ["ZZI", "IZI", "IIZ"])]).result()
    assert_allclose(result.data.evs, [-1, 0, 1], atol=1e-4)


def test_switch_on_an_expression():
    qubits, choice, out = QuantumRegister(4), ClassicalRegister(2, "choice"), ClassicalRegister(2, "out")
    circuit = QuantumCircuit(qubits, choice, out)
    circuit.h([0, 1])
    circuit.measure([0, 1], choice)
    with circuit.switch(expr.bit_xor(choice, 1)) as case:
        with case(0, 3):
            circuit.x(2)
        with case(1):
            circuit.x(3)
        with case(case.DEFAULT):
            circuit.x([2, 3])
    circuit.measure([2, 3], out)
    assert outcomes(circuit) == {0b10_00, 0b01_01, 0b01_10, 0b11_11}


def test_a_while_loop_repeats_until_success():
    circuit = QuantumCircuit(1, 1)
    with circuit.while_loop((0, 0)):
        circuit.h(0)
        circuit.measure(0, 0)
    assert outcomes(circuit) == {1}


def test_a_for_loop_with_variables_break_and_continue():
    circuit = QuantumCircuit(
        QuantumRegister(2), out := ClassicalRegister(3, "out"), flag := ClassicalRegister(1)
    )
    count = circuit.add_var("count", expr.lift(0, types.Uint(3)))
    with circuit.for_loop(range(1, 7)) as step:
        circuit.rx(np.pi * step, 0)
        circuit.measure(0, flag)
        with circuit.if_test(expr.logic_not(flag[0])):
            circuit.continue_loop()
        circuit.store(count, expr.add(count, 1))
        with circuit.if_test(expr.equal(count, 3)):
            circuit.break_loop()
    circuit.store(out, count)
    # The flag is 1, 1, 0, 0, 1: the loop breaks in its fifth step.
    assert outcomes(circuit) == {0b1_011}


def test_initialize_in_mid_circuit_resets_first():
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.cx(0, 1)
    circuit.initialize([0, 1], 0)
    circuit.measure_all()
    assert outcomes(circuit) == {0b01, 0b11}


@pytest.mark.skipif(
    not hasattr(ForLoopContext, "_generated_loop_vars"), reason="this Qiskit has no such loop"
)
def test_a_for_loop_over_a_variable():
    circuit = QuantumCircuit(QuantumRegister(1), out := ClassicalRegister(4), total := ClassicalRegister(4))
    with circuit.for_loop([0, 1, 3, 2], expr.Var.new("i", types.Uint(4))) as index:
        circuit.store(total, expr.add(total, index))
        with circuit.if_test(expr.not_equal(index, 1)):
            circuit.x(0)
        circuit.measure(0, out[2])
        circuit.store(expr.index(out, index), out[2])
        with circuit.if_test(expr.equal(index, 3)):
            circuit.break_loop()
    assert outcomes(circuit) == {4 << 4 | 0b0011}


def test_a_store_at_a_measured_index():
    circuit = QuantumCircuit(QuantumRegister(2), index := ClassicalRegister(2), out := ClassicalRegister(4))
    circuit.store(out, 0b0101)
    circuit.h([0, 1])
    circuit.measure([0, 1], index)
    circuit.store(expr.index(out, index), index[0])
    assert outcomes(circuit) == {0b0100_00, 0b0111_01, 0b0001_10, 0b1101_11}


def test_a_loop_binds_its_parameter_in_a_gate_that_needs_numbers():
    circuit = QuantumCircuit(1)
    with circuit.for_loop(range(3)) as step:
        circuit.rv(0, step / 4, 0, 0)
    [result] = Estimator().run([(circuit, "X", [0.0] * circuit.num_parameters)]).result()
    assert_allclose(result.data.evs, np.sin(0.75))


class Binary(Gate):
    """Writes a number in binary, so it has a definition only once the number is known."""

    def __init__(self, number):
        super().__init__("binary", 3, [number])

    def _define(self):
        circuit = QuantumCircuit(3)
        for qubit in range(3):
            circuit.rx(np.pi * (int(self.params[0]) >> qubit & 1), qubit)
        self.definition = circuit


def test_a_gate_that_needs_numbers_runs_for_each_set():
    circuit, numbers = QuantumCircuit(4), np.array([[5, 2, 7], [0, 5, 4]])
    circuit.append(Binary(Parameter("n")), range(3))
    [result] = Estimator().run([(circuit, [[["IIIZ"]], [["IZII"]]], numbers[..., None])]).result()
    assert_allclose(result.data.evs, [1 - 2 * (numbers >> qubit & 1) for qubit in (0, 2)])
    circuit.h(3)
    circuit.measure_all()
    shots = Sampler(seed=0).run([(circuit, numbers[..., None])], shots=64).result()[0].data.meas.array[..., 0]
    assert (shots & 7 == numbers[..., None]).all()
    assert (shots[0, 0] != shots[1, 1]).any()


@pytest.mark.parametrize("method", ["SLSQP", "L-BFGS-B"])
def test_finite_differences_find_the_ground_energy_with_no_option_set(method):
    hamiltonian, estimator = SparsePauliOp(["ZZ", "XI", "IX"], [1, 0.6, 0.9]), Estimator()

    def energy(weights):
        return float(estimator.run([(real_amplitudes(2, reps=1), hamiltonian, weights)]).result()[0].data.evs)

    lowest = np.linalg.eigvalsh(hamiltonian.to_matrix())[0]
    assert minimize(energy, [0.3, 0.5, 0.7, 0.2], method=method).fun == pytest.approx(lowest, abs=1e-5)


@pytest.mark.parametrize(
    ("values", "option", "expected"),
    [
        (None, None, "f64"),
        (np.float32([]), None, "f64"),
        ([0.1, 0.2], None, "f64"),
        ([1, 2], None, "f64"),
        (np.float32([[0.1, 0.2]]), None, "f32"),
        ([np.float32(0.1), np.float32(0.2)], None, "f32"),
        ({"a": np.float32(0.1), "b": np.float16(0.2)}, None, "f32"),
        ({"a": np.float32(0.1), "b": 0.2}, None, "f64"),
        (np.float32([0.1, 0.2]), "f64", "f64"),
        ([0.1, 0.2], "f32", "f32"),
    ],
    ids=str,
)
def test_the_precision_follows_the_values_unless_it_is_set(values, option, expected):
    circuit = QuantumCircuit(1)
    if values is not None and len(values):
        circuit.r(Parameter("a"), Parameter("b"), 0)
    circuit.measure_all()
    for kind, pub in ((Estimator, (circuit, "Z", values)), (Sampler, (circuit, values))):
        primitive = pickle.loads(pickle.dumps(kind(precision=option)))
        primitive.run([pub])
        assert primitive._runner.programs.latest.precision == expected
