"""Noise on `qcc.qubit`, on `qcc.mixed` and through `from_qnode`, against `default.mixed`."""

import pickle

import jax
import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose
from pennylane.exceptions import DeviceError
from pennylane_catalogue import CHANNELS, UNBATCHED, Leak, fixed_hermitian
from torch.testing import assert_close

import qcc
from qcc.torch import QuantumLayer

jax.config.update("jax_enable_x64", True)

SHOTS = 20_000
SPREAD = 5 / np.sqrt(SHOTS)
WIRES = ["a", 2, 0]


def scramble(angle=0.8):
    for place, wire in enumerate(WIRES):
        qml.Rot(0.2, angle + 0.3 * place, 0.4 * place, wire)
    qml.CRX(0.9, WIRES[:2])
    qml.CRY(1.3, WIRES[:0:-1])


def around(channel):
    def circuit(strength, angle):
        scramble(angle)
        channel(strength)
        scramble()
        return qml.probs(WIRES)

    return circuit


def noisy(measure, angle=0.8):
    scramble(angle)
    qml.AmplitudeDamping(0.3, "a")
    qml.DepolarizingChannel(0.2, 0)
    qml.CNOT([0, 2])
    return measure()


def on(name, circuit, shots=None, diff_method="best", **options):
    device = qml.device(name, **{"wires": WIRES, "seed": 1} | options)
    return qml.QNode(circuit, device, shots=shots, diff_method=diff_method)


def flat(results):
    return np.hstack([np.ravel(each) for each in results]) if isinstance(results, tuple | list) else results


def loss(results):
    return (results * qml.math.convert_like(np.cos(np.arange(results.shape[-1])), results)).sum()


def differences(function, *point):
    steps = 1e-5 * np.eye(len(point))
    return [(loss(function(*(point + step))) - loss(function(*(point - step)))) / 2e-5 for step in steps]


def by_torch(function, *point):
    tensors = [torch.tensor(np.asarray(each), requires_grad=True) for each in point]
    return torch.autograd.grad(loss(function(*tensors)), tensors)


def example(name):
    return around(lambda strength: CHANNELS[name].make(strength, WIRES[: CHANNELS[name].wires]))


@pytest.mark.parametrize("name", CHANNELS)
def test_each_channel_has_the_values_and_gradients_of_default_mixed(name):
    ours, theirs = on("qcc.qubit", example(name)), on("default.mixed", example(name))
    assert_allclose(ours(0.3, 0.8), theirs(0.3, 0.8), atol=1e-10)
    assert_allclose(on("qcc.qubit", example(name), SHOTS)(0.3, 0.8), theirs(0.3, 0.8), atol=SPREAD / 2)
    slopes = differences(theirs, 0.3, 0.8)
    if name == "QubitChannel":
        assert_allclose(by_torch(lambda angle: ours(0.3, angle), 0.8), slopes[1:], atol=1e-8)
    else:
        assert_allclose(by_torch(ours, 0.3, 0.8), slopes, atol=1e-8)
    if name not in UNBATCHED:
        assert_allclose(ours(np.array([0.3, 0.1]), 0.8), [theirs(0.3, 0.8), theirs(0.1, 0.8)], atol=1e-10)


def test_channels_on_each_back_end(target):
    def circuit(strength, angle):
        qml.RY(angle, 0)
        qml.AmplitudeDamping(strength, 0)
        qml.CNOT([0, 2])
        qml.DepolarizingChannel(strength, 2)
        qml.QubitChannel([0.6 * np.eye(2), 0.8 * qml.H.compute_matrix()], 0)
        return qml.probs([0, 2])

    ours, theirs = on("qcc.mixed", circuit, precision="f32", **target), on("default.mixed", circuit)
    strengths = np.array([0.05, 0.1])
    assert_allclose(ours(strengths, 0.8), [theirs(each, 0.8) for each in strengths], atol=1e-5)
    slopes = np.array([differences(theirs, each, 0.8) for each in strengths])
    assert_allclose(flat(by_torch(ours, strengths, 0.8)), [*slopes[:, 0], slopes[:, 1].sum()], atol=1e-4)
    assert [used.id for used in ours.device.devices] == [target["device"]]
    tape = qml.tape.make_qscript(circuit)(0.1, 0.8).copy(measurements=[qml.state()])
    assert_allclose(*(qml.execute([tape], each.device) for each in (ours, theirs)), atol=1e-5)


