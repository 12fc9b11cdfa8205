"""Qiskit circuits through `qcc.compile`, against Qiskit's `Statevector`."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter, ParameterVector, library
from qiskit.circuit.classical import expr, types
from qiskit.quantum_info import (
    SparsePauliOp,
    Statevector,
    random_clifford,
    random_statevector,
    random_unitary,
)

import qcc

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
        library.StatePreparation(random_statevector(4, seed=2)),
        library.PauliEvolutionGate(SparsePauliOp(["XXI", "ZZI", "III"], [1, -0.5, 2]), 0.4),
        library.PauliEvolutionGate(SparsePauliOp(["XI", "ZY"], [1, 0.7]), 0.4),
        named_like_a_standard_gate(),
    ],
    ids=lambda op: op.name,
)
def test_library_gates(op):
    check(op)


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
