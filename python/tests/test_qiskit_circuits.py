"""Qiskit circuits through `qcc.compile`, against Qiskit's `Statevector`."""

import functools
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import ControlledGate, Gate, Parameter, ParameterVector, library
from qiskit.circuit.classical import expr, types
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import (
    SparsePauliOp,
    Statevector,
    random_clifford,
    random_hermitian,
    random_statevector,
    random_unitary,
)
from scipy.sparse.linalg import expm_multiply

import qcc
from qcc.qiskit._circuit import to_circuit

A, B = Parameter("a"), Parameter("b")
STANDARD = {name: op for name, op in library.get_standard_gate_name_mapping().items() if isinstance(op, Gate)}


def check(op, **values):
    circuit = QuantumCircuit(5, global_phase=0.2)
    circuit.prepare_state(random_statevector(32, seed=0))
    circuit.append(op, [3, 0, 4, 1, 2][: op.num_qubits])
    bound = circuit.assign_parameters(values)
    assert_allclose(qcc.compile(circuit, precision="f64").state(values), Statevector(bound).data, atol=1e-9)


@pytest.mark.parametrize("name", STANDARD)
def test_every_standard_gate_with_its_phase(name):
    gate = STANDARD[name].base_class(*[0.7, -1.9, 2.3, 0.4][: len(STANDARD[name].params)])
    check(gate)
    if gate.num_qubits:
        check(gate.inverse(annotated=True).control(1, ctrl_state=0, annotated=True))


def named_like_a_standard_gate():
    circuit = QuantumCircuit(1, name="x", global_phase=0.5)
    circuit.h(0)
    return circuit.to_gate()


@pytest.mark.parametrize(
    "op",
    [
        library.UnitaryGate(random_unitary(8, seed=1)),
        library.UnitaryGate(random_unitary(4, seed=1)).control(2, ctrl_state=1, annotated=False),
        library.MCXGate(4, ctrl_state=5),
        library.MCPhaseGate(0.3, 3),
        library.CUGate(0.1, 0.2, 0.3, 0.4, ctrl_state=0),
        library.CUGate(0.1, 0.2, 0.3, 0.4).control(1, annotated=False),
        library.CXGate(ctrl_state=0),
        library.MCMTGate(library.HGate(), 2, 2),
        library.QFTGate(4),
        library.PermutationGate([2, 0, 1]),
        library.DiagonalGate(np.exp(1j * np.arange(4)).tolist()),
        library.SwapGate().power(0.3, annotated=True),
        library.TGate().power(-3, annotated=True),
        library.PauliGate("XZY"),
        library.GlobalPhaseGate(2.0).power(2),
        library.StatePreparation(random_statevector(4, seed=2)),
        library.PauliEvolutionGate(SparsePauliOp(["XXI", "ZZI", "III"], [1, -0.5, 2]), 0.4),
        library.PauliEvolutionGate(SparsePauliOp(["XI", "ZY"], [1, 0.7]), 0.4),
        named_like_a_standard_gate(),
    ],
    ids=lambda op: op.name,
)
def test_library_gates(op):
    check(op)


def test_a_wide_evolution_is_exact():
    terms = [("ZZ", [q, q + 1], 1) for q in range(10)] + [("X", [q], 0.7) for q in range(11)]
    operator, circuit = SparsePauliOp.from_sparse_list(terms, 11), QuantumCircuit(11)
    circuit.append(library.PauliEvolutionGate(operator, A), range(11))
    expected = expm_multiply(-0.9j * operator.to_matrix(sparse=True), Statevector.from_int(0, 2**11).data)
    assert_allclose(qcc.compile(circuit, precision="f64").state({"a": 0.9}), expected, atol=1e-12)


def test_a_clifford_up_to_its_phase():
    circuit = QuantumCircuit(3)
    circuit.append(random_clifford(3, seed=0), [2, 0, 1])
    assert Statevector(qcc.compile(circuit, precision="f64").state()).equiv(Statevector(circuit))


