"""What `qcc.qubit` measures, against `default.qubit`."""

import copy
import pickle

import numpy as np
import pennylane as qml
import pytest
from scipy.sparse import csr_matrix
from scipy.stats import unitary_group

NAMES = ("qcc.qubit", "default.qubit")
RNG = np.random.default_rng(0)
BATCH = np.array([0.3, -1.2, 2.5])


def hermitian(qubits):
    matrix = RNG.normal(size=(2**qubits,) * 2) + 1j * RNG.normal(size=(2**qubits,) * 2)
    return matrix + matrix.conj().T


def unit(*shape):
    vector = RNG.normal(size=shape) + 1j * RNG.normal(size=shape)
    return vector / np.linalg.norm(vector, axis=-1, keepdims=True)


def entangle(t, wires=(0, 1, 2, 3)):
    for place, wire in enumerate(wires):
        qml.Rot(0.3 * place, 0.5 + place, 0.2, wire)
    qml.RX(t, wires[1])
    for place in range(len(wires)):
        qml.CRY(1.0 + place, [wires[place - 1], wires[place]])


def assert_same(found, expected, tolerance):
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, tolerance)
    else:
        assert np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)


def check(function, *args, wires=None, shots=None, tolerance=1e-9, **options):
    device = qml.device("qcc.qubit", wires=wires, precision="f64", seed=1)
    expected = qml.QNode(function, qml.device("default.qubit", wires=wires))(*args)
    assert_same(qml.QNode(function, device, shots=shots, **options)(*args), expected, tolerance)


H1, H2, H4, KET = hermitian(1), hermitian(2), hermitian(4), unit(4)
OBSERVABLES = {
    "pauli": lambda: qml.Y(2) @ qml.X(0),
    "identity": lambda: qml.I(1),
    "hadamard": lambda: qml.H(1) @ qml.Z(3),
    "hamiltonian": lambda: qml.Hamiltonian([0.5, -2, 1], [qml.X(0) @ qml.Z(1), qml.Y(1), qml.I(0)]),
    "hermitian": lambda: qml.Hermitian(H2, [3, 1]),
    "wide hermitian": lambda: qml.Hermitian(H4, [2, 0, 3, 1]),
    "basis projector": lambda: qml.Projector([1, 0], [2, 0]),
    "state projector": lambda: qml.Projector(KET, [3, 0]),
    "mixed sum": lambda: 2 * qml.Hermitian(H1, 0) @ qml.X(1) + qml.Projector([1], 2),
}
EXACT = {
    "probs": lambda: qml.probs([3, 0]),
    "all probs": qml.probs,
    "rotated probs": lambda: qml.probs(op=qml.X(1) @ qml.Y(0)),
    "state": qml.state,
    "density": lambda: qml.density_matrix([2, 1]),
    "entropy": lambda: qml.vn_entropy([0, 3]),
    "purity": lambda: qml.purity([1]),
    "sparse": lambda: qml.expval(qml.SparseHamiltonian(csr_matrix(H2), [2, 0])),
    "several": lambda: (qml.var(qml.X(0)), qml.probs(op=qml.Y(0)), qml.expval(qml.Z(0)), qml.state()),
}


@pytest.mark.parametrize("t", [0.4, BATCH, BATCH[:1]], ids=["scalar", "batch", "batch of one"])
@pytest.mark.parametrize("name", OBSERVABLES)
def test_expectations_and_variances(name, t):
    def circuit(t):
        entangle(t)
        return qml.expval(OBSERVABLES[name]()), qml.var(OBSERVABLES[name]())

    found = qml.QNode(circuit, qml.device("qcc.qubit", precision="f64"))(t)
    rows = [qml.QNode(circuit, qml.device("default.qubit"))(each) for each in np.ravel(t)]
    assert_same(found, tuple(np.reshape(column, np.shape(t)) for column in zip(*rows, strict=True)), 1e-9)


@pytest.mark.parametrize("t", [0.4, BATCH], ids=["scalar", "batch"])
@pytest.mark.parametrize("name", EXACT)
def test_other_exact_measurements(name, t):
    check(lambda t: (entangle(t), EXACT[name]())[1], t)


@pytest.mark.parametrize("wires", [None, ["c", 7, "a", 0], ["idle", 0, "a", "c", 7, 1]])
def test_any_wire_labels(wires):
    check(
        lambda: (entangle(0.4, ["a", 7, 0, "c"]), (qml.state(), qml.probs(), qml.probs(["c", "a"])))[1],
        wires=wires,
    )