def test_autograd_and_jax_train_strengths():
    ours = on("qcc.qubit", example("GeneralizedAmplitudeDamping"))
    slopes = [differences(ours, each, 0.8) for each in (0.3, 0.1)]
    assert_allclose(qml.grad(lambda *each: loss(ours(*each)), argnums=[0, 1])(0.3, 0.8), slopes[0], atol=1e-8)
    mapped = jax.jit(jax.vmap(jax.grad(lambda *each: loss(ours(*each)), [0, 1]), (0, None)))
    assert_allclose(np.transpose(mapped(np.array([0.3, 0.1]), 0.8)), slopes, atol=1e-8)


def test_new_strengths_compile_nothing():
    ours = on("qcc.qubit", example("ThermalRelaxationError"))
    programs = [(ours(strength, 0.8), ours.device._programs.latest)[1] for strength in (0.3, 0.0)]
    assert programs[0] is programs[1]


def test_a_strength_out_of_range_is_named():
    with pytest.raises(qcc.Error, match=r"bit_flip.*1\.5"):
        on("qcc.qubit", example("BitFlip"))(np.array([0.5, 1.5]), 0.8)


@pytest.mark.parametrize("name", ["BitFlip", "AmplitudeDamping"])
def test_the_parameter_shift_rule_trains_strengths(name):
    shifted = on("qcc.qubit", example(name), diff_method="parameter-shift")
    assert_allclose(by_torch(shifted, 0.3, 0.8), differences(shifted, 0.3, 0.8), atol=1e-6)


def test_a_finite_difference_of_shots_is_warned_of():
    with pytest.warns(UserWarning, match="AmplitudeDamping has no parameter-shift rule"):
        by_torch(on("qcc.qubit", example("AmplitudeDamping"), 10), 0.3, 0.8)


def test_a_batch_of_strengths_is_not_shifted_as_one():
    shifted = on("qcc.qubit", example("BitFlip"), diff_method="parameter-shift")
    with pytest.raises(DeviceError, match="batch of strengths"):
        qml.grad(lambda strengths: loss(shifted(strengths, 0.8)))(qml.numpy.array([0.1, 0.3]))


def test_the_strength_in_a_devices_noise_may_be_all_that_is_trained():
    def cost(strength):
        device = qml.noise.insert(qml.device("qcc.qubit"), qml.BitFlip, [strength])
        return qml.QNode(lambda: (qml.RX(0.4, 0), qml.expval(qml.Z(0)))[1], device)()

    tensor = torch.tensor(0.1, dtype=torch.float64, requires_grad=True)
    found = qml.grad(cost, argnums=0)(0.1), jax.grad(cost)(0.1), torch.autograd.grad(cost(tensor), tensor)[0]
    assert_allclose(found, -2 * np.cos(0.4))


def test_a_users_channel_runs_through_its_kraus_matrices():
    own, theirs = around(lambda p: Leak(p, WIRES[:2])), on("default.mixed", example("QubitChannel"))
    assert_allclose(on("qcc.qubit", own)(0.3, 0.8), theirs(0.3, 0.8), atol=1e-10)
    assert_allclose(jax.jit(on("qcc.qubit", own))(0.3, 0.8), theirs(0.3, 0.8), atol=1e-10)
    with pytest.raises(DeviceError, match="cannot differentiate the matrices of Leak"):
        by_torch(on("qcc.qubit", own), 0.3, 0.8)
    found = by_torch(on("qcc.qubit", own, diff_method="finite-diff"), 0.3, 0.8)
    assert_allclose(found, differences(theirs, 0.3, 0.8), atol=1e-6)