@pytest.mark.parametrize(
    "angle",
    [
        2 * A - B / 3,
        (1 - A) * (2 / B),
        A**2 + 2**B - A**B,
        (A * B).sin() + A.cos() * B.tan() - (A / 2).arcsin() + A.arccos() - B.arctan(),
        (A.exp() + B).log() * (A - B).abs(),
        (A - B).sign() * A.conjugate(),
        -(A + B).subs({A: A * B}),
        (A * B + B).gradient(B) * B,
    ],
    ids=str,
)
def test_parameter_expressions(angle):
    check(library.RYGate(angle), a=0.3, b=1.1)


def test_parameters_bind_by_name_or_object_and_have_gradients():
    w = ParameterVector("w", 3)
    circuit = QuantumCircuit(2)
    circuit.rx(w[2] * A, 0)
    circuit.ry(w[0], 1)
    program = qcc.compile(circuit, expect=[SparsePauliOp("IZ"), "X1"], precision="f64")
    assert program.inputs == {"a": (), "w": (3,)}
    assert_allclose(program.expect({A: 2, w: [0.1, 0.2, 0.3]}), [np.cos(0.6), np.sin(0.1)])
    gradient = program.vjp({"a": 2, "w": [0.1, 0.2, 0.3]}, [1, 1])["w"]
    assert_allclose(gradient, [np.cos(0.1), 0, -2 * np.sin(0.6)], atol=1e-9)


def test_an_opaque_gate_and_a_complex_observable_are_refused():
    circuit = QuantumCircuit(1)
    with pytest.raises(qcc.InputError, match="not Hermitian"):
        qcc.compile(circuit, expect=SparsePauliOp("Z", 1j))
    circuit.append(Gate("mystery", 1, []), [0])
    with pytest.raises(qcc.CircuitError, match="mystery"):
        qcc.compile(circuit)


def users_rotation(angle):
    circuit = QuantumCircuit(1, global_phase=angle / 3)
    circuit.rx(angle, 0)
    return circuit.to_gate()


@pytest.mark.parametrize("annotated", [False, True])
@pytest.mark.parametrize(
    "make", [users_rotation, library.RYGate, library.RZXGate, lambda angle: library.RGate(angle, 0.4)]
)
def test_a_controlled_gate_follows_assigned_parameters(make, annotated):
    def hadamard_test(angle):
        base = make(angle)
        assert base.definition is not None  # Qiskit now keeps it
        circuit = QuantumCircuit(3)
        circuit.h(0)
        circuit.append(base.control(1, ctrl_state=0, annotated=annotated), range(base.num_qubits + 1))
        return circuit

    expected = Statevector(hadamard_test(1.6)).data
    bound, shifted = (hadamard_test(A).assign_parameters({A: value}) for value in (1.6, 2 * A + 1))
    assert_allclose(qcc.compile(bound, precision="f64").state(), expected, atol=1e-9)
    assert_allclose(qcc.compile(shifted, precision="f64").state({A: 0.3}), expected, atol=1e-9)


def test_a_parameter_that_only_a_definition_knows_is_refused():
    gate = Gate("hidden", 1, [])
    gate.definition = users_rotation(A).definition
    circuit = QuantumCircuit(1)
    circuit.append(gate, [0])
    with pytest.raises(qcc.CircuitError, match="`a`, which is not one of"):
        qcc.compile(circuit)


@pytest.mark.parametrize("name", ["delay", "barrier", "reset", "measure", "break_loop", "box"])
def test_a_users_gate_named_like_an_instruction(name):
    inner, outer, circuit = QuantumCircuit(1, name=name), QuantumCircuit(1), QuantumCircuit(3)
    inner.x(0)
    outer.append(inner.to_gate(), [0])
    for qubit, each in enumerate([inner, outer, inner]):
        circuit.append(each.to_gate(), [qubit])
    circuit.prepare_state([0, 1], 2)
    assert_allclose(qcc.compile(circuit).probabilities(), Statevector(circuit).probabilities(), atol=1e-6)


