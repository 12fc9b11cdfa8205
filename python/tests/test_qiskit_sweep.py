"""Qiskit's whole circuit library in every form: as a state, batched, with shots and trained.

A seeded sample runs by default. `QCC_SWEEP=full` runs every case.
"""

import itertools
import os
import random
import zlib

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import (
    AnnotatedOperation,
    ControlModifier,
    InverseModifier,
    Parameter,
    ParameterVector,
    PowerModifier,
)
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import DensityMatrix, Kraus, Operator, SparsePauliOp, Statevector, random_pauli_list
from qiskit_catalogue import NAMES, instance
from scipy.linalg import schur
from scipy.stats import binom

import qcc
from qcc.qiskit import Estimator, Sampler
from qcc.torch import QuantumLayer

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning",
    "ignore::PendingDeprecationWarning",
    "ignore::scipy.sparse.SparseEfficiencyWarning",
)

NOT_UNITARY = {"Initialize", "Measure", "PauliProductMeasurement", "Reset"}
STEP, SHOTS = 1e-5, 2000


def root(matrix):
    """On the principal branch, with -1 on its upper side."""
    triangle, vectors = schur(matrix, output="complex")
    phases = np.angle(np.diag(triangle) * np.exp(-1e-9j)) + 1e-9
    return vectors * np.exp(0.5j * phases) @ vectors.conj().T


def on_zero(matrix):
    return np.kron(matrix, np.diag([1, 0])) + np.kron(np.eye(len(matrix)), np.diag([0, 1]))


# Qiskit builds these forms, and simulates them for the reference.
BUILT = {
    "plain": lambda each: each,
    "controlled": lambda each: each.control(1, ctrl_state=0, annotated=False),
    "inverted": lambda each: each.inverse(),
    "squared": lambda each: each.power(2),
    "controlled and reversed": lambda each: each.control(1, annotated=False).reverse_ops(),
}
# These are left to qcc, and the reference applies the same to a matrix.
ANNOTATED = {
    "annotated control": (ControlModifier(1, 0), on_zero),
    "annotated inverse": (InverseModifier(), np.linalg.inv),
    "annotated power": (PowerModifier(-2), lambda matrix: np.linalg.matrix_power(matrix, -2)),
    "annotated root": (PowerModifier(0.5), root),
}

CASES = [
    (name, form) for name in NAMES for form in (["plain"] if name in NOT_UNITARY else [*BUILT, *ANNOTATED])
]
if os.environ.get("QCC_SWEEP") != "full":
    CASES = random.Random(0).sample(CASES, 30)


def symbols():
    return (Parameter(f"angle{place}") for place in itertools.count()).__next__


def as_circuit(each):
    if isinstance(each, QuantumCircuit):
        return each
    circuit = QuantumCircuit(each.num_qubits, each.num_clbits)
    circuit.append(each, circuit.qubits, circuit.clbits)
    return circuit


def assigned(circuit, values):
    return circuit.assign_parameters({parameter: values[parameter] for parameter in circuit.parameters})


def simulable(circuit):
    """Qiskit cannot simulate a `WeightedSumGate`, so the reference has its matrix."""
    if "WeightedSum" not in circuit.count_ops():
        return circuit
    weights, size = circuit.data[0].params, 2**circuit.num_qubits
    sums = [sum(weight for bit, weight in enumerate(weights) if index >> bit & 1) for index in range(size)]
    return as_circuit(
        UnitaryGate(np.eye(size)[:, (np.arange(size) + (np.array(sums, int) << len(weights))) % size])
    )


def in_form(name, form, rng):
    """The circuit for qcc, and a function from values to the circuit for the reference."""
    if form in ANNOTATED:
        (modifier, apply), each = ANNOTATED[form], instance(name, symbols())
        op = each.to_instruction() if isinstance(each, QuantumCircuit) else each

        def reference(values):
            matrix = Operator(simulable(assigned(as_circuit(each), values))).data
            return as_circuit(UnitaryGate(apply(matrix), check_input=False))

        return as_circuit(AnnotatedOperation(op, modifier)), reference
    for angle in (symbols(), rng.normal):
        each = instance(name, angle)
        try:
            circuit = as_circuit(BUILT[form](each))
            return circuit, lambda values: simulable(assigned(circuit, values))  # noqa: B023
        except Exception as error:
            failure = error
    pytest.skip(f"Qiskit cannot build it: {failure!r}")


