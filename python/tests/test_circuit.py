"""`qcc.Circuit`, against source text and against matrices."""

import copy
import functools
import math
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from qiskit.quantum_info import SparseObservable, SparsePauliOp
from scipy.linalg import expm
from scipy.sparse import csr_array
from scipy.stats import unitary_group

import qcc
from qcc import _gates, _native
from qcc.torch import QuantumLayer

RNG = np.random.default_rng(0)
VALUES = {"x": RNG.uniform(0.2, 0.8, (5, 4)), "w": RNG.uniform(0.2, 0.8, (2, 4))}
KET = RNG.normal(size=32) + 1j * RNG.normal(size=32)
KET /= np.linalg.norm(KET)


def compiled(source, **options):
    return qcc.compile(source, precision="f64", **options)


def declared():
    circuit = qcc.Circuit(4)
    return circuit, circuit.input("x", 4), circuit.param("w", (2, 4))


def prepared(qubits=5):
    circuit = qcc.Circuit(qubits)
    circuit.prepare(KET, range(5))
    return circuit


def hermitian(qubits):
    matrix = RNG.normal(size=(2**qubits,) * 2) + 1j * RNG.normal(size=(2**qubits,) * 2)
    return matrix + matrix.conj().T


def embedded(matrix, qubits):
    """The matrix on all five qubits."""
    order = [*qubits, *(qubit for qubit in range(5) if qubit not in qubits)]
    index = sum((np.arange(32) >> qubit & 1) << place for place, qubit in enumerate(order))
    return np.kron(np.eye(32 // len(matrix)), matrix)[np.ix_(index, index)]


def model():
    circuit, x, w = declared()
    circuit.rx(2 * x[0], 0)
    circuit.ry(w[1] * x, range(4))
    circuit.cx(0, 1)
    circuit.expect("Z0 Z1")
    circuit.probs([1, 3])
    return circuit


MODEL = """qubits 4; input x[4]; param w[2, 4]
    rx(2 * x[0]) 0; for i in 0..4 { ry(w[1, i] * x[i]) i }; cx 0, 1; expect Z(0) * Z(1); probs 1, 3"""


def test_calls_make_what_text_makes():
    ours, theirs = compiled(model()), compiled(MODEL)
    assert (ours.inputs, ours.params, ours.outputs) == ({"x": (4,)}, {"w": (2, 4)}, 5)
    assert_allclose(ours.expect(VALUES), theirs.expect(VALUES), atol=1e-12)
    assert_allclose(ours.jacobian(VALUES)["w"], theirs.jacobian(VALUES)["w"], atol=1e-12)
    assert_allclose(compiled(str(model())).expect(VALUES), theirs.expect(VALUES), atol=1e-12)


@pytest.mark.parametrize(("name", "angles", "qubits"), _native.Builder.gates())
def test_every_gate_has_a_typed_method(name, angles, qubits):
    numbers, targets = [0.7, -1.9, 2, 0.4][:angles], [3, 0, 4, 1, 2][:qubits]
    start = "qubits 5; for i in 0..5 { u3(1 + i, 2, 3 * i) i }\n"
    circuit = qcc.Circuit(5)
    circuit.u3(np.arange(1, 6), 2, 3 * np.arange(5), range(5))
    getattr(circuit, name)(*numbers, *targets)
    text = name + (f"({str(numbers)[1:-1]})" if angles else "") + " " + str(targets)[1:-1]
    assert_allclose(compiled(circuit).state(), compiled(start + text).state(), atol=1e-12)
    *operands, _ = _gates.GateMethods.__annotations__[name].__args__
    assert [operand == _gates.Angles for operand in operands] == [True] * angles + [False] * qubits


FORMULAS = {
    "arithmetic": lambda x, w: (
        -(1 - x[0]) / (2 + w[0, 1]) + 3 / x[-1] - 2 ** x[1] * x[2] ** 2 + (+x[3]) % 0.3
    ),
    "arrays": lambda x, w: (w @ x + x[::2] * np.array([1, 2])).sum() + (np.arange(2.0) @ w)[3],
    "shapes": lambda x, w: np.sum((w.T @ w.reshape(4, 2).T)[1:, [0, 2]], axis=0)[1] + sum(x) + len(w),
    "lists": lambda x, w: (x[:2] * [w[0, 0], 2]).sum() + np.float32(2) * x[0] + np.square(x[1]),
    "binary": lambda x, w: np.arctan2(x[0], w[0, 0]) + np.minimum(x[1], 0.5) * np.maximum(0.5, w[1, 1]),
    **{
        name: functools.partial(
            lambda name, x, w: getattr(np, name)(x * w[0])[1] + getattr(np, name)(x[0]), name
        )
        for name in "sin cos tan arcsin arccos arctan sinh cosh tanh exp log log2 log10 sqrt abs".split()
    },
    "steps": lambda x, w: np.floor(5 * x[0]) + np.ceil(5 * x[1]) / 3 + np.sign(x[2] - 0.5) / 7,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_expressions_follow_numpy(name):
    circuit, x, w = declared()
    circuit.gphase(FORMULAS[name](x, w))
    expected = [FORMULAS[name](row, VALUES["w"]) for row in VALUES["x"]]
    assert_allclose(compiled(circuit).state(VALUES)[:, 0], np.exp(1j * np.array(expected)), atol=1e-12)


def test_functions_as_methods():
    circuit = qcc.Circuit(1)
    t = circuit.input("t")
    circuit.gphase(t.sin() + (10 * t).wrap() / 2 + t.atan2(2).minimum(0.1) + qcc.Expression.call("ln", t))
    expected = math.sin(0.5) + (5 - 2 * math.pi) / 2 + 0.1 + math.log(0.5)
    assert_allclose(compiled(circuit).state({"t": 0.5})[0], np.exp(1j * expected), atol=1e-12)


def test_an_unused_expression_cannot_spoil_a_gradient():
    circuit = qcc.Circuit(1)
    x = circuit.input("x", 2)
    circuit.rx(x.log()[0], 0)
    gradient = compiled(circuit, expect="Z0").vjp({"x": [2, 0]}, [1])["x"]
    assert_allclose(gradient, [-math.sin(math.log(2)) / 2, 0], atol=1e-12)


def test_a_deep_expression():
    circuit = qcc.Circuit(1)
    circuit.rx(circuit.input("x", 100_000).sum(), 0)
    program = pickle.loads(pickle.dumps(compiled(circuit, expect="Z0")))
    assert_allclose(program.expect({"x": np.full(100_000, 1e-5)}), [math.cos(1)], atol=1e-9)


def test_modifiers():
    circuit, x, w = declared()
    circuit.h(range(4))
    with circuit.control([0, 3], [1, 0]), circuit.inverse():
        circuit.s(1)
        circuit.rxx(x[0], 1, 2)
    with circuit.power(w[0, 0]), circuit.control(2):
        circuit.x(0)
    text = """qubits 4; input x[4]; param w[2, 4]; h 0..4
        ctrl @ negctrl @ inv @ { s 1; rxx(x[0]) 1, 2 } 0, 3; pow(w[0, 0]) @ cx 2, 0"""
    assert_allclose(compiled(circuit).state(VALUES), compiled(text).state(VALUES), atol=1e-12)


def test_a_unitary():
    circuit, matrix = prepared(), unitary_group.rvs(8, random_state=0)
    circuit.unitary(matrix, [3, 0, 4])
    circuit.unitary(torch.tensor(matrix.T, dtype=torch.complex64), [1, 2, 0])
    expected = embedded(matrix.T, [1, 2, 0]) @ embedded(matrix, [3, 0, 4]) @ KET
    assert_allclose(compiled(circuit).state(), expected, atol=1e-6)


def test_amplitudes_from_expressions():
    circuit, x, w = declared()
    circuit.prepare(x, [0, 1], imaginary=w[1])
    circuit.prepare([x[0], 1, w[0, 0].sin()], [2, 3])
    x, w = VALUES["x"][0], VALUES["w"]
    expected = np.kron([x[0], 1, np.sin(w[0, 0]), 0], x + 1j * w[1])
    assert_allclose(
        compiled(circuit).state({"x": x, "w": w}), expected / np.linalg.norm(expected), atol=1e-12
    )


def paulis(labels, weights):
    return SparsePauliOp(labels, weights).to_matrix()


H3 = hermitian(3)
SPARSE = csr_array(np.where(abs(H3) > 2, H3, 0))
OBSERVABLES = {
    "letters": (("XIY", [4, 1, 0]), paulis(["XIIIY"], [1])),
    "commuting": (("0.5 X0 X1 - Z0 Z1 + 2",), paulis(["IIIXX", "IIIZZ", "IIIII"], [0.5, -1, 2])),
    "not commuting": (("0.5 X0 Y4 - Z0 + 2",), paulis(["YIIIX", "IIIIZ", "IIIII"], [0.5, -1, 2])),
    "projectors": (
        ("P1(0) X2 + Y2",),
        embedded(np.kron([[0, 1], [1, 0]], np.diag([0, 1])), [0, 2]) + paulis(["IIYII"], [1]),
    ),
    "other projectors": (
        ("+-rl0", [0, 1, 2, 3, 4]),
        SparsePauliOp.from_sparse_observable(SparseObservable("0lr-+")).to_matrix(),
    ),
    "matrix": ((H3, [4, 0, 2]), embedded(H3, [4, 0, 2])),
    "sparse": ((SPARSE, [1, 3, 2]), embedded(SPARSE.toarray(), [1, 3, 2])),
    "qiskit": ((SparsePauliOp(["XY", "ZI"], [1, 2]), [3, 1]), paulis(["IYIXI", "IIIZI"], [1, 2])),
}


@pytest.mark.parametrize("name", OBSERVABLES)
def test_expectation_and_evolution(name):
    observable, matrix = OBSERVABLES[name]
    circuit = prepared()
    circuit.expect(*observable)
    assert_allclose(compiled(circuit).expect(), [(KET.conj() @ matrix @ KET).real], atol=1e-12)
    circuit.evolve(circuit.param("t"), *observable)
    program, evolved = compiled(circuit, expect="X2"), expm(-0.35j * matrix) @ KET
    assert_allclose(program.state({"t": 0.7}), evolved, atol=1e-12)
    slope = (evolved.conj() @ paulis(["IIXII"], [1]) @ (-1j * matrix) @ evolved).real
    assert_allclose(program.jacobian({"t": 0.7})["t"], [0, slope], atol=1e-11)


def test_commuting_terms_evolve_at_any_width():
    circuit = qcc.Circuit(50)
    circuit.evolve(0.3, " + ".join(f"X{i} X{i + 1}" for i in range(49)))
    assert_allclose(compiled(circuit, expect="Z7").expect(), [math.cos(0.3) ** 2], atol=1e-12)


def dynamic():
    circuit = qcc.Circuit(3)
    c, total, rounds = circuit.register("c", 3), circuit.register("total", 4), circuit.variable(3)
    circuit.x([0, 2])
    circuit.measure(range(3), c)
    with circuit.while_((rounds < 3) & c[0]):
        circuit.assign(rounds, rounds + 1)
        circuit.assign(total, total + c[1:] * 2)
    with circuit.if_(c == 5):
        circuit.reset(0)
        circuit.otherwise()
        circuit.x(1)
    circuit.measure([0, 1], c[:2])
    return circuit


def test_measurement_and_control_flow():
    [bits] = qcc.compile(dynamic()).sample_bits(shots=1)
    assert bits.tolist() == [0, 0, 1, 0, 0, 1, 1]


@pytest.mark.parametrize(
    "formula",
    [
        lambda a: (2 - a) // 2,
        lambda a: (2 - a) % 4 + a % -3,
        lambda a: -a * 3 ^ 1 << a | a >> 1 & 7,
        lambda a: (a > 4) + 2 * (a <= 4) + 4 * (a != 5) + 8 * (np.int64(5) >= a),
        lambda a: (a + 3**10_000) % 101,
        lambda a: ~a + 17 % a + 8 * (-17 // a),
    ],
)
def test_integers_follow_python(formula):
    circuit = qcc.Circuit(1)
    result, a = circuit.register("result", 8), circuit.variable(3)
    circuit.measure(0, result[0])
    circuit.assign(a, 5)
    circuit.assign(result, formula(a))
    program = pickle.loads(pickle.dumps(qcc.compile(circuit)))
    assert program.sample(shots=1) == {f"{formula(5) % 256:08b}": 1}


def test_later_changes_leave_what_was_compiled():
    circuit = model()
    program, layer, x = compiled(circuit), QuantumLayer(circuit), torch.rand(4)
    expected, output = program.expect(VALUES), layer(x)
    circuit.x(1)
    circuit.expect("X0")
    for duplicate in (lambda it: it, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))):
        assert_allclose(duplicate(program).expect(VALUES), expected, atol=1e-12)
        assert torch.equal(duplicate(layer)(x), output)
    assert_allclose(compiled(circuit).expect(VALUES)[:, 0], -expected[:, 0], atol=1e-12)


def test_a_layer_owns_the_params_and_checkpoints(tmp_path):
    layer, reference, x = QuantumLayer(model()), QuantumLayer(MODEL), torch.rand(3, 4)
    torch.save(layer, tmp_path / "layer.pt")
    layer = torch.load(tmp_path / "layer.pt", weights_only=False)
    reference.load_state_dict(layer.state_dict())
    for each in (layer, reference):
        each(x).square().sum().backward()
    assert layer.w.grad.any()
    torch.testing.assert_close(layer.w.grad, reference.w.grad)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_of_a_circuit_goes_its_own_way(duplicate):
    circuit = model()
    other = duplicate(circuit)
    for each in (circuit, other):
        each.crx(each.value("w")[0, 0] + each.input("t"), 1, 3)
    assert str(other) == str(circuit)
    other.h(0)
    assert str(other) != str(circuit)
    with pytest.raises(qcc.CircuitError, match="declared twice"):
        other.param("x")
    with pytest.raises(qcc.CircuitError, match="fresh"):
        other.prepare([1], 0)


@pytest.mark.parametrize(
    "name", ["θ", "a b", "pi", "qubits", "x[0]", "_w_0_", "c", "a`b\n", "", "long" * 200]
)
def test_any_name_is_stored(name):
    circuit = qcc.Circuit(1)
    circuit.input("empty", 0)
    circuit.rx(circuit.input(name), 0)
    circuit.measure(0, circuit.register(name or "c"))
    circuit.expect("Z0")
    program = pickle.loads(pickle.dumps(compiled(circuit)))
    assert program.inputs == {"empty": (0,), name: ()}
    assert_allclose(program.expect({"empty": [], name: 0.3}), [math.cos(0.3)], atol=1e-12)


def test_drawings():
    circuit = model()
    picture = circuit.draw()
    assert "x[0]" in picture
    assert picture == qcc.compile(circuit).draw() == QuantumLayer(circuit).draw() == qcc.compile(MODEL).draw()
    circuit.rz(0.5, [0] * 20)
    assert max(map(len, circuit.draw(width=60).splitlines())) <= 60


def within(block, action):
    with block:
        action()


WRONG = [
    (lambda c, x: qcc.Circuit(-1), qcc.InputError, "whole number"),
    (lambda c, x: qcc.Circuit(10**9), qcc.CircuitError, "too many qubits"),
    (lambda c, x: c.h(4), qcc.CircuitError, "qubit 4 is out of range"),
    (lambda c, x: c.h(-1), qcc.InputError, "not -1"),
    (lambda c, x: c.cx(0, 2**70), qcc.InputError, "whole number"),
    (lambda c, x: c.cx(0, 1.0), qcc.InputError, "not 1.0"),
    (lambda c, x: c.cx(1, 1), qcc.CircuitError, "given twice"),
    (lambda c, x: c.rx(0), qcc.CircuitError, r"rx\(angle, qubit\)"),
    (lambda c, x: c.rx(x, 0), qcc.InputError, r"shape \(4,\)"),
    (lambda c, x: c.rx(x, [0, 1]), qcc.InputError, r"shape \(4,\)"),
    (lambda c, x: c.rx(1j, 0), qcc.InputError, "real"),
    (lambda c, x: c.rx("a", 0), qcc.InputError, "real number"),
    (lambda c, x: c.rx(None, 0), qcc.InputError, "real number"),
    (lambda c, x: c.rx(math.nan, 0), qcc.InputError, "finite"),
    (lambda c, x: c.rx(x[0] / 0, 0), qcc.CircuitError, "division by zero"),
    (lambda c, x: c.rx(torch.ones((), requires_grad=True), 0), qcc.InputError, "lose its gradient"),
    (lambda c, x: c.rx(declared()[1][0], 0), qcc.CircuitError, "another"),
    (lambda c, x: c.gate("swp", [], [0, 1]), qcc.CircuitError, "did you mean `swap`"),
    (lambda c, x: c.param("x"), qcc.CircuitError, "declared twice"),
    (lambda c, x: c.input(3), qcc.InputError, "string"),
    (lambda c, x: c.input("y", (2**40, 2**40)), qcc.CircuitError, "too many elements"),
    (lambda c, x: c.value("y"), qcc.CircuitError, "no input or param `y`"),
    (lambda c, x: x[4], IndexError, "out of bounds"),
    (lambda c, x: x + [1, 2], qcc.InputError, "broadcast"),  # noqa: RUF005
    (lambda c, x: x @ [1, 2], qcc.InputError, "multiply"),
    (lambda c, x: math.sin(x[0]), qcc.InputError, "np.sin"),
    (lambda c, x: x[0] > 0, qcc.InputError, "no value"),
    (lambda c, x: np.cbrt(x), qcc.CircuitError, "unknown function `cbrt`"),
    (lambda c, x: c.unitary(np.ones((2, 2)), 0), qcc.CircuitError, "not unitary"),
    (lambda c, x: c.unitary(np.eye(2), [0, 1]), qcc.InputError, "rows and columns"),
    (lambda c, x: c.unitary([[x[0], 0], [0, 1]], [0, 1]), qcc.InputError, "rows and columns"),
    (lambda c, x: c.prepare(x, 0), qcc.CircuitError, "do not fit"),
    (lambda c, x: c.prepare([[1, 0]], 0), qcc.InputError, "one axis"),
    (lambda c, x: c.evolve(1, "X0 + Z9"), qcc.CircuitError, "qubit 9 is out of range"),
    (lambda c, x: c.expect("Z0 Q1"), qcc.SourceError, "unknown operator"),
    (lambda c, x: c.expect(np.eye(2)), qcc.InputError, "with its qubits"),
    (lambda c, x: c.expect([[0, 1], [0, 0]], 0), qcc.CircuitError, "not Hermitian"),
    (lambda c, x: c.expect([[math.inf, 0], [0, 0]], 0), qcc.InputError, "inf"),
    (lambda c, x: c.expect(SparsePauliOp("Z", math.inf), 0), qcc.InputError, "weight is inf"),
    (
        lambda c, x: functools.reduce(lambda n, _: n // 2, range(40), qcc.Bits([0])),
        qcc.CircuitError,
        "too large",
    ),
    (lambda c, x: c.x([0, 99]), qcc.CircuitError, "99"),
    (lambda c, x: c.h(range(2**62)), qcc.InputError, "too long"),
    (lambda c, x: c.gate("h", [], range(10**12)), qcc.InputError, "too long"),
    (lambda c, x: c.gate("rx", range(10**12), [0]), qcc.InputError, "too long"),
    (lambda c, x: c.measure(0, 0), qcc.InputError, "register"),
    (lambda c, x: c.measure([0, 1], qcc.Bits([0])), qcc.CircuitError, "one bit for each"),
    (lambda c, x: bool(qcc.Bits([0])), qcc.InputError, "circuit.if_"),
    (lambda c, x: c.otherwise(), qcc.CircuitError, "needs an open"),
    (lambda c, x: c.control([0, 1], [1, 2]), qcc.InputError, "0 or 1"),
    (lambda c, x: within(c.control([0, 9]), list), qcc.CircuitError, "out of range"),
    (lambda c, x: within(c.control([0, 1]), lambda: c.x(1)), qcc.CircuitError, "controls a gate that acts"),
    (lambda c, x: within(c.inverse(), lambda: c.reset(0)), qcc.CircuitError, "only gates"),
    (lambda c, x: within(c.inverse(), lambda: c.expect("Z0")), qcc.CircuitError, "out of the `with`"),
    (lambda c, x: within(c.inverse(), lambda: qcc.compile(c)), qcc.CircuitError, "not complete"),
    (lambda c, x: qcc.compile(c, define={"n": 1}), qcc.InputError, "`define`"),
    (lambda c, x: pickle.dumps(x), qcc.InputError, "`value`"),
]


@pytest.mark.parametrize(("call", "kind", "message"), WRONG, ids=[message for _, _, message in WRONG])
def test_a_wrong_call_is_named_and_changes_nothing(call, kind, message):
    circuit, x, _ = declared()
    with pytest.raises(kind, match=message):
        call(circuit, x)
    assert str(circuit) == str(declared()[0])


def test_a_statement_too_large_for_a_users_text_is_stored():
    circuit, amplitudes = qcc.Circuit(21), -np.ones(2**21)
    circuit.prepare(amplitudes, range(21))
    with pytest.raises(qcc.SourceError, match="syntax nodes"):
        qcc.compile(str(circuit))
    assert copy.copy(circuit).qubits == 21