U2, U3, KETS = unitary_group.rvs(4, random_state=0), unitary_group.rvs(8, random_state=0), unit(3, 4)
OPERATIONS = {
    "unitary": lambda: qml.QubitUnitary(U3, [2, 0, 3]),
    "batched unitary": lambda: qml.QubitUnitary(np.stack([U2, U2.T]), [2, 0]),
    "controlled unitary": lambda: qml.ctrl(qml.adjoint(qml.QubitUnitary(U2, [3, 1])), [0, 2], [0, 1]),
    "diagonal": lambda: qml.DiagonalQubitUnitary(np.exp(1j * np.arange(4)), [1, 0]),
    "phase": lambda: (qml.GlobalPhase(0.3), qml.ctrl(qml.GlobalPhase(BATCH), 2)),
    "pauli rotation": lambda: (qml.PauliRot(BATCH, "XIY", [3, 1, 0]), qml.PauliRot(0.2, "I", 0)),
    "multi rz": lambda: qml.MultiRZ(0.7, [0, 2, 3]),
    "powers": lambda: (qml.pow(qml.X(0), 0.3), qml.pow(qml.CRX(0.4, [1, 2]), 3), qml.SISWAP([0, 3])),
    "templates": lambda: (
        qml.QFT([3, 1, 0]),
        qml.GroverOperator([0, 1, 2]),
        qml.Permute([2, 0, 1], [0, 1, 2]),
    ),
    "embedding": lambda: qml.AngleEmbedding(np.outer(BATCH, [1, 2]), [3, 0, 1], rotation="Y"),
    "inverse layers": lambda: qml.adjoint(qml.BasicEntanglerLayers(np.outer([1, 2], BATCH), [2, 0, 1])),
    "ranged layers": lambda: qml.StronglyEntanglingLayers(
        np.arange(18.0).reshape(2, 3, 3), [3, 0, 1], ranges=[2, 1], imprimitive=qml.CZ
    ),
    "chemistry": lambda: (qml.OrbitalRotation(0.3, [0, 1, 2, 3]), qml.FermionicSWAP(0.2, [2, 1])),
    "late preparation": lambda: qml.StatePrep(KET, [4, 5]),
    "batched preparation": lambda: qml.StatePrep(KETS, [5, 4]),
    "amplitude embedding": lambda: qml.AmplitudeEmbedding(
        KETS.real[:, :3], [4, 5], pad_with=0.5, normalize=True
    ),
    "basis state": lambda: qml.BasisEmbedding(2, [4, 5]),
    "barriers": lambda: (qml.Barrier([0, 1]), qml.Snapshot(), qml.WireCut(0)),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_with_their_global_phase(name):
    def circuit():
        entangle(0.4)
        OPERATIONS[name]()
        return qml.state()

    check(circuit, wires=6)


def test_preparations_and_matrices_are_not_decomposed():
    operations = [
        qml.AmplitudeEmbedding(KETS, [0, 1]),
        qml.BasisState([1], 2),
        qml.QubitUnitary(U3, [0, 1, 2]),
    ]
    tape = qml.tape.QuantumScript(operations, [qml.state()])
    device = qml.device("qcc.qubit", precision="f64")
    [prepared], _ = device.preprocess_transforms()([tape])
    assert prepared.operations == operations
    assert_same(device.execute(prepared), np.kron(KETS, [0, 1]) @ U3.T, 1e-9)


def feedback(t, **options):
    entangle(t, [0, 1, 2])
    first = qml.measure(0, **options)
    second = qml.measure(1, reset=True)
    qml.cond(first & ~second, qml.RX, qml.RY)(0.8, 2)
    qml.CNOT([2, 1])
    return (
        qml.probs([0, 1, 2]),
        qml.expval(qml.X(2)),
        qml.expval(first + 2 * second),
        qml.probs(op=[second, first]),
    )


@pytest.mark.parametrize("options", [{}, {"reset": True}, {"postselect": 1}], ids=str)
@pytest.mark.parametrize("shots", [None, 200_000])
def test_mid_circuit_measurement(options, shots):
    check(lambda: feedback(0.4, **options), shots=shots, tolerance=0.03 if shots else 1e-9)


def test_postselection_keeps_or_fills_the_shots():
    def circuit():
        qml.H(0)
        qml.CNOT([0, 1])
        qml.measure(0, postselect=1)
        return qml.sample(wires=1)

    device = qml.device("qcc.qubit", seed=0)
    kept = qml.QNode(circuit, device, shots=400, postselect_mode="hw-like")()
    filled = qml.QNode(circuit, device, shots=400, postselect_mode="fill-shots")()
    assert 150 < len(kept) < 250
    assert len(filled) == 400
    assert kept.all()
    assert filled.all()


@pytest.mark.parametrize("t", [0.4, BATCH], ids=["scalar", "batch"])
def test_statistics_with_shots(t):
    def circuit(t):
        entangle(t)
        means = [
            qml.expval(OBSERVABLES[name]())
            for name in OBSERVABLES
            if name not in ("identity", "wide hermitian")
        ]
        return *means, qml.var(qml.X(0)), qml.probs([2, 0]), qml.probs(op=qml.Y(1))

    check(circuit, t, shots=100_000, tolerance=0.06)


@pytest.mark.parametrize("shots", [1, 7, (5, 5, 9)])
@pytest.mark.parametrize("t", [0.0, np.zeros(1), np.zeros(3)], ids=["scalar", "batch of one", "batch"])
def test_samples_and_counts_have_the_form_of_default_qubit(shots, t):
    def circuit(t):
        qml.RX(t + np.pi, 0)
        qml.H(1)
        qml.H(1)
        samples = qml.sample(), qml.sample(wires=0), qml.sample(qml.Z(0))
        return *samples, qml.counts(), qml.counts(qml.Z(0)), qml.counts(wires=[1, 0], all_outcomes=True)

    found, expected = (qml.QNode(circuit, qml.device(name, wires=3), shots=shots)(t) for name in NAMES)
    np.testing.assert_equal(found, expected)


def test_a_seed_repeats_and_calls_differ():
    def draws(device):
        qnode = qml.QNode(lambda: (qml.H(0), qml.sample())[1], device, shots=64)
        return [qnode().tolist(), qnode().tolist()]

    device = qml.device("qcc.qubit", seed=5, device="cpu")
    copies = [copy.deepcopy(device), pickle.loads(pickle.dumps(device))]
    first, second = draws(device)
    assert first != second
    assert list(map(draws, copies)) == [[first, second]] * 2


def test_classical_shadows():
    qnode = qml.QNode(
        lambda: (qml.H(0), qml.shadow_expval(qml.X(0)))[1], qml.device("qcc.qubit", seed=0), shots=3000
    )
    assert qnode() == pytest.approx(1, abs=0.15)


def test_the_device_runs_on_every_target_and_says_which(target):
    device = qml.device("qcc.qubit", **target)
    found, expected = (
        qml.QNode(lambda: (entangle(BATCH), qml.probs([0, 2]))[1], each)()
        for each in (device, qml.device("default.qubit"))
    )
    assert_same(found, expected, 1e-4)
    assert [used.id for used in device.devices] == [target["device"]]


def test_foreign_wires_are_refused():
    with pytest.raises(qml.exceptions.WireError):
        qml.QNode(lambda: qml.probs(3), qml.device("qcc.qubit", wires=2))()


def variants():
    """Circuits that differ in one detail each."""
    gates = [
        *[qml.RX(0.3, 0), qml.RX(0.4, 0), qml.RY(0.3, 0), qml.RX(0.3, 1), qml.adjoint(qml.RX(0.3, 0))],
        *[qml.RX(BATCH, 0), qml.RX(BATCH[:2], 0), qml.CNOT([0, 1]), qml.CNOT([1, 0])],
        *[qml.ctrl(qml.S(0), [1, 2], values) for values in ([0, 1], [1, 0])],
        *[qml.PauliRot(0.3, word, [0, 1]) for word in ("XY", "YX", "XI")],
        *[qml.QubitUnitary(matrix, [0, 1]) for matrix in (U2, U2.T, U2 * np.exp(1e-6j))],
        *[qml.BasisState(bits, [3, 4]) for bits in ([0, 1], [1, 0])],
        *[qml.StatePrep(ket, [3, 4]) for ket in (*KETS, abs(KET))],
        *[qml.AngleEmbedding([0.1, 0.2], [0, 1], rotation) for rotation in "XZ"],
        *[qml.StronglyEntanglingLayers(np.ones((1, 3, 3)), [0, 1, 2], [step]) for step in (1, 2)],
        *[qml.pow(qml.X(0), power) for power in (0.25, 0.75)],
    ]
    outputs = [
        *[qml.expval(weight * qml.Z(0) + qml.X(1)) for weight in (-1, -2, 0.5)],
        *[qml.expval(qml.Hermitian(matrix, [0, 1])) for matrix in (H2, H2.T)],
        *[qml.expval(qml.Projector([bit], 0)) for bit in (0, 1)],
        *[qml.var(qml.Z(0)), qml.expval(qml.Z(0)), qml.probs([0, 1]), qml.probs([1, 0])],
    ]
    start = qml.tape.make_qscript(entangle)(0.4, [0, 1, 2]).operations
    yield from (qml.tape.QuantumScript([*start, gate], [qml.state()]) for gate in gates)
    yield from (qml.tape.QuantumScript(start, [output]) for output in outputs)


def test_the_cache_never_confuses_two_circuits():
    tapes = list(variants())
    expected = qml.execute(tapes, qml.device("default.qubit", wires=5))
    device = qml.device("qcc.qubit", wires=5, precision="f64")
    for _ in range(2):
        assert_same(qml.execute(tapes, device), expected, 1e-9)


def test_new_angles_and_batch_sizes_compile_nothing():
    device = qml.device("qcc.qubit")
    qnode = qml.QNode(lambda t: (entangle(t), qml.expval(qml.Z(1)))[1], device)
    qnode(BATCH)
    first = device._programs.latest
    qnode(BATCH[:2] + 1)
    assert device._programs.latest is first


@pytest.mark.parametrize("shots", [None, 10])
def test_unusual_coefficients(shots):
    def run(observable, t):
        def circuit():
            qml.RX(t, 0)
            return qml.expval(observable)

        return qml.QNode(circuit, qml.device("qcc.qubit"), shots=shots)()

    for t in (0.3, BATCH):
        assert_same(run(qml.Hamiltonian([], []), t), np.zeros_like(t), 0)
    with pytest.raises(qml.exceptions.DeviceError, match="batch of coefficients"):
        run(qml.s_prod(np.array([1.0, 2.0]), qml.Z(0)), 0.3)