def surrounded(inner, places, weights):
    """Between layers that make every amplitude count, on shuffled qubits. The last place stays idle."""
    circuit = QuantumCircuit(len(places), inner.num_clbits)
    for qubit, (theta, phi) in zip(places[:-1], weights, strict=False):
        circuit.r(theta, phi, qubit)
    circuit.compose(inner, places[:-1], inplace=True)
    for qubit in places[:-1]:
        circuit.r(0.7, 0.3, qubit)
    return circuit


def mixed_state(circuit):
    """Qiskit's `DensityMatrix` takes no measurements, so each becomes the channel that forgets its result."""
    circuit = circuit.decompose(["initialize", "pauli_product_measurement"])
    state = DensityMatrix.from_int(0, 2**circuit.num_qubits)
    for item in circuit.data:
        op = Kraus([np.diag([1, 0]), np.diag([0, 1])]) if item.name == "measure" else item.operation
        state = state.evolve(op, [circuit.find_bit(qubit).index for qubit in item.qubits])
    return state


def test_every_name_of_the_library_has_an_instance():
    sizes = {name: instance(name, symbols()).num_qubits for name in NAMES}
    assert len(sizes) > 200
    assert [name for name, qubits in sizes.items() if not qubits] == ["GlobalPhaseGate"]


@pytest.mark.parametrize(("name", "form"), CASES)
def test_an_entry_of_the_library(name, form):
    rng = np.random.default_rng(zlib.crc32(f"{name} {form}".encode()))
    inner, reference = in_form(name, form, rng)
    places = rng.permutation(inner.num_qubits + 1).tolist()
    weights = np.reshape(ParameterVector("weights", 2 * inner.num_qubits), (-1, 2))
    circuit = surrounded(inner, places, weights)
    # The last two sets straddle the point at which the gradient is taken.
    first, point, direction = rng.uniform(-4, 4, (3, circuit.num_parameters))
    sets = np.array([first, point + STEP * direction, point - STEP * direction])
    states = []
    for row in sets:
        values = dict(zip(circuit.parameters, row, strict=True))
        bound = assigned(surrounded(reference(values), places, weights), values)
        states.append(mixed_state(bound) if name in NOT_UNITARY else Statevector(bound))
    observable = SparsePauliOp(random_pauli_list(len(places), 12, seed=rng, phase=False), rng.normal(size=12))
    expected = np.real([state.expectation_value(observable) for state in states])

    if name not in NOT_UNITARY:
        program = qcc.compile(circuit.assign_parameters(first), precision="f64", device="cpu")
        assert_allclose(program.state(), states[0].data, atol=1e-8)

    if form == "plain" and inner.num_qubits and not inner.num_clbits:
        # On qubits that are still 0, preparations and many gates take other paths.
        program = qcc.compile(assigned(inner, values), precision="f64", device="cpu")
        assert_allclose(program.state(), Statevector(reference(values)).data, atol=1e-8)

    [result] = Estimator(device="cpu").run([(circuit, observable, sets)]).result()
    assert_allclose(result.data.evs, expected, atol=1e-8)

    [result] = (
        Sampler(seed=0, device="cpu").run([(circuit.measure_all(inplace=False), first, SHOTS)]).result()
    )
    counts = result.data.meas.get_int_counts()
    least, most = binom.interval(1 - 1e-10, SHOTS, states[0].probabilities().clip(0, 1))
    assert all(least[index] <= counts.get(index, 0) <= most[index] for index in range(len(least)))

    if circuit.num_parameters:
        try:
            layer = QuantumLayer(circuit, params=circuit.parameters, expect=observable, device="cpu").double()
            slope = directional_derivative(layer, circuit.parameters, point, direction)
        except qcc.CircuitError as error:
            if may_refuse_training(name, form, inner):
                pytest.xfail(f"right, except that training is refused: {error}")
            raise
        assert slope == pytest.approx((expected[1] - expected[2]) / (2 * STEP), rel=1e-4, abs=1e-5)


def may_refuse_training(name, form, inner):
    """The list in docs/qiskit.md."""
    needs_numbers = name == "RVGate" or (form == "annotated root" and inner.num_qubits > 1)
    return name in NOT_UNITARY or (needs_numbers and inner.num_parameters)


def directional_derivative(layer, parameters, point, direction):
    def element(parameter, tensor):
        return tensor[parameter.index] if hasattr(parameter, "vector") else tensor

    tensors = [getattr(layer, getattr(parameter, "vector", parameter).name) for parameter in parameters]
    with torch.no_grad():
        for parameter, tensor, value in zip(parameters, tensors, point, strict=True):
            element(parameter, tensor).fill_(value)
    layer().backward()
    return np.dot(
        [element(each, tensor.grad).item() for each, tensor in zip(parameters, tensors, strict=True)],
        direction,
    )