def test_a_subclass_is_not_taken_for_its_parent():
    class Harmless(qml.BitFlip):
        compute_kraus_matrices = staticmethod(lambda p: [np.eye(2)])

    assert on("qcc.qubit", lambda: (Harmless(0.5, 0), qml.expval(qml.Z(0)))[1])() == pytest.approx(1)


def statistics():
    matrix = qml.Hermitian(fixed_hermitian(4), [0, "a"])
    word, total = qml.X("a") @ qml.Y(2), qml.X(0) + 0.5 * qml.Z(0) @ qml.Z(2)
    observables = [word, total, matrix, qml.Projector([1, 0], [2, "a"])]
    return [
        *map(qml.expval, observables),
        *map(qml.var, observables),
        qml.probs(op=word),
        qml.probs([0, "a"]),
    ]


def states():
    matrices = qml.density_matrix([0, "a"]), qml.purity(WIRES), qml.purity(2)
    return *matrices, qml.vn_entropy([2], log_base=2), qml.mutual_info([0], ["a"])


@pytest.mark.parametrize("measure", [statistics, states])
@pytest.mark.parametrize("angle", [0.8, np.array([0.8, 0.1])], ids=["one", "batch"])
def test_measurements_of_a_mixed_state(measure, angle):
    found = on("qcc.qubit", noisy)(measure, angle)
    rows = [on("default.mixed", noisy)(measure, each) for each in np.ravel(angle)]
    for ours, *theirs in zip(found, *rows, strict=True):
        assert_allclose(ours, theirs if np.ndim(angle) else theirs[0], atol=1e-10, strict=True)


@pytest.mark.parametrize("method", ["density", "trajectories"])
def test_shots_take_either_method(method):
    def measure():
        return [*statistics(), qml.shadow_expval(qml.X("a"), seed=1)]

    ours = on("qcc.qubit", noisy, SHOTS, method=method)
    expected = on("default.mixed", noisy)(lambda: [*statistics(), qml.expval(qml.X("a"))])
    assert_allclose(flat(ours(measure)), flat(expected), atol=2 * SPREAD)
    assert ours.device.stats.method == method


def test_an_exact_result_is_never_an_estimate():
    with pytest.raises(DeviceError, match="needs shots"):
        on("qcc.qubit", noisy, method="trajectories")(qml.probs)
    with pytest.raises(qcc.InputError, match="give it shots"):
        qml.device("qcc.qubit", trajectories=100)
    with pytest.raises(qcc.InputError, match="add_noise"):
        qml.device("qcc.mixed", noise={"errors": []})


def test_a_wide_shallow_circuit_needs_only_its_light_cones():
    def circuit(count):
        for wire in range(count):
            qml.RY(0.7, wire)
            qml.AmplitudeDamping(0.2, wire)
        for wire in range(0, count, 2):
            qml.CNOT([wire, wire + 1])
        return qml.expval(qml.Z(1)), qml.purity(1), qml.density_matrix([1, 0])

    ours, theirs = on("qcc.qubit", circuit, wires=None), on("default.mixed", circuit, wires=None)
    assert_allclose(flat(ours(60)), flat(theirs(2)), atol=1e-10)


@pytest.mark.parametrize("wires", [None, [0, "idle", "a", 2]])
def test_only_qcc_mixed_has_the_state_of_a_noisy_circuit(wires):
    def pure():
        scramble(np.array([0.1, 0.8]))
        return qml.state()

    for circuit in (lambda: noisy(qml.state), pure):
        expected = on("default.mixed", circuit, wires=wires)()
        assert_allclose(on("qcc.mixed", circuit, wires=wires)(), expected, atol=1e-10, strict=True)
    with pytest.raises(DeviceError, match=r"qcc\.mixed"):
        on("qcc.qubit", noisy, wires=wires)(qml.state)


