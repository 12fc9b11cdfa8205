"""Evolution under Pauli sums, Trotter products and excitations, against matrices."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import SparsePauliOp
from scipy.linalg import expm
from scipy.sparse.linalg import expm_multiply

import qcc


def random_words(rng, qubits, count):
    return [SparsePauliOp("".join(rng.choice(list("IIXYZ"), qubits))) for _ in range(count)]


def start(circuit):
    for qubit in range(circuit.qubits):
        circuit.u3(0.4 + qubit, 0.3 * qubit, 0, qubit)
    return qcc.compile(circuit, precision="f64").state()


def evolved(state, words, weights, angle):
    total = sum(weight * word.to_matrix(sparse=True) for weight, word in zip(weights, words, strict=True))
    return expm_multiply(-0.5j * angle * total, state)


def weighted_evolution(qubits, count):
    circuit, rng = qcc.Circuit(qubits), np.random.default_rng(qubits)
    state, words = start(circuit), [*random_words(rng, qubits, count - 1), SparsePauliOp("I" * qubits)]
    circuit.evolve(circuit.input("t"), list(zip(circuit.param("w", count), words, strict=True)))
    return circuit, functools.partial(evolved, state, words), rng.normal(size=count)


def test_a_wide_evolution_is_exact_and_compiles_once():
    circuit, expected, w = weighted_evolution(12, 9)
    program = qcc.compile(circuit, precision="f64")
    for t in (0.0, 1e-9, -0.7, 25.0):
        assert_allclose(program.state({"t": t, "w": w}), expected(w, t), rtol=0, atol=1e-12)
    with pytest.raises(qcc.InputError, match="an evolution is too long"):
        program.state({"t": 1e300, "w": w})


def test_each_sample_has_its_own_time_and_gradients(target):
    circuit, expected, w = weighted_evolution(5, 6)
    circuit.expect(observable := SparsePauliOp("IZXIY"))
    program, t = qcc.compile(circuit, **target), np.array([0.0, 0.6, -2.0])

    def value(point):
        state = expected(point[1:], point[0])
        return np.vdot(state, observable.to_matrix() @ state).real

    points, steps = np.column_stack([t, np.tile(w, (3, 1))]), 1e-6 * np.eye(7)
    found = program.jacobian({"t": t, "w": w})
    assert_allclose(program.expect({"t": t, "w": w})[:, 0], list(map(value, points)), atol=1e-5)
    slopes = [[(value(point + step) - value(point - step)) / 2e-6 for step in steps] for point in points]
    assert_allclose(np.column_stack([found["t"], found["w"][:, 0]]), slopes, atol=1e-4)


# With a symbolic weight it takes a polynomial, and with a constant one its eigenbasis.
SUM = "X(0) * X(1) + 0.6 * Y(1) * Z(2) + 0.4 * Z(0) + P1(2) + 0.2"
AROUND = {
    "controls and inverses": "ctrl @ {} 3, {}\nrx(t) 1\ninv @ negctrl @ {} 3, {}",
    "noise": "depolarize(0.1) 0\n{} {}\namplitude_damp(0.2) 1; ry(t) 1\n{} {}\nrx(t) 0; phase_flip(0.1) 2",
    "measurements": "measure 3 -> c[0]\nif c[0] {{ {} {} }}\nreset 1; ry(t) 3; postselect(1) 3\n{} {}",
    "noise and measurements": "bit_flip(0.1) 0; measure 3 -> c[0]\nif c[0] {{ {} {} }}\nreset 1\n{} {}",
    "snapshots": "{} {}\nsnapshot expect Z(1)\n{} {}",
}


@pytest.mark.parametrize("around", AROUND.values(), ids=AROUND)
def test_every_method_takes_an_evolution(around):
    def program(weight, **options):
        body = around.format(*("evolve(100 * t)", f"{weight} * ({SUM})") * 2)
        source = f"""qubits 4; bits c[1]; bits d[2]; param t; input k; u3(1, 2, 0) 0..4
            {body}
            expect Y(0) * Z(2); probs 0, 1"""
        return qcc.compile(source + options.pop("more", ""), precision="f64", **options)

    values = {"t": [0.8, 1.3], "k": 0.01}
    found, expected = program("k"), program("0.01")
    assert_allclose(found.expect(values), expected.expect(values), atol=1e-11)
    assert_allclose(found.jacobian(values)["t"], expected.jacobian(values)["t"], atol=1e-10)
    assert_allclose(*(each.jvp(values, {"t": 1.0}) for each in (found, expected)), atol=1e-10)
    for options in [{}, {"method": "trajectories"}]:
        bits = program("k", more="\nmeasure 0, 1 -> d", **options).sample_bits(values, 4000, seed=1)
        assert_allclose(bits[..., 1].mean(-1), expected.expect(values)[:, [-3, -1]].sum(-1), atol=0.04)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_a_trotter_product_converges_at_its_order(order):
    def error(steps):
        circuit = qcc.Circuit(4)
        state, words = start(circuit), random_words(np.random.default_rng(1), 4, 5)
        circuit.trotter(circuit.input("t"), [(0.5, words[0]), *words[1:]], steps, order)
        found = qcc.compile(circuit, precision="f64").state({"t": 1.0})
        return np.linalg.norm(found - evolved(state, words, [0.5, 1, 1, 1, 1], 1.0))

    assert error(8) / error(16) == pytest.approx(2**order, rel=0.05)


@pytest.mark.parametrize(
    ("occupied", "empty", "between"), [([3], [0], [1, 2]), ([0, 2], [5, 3], [1]), ([0, 1, 2], [3, 4, 5], [])]
)
def test_an_excitation_rotates_two_states(occupied, empty, between):
    circuit = qcc.Circuit(6)
    state, generator = start(circuit), np.zeros((64, 64))
    circuit.excitation(circuit.input("t"), occupied, empty, between)
    ones, zeros, signs = (sum(1 << qubit for qubit in each) for each in (occupied, empty, between))
    for index in range(64):
        if index & (ones | zeros) == ones:
            generator[index ^ ones ^ zeros, index] = (-1) ** (index & signs).bit_count()
    expected = expm(0.35 * (generator - generator.T)) @ state
    assert_allclose(qcc.compile(circuit, precision="f64").state({"t": 0.7}), expected, atol=1e-13)


def test_rotations_that_mix_the_same_pairs_keep_their_meaning():
    rng = np.random.default_rng(0)
    for _ in range(40):
        circuit, flipped = qcc.Circuit(7), rng.integers(1, 5)
        _, t = start(circuit), circuit.input("t", 2)
        with circuit.control(6):
            for _ in range(rng.integers(2, 12)):
                word = "".join(
                    [*rng.choice(list("XY"), flipped), *rng.choice(list("IZ"), 6 - flipped, p=[0.1, 0.9])]
                )
                circuit.evolve([t[0], t[1], 0.3][rng.integers(3)], word, range(6))
        apart = str(circuit).replace("\nctrl", "\nx 0; x 0\nctrl")
        assert_allclose(
            *(qcc.compile(it, precision="f64").state({"t": [0.4, -1.1]}) for it in (circuit, apart)),
            atol=1e-13,
        )


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-5), ("f64", 1e-6)])
def test_a_long_evolution_on_few_qubits_takes_any_time(precision, tolerance):
    hamiltonian = SparsePauliOp(["IIIXX", "IIZZI", "IXYII", "ZZIII", "XIIII", "IIIIZ"])
    circuit, (energies, vectors) = qcc.Circuit(6), np.linalg.eigh(hamiltonian.to_matrix())
    state, times = start(circuit), np.array([0.3, -4e3, 1e8])
    with circuit.control(5):
        circuit.evolve(circuit.input("t"), hamiltonian)
    circuit.expect("Z0 Y5")
    phases = np.exp(-0.5j * np.outer(times, energies))
    turned = phases * (vectors.conj().T @ state[32:])
    program = qcc.compile(circuit, precision=precision)
    expected = np.hstack([[state[:32]] * 3, turned @ vectors.T])
    assert_allclose(program.state({"t": times}), expected, atol=tolerance)
    speeds = (-0.5j * energies * turned) @ vectors.T
    slopes = 2 * (speeds @ (state[:32].conj() * np.tile([1, -1], 16))).imag
    assert_allclose(program.jacobian({"t": times})["t"][:, 0], slopes, atol=tolerance)


def test_sums_on_separate_qubits_evolve_apart():
    program = qcc.compile("qubits 60; input t; evolve(t) sum i in 0..60 { Z(i) + t * X(i) }; expect Z(7)")
    assert program.expect({"t": 1}) == pytest.approx(np.cos(0.5**0.5) ** 2, abs=1e-6)


def test_an_energy_offset_costs_no_digits():
    text = "qubits 3; input t; ry(0.3) 0..3; evolve(t) t * X(0) * X(1) + Z(0) + Y(1) * Z(2) + {}; expect X(2)"
    programs = (qcc.compile(text.format(offset)) for offset in (1e4, 0))
    assert_allclose(*(program.hvp({"t": 1}, [1.0], {"t": 1})["t"] for program in programs), atol=1e-6)
