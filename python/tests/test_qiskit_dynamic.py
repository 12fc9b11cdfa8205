"""Qiskit circuits that measure in mid-circuit, hold Aer's save instructions, or are very wide."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.classical import expr, types
from qiskit.circuit.library import RVGate
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, amplitude_damping_error

import qcc
from qcc.qiskit import Estimator, Sampler
from qcc.torch import QuantumLayer

W = ParameterVector("w", 4)
OBSERVABLES = [SparsePauliOp("IIZ"), SparsePauliOp(["IIX", "IIY"], [1, 0.5])]


def started(qubits, clbits):
    circuit = QuantumCircuit(qubits, clbits)
    circuit.ry(W[0], 1)
    circuit.rx(W[1], 2)
    circuit.crx(0.8, 1, 0)
    circuit.ryy(0.5, 0, 2)
    return circuit


def branching():
    circuit, deferred = started(3, 1), started(3, 0)
    circuit.measure(1, 0)
    with circuit.if_test((0, 1)) as otherwise:
        circuit.ry(W[2], 0)
    with otherwise:
        circuit.rx(W[3], 0)
    deferred.cry(W[2], 1, 0)
    deferred.crx(W[3], 1, 0, ctrl_state=0)
    return circuit, deferred


def switching():
    circuit, deferred = started(3, 2), started(3, 0)
    circuit.measure([1, 2], [0, 1])
    with circuit.switch(circuit.cregs[0]) as case:
        with case(1, 3):
            circuit.ry(W[2], 0)
        with case(case.DEFAULT):
            circuit.rx(W[3], 0)
    deferred.cry(W[2], 1, 0)
    deferred.crx(W[3], 1, 0, ctrl_state=0)
    return circuit, deferred


def resetting():
    circuit, deferred = started(3, 0), started(6, 0)
    with circuit.for_loop(range(3)):
        circuit.reset(1)
        circuit.ry(W[2], 1)
        circuit.rxx(W[3], 0, 1)
    for fresh in range(3, 6):
        deferred.ry(W[2], fresh)
        deferred.rxx(W[3], 0, fresh)
    return circuit, deferred


def repeating():
    circuit, deferred = started(3, 1), started(5, 0)
    tries = circuit.add_var("tries", expr.lift(0, types.Uint(2)))
    circuit.measure(1, 0)
    with circuit.while_loop(expr.logic_and(circuit.clbits[0], expr.less(tries, 2))):
        circuit.reset(1)
        circuit.ry(W[2], 1)
        circuit.rx(W[3], 0)
        circuit.measure(1, 0)
        circuit.store(tries, expr.add(tries, 1))
    for last, fresh in ((1, 3), (3, 4)):
        deferred.cry(W[2], last, fresh)
        deferred.crx(W[3], last, 0)
    return circuit, deferred


@pytest.mark.parametrize("make", [branching, switching, resetting, repeating])
def test_values_and_gradients_match_deferred_measurements(make, target):
    def expected(w):
        state = Statevector(deferred.assign_parameters(w))
        return np.real([state.expectation_value(each, [0, 1, 2]) for each in OBSERVABLES])

    circuit, deferred = make()
    w = np.array([1.3, 0.9, 1.7, 0.6])
    slopes = np.transpose([(expected(w + step) - expected(w - step)) / 2e-5 for step in 1e-5 * np.eye(4)])
    assert np.abs(slopes[:, [0, 2, 3]]).max(axis=0).min() > 0.01

    [result] = Estimator(device="cpu").run([(circuit, OBSERVABLES, w)]).result()
    assert_allclose(result.data.evs, expected(w), atol=1e-10)
    program = qcc.compile(circuit, expect=OBSERVABLES, **target)
    assert_allclose(program.jacobian({W: w})["w"], slopes, atol=1e-4)
    layer = QuantumLayer(circuit, params=[W], expect=OBSERVABLES, init={"w": w}, **target)
    (layer() @ torch.tensor([1.0, -2.0])).backward()
    assert_allclose(layer.w.grad, [1, -2] @ slopes, atol=1e-4)


def test_a_noisy_dynamic_circuit_is_exact():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.2), "x")
    circuit = QuantumCircuit(2, 1)
    circuit.h(0)
    circuit.measure(0, 0)
    with circuit.if_test((0, 1)):
        circuit.x(1)
    [result] = Estimator(noise_model=model).run([(circuit, ["ZI", "ZZ"])]).result()
    assert_allclose([result.data.evs, result.data.stds], [[0.2, 0.8], [0, 0]], atol=1e-10)


def saving(angle, needs_numbers=False):
    circuit = QuantumCircuit(3, 1)
    circuit.rx(angle, 0)
    circuit.cry(1.1, 0, 2)
    circuit.save_expectation_value(SparsePauliOp(["ZY", "XI"], [1, -0.5]), [0, 2], label="mean")
    circuit.save_probabilities_dict([1, 2, 0], label="dict")
    circuit.append(RVGate(angle if needs_numbers else 0.2, 0.4, 0.1), [1])
    circuit.save_expectation_value_variance(SparsePauliOp(["ZX", "IZ"], [2, 1]), [2, 1], label="spread")
    circuit.rzx(0.7, 1, 2)
    circuit.save_probabilities([2, 0], label="two words")
    circuit.save_amplitudes_squared([1, 4, 5], label="squares")
    circuit.h(0)
    return circuit


def saved_by_aer(circuit, **options):
    found = AerSimulator(**options).run(circuit.decompose(["rv", "cry"]), shots=1).result().data()
    return {label: value for label, value in found.items() if label != "counts"}


def assert_same_saves(found, expected, at=()):
    assert found.keys() == expected.keys()
    for label, value in expected.items():
        if isinstance(value, dict):
            assert {key: each[at] for key, each in found[label].items()} == pytest.approx(value, abs=1e-9)
        else:
            assert_allclose(found[label][at], value, atol=1e-9, strict=True)


@pytest.mark.parametrize("needs_numbers", [False, True])
def test_the_primitives_give_what_aer_saves(needs_numbers):
    circuit, angles = saving(Parameter("a"), needs_numbers), np.array([[[0.4]], [[1.9]]])
    [estimated] = Estimator(device="cpu").run([(circuit, ["IIX", "ZZI"], angles)]).result()
    measured = circuit.copy()
    measured.measure(0, 0)
    [sampled] = Sampler(device="cpu").run([(measured, angles)]).result()
    for row, angle in enumerate(angles.flat):
        bound = saving(angle, needs_numbers)
        for result in (estimated, sampled):
            assert_same_saves(result.metadata["snapshots"], saved_by_aer(bound), (row, 0))
        bound.data = [item for item in bound.data if not item.name.startswith("save_")]
        evs = [Statevector(bound).expectation_value(SparsePauliOp(each)).real for each in ("IIX", "ZZI")]
        assert_allclose(estimated.data.evs[row], evs, atol=1e-9)


def test_saves_feel_a_noise_model():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.2), "rx")
    [result] = Estimator(noise_model=model, device="cpu").run([(saving(0.8), "ZZZ")]).result()
    expected = saved_by_aer(saving(0.8), method="density_matrix", noise_model=model)
    assert_same_saves(result.metadata["snapshots"], expected)


def test_saves_are_trainable_outputs_before_the_others():
    circuit, t = QuantumCircuit(1), Parameter("t")
    with circuit.for_loop(range(3)):
        circuit.rx(t, 0)
        circuit.save_expectation_value(SparsePauliOp("Z"), [0])
    layer = QuantumLayer(circuit, params=[t], expect="Y0", init={"t": 0.3})
    assert_allclose(layer().detach(), [*np.cos([0.3, 0.6, 0.9]), -np.sin(0.9)], atol=1e-4)
    layer()[1].backward()
    assert_allclose(layer.t.grad, -2 * np.sin(0.6), atol=1e-4)
    with pytest.raises(qcc.CircuitError, match="two save instructions have the label 'expectation_value'"):
        Estimator().run([(circuit, "Z", [0.3])])


def save_in_a_branch(circuit):
    with circuit.if_test((0, 0)):
        circuit.save_probabilities()


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda circuit: circuit.save_statevector(), r"save_statevector.*`state\(\)`"),
        (lambda circuit: circuit.save_probabilities(pershot=True), "pershot"),
        (save_in_a_branch, "depend on a measurement"),
    ],
)
def test_what_no_snapshot_gives_is_left_out_with_a_warning(save, cause):
    circuit = QuantumCircuit(1, 1)
    circuit.rx(0.3, 0)
    save(circuit)
    with pytest.warns(UserWarning, match=cause):
        [result] = Estimator().run([(circuit, "Z")]).result()
    assert result.data.evs == pytest.approx(np.cos(0.3))
    assert "snapshots" not in result.metadata


def chain(angles):
    """Qubit q holds the parity of q + 1 independent bits, so its Z is a product of cosines."""
    circuit = QuantumCircuit(len(angles))
    for qubit, angle in enumerate(angles):
        circuit.ry(angle, qubit)
    circuit.cx(range(len(angles) - 1), range(1, len(angles)))
    return circuit


def test_the_sampler_takes_hundreds_of_qubits(target):
    angles = np.random.default_rng(0).uniform(0, 3, 300)
    [result] = Sampler(seed=1, **target).run([chain(angles).measure_all(inplace=False)], shots=2000).result()
    bits = result.data.meas.to_bool_array(order="little")
    own = np.diff(bits, axis=-1, prepend=False)
    assert_allclose(own.mean(axis=0), np.sin(angles / 2) ** 2, atol=5 * 0.5 / 2000**0.5)


def test_the_estimator_and_gradients_take_hundreds_of_qubits():
    w, angles = ParameterVector("w", 300), np.random.default_rng(0).uniform(0, 0.15, (2, 300))
    observables = [SparsePauliOp.from_sparse_list([("Z", [qubit], 1)], 300) for qubit in (0, 150, 299)]
    circuit = chain(w)
    circuit.ry(0.5, range(300))
    circuit.ry(-0.5, range(300))
    [result] = Estimator().run([(circuit, [[each] for each in observables], angles)]).result()
    products = np.cumprod(np.cos(angles), axis=-1)
    assert_allclose(result.data.evs, products[:, [0, 150, 299]].T, atol=1e-9)
    slopes = qcc.compile(circuit, expect="Z299").jacobian({w: angles})["w"]
    assert_allclose(slopes[:, 0], -np.tan(angles) * products[:, -1:], atol=1e-4)