def test_the_state_under_jit_and_in_snapshots():
    def circuit(angle):
        return noisy(lambda: (qml.Snapshot(), qml.BitFlip(0.2, 2), qml.state())[-1], angle)

    ours, expected = on("qcc.mixed", circuit), qml.snapshots(on("default.mixed", circuit))(0.8)
    assert_allclose(jax.jit(ours)(0.8), expected["execution_results"], atol=1e-10)
    assert_allclose(list(qml.snapshots(ours)(0.8).values()), list(expected.values()), atol=1e-10)


@pytest.mark.parametrize("shots", [None, SHOTS])
def test_noise_around_a_mid_circuit_measurement(shots):
    def measure():
        outcome = qml.measure("a", reset=True)
        qml.BitFlip(0.2, "a")
        qml.cond(outcome, qml.CRY)(0.7, ["a", 0])
        return qml.probs(["a", 0]), qml.expval(outcome)

    found, expected = on("qcc.qubit", noisy, shots)(measure), on("default.mixed", noisy, wires=None)(measure)
    assert_allclose(flat(found), flat(expected), atol=SPREAD if shots else 1e-10)


def test_postselection_of_a_mixed_state():
    def after(measure):
        return lambda: (qml.measure(2, postselect=1), measure())[1]

    kept = on("default.mixed", noisy)(lambda: qml.density_matrix([2, 0, "a"]))[4:, 4:]
    kept /= np.trace(kept)
    ours = on("qcc.qubit", noisy)
    assert_allclose(ours(after(lambda: qml.density_matrix([0, "a"]))), kept, atol=1e-10)
    probabilities = after(lambda: qml.probs([0, "a"]))
    assert_allclose(ours(probabilities), np.diag(kept).real, atol=1e-10)
    assert_allclose(on("qcc.qubit", noisy, SHOTS)(probabilities), np.diag(kept).real, atol=SPREAD)
    impossible = on("qcc.qubit", lambda: (qml.PhaseFlip(0.1, 2), after(lambda: qml.purity(0))())[1])
    with pytest.raises(qcc.Error, match="postselect"):
        impossible()


def test_a_conditional_channel():
    def circuit():
        qml.H(0)
        qml.cond(qml.measure(0), qml.BitFlip)(0.4, 2)
        return qml.probs([0, 2])

    assert_allclose(on("qcc.qubit", circuit, SHOTS)(), [0.5, 0, 0.3, 0.2], atol=SPREAD / 2)
    assert_allclose(on("qcc.qubit", circuit)(), [0.5, 0, 0.3, 0.2], atol=1e-12)


def test_only_whole_powers_of_a_channel_exist():
    def run(modify):
        return on("qcc.qubit", lambda: (modify(qml.BitFlip(0.1, 0)), qml.expval(qml.Z(0)))[1])()

    assert run(lambda op: qml.pow(op, 3)) == pytest.approx(0.8**3)
    assert run(lambda op: qml.pow(qml.X(0) @ op, 3)) == pytest.approx(-(0.8**3))
    for modify in (qml.adjoint, lambda op: qml.ctrl(op, 2), lambda op: op**-1, lambda op: op**0.5):
        with pytest.raises(DeviceError, match="a channel has no"):
            run(modify)


def misread(measurement, probability):
    """The measurement with flips between its diagonalising gates and its reading, on `default.mixed`."""
    flips = [qml.BitFlip(probability, wire) for wire in measurement.wires]
    operations = qml.tape.make_qscript(noisy)(list).operations + measurement.diagonalizing_gates() + flips
    tape = qml.tape.QuantumScript(operations, [qml.probs(measurement.wires)])
    [found] = qml.execute([tape], qml.device("default.mixed"))
    if isinstance(measurement, qml.measurements.ProbabilityMP):
        return found
    mean, square = found @ measurement.eigvals(), found @ measurement.eigvals() ** 2
    return square - mean**2 if isinstance(measurement, qml.measurements.VarianceMP) else mean


