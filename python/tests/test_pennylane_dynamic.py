"""Mid-circuit measurements and postselection through PennyLane, against `default.qubit`."""

import functools
import operator
import pickle

import jax
import numpy as np
import pennylane as qml
import pytest
import torch
from numpy.testing import assert_allclose
from pennylane.exceptions import DeviceError

import qcc
from qcc.torch import QuantumLayer

jax.config.update("jax_enable_x64", True)

SHOTS = 20_000
WIRES = ["a", 2, 0]
ANGLES = np.random.default_rng(0).uniform(0.4, 2.6, 6)

CONDITIONS = [
    lambda a, b, c: a,
    lambda a, b, c: ~a,
    lambda a, b, c: a & ~b,
    lambda a, b, c: (a ^ b) | c,
    lambda a, b, c: a + b + c == 1,
    lambda a, b, c: (a == 1) + (b == 0) > 1,
    lambda a, b, c: (2 * a - c) % 3 != b,
    lambda a, b, c: 0.5 * a + b / 4 >= 1 / (c + 2),
]
VALUES = [lambda a, b, c: a, lambda a, b, c: 2 * a - b * c, lambda a, b, c: 0.3 * a + (b == c) / 2]


def random_circuit(seed, linear=False):
    """With `linear` it returns only what `from_qnode` takes."""

    def circuit(w):
        rng, outcomes = np.random.default_rng(seed), []

        def pick(options, count=None):
            chosen = [options[n] for n in rng.choice(len(options), count or 1, replace=count is None)]
            return chosen if count else chosen[0]

        def angle():
            return w[..., rng.integers(6)]

        def of_outcomes(functions):
            return pick(functions)(*(pick(outcomes) for _ in range(3)))

        for wire in WIRES:
            qml.Rot(0.3, angle(), 0.7, wire)
        for _ in range(rng.integers(2, 6)):
            first, second = pick(WIRES, 2)
            pick([qml.CRX, qml.IsingXY, qml.IsingYY])(angle(), [first, second])
            qml.RY(angle(), wire := pick(WIRES))
            outcomes.append(qml.measure(wire, rng.random() < 0.4, pick([None, None, None, 0, 1])))
            if rng.random() < 0.7:
                qml.cond(of_outcomes(CONDITIONS), qml.RX, pick([None, qml.RY]))(angle(), pick(WIRES))
            if rng.random() < 0.3:
                qml.cond(of_outcomes(CONDITIONS), qml.CRot)(angle(), 0.4, angle(), pick(WIRES, 2))
        results = [
            qml.expval(qml.X(wire) + 0.5 * qml.Z("a") @ qml.Y(0)),
            qml.expval(of_outcomes(VALUES)),
            qml.probs(pick(WIRES, 2)),
            qml.probs(op=pick(outcomes, 2)),
        ]
        return results if linear else [*results, qml.var(of_outcomes(VALUES)), qml.var(qml.X(pick(WIRES)))]

    return circuit


def flat(results):
    return qml.math.concatenate([qml.math.reshape(each, (-1,)) for each in results])


def ours(circuit, name="qcc.qubit", wires=None, **options):
    return qml.QNode(circuit, qml.device(name, wires=wires, seed=1), **options)


def theirs(circuit, **options):
    return qml.QNode(circuit, qml.device("default.qubit", seed=1), **options)


@functools.cache
def reference(seed, linear=False):
    """The results and their Jacobian."""
    qnode = theirs(random_circuit(seed, linear))
    return flat(qnode(ANGLES)), qml.jacobian(lambda w: flat(qnode(w)))(qml.numpy.array(ANGLES))


