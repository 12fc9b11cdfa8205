"""Qiskit Machine Learning and Qiskit Algorithms on qcc, against their own reference classes."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import efficient_su2, real_amplitudes, zz_feature_map
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import CouplingMap
from qiskit_algorithms import VQE
from qiskit_algorithms.gradients import DerivativeType, ParamShiftEstimatorGradient
from qiskit_algorithms.optimizers import SLSQP
from qiskit_algorithms.time_evolvers.variational import ImaginaryMcLachlanPrinciple, RealMcLachlanPrinciple
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.kernels import FidelityQuantumKernel, FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import OptimizerResult
from qiskit_machine_learning.state_fidelities import ComputeUncompute

import qcc
from qcc.qiskit import Estimator, EstimatorGradient, Sampler, SamplerGradient

FEATURES, ANSATZ = zz_feature_map(2, reps=1), real_amplitudes(2, reps=1)
MODEL = {
    "circuit": FEATURES.compose(ANSATZ),
    "input_params": FEATURES.parameters,
    "weight_params": ANSATZ.parameters,
}
X, W = np.array([[0.1, 0.7], [0.9, 0.4], [0.5, 0.2]]), np.array([0.3, -0.5, 0.8, 1.2])
HAMILTONIAN = SparsePauliOp(["ZZ", "XI", "IY"], [1, 0.6, 0.9])


def estimator_qnns(**options):
    options |= MODEL | {"default_precision": 0.0, "observables": [SparsePauliOp("ZI"), HAMILTONIAN]}
    return EstimatorQNN(estimator=Estimator(), gradient=EstimatorGradient(), **options), EstimatorQNN(
        **options
    )


@pytest.mark.parametrize("input_gradients", [False, True])
def test_an_estimator_qnn(input_gradients):
    ours, theirs = estimator_qnns(input_gradients=input_gradients)
    assert_allclose(ours.forward(X, W), theirs.forward(X, W), atol=1e-12)
    for found, expected in zip(ours.backward(X, W), theirs.backward(X, W), strict=True):
        assert found is expected is None or np.allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.filterwarnings("error:this gradient has no noise")
@pytest.mark.parametrize(
    ("network", "name", "primitive", "gradient"),
    [
        (EstimatorQNN, "estimator", Estimator, EstimatorGradient),
        (SamplerQNN, "sampler", Sampler, SamplerGradient),
    ],
)
def test_a_gradient_warns_if_it_lacks_the_noise_of_its_network(network, name, primitive, gradient):
    noisy = primitive(noise_model={"errors": []})
    model = network(**MODEL, **{name: noisy}, gradient=copy.deepcopy(gradient()))
    model.forward(X, W)
    with pytest.warns(UserWarning, match="this gradient has no noise"):
        model.backward(X, W)
    for model.gradient in (gradient(noisy), copy.deepcopy(gradient(noise_model=None))):
        model.backward(X, W)
    noisy.options.backend_options["noise_model"], model.gradient = None, gradient()
    model.forward(X, W)
    model.backward(X, W)


def test_a_torch_connector():
    results = []
    for network in estimator_qnns(input_gradients=True):
        layer, x = TorchConnector(network, W), torch.tensor(X, dtype=torch.float32, requires_grad=True)
        layer = copy.deepcopy(layer)
        outputs = layer(x)
        outputs.square().sum().backward()
        results.append([outputs, x.grad, layer.weight.grad])
    torch.testing.assert_close(*results)


def test_a_sampler_qnn_plain_interpreted_and_transpiled():
    reference = SamplerQNN(**MODEL, input_gradients=True)
    outputs, gradients = reference.forward(X, W), reference.backward(X, W)
    wide = transpile(MODEL["circuit"], coupling_map=CouplingMap.from_line(40), initial_layout=[37, 35])
    for options, matrix in [
        ({}, np.eye(4)),
        ({"circuit": wide}, np.eye(4)),
        ({"interpret": lambda outcome: outcome.bit_count() % 2, "output_shape": 2}, np.eye(2)[[0, 1, 1, 0]]),
        (
            {"interpret": lambda outcome: (outcome & 1, outcome >> 1), "output_shape": (2, 2)},
            np.eye(4)[[0, 2, 1, 3]],
        ),
    ]:
        sampler = Sampler(seed=1, default_shots=2500)
        network = SamplerQNN(
            **MODEL | options, sampler=sampler, gradient=SamplerGradient(), input_gradients=True
        )
        assert_allclose(network.forward(X, W).reshape(3, -1), outputs @ matrix, atol=0.05)
        for found, expected in zip(network.backward(X, W), gradients, strict=True):
            assert_allclose(found.reshape(3, matrix.shape[1], -1), matrix.T @ expected, atol=1e-12)


def test_a_vqc_takes_the_steps_of_the_reference_and_is_saved(tmp_path):
    def descend(fun, x0, jac, bounds=None):
        result = OptimizerResult()
        result.x = x0 - 0.1 * jac(x0)
        result.x = result.x - 0.1 * jac(result.x)
        return result

    def classifier(**options):
        return VQC(feature_map=FEATURES, ansatz=ANSATZ, optimizer=descend, initial_point=W, **options)

    labels = np.array([0, 1, 0])
    ours, theirs = classifier(sampler=Sampler(seed=1, default_shots=20_000)), classifier()
    ours.neural_network.gradient = SamplerGradient()
    assert_allclose(ours.fit(X, labels).weights, theirs.fit(X, labels).weights, atol=0.01)
    ours.to_dill(tmp_path / "model")
    loaded = VQC.from_dill(tmp_path / "model")
    assert (loaded.predict(X) == theirs.predict(X)).all()
    assert_allclose(loaded.fit(X, labels).weights, ours.weights, atol=1e-12)


def test_a_kernel():
    fidelity = ComputeUncompute(Sampler(seed=1, default_shots=2500))
    found = FidelityQuantumKernel(feature_map=FEATURES, fidelity=fidelity, enforce_psd=False).evaluate(X)
    assert_allclose(found, FidelityStatevectorKernel(feature_map=FEATURES).evaluate(X), atol=0.05)
    assert fidelity.options.default_shots == 2500


def test_vqe_follows_the_reference():
    def solved(estimator, gradient):
        ansatz, start = efficient_su2(2, reps=1), np.linspace(0.1, 1.5, 8)
        solver = VQE(estimator, ansatz, SLSQP(maxiter=4), gradient=gradient, initial_point=start)
        result = solver.compute_minimum_eigenvalue(HAMILTONIAN, aux_operators=[SparsePauliOp("XX")])
        return [result.eigenvalue, result.aux_operators_evaluated[0][0], *result.optimal_point]

    reference = StatevectorEstimator()
    found = solved(*pickle.loads(pickle.dumps((Estimator(), EstimatorGradient()))))
    assert_allclose(found, solved(reference, ParamShiftEstimatorGradient(reference)), atol=1e-9)


@pytest.mark.filterwarnings("error:A gradient instance")
@pytest.mark.parametrize(
    ("principle", "kind"),
    [(ImaginaryMcLachlanPrinciple, DerivativeType.REAL), (RealMcLachlanPrinciple, DerivativeType.IMAG)],
)
def test_the_variational_principles(principle, kind):
    arguments = HAMILTONIAN, efficient_su2(2, reps=1), np.linspace(0.1, 1.5, 8)
    found = principle(gradient=EstimatorGradient(derivative_type=kind)).evolution_gradient(*arguments)
    assert_allclose(found, principle().evolution_gradient(*arguments), atol=1e-12)


def test_a_raw_feature_vector_is_batched_and_has_gradients():
    [result] = Estimator().run([(raw_feature_vector(4), "IZ", [[1, 2, 3, 4], [1, 0, 0, 0]])]).result()
    assert_allclose(result.data.evs, [-1 / 3, 1])
    program = qcc.compile(raw_feature_vector(2), expect="Z0", precision="f64")
    assert_allclose(program.vjp({"x": [3, 4]}, [1])["x"], np.array([192, -144]) / 625)


def test_a_raw_feature_vector_resets_a_qubit_that_was_used():
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.cx(0, 1)
    circuit.compose(raw_feature_vector(2), [1], inplace=True)
    [result] = Estimator().run([(circuit, [["ZI"], ["IZ"]], [[3, 4], [0, 1]])]).result()
    assert_allclose(result.data.evs, [[-7 / 25, -1], [0, 0]], atol=1e-12)