@pytest.mark.parametrize("shots", [None, SHOTS])
def test_readout_errors_follow_the_diagonalising_gates(shots):
    expected = [misread(each, 0.2) for each in statistics()]
    # Each term of a sum is measured on its own.
    expected[1] = misread(qml.expval(qml.X(0)), 0.2) + 0.5 * misread(qml.expval(qml.Z(0) @ qml.Z(2)), 0.2)
    found = on("qcc.mixed", noisy, shots, readout_prob=0.2)(statistics)
    assert_allclose(flat(found), flat(expected), atol=SPREAD if shots else 1e-10)


@pytest.mark.parametrize("shots", [None, SHOTS])
def test_readout_errors_strike_an_outcome_and_not_its_condition(shots):
    def circuit():
        qml.X(0)
        qml.cond(outcome := qml.measure(0, reset=True), qml.X)(2)
        return qml.expval(outcome), qml.expval(qml.Z(2))

    found = on("qcc.mixed", circuit, shots, readout_prob=0.1)()
    assert_allclose(found, [0.9, -0.8], atol=SPREAD if shots else 1e-10)


def test_readout_errors_spare_the_state_and_reach_gradients():
    ours = on("qcc.mixed", noisy, readout_prob=0.2)
    for measure in (qml.state, states):
        assert_allclose(flat(ours(measure)), flat(on("default.mixed", noisy)(measure)), atol=1e-10)
    device = pickle.loads(pickle.dumps(ours.device))
    qnode = qml.QNode(lambda x, c: (qml.RX(x, 0), qml.expval(qml.s_prod(c, qml.Z(0))))[1], device)
    assert_allclose(qml.grad(qnode, argnums=[0, 1])(0.4, 2.0), [-1.2 * np.sin(0.4), 0.6 * np.cos(0.4)])
    assert device.execute(qml.tape.QuantumScript([], [qml.expval(qml.Z(0))])) == pytest.approx(0.6)
    with pytest.raises(DeviceError, match="trains no observable"):
        qml.grad(qml.QNode(lambda c: qml.var(qml.s_prod(c, qml.Z(0))), device), argnums=0)(2.0)
    for wrong in (-0.1, 2, "0.1", np.nan):
        with pytest.raises(qcc.InputError, match="readout_prob"):
            qml.device("qcc.mixed", readout_prob=wrong)


def model(readout=True):
    """It looks for gates that qcc rewrites, for those of a template, and for each measured wire."""
    noise = qml.noise

    def after_pair(op, **_):
        qml.DepolarizingChannel(0.1, op.wires[1])

    def overshoot(op, **_):
        qml.RX(0.1 * op.parameters[0], op.wires)

    gates = {
        noise.op_in([qml.CNOT, qml.ECR, qml.CRot]): after_pair,
        noise.op_eq(qml.RX): overshoot,
        noise.op_eq(qml.Rot) & noise.wires_in([0]): noise.partial_wires(qml.AmplitudeDamping, 0.2),
    }
    errors = {noise.meas_eq(qml.expval): noise.partial_wires(qml.GeneralizedAmplitudeDamping, 0.2, 0.1)}
    return qml.NoiseModel(gates, errors if readout else None)


def network(inputs, w):
    for _ in range(2):
        qml.RX(w[0, 0, 0], "a")
    qml.AngleEmbedding(inputs, WIRES)
    qml.StronglyEntanglingLayers(w, WIRES)
    qml.ECR([0, 2])
    qml.CRot(*w[0, 0], ["a", 0])
    return [qml.expval(qml.Z("a")), qml.expval(qml.Y(0)), qml.expval(qml.H(2))]


PLACES = {
    "qnode": lambda device: qml.add_noise(qml.QNode(network, device), model()),
    "device level": lambda device: qml.add_noise(qml.QNode(network, device), model(), level="device"),
    "device": lambda device: qml.QNode(network, qml.add_noise(device, model())),
    "twice": lambda device: qml.QNode(
        network, qml.noise.insert(qml.add_noise(device, model(False)), qml.PhaseDamping, 0.02)
    ),
}