@pytest.mark.parametrize("seed", range(24))
def test_random_circuits_have_the_values_and_gradients_of_default_qubit(seed):
    method = [None, "deferred", "tree-traversal", "device"][seed % 4]
    qnode = ours(random_circuit(seed), ["qcc.qubit", "qcc.mixed"][seed % 5 == 0], WIRES, mcm_method=method)
    values, jacobian = reference(seed)
    assert_allclose(flat(qnode(ANGLES)), values, atol=1e-10)
    differentiate = [
        lambda f: qml.jacobian(f)(qml.numpy.array(ANGLES)),
        lambda f: torch.autograd.functional.jacobian(f, torch.tensor(ANGLES)),
        lambda f: jax.jit(jax.jacobian(f))(ANGLES),
    ][seed % 3]
    assert_allclose(differentiate(lambda w: flat(qnode(w))), jacobian, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_random_circuits_on_every_back_end_with_a_batch(seed, target):
    batch = ANGLES + np.array([[0.0], [0.3], [-0.2]])
    found = qml.QNode(random_circuit(seed), qml.device("qcc.qubit", precision="f32", **target))(batch)
    for row, angles in enumerate(batch):
        expected = flat(theirs(random_circuit(seed))(angles))
        assert_allclose(flat([each[row] for each in found]), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_random_circuits_with_shots(seed):
    method = [None, "deferred", "one-shot", "tree-traversal"][seed % 4]
    mode = ["fill-shots", "hw-like", None][seed % 3]
    shots = SHOTS if mode == "fill-shots" else 20 * SHOTS
    found = ours(random_circuit(seed), shots=shots, mcm_method=method, postselect_mode=mode)(ANGLES)
    assert_allclose(flat(found), reference(seed)[0], atol=8 / np.sqrt(SHOTS))


@pytest.mark.parametrize("seed", range(8))
def test_random_circuits_in_a_layer(seed):
    circuit = random_circuit(seed, linear=True)
    layer = QuantumLayer.from_qnode(theirs(lambda inputs, w: circuit(inputs * w)), {"w": 6}).double()
    layer = pickle.loads(pickle.dumps(layer)) if layer(torch.ones(6)) is not None and seed % 2 else layer
    torch.nn.init.ones_(layer.w)
    values, jacobian = reference(seed, linear=True)
    assert_allclose(layer(torch.tensor(ANGLES)).detach(), values, atol=1e-10)
    assert_allclose(torch.autograd.functional.jacobian(layer, torch.tensor(ANGLES)), jacobian, atol=1e-9)


def test_the_shift_rule_passes_through_conditions():
    def circuit(w):
        qml.RY(w[0], 0)
        qml.cond(outcome := qml.measure(0, reset=True), qml.RX)(w[1], 0)
        return qml.expval(qml.Z(0)), qml.expval(outcome)

    w = qml.numpy.array(ANGLES[:2])
    found, expected = (
        qml.jacobian(lambda w, qnode=qnode: flat(qnode(w)))(w)
        for qnode in (ours(circuit, diff_method="parameter-shift"), theirs(circuit))
    )
    assert_allclose(found, expected, atol=1e-10)


ROUNDS = 40


def coins(angle, **options):
    outcomes = []
    for _ in range(ROUNDS):
        qml.RY(angle, 0)
        outcomes.append(qml.measure(0, reset=True, **options))
    return outcomes


@pytest.mark.parametrize("method", [None, "deferred", "tree-traversal"])
def test_many_outcomes_of_one_wire_take_few_qubits(method):
    def circuit(angle):
        outcomes = coins(angle)
        qml.cond(functools.reduce(operator.xor, outcomes), qml.X)(1)
        return (
            qml.expval(qml.Z(1)),
            qml.expval(sum(outcomes)),
            qml.var(sum(outcomes)),
            *map(qml.expval, outcomes),
        )

    def expected(angle):
        one = qml.math.sin(angle / 2) ** 2
        return flat([(1 - 2 * one) ** ROUNDS, ROUNDS * one, ROUNDS * one * (1 - one), *[one] * ROUNDS])

    qnode, angle = ours(circuit, wires=2, mcm_method=method), qml.numpy.array(0.3)
    assert_allclose(flat(qnode(angle)), expected(angle), atol=1e-9)
    assert qnode.device._programs.latest.qubits <= 8
    weighted = lambda f: qml.grad(lambda angle: qml.math.sum(f(angle) * np.arange(1, ROUNDS + 4)))(angle)  # noqa: E731
    assert_allclose(weighted(lambda angle: flat(qnode(angle))), weighted(expected), atol=1e-7)


def test_many_outcomes_with_shots():
    def circuit():
        outcomes = coins(1.0)
        qml.cond(sum(outcomes) > 9, qml.X)(1)
        total = sum(outcomes)
        return (
            qml.sample(outcomes),
            qml.sample(total),
            qml.sample(wires=1),
            qml.counts(total, all_outcomes=True),
        )

    outcomes, totals, flags, counts = ours(circuit, shots=500)()
    assert (outcomes.sum(axis=1) == totals).all()
    assert (flags[:, 0] == (totals > 9)).all()
    assert list(counts.values()) == np.bincount(totals, minlength=ROUNDS + 1).tolist()
    assert abs(outcomes.mean() - np.sin(0.5) ** 2) < 0.02


def test_many_outcomes_are_conditional_on_a_later_postselection():
    def circuit():
        outcomes = coins(1.0)
        qml.cond(outcomes[7], qml.RY, qml.RX)(1.0, 1)
        qml.cond(outcomes[7], qml.RY)(1.0, 1)
        qml.measure(1, postselect=1)
        return list(map(qml.expval, outcomes))

    one = np.sin(0.5) ** 2
    expected = np.full(ROUNDS, one)
    expected[7] = np.sin(1.0) ** 2 / (np.sin(1.0) ** 2 + 1 - one)
    assert_allclose(ours(circuit)(), expected, atol=1e-10)


@pytest.mark.parametrize("value", [0, 1])
def test_many_postselections_leave_a_state(value):
    def circuit(measure):
        for _ in range(ROUNDS):
            qml.RY(0.3, 0)
            qml.RX(1.0, 1)
            qml.CRY(0.2, [0, 1])
            qml.cond(measure(), qml.S)(0)
        return qml.state()

    def projected():
        qml.Projector([value], 1)
        qml.cond(value == 1, qml.X)(1)
        return value == 1

    found = ours(circuit)(lambda: qml.measure(1, postselect=value, reset=True))
    assert_allclose(found, theirs(circuit)(projected), atol=1e-10)


@pytest.mark.parametrize("shots", [7, (3, 4)])
def test_results_of_outcomes_have_the_forms_of_default_qubit(shots):
    def circuit():
        qml.X(0)
        one, zero = qml.measure(0, reset=True), qml.measure(0)
        return (
            *(kind(one) for kind in (qml.sample, qml.counts, qml.expval, qml.var)),
            *(kind(op=[zero, one]) for kind in (qml.sample, qml.counts, qml.probs)),
            qml.sample(one / 2 - zero),
            qml.probs(op=zero),
            qml.counts(one + 2 * zero, all_outcomes=True),
            qml.counts([one, zero], all_outcomes=True),
        )

    found, expected = (make(circuit, shots=shots)() for make in (ours, theirs))
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for left, right in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_allclose(left, right, strict=bool(np.ndim(right)))


@pytest.mark.parametrize("measure", [qml.expval, qml.var])
def test_a_trained_factor_of_an_outcome(measure):
    def circuit(w):
        qml.RY(w[0], 0)
        return measure(qml.measure(0, reset=True) * w[1] + 1)

    def expected(w):
        one = qml.math.sin(w[0] / 2) ** 2
        return one * w[1] + 1 if measure is qml.expval else one * (1 - one) * w[1] ** 2

    w = ANGLES[:2]
    assert_allclose(jax.jit(jax.grad(ours(circuit)))(w), jax.grad(expected)(w), atol=1e-10)
    by_torch = torch.autograd.functional.jacobian(ours(circuit), torch.tensor(w))
    assert_allclose(by_torch, jax.grad(expected)(w), atol=1e-10)


def test_an_expression_with_a_function_of_the_users_own():
    def circuit():
        qml.H(0)
        qml.RY(1.0, 1)
        both = qml.measure(0).measurements + qml.measure(1).measurements
        qml.cond(qml.ops.MeasurementValue(both, lambda a, b: 1 if a and not b else 0), qml.X)(2)
        return qml.probs(2)

    assert_allclose(ours(circuit)(), theirs(circuit)(), atol=1e-12)


def test_an_expression_with_too_many_values_is_refused():
    def circuit():
        qml.cond(sum(2**place * each for place, each in enumerate(coins(1.0))) == 5, qml.X)(1)
        return qml.expval(qml.Z(1))

    with pytest.raises(DeviceError, match="more than 16 bits"):
        ours(circuit)()


def test_a_last_measurement_collapses_its_wire():
    def circuit(measure):
        qml.H(0)
        qml.CNOT([0, 1])
        qml.measure(0)
        return measure()

    assert ours(circuit)(lambda: qml.expval(qml.X(0) @ qml.X(1))) == pytest.approx(0)
    assert ours(circuit)(lambda: qml.purity([0, 1])) == pytest.approx(0.5)
    assert_allclose(ours(circuit, "qcc.mixed")(qml.state), np.diag([0.5, 0, 0, 0.5]), atol=1e-12)
    with pytest.raises(DeviceError, match="no single state"):
        ours(circuit)(qml.state)


@pytest.mark.parametrize("ket", [[1, 0], np.array([0.5, 0.5j, -0.1, 0.7])], ids=["bits", "vector"])
def test_a_projector_postselects(ket):
    def circuit(w, measure):
        qml.StronglyEntanglingLayers(qml.math.reshape(qml.math.concatenate([w, w[:3]]), (1, 3, 3)), range(3))
        qml.Projector(ket, [2, 0])
        qml.CRX(w[0], [1, 2])
        return measure()

    def mean():
        return qml.expval(qml.Z(2) + qml.X(1))

    assert_allclose(ours(circuit)(ANGLES, qml.state), theirs(circuit)(ANGLES, qml.state), atol=1e-10)
    w = qml.numpy.array(ANGLES)
    assert_allclose(qml.grad(ours(circuit))(w, mean), qml.grad(theirs(circuit))(w, mean), atol=1e-9)


def test_a_conditional_projector_keeps_the_shots_that_skip_it():
    def circuit():
        qml.H(0)
        qml.H(1)
        qml.cond(qml.measure(0), qml.Projector)([1], 1)
        return qml.probs([0, 1])

    expected = np.array([1, 1, 0, 1]) / 3
    assert_allclose(ours(circuit)(), expected, atol=1e-12)
    for mode in ("hw-like", "fill-shots"):
        assert_allclose(ours(circuit, shots=SHOTS, postselect_mode=mode)(), expected, atol=0.02)


def test_a_postselection_normalises_trained_amplitudes():
    def circuit(amplitudes):
        qml.StatePrep(amplitudes, [0, 1])
        qml.measure(0, postselect=1)
        return qml.expval(qml.X(1))

    amplitudes = qml.numpy.array([0.1, 0.7, 0.1, 0.7])
    assert_allclose(qml.grad(ours(circuit))(amplitudes), qml.grad(theirs(circuit))(amplitudes), atol=1e-10)


@pytest.mark.parametrize(
    "options", [{}, {"shots": 10}, {"shots": 10, "postselect_mode": "fill-shots"}], ids=str
)
def test_an_impossible_postselection_is_an_error(options):
    def circuit():
        qml.H(0)
        qml.measure("idle", postselect=1)
        return qml.expval(qml.Z(0))

    with pytest.raises(qcc.Error, match="postselect"):
        ours(circuit, **options)()


def test_a_rare_postselection_fills_its_shots_or_keeps_none():
    def circuit():
        qml.RX(1e-3, 0)
        return qml.sample(qml.measure(0, postselect=1))

    assert ours(circuit, shots=10, postselect_mode="fill-shots")().tolist() == [1] * 10
    assert ours(circuit, shots=10, postselect_mode="hw-like")().shape == (0,)


def chain(angle, wires):
    qml.RY(angle, 0)
    for wire in range(wires - 1):
        qml.CNOT([wire, wire + 1])


def test_wide_circuits():
    def exact(angle):
        chain(angle, 70)
        qml.cond(outcome := qml.measure(68), qml.X)(69)
        return qml.expval(qml.Z(69)), qml.expval(outcome), qml.probs([3, 67])

    def sampled():
        chain(np.pi / 2, 70)
        xs, zs = qml.prod(*map(qml.X, range(70))), qml.sum(*map(qml.Z, range(70)))
        return qml.sample(), qml.expval(xs), qml.sample(zs), qml.counts(zs)

    one = np.sin(0.4) ** 2
    assert_allclose(flat(ours(exact)(0.8)), [1, one, 1 - one, 0, 0, one], atol=1e-10)
    assert qml.grad(lambda t: ours(exact)(t)[1])(qml.numpy.array(0.8)) == pytest.approx(np.sin(0.8) / 2)
    assert ours(lambda: (chain(np.pi / 2, 70), qml.purity(1))[1])() == pytest.approx(0.5)
    bits, parity, totals, counts = ours(sampled, shots=100)()
    assert bits.shape == (100, 70)
    assert (totals == 70 - 2 * bits.sum(axis=1)).all()
    assert parity == 1
    assert counts == {-70: bits[:, 0].sum(), 70: 100 - bits[:, 0].sum()}


def test_a_wide_projector_is_sampled():
    def circuit():
        qml.RY(1.0, 0)
        return qml.expval(qml.Projector([0] * 100, range(100)))

    assert ours(circuit, shots=SHOTS)() == pytest.approx(np.cos(0.5) ** 2, abs=0.02)


def test_counts_of_an_outcome_have_integer_keys():
    counts = ours(lambda: qml.counts(coins(1.0)[0]), shots=500)()
    assert [format(key, "b") for key in counts] == ["0", "1"]


def test_the_shift_rule_is_not_trusted_with_a_postselection():
    def circuit(x):
        qml.RX(x, 0)
        qml.RY(1.1, 1)
        qml.CNOT([0, 1])
        qml.measure(1, postselect=1)
        return qml.expval(qml.Z(0))

    x = qml.numpy.array(0.7)
    assert qml.grad(ours(circuit, max_diff=2))(x) == pytest.approx(qml.grad(theirs(circuit))(x))
    with pytest.warns(UserWarning, match="probability of a postselection"):
        qml.grad(ours(circuit, shots=100))(x)


def test_an_expression_meets_only_outcomes_that_agree():
    def circuit():
        outcomes = [(qml.H(wire), qml.measure(wire, reset=True))[1] for wire in range(6)]
        return qml.expval(outcomes[0] / (sum(outcomes) - outcomes[0] + 1))

    assert ours(circuit)() == pytest.approx(theirs(circuit)())