def test_long_chains_of_classical_operators():
    circuit = QuantumCircuit(2, 400)
    circuit.x(0)
    for clbit in (3, 200, 399):
        circuit.measure(0, clbit)
    parity = functools.reduce(expr.bit_xor, circuit.clbits)
    total = functools.reduce(expr.add, [expr.lift(3, types.Uint(8))] * 200)
    with circuit.if_test(expr.logic_and(parity, expr.equal(total, 600 % 256))):
        circuit.x(1)
    circuit.measure(1, 0)
    assert np.flatnonzero(qcc.compile(circuit).sample_bits(shots=1)).tolist() == [0, 3, 200, 399]


def test_vectors_and_their_elements_as_keys():
    w = ParameterVector("w", 2)
    circuit = QuantumCircuit(1)
    circuit.rx(w[0] + 2 * w[1] + A, 0)
    program = qcc.compile(circuit, expect="Z0", precision="f64")
    assert_allclose(program.expect({w[1]: [0.2, 0.3], A: 0, w[0]: 0.1}), np.cos([[0.5], [0.7]]))
    for wrt in ([w], w):
        [gradient] = program.vjp({w: [0.1, 0.2], A: 0}, [1], wrt=wrt).values()
        assert_allclose(gradient, -np.sin(0.5) * np.array([1, 2]))
    with pytest.raises(qcc.InputError, match=r"`w\[1\]` has no value"):
        program.expect({w[0]: 0.1, A: 0})
    with pytest.raises(qcc.InputError, match="both whole and by element"):
        program.expect({w: [0.1, 0.2], w[0]: 0.1, w[1]: 0.1, A: 0})
    with pytest.raises(qcc.InputError, match="broadcast"):
        program.expect({w[0]: [1, 2], w[1]: [1, 2, 3], A: 0})


def random_expression(rng, depth):
    """A function of two numbers or parameters, whose terms often cancel."""
    if not depth:
        leaf = rng.choice([0, 0, 0, 1, 1, 1, 2, 3, 4, 5])
        return lambda a, b: [a, b, 0 * a - 1, a - a + b, 2, -0.5][leaf]
    left, right = (random_expression(rng, rng.integers(depth)) for _ in range(2))
    combine = rng.choice(
        [
            operator.add,
            operator.sub,
            operator.sub,
            operator.mul,
            lambda x, y: x / (y * y + 1),
            lambda x, y: (x * x + 1) ** y,
            lambda x, y: x - np.sin(y),
        ]
    )
    return lambda a, b: combine(left(a, b), right(a, b))


def test_random_parameter_expressions():
    """Each version of Qiskit has its own ways to spell a reversed operator and a term that cancels."""
    rng = np.random.default_rng(0)
    angles = [
        lambda a, b: a - b * a,
        lambda a, b: 0 * a - 1,
        *(random_expression(rng, 3) for _ in range(200)),
    ]
    circuit = QuantumCircuit(len(angles))
    for qubit, angle in enumerate(angles):
        circuit.ry(angle(A, B), qubit)
    program = qcc.compile(circuit, expect=[f"X{qubit}" for qubit in range(len(angles))], precision="f64")
    assert_allclose(
        program.expect({A: 1.0, B: 0.3}), [np.sin(angle(1.0, 0.3)) for angle in angles], atol=1e-9
    )


def test_a_number_is_not_taken_for_a_parameter_of_that_name():
    zero, one = Parameter("0"), Parameter("1")
    circuit = QuantumCircuit(3)
    for qubit, angle in enumerate([zero - zero, one / one, zero - zero + one]):
        circuit.ry(angle, qubit)
    program = qcc.compile(to_circuit(circuit, flat=True), expect=["X0", "X1", "X2"], precision="f64")
    assert_allclose(program.expect({"parameters": [0.4, 0.7]}), np.sin([0, 1, 0.7]), atol=1e-12)


def block():
    circuit = QuantumCircuit(2, global_phase=0.3)
    circuit.h(0)
    circuit.cx(0, 1)
    circuit.ry(0.4, 1)
    circuit.t(0)
    return circuit.to_gate()


def controlled(gate, count=1, state=None):
    return gate.control(count, ctrl_state=state, annotated=False)