def step(layer, x):
    results = layer(x)
    return results, torch.autograd.grad(results.sin().sum(), [x, *layer.parameters()])


def assert_same_steps(theirs, *others, **tolerances):
    x = torch.rand(2, 3, dtype=theirs.w.dtype, requires_grad=True)
    # `default.mixed` takes no batch of strengths.
    results = torch.stack([theirs(row) for row in x])
    expected = results, torch.autograd.grad(results.sin().sum(), [x, *theirs.parameters()])
    for ours in others:
        ours.to(theirs.w.dtype).load_state_dict(theirs.state_dict())
        assert_close(step(ours, x), expected, **{"atol": 1e-9, "rtol": 0} | tolerances)


@pytest.mark.parametrize("place", PLACES)
def test_a_noise_model_acts_as_on_default_mixed(place):
    torch.manual_seed(0)
    shapes = {"w": (1, 3, 3)}
    theirs, ours = (PLACES[place](qml.device(name, wires=WIRES)) for name in ("default.mixed", "qcc.qubit"))
    assert_same_steps(
        qml.qnn.TorchLayer(theirs, shapes).double(),
        qml.qnn.TorchLayer(ours, shapes),
        QuantumLayer.from_qnode(theirs, shapes),
        QuantumLayer.from_qnode(ours, shapes),
    )
    x, w = np.array([0.1, 0.5, 0.9]), np.linspace(0, 2, 9).reshape(1, 3, 3)
    assert_allclose(jax.jit(ours)(x, w), theirs(x, w), atol=1e-10)
    assert_allclose(qml.set_shots(ours, SHOTS)(x, w), theirs(x, w), atol=SPREAD)


def test_a_traced_layer_trains_strengths():
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, WIRES)
        qml.PauliError("XZ", torch.sigmoid(w[0]) / 4, [0, 2])
        qml.DepolarizingChannel(inputs[..., 0] / 4, "a")
        qml.CRY(w[1], ["a", 0])
        qml.AmplitudeDamping(torch.sigmoid(w[2]) / 2, 0)
        CHANNELS["QubitChannel"].make(0.2, [0, "a"])
        return qml.probs(WIRES)

    torch.manual_seed(0)
    qnode = on("default.mixed", circuit)
    ours = QuantumLayer.from_qnode(qnode, {"w": 3})
    theirs = qml.qnn.TorchLayer(qnode, {"w": 3}).double()
    assert_same_steps(theirs, ours, pickle.loads(pickle.dumps(ours)))


def test_a_noisy_layer_on_each_back_end(target):
    def circuit(inputs, w):
        qml.RY(inputs[..., 0], 0)
        qml.CNOT([0, 2])
        qml.GeneralizedAmplitudeDamping(torch.sigmoid(w), torch.sigmoid(2 * w), 2)
        return qml.probs([0, 2])

    torch.manual_seed(0)
    qnode = on("default.mixed", circuit)
    ours = QuantumLayer.from_qnode(qnode, {"w": 1}, precision="f32", **target)
    assert_same_steps(qml.qnn.TorchLayer(qnode, {"w": 1}).double(), ours, atol=1e-5)


@pytest.mark.parametrize(("wires", "pair"), [(WIRES, [2, 0]), ([5, 1, 3], [3, 5])])
def test_a_traced_layer_takes_an_aer_model(wires, pair):
    def circuit(inputs, w, flips=False):
        qml.AngleEmbedding(inputs, wires)
        qml.PauliError("YX", 0.1, wires[::-2])
        for gate in (qml.CNOT, qml.CY, qml.ECR):
            qml.RY(w, wires[2])
            gate(wires[::-2])
            if flips:
                qml.BitFlip(0.2, wires[0])
        return qml.probs(wires)

    alternatives = [[{"name": "id", "qubits": [1]}], [{"name": "x", "qubits": [1]}]]
    error = {"type": "qerror", "operations": ["cx", "cy", "ecr"], "instructions": alternatives}
    noise = {"errors": [error | {"probabilities": [0.8, 0.2], "gate_qubits": [pair]}]}
    torch.manual_seed(0)
    flipped = on("default.mixed", lambda inputs, w: circuit(inputs, w, True), wires=wires)
    ours = QuantumLayer.from_qnode(on("default.qubit", circuit, wires=wires), {"w": 1}, noise=noise)
    assert_same_steps(qml.qnn.TorchLayer(flipped, {"w": 1}).double(), ours)


def test_readout_noise_that_needs_two_circuits_is_not_traced():
    def circuit(inputs, w):
        qml.RX(inputs[..., 0] + w, 0)
        return qml.expval(qml.Z(0)), qml.probs(0)

    with pytest.raises(qcc.CircuitError, match="need different circuits"):
        QuantumLayer.from_qnode(qml.add_noise(on("default.mixed", circuit), model()), {"w": 1})


def flips_after(name, qubits):
    instructions = [[{"name": gate, "qubits": [qubits - 1]}] for gate in ("id", "x")]
    error = {"type": "qerror", "operations": [name], "instructions": instructions}
    return {"errors": [error | {"probabilities": [0.8, 0.2]}]}


@pytest.mark.filterwarnings("ignore:.*noise model has:qcc.DeviceWarning")
def test_an_aer_model_strikes_a_mid_circuit_measurement():
    def circuit(inputs, w, returns_outcome=False):
        qml.RX(inputs[..., 0] + w, 0)
        qml.cond(outcome := qml.measure(0, reset=True), qml.X)(2)
        return qml.expval(outcome if returns_outcome else qml.Z(2))

    def layer(circuit, device):
        return QuantumLayer.from_qnode(qml.QNode(circuit, device), {"w": 1}, noise=flips_after("measure", 1))

    device = qml.device("default.mixed", wires=4)
    noisy = layer(circuit, device)
    assert_close(noisy(torch.zeros(1)), 0.6 * noisy.w.cos())
    with pytest.raises(qcc.CircuitError, match=r"replaces its mid-circuit measurements.*`noise=`"):
        layer(circuit, qml.add_noise(device, qml.NoiseModel({})))
    with pytest.raises(qcc.CircuitError, match=r"returns outcomes.*`noise=`"):
        layer(lambda inputs, w: circuit(inputs, w, True), device)


@pytest.mark.filterwarnings("ignore:.*noise model has:qcc.DeviceWarning")
@pytest.mark.parametrize("word", ["XX", "ZY"])
def test_a_pauli_error_takes_no_errors_of_an_aer_model(word):
    def circuit(inputs, w):
        scramble(inputs[..., 0] + w)
        qml.PauliError(word, 0.3, wires=WIRES[:2])
        return qml.probs(WIRES)

    torch.manual_seed(0)
    qnode = on("default.mixed", circuit)
    ours = QuantumLayer.from_qnode(qnode, {"w": 1}, noise=flips_after("unitary", 2))
    assert_same_steps(qml.qnn.TorchLayer(qnode, {"w": 1}).double(), ours)


def test_a_lifetime_may_be_infinite():
    circuit = around(lambda time: qml.ThermalRelaxationError(0.0, np.inf, 1.5, time, 2))
    ours, theirs = on("qcc.qubit", circuit), on("default.mixed", circuit)
    assert_allclose(ours(0.4, 0.8), theirs(0.4, 0.8), atol=1e-9)
    assert_allclose(by_torch(ours, 0.4, 0.8), differences(theirs, 0.4, 0.8), atol=1e-7)


def test_errors_about_options_offer_only_what_works():
    qnode = on("default.qubit", lambda inputs: qml.expval(qml.Z(0)))
    with pytest.raises(qcc.InputError, match=r"qml\.add_noise"):
        QuantumLayer.from_qnode(qnode, {}, noise=model())
    with pytest.raises(qcc.InputError, match=r"unknown option `thread`.* max_saved, method$"):
        qml.device("qcc.qubit", thread=2)