def redefined(gate):
    gate.definition = random_circuit(gate.num_qubits, 3, seed=0)
    return gate


def reversed_once_defined(gate):
    assert gate.definition is not None  # Qiskit reverses only a definition that it has made
    return gate.reverse_ops()


class MatrixFirst(Gate):
    """A gate whose definition lacks the phase of its matrix."""

    def __init__(self):
        super().__init__("matrix_first", 1, [])

    def __array__(self, dtype=None, copy=None):
        return np.array([[0, 1j], [1j, 0]])

    def _define(self):
        self.definition = QuantumCircuit(1).compose(library.XGate())


EDITED = {
    "reversed": lambda: controlled(block()).reverse_ops(),
    "reversed with open controls": lambda: controlled(block(), 2, 1).reverse_ops(),
    "reversed and controlled": lambda: controlled(controlled(block()).reverse_ops()),
    "reversed and controlled twice": lambda: controlled(controlled(controlled(block()).reverse_ops())),
    "reversed standard gate": lambda: controlled(library.HGate(), 2).reverse_ops(),
    "reversed unitary": lambda: controlled(library.UnitaryGate(random_unitary(2, seed=0))).reverse_ops(),
    "reversed, with a matrix": lambda: reversed_once_defined(library.QFTGate(3)),
    "redefined": lambda: redefined(controlled(block())),
    "with a definition of its own": lambda: ControlledGate(
        "own", 2, [], definition=block().definition, base_gate=Gate("b", 1, [])
    ),
    "matrix and definition differ": MatrixFirst,
    "unrolled by a control": lambda: controlled(MatrixFirst()),
    "synthesised by a control": lambda: controlled(
        QuantumCircuit(2).compose(library.PauliEvolutionGate(SparsePauliOp(["XI", "ZY"]), 0.7)).to_gate()
    ),
}


@pytest.mark.parametrize("name", EDITED)
def test_a_gate_that_was_edited_after_it_was_made(name):
    check(EDITED[name]())


def test_a_reversed_preparation_follows_its_definition():
    circuit = QuantumCircuit(2)
    circuit.append(reversed_once_defined(library.StatePreparation(random_statevector(4, seed=0))), [0, 1])
    assert_allclose(qcc.compile(circuit, precision="f64").state(), Statevector(circuit).data, atol=1e-9)


def test_a_controlled_block_runs_as_its_few_gates():
    def gates(gate):
        circuit = QuantumCircuit(gate.num_qubits)
        circuit.append(gate, circuit.qubits)
        return str(to_circuit(circuit)).count("\n")

    assert gates(controlled(block(), 5, 9)) == gates(controlled(controlled(block()), 4)) == gates(block())


def test_a_wide_permutation():
    rng = np.random.default_rng(0)
    pattern, angles = rng.permutation(60), rng.uniform(0, 3, 60)
    circuit = QuantumCircuit(60)
    for qubit, angle in enumerate(angles):
        circuit.ry(angle, qubit)
    circuit.append(library.PermutationGate(pattern), circuit.qubits)
    program = qcc.compile(circuit, expect=[f"Z{qubit}" for qubit in range(60)], precision="f64")
    assert_allclose(program.expect(), np.cos(angles[pattern]), atol=1e-9)


def test_a_weighted_sum():
    circuit = QuantumCircuit(9)
    circuit.x([0, 1, 3])
    circuit.append(library.WeightedSumGate(4, [7, 3, 9, 5]), circuit.qubits)
    assert qcc.compile(circuit).sample(shots=1) == {f"{15:05b}1011": 1}


def test_a_hamiltonian_gate_with_an_unbound_time():
    check(library.HamiltonianGate(random_hermitian(8, seed=0), 2 * A - 1), a=0.9)


def test_a_gate_that_needs_numbers_is_refused_with_advice():
    circuit = QuantumCircuit(1)
    circuit.rv(A, 0.2, 0.3, 0)
    with pytest.raises(qcc.CircuitError, match=r"`rv` with unbound parameters.*Estimator"):
        qcc.compile(circuit)
