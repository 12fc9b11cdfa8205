"""Every class of operator and measurement in PennyLane, in many settings, against `default.qubit`, or
against `default.mixed` if there is noise.

A seeded sample of the cases runs by default, and all of them with `QCC_SWEEP=full`. Add `-s` to see a tally.

The expected numbers always come from NumPy, one sample at a time, with central differences for gradients. So
they exist even where PennyLane cannot batch or differentiate a case on its own device.
"""

import collections
import functools
import itertools
import os
import random
import re
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import pennylane as qml
import pytest
import torch
from pennylane import math
from pennylane.exceptions import DeviceError
from pennylane_catalogue import (
    CHANNELS,
    OBSERVABLES,
    OPERATIONS,
    PROCEDURES,
    PULSE,
    UNBATCHED,
    WITHOUT_INSTANCES,
    classes,
    foreign,
    like,
)
from scipy.linalg import fractional_matrix_power

import qcc

jax.config.update("jax_enable_x64", True)
jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
pytestmark = pytest.mark.filterwarnings("ignore")

X, Y, STEP, SHOTS = 0.3, 0.8, 1e-5, 10_000
OFFSETS = np.array([0.0, 0.15])
"""A batch adds these to one of the two angles."""

# Each is in docs/pennylane.md. It may be raised only in the cases that its pattern finds.
REFUSALS = {
    "cannot differentiate the matri(x|ces)": (
        r"QubitChannel.*trained|BlockEncode.*torch trained|half .*(trained|jit)"
    ),
    "SumOfSlatersPrep.* not supported": r"SumOfSlatersPrep",
    "a channel has no controlled form": r"- (controlled|inverted|half|nested) noisy",
}


class Setting(NamedTuple):
    framework: str
    x: str = "constant"
    """What the example's own parameter is. The angle `y` before it is trained in every framework."""
    batched: bool = False
    shots: int | None = None


SETTINGS = [
    *(Setting("numpy", batched=batched, shots=shots) for batched in (False, True) for shots in (None, SHOTS)),
    *(
        setting
        for framework in ("torch", "autograd", "jit")
        for setting in (
            Setting(framework),
            Setting(framework, "trained"),
            Setting(framework, "trained", True),
        )
    ),
    Setting("torch", "pennylane.numpy"),
]
SAMPLED_SETTINGS = [Setting(framework, shots=SHOTS) for framework in ("torch", "autograd", "jit")]

MODIFIERS = {
    "plain": lambda op, control: op,
    "controlled": lambda op, control: qml.ctrl(op, control, [0]),
    "inverted": lambda op, control: qml.adjoint(op),
    "squared": lambda op, control: qml.pow(op, 2),
    "half": lambda op, control: qml.pow(op, 0.5),
    "nested": lambda op, control: qml.ctrl(qml.pow(qml.adjoint(op), -1), control),
}


class Subject(NamedTuple):
    """A quantum function of `x`, `y` and the wires, and how its results are compared."""

    wires: int
    circuit: Callable
    exact: Callable | None = None
    """Stands in for the circuit on `default.qubit` without shots."""
    reduce: Callable = lambda result: result
    shots: tuple = (None, SHOTS)
    batches_x: bool = False


def scramble(y, wires):
    for place, wire in enumerate(wires):
        qml.Rot(0.2, 1.0 + 0.3 * place, 0.4 * place, wire)
    for pair in itertools.pairwise(wires):
        qml.CRX(0.9, pair)
    qml.RY(y, wires[0])


def square_root(op, control):
    """On the principal branch. PennyLane's needs a matrix, and can fail on a repeated eigenvalue -1."""
    with qml.QueuingManager.stop_recording():
        matrix = (
            qml.matrix(op)
            if op.has_matrix or op.has_sparse_matrix or op.decomposition()
            else np.eye(2 ** len(op.wires))
        )
    matrix = matrix.toarray() if hasattr(matrix, "toarray") else matrix
    root = fractional_matrix_power(matrix, 0.5)
    if not op.has_matrix or not np.allclose(root @ root.conj().T, np.eye(len(root)), rtol=0, atol=1e-11):
        root = fractional_matrix_power(matrix * np.exp(-1e-3j), 0.5) * np.exp(0.5e-3j)
    qml.QueuingManager.remove(op)
    return qml.QubitUnitary(root, op.wires) if op.wires else qml.GlobalPhase(-np.angle(root[0, 0]))


# `default.qubit` cannot apply most of these powers to a template.
STAND_INS = {"half": square_root, "nested": qml.ctrl}


def operation_subject(name, example, modifier):
    def circuit(modify, x, y, wires):
        control, *own = wires
        scramble(y, [*own[: example.scrambled], control])
        qml.RZ(x, control)
        modify(example.make(x, own), control)
        # This turns every relative phase into a difference of probabilities.
        for place, wire in enumerate(wires):
            qml.Rot(0.5 * place, 0.7, 0, wire)
        for pair in itertools.pairwise(wires[::-1]):
            qml.CRY(1.1, pair)
        return qml.probs(wires)

    modifiers = MODIFIERS[modifier], STAND_INS.get(modifier, MODIFIERS[modifier])
    circuits = (functools.partial(circuit, modify) for modify in modifiers)
    return Subject(example.wires + 1, *circuits, batches_x=name not in UNBATCHED)


def measurement_subject(wires, measure, exact=None, **fields):
    def circuit(measure, x, y, wires):
        scramble(y, wires)
        qml.IsingXY(x, wires[:2])
        return measure(x, wires)

    return Subject(
        wires, functools.partial(circuit, measure), exact and functools.partial(circuit, exact), **fields
    )


def mean_of_counts(counts, value=float):
    if not isinstance(counts, dict):
        return [mean_of_counts(each, value) for each in counts]
    return sum(value(outcome) * count for outcome, count in counts.items()) / SHOTS


def observable_subjects(example, modifier):
    @qml.QueuingManager.stop_recording()
    def observable(x, w):
        return MODIFIERS[modifier](example.make(x, w[: example.wires]), None)

    def as_matrix(x, w):
        with qml.QueuingManager.stop_recording():
            return qml.Hermitian(qml.matrix(observable(x, w), wire_order=w), w)

    def subject(measure, exact, **fields):
        return measurement_subject(
            max(example.wires, 2),
            lambda x, w: measure(op=observable(x, w)),
            lambda x, w: exact(as_matrix(x, w)),
            **fields,
        )

    yield "ExpectationMP", subject(qml.expval, qml.expval)
    yield "VarianceMP", subject(qml.var, qml.var)
    if modifier == "plain":
        yield "SampleMP", subject(qml.sample, qml.expval, reduce=lambda r: np.mean(r, -1), shots=(SHOTS,))
        yield "CountsMP", subject(qml.counts, qml.expval, reduce=mean_of_counts, shots=(SHOTS,))


def outcome(measure):
    return lambda x, w: measure(op=2 * qml.measure(w[0]) - qml.measure(w[1]))


def after_outcome(measure):
    return lambda x, w: (qml.cond(qml.measure(w[0]), qml.H)(w[1]), measure(x, w))[1]


def shadow_mean(shadow):
    return (
        [*map(shadow_mean, shadow)] if np.ndim(shadow) == 4 else qml.ClassicalShadow(*shadow).expval(qml.Y(0))
    )


def measurement_subjects():
    exact, sampled = {"shots": (None,)}, {"shots": (SHOTS,)}
    ones = lambda x, w: qml.expval(qml.Projector([1], w[1]))  # noqa: E731
    along_y = lambda x, w: qml.expval(qml.Y(w[1]))  # noqa: E731
    shadow = lambda x, w: qml.classical_shadow([w[1], w[0]], seed=1)  # noqa: E731
    estimate = lambda x, w: qml.shadow_expval(qml.Y(w[1]), seed=1)  # noqa: E731
    table = {
        "StateMP": (lambda x, w: qml.state(), None, exact),
        "DensityMatrixMP": (lambda x, w: qml.density_matrix([w[2], w[0]]), None, exact),
        "PurityMP": (lambda x, w: qml.purity(w[1]), None, exact),
        "VnEntropyMP": (lambda x, w: qml.vn_entropy(w[2], log_base=2), None, exact),
        "MutualInfoMP": (lambda x, w: qml.mutual_info(w[2], w[1]), None, exact),
        "NullMeasurement": (lambda x, w: qml.measurements.NullMeasurement(), None, {}),
        "ProbabilityMP": (lambda x, w: qml.probs([w[2], w[0]]), None, {}),
        "ProbabilityMP of all wires": (lambda x, w: qml.probs(), None, {}),
        "ProbabilityMP in a basis": (lambda x, w: qml.probs(op=qml.Y(w[2]) @ qml.H(w[0])), None, {}),
        "ProbabilityMP of outcomes": (
            lambda x, w: qml.probs(op=[qml.measure(w[2]), qml.measure(w[0])]),
            None,
            {},
        ),
        "ExpectationMP of outcomes": (outcome(qml.expval), None, {}),
        "VarianceMP of outcomes": (outcome(qml.var), None, {}),
        "SampleMP of outcomes": (
            outcome(qml.sample),
            outcome(qml.expval),
            sampled | {"reduce": lambda r: np.mean(r, -1)},
        ),
        "CountsMP of outcomes": (
            outcome(qml.counts),
            outcome(qml.expval),
            sampled | {"reduce": mean_of_counts},
        ),
        "SampleMP of wires": (
            lambda x, w: qml.sample(wires=w[1::-1]),
            ones,
            sampled | {"reduce": lambda r: np.mean(np.asarray(r)[..., 0], -1)},
        ),
        "CountsMP of wires": (
            lambda x, w: qml.counts(wires=w[1]),
            ones,
            sampled | {"reduce": mean_of_counts},
        ),
        "ClassicalShadowMP": (shadow, along_y, sampled | {"reduce": shadow_mean}),
        "ClassicalShadowMP after an outcome": (
            after_outcome(shadow),
            after_outcome(along_y),
            sampled | {"reduce": shadow_mean},
        ),
        "ShadowExpvalMP": (estimate, along_y, sampled),
        "ShadowExpvalMP after an outcome": (after_outcome(estimate), after_outcome(along_y), sampled),
    }
    for name, (measure, stand_in, fields) in table.items():
        yield name, measurement_subject(3, measure, stand_in, **fields)


SUBJECTS = {
    **{
        f"{name} - {modifier}": operation_subject(name, example, modifier)
        for name, example in OPERATIONS.items()
        for modifier in MODIFIERS
    },
    **{f"{name} - plain": operation_subject(name, example, "plain") for name, example in PROCEDURES.items()},
    **{
        f"{measurement} of {name} - {modifier}": subject
        for name, example in OBSERVABLES.items()
        for modifier in ("plain", "inverted", "squared")
        for measurement, subject in observable_subjects(example, modifier)
    },
    **{f"{name} - plain": subject for name, subject in measurement_subjects()},
}


def with_noise(subject):
    """The example follows a mixed state."""

    def noisy(circuit, x, y, wires):
        for place, wire in enumerate(wires):
            qml.RY(0.5 + place, wire)
            qml.GeneralizedAmplitudeDamping(0.3, 0.2, wire)
        return circuit(x, y, wires)

    exact = subject.exact and functools.partial(noisy, subject.exact)
    return subject._replace(circuit=functools.partial(noisy, subject.circuit), exact=exact)


SUBJECTS |= {
    f"{name} noisy": with_noise(subject)
    for name, subject in SUBJECTS.items()
    if re.match(r"(\w+MP|Conditional|Allocate|PauliRot|Evolution|QubitUnitary)\b.* - plain", name)
} | {
    f"{name} - {modifier} noisy": operation_subject(name, example, modifier)
    for name, example in CHANNELS.items()
    for modifier in MODIFIERS
}
SUBJECTS["ParametrizedEvolution - plain"] = Subject(
    3, *(operation_subject("", example, "plain").circuit for example in PULSE)
)


def cases():
    """A plain subject runs in nearly every setting, and one with a modifier in three, which differ from one
    to the next. `jax.jit` is slow, so it gets fewer. Every other case has named wires, among idle ones."""
    rng = random.Random(0)
    for name, subject in SUBJECTS.items():
        settings = [each for each in SETTINGS if each.shots in subject.shots]
        # A null measurement has one result, whatever the batch.
        settings = [each for each in settings if not (each.batched and name.startswith("Null"))]
        if name.startswith("ParametrizedEvolution"):
            # Each of these compiles a solver, which takes seconds.
            settings = [Setting("numpy"), Setting("jit", "trained")]
        elif "- plain" in name:
            settings += [rng.choice(SAMPLED_SETTINGS)] if SHOTS in subject.shots else []
            dropped = Setting("jit", "trained", rng.random() < 0.5)
            settings = [each for each in settings if each != dropped]
        else:
            settings = rng.sample(
                [each for each in settings if each.framework != "jit" or rng.random() < 0.5], 3
            )
        for turn, setting in enumerate(settings, rng.randrange(2)):
            # IQP takes no wires: it acts on 0 and 1.
            yield name, setting, turn % 2 == 1 and not name.startswith("IQP ")


CASES = list(cases())
if os.environ.get("QCC_SWEEP") != "full":
    CASES = random.Random(0).sample(CASES, 80)


def devices(name):
    """The reference, and qcc's."""
    if not name.endswith("noisy"):
        return "default.qubit", "qcc.qubit"
    return "default.mixed", "qcc.mixed" if name.startswith("StateMP") else "qcc.qubit"


def qnode(device, name, named, shots=None, exact=False):
    subject = SUBJECTS[name]
    wires = (
        [f"q{n}" if n % 2 else 20 - n for n in range(subject.wires)]
        if named
        else [subject.wires - 1, *range(subject.wires - 1)]
    )
    circuit = (exact and subject.exact) or subject.circuit
    # Deferred measurements on `default.qubit` take wires that are not the circuit's.
    spare = ["idle", 21, 22] if re.search("outcome|Conditional|MidMeasure", name) else ["idle"]
    device = qml.device(device, wires=[*wires[1:], *spare, wires[0]] if named else None, seed=1)
    return qml.QNode(lambda x, y: circuit(x, y, wires), device, shots=shots)


def loss(results):
    weights = np.cos(1.0 + np.arange(math.size(results))).reshape(math.shape(results))
    return math.sum(math.real(results) * like(weights, results))


@functools.lru_cache(maxsize=64)
def reference(name, named, x, y):
    return np.asarray(qnode(devices(name)[0], name, named, exact=True)(x, y))


def arguments(name, setting):
    angles = [np.array(X), np.array(Y)]
    if setting.batched:
        place = 0 if SUBJECTS[name].batches_x else 1
        angles[place] = angles[place] + OFFSETS
    return angles


def expected(name, setting, named):
    """The results, and the gradients of their loss by x and by y."""

    def results(dx=0.0, dy=0.0):
        # Only the whole results of the whole device depend on its wires.
        labels = named and bool(re.match("StateMP|ProbabilityMP of all", name))
        samples = np.broadcast(*arguments(name, setting))
        rows = [reference(name, labels, float(x + dx), float(y + dy)) for x, y in samples]
        return np.stack(rows) if setting.batched else rows[0]

    if setting.framework == "numpy" or setting.shots:
        return [results()]
    slopes = [(loss(results(0.0, STEP)) - loss(results(0.0, -STEP))) / (2 * STEP)]
    if setting.x == "trained":
        slopes.append((loss(results(STEP)) - loss(results(-STEP))) / (2 * STEP))
    # The constant NaN of a null measurement has no slope.
    return [results(), *(np.zeros(len(slopes)) if np.isnan(results()).all() else slopes)]


def found(device, name, setting, named):
    function = qnode(device, name, named, setting.shots)
    x, y = arguments(name, setting)
    trained = [1, 0] if setting.x == "trained" else [1]
    slopes = []
    if setting.framework == "numpy":
        results = function(x[()], y[()])
    elif setting.framework == "torch":
        angles = [torch.tensor(each, requires_grad=place in trained) for place, each in enumerate((x, y))]
        if setting.x == "pennylane.numpy":
            angles[0] = qml.numpy.array(x)
        results = function(*angles)
        if not setting.shots:
            slopes = torch.autograd.grad(loss(results), [angles[n] for n in trained], materialize_grads=True)
    elif setting.framework == "autograd":
        angles = qml.numpy.array(x), qml.numpy.array(y)
        results = function(*angles)
        if not setting.shots:
            slopes = qml.grad(lambda *each: loss(function(*each)), argnums=trained)(*angles)
    elif setting.shots:
        results = jit(function)(x, y)
    else:
        both = jax.grad(lambda *each: (loss(results := function(*each)), results), trained, has_aux=True)
        slopes, results = jit(both)(x, y)
    results = results.detach().numpy() if isinstance(results, torch.Tensor) else results
    return [np.asarray(SUBJECTS[name].reduce(results)), *(float(each.sum()) for each in slopes)]


def assert_right(numbers, wanted, setting):
    # With shots, five standard errors for outcomes that spread as widely as the largest of them.
    spread = 5 * max(1, 2 * np.nanmax(np.abs(wanted[0]), initial=0)) / np.sqrt(SHOTS)
    assert numbers[0].shape == wanted[0].shape
    for pair, tolerance in zip(zip(numbers, wanted, strict=True), (1e-9, 1e-7, 1e-7), strict=False):
        np.testing.assert_allclose(*pair, rtol=0, atol=spread if setting.shots else tolerance)


def runs_on_reference(name, setting, named, wanted):
    try:
        assert_right(found(devices(name)[0], name, setting, named), wanted, setting)
    except Exception:
        return False
    return True


def outcome_of(name, setting, named):
    try:
        wanted = expected(name, setting, named)
    except Exception:
        wanted = None
    try:
        numbers = found(devices(name)[1], name, setting, named)
        if wanted is None:
            return "runs, but the reference has no numbers to compare"
        assert_right(numbers, wanted, setting)
    except DeviceError as error:
        for reason, examples in REFUSALS.items():
            if re.search(reason, str(error), re.DOTALL) and re.search(
                examples, f"{name} {setting.framework} {setting.x}"
            ):
                return f"refused: {reason}"
        raise
    except (AssertionError, KeyError, qcc.Error):
        raise
    except Exception:
        if wanted is not None and runs_on_reference(name, setting, named, wanted):
            raise
        return "fails within PennyLane, on the reference too"
    return "right"


@pytest.fixture(scope="module")
def tally():
    outcomes = collections.Counter()
    yield outcomes
    print("", *(f"{count:6} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")


@pytest.mark.parametrize(
    ("name", "setting", "named"),
    CASES,
    ids=lambda value: " ".join(map(str, value)) if isinstance(value, tuple) else None,
)
def test_a_case_is_right_or_refused(name, setting, named, tally):
    tally[outcome_of(name, setting, named)] += 1


KINDS = sorted({*classes(qml.operation.Operator), *classes(qml.measurements.MeasurementProcess)}, key=str)


def test_every_class_has_an_example():
    covered = {name.split()[0] for name in (*SUBJECTS, *OBSERVABLES)} | WITHOUT_INSTANCES
    assert [kind for kind in KINDS if kind.__name__ not in covered and foreign(kind) is None] == []


def test_each_example_is_of_its_class():
    for name, example in (OPERATIONS | CHANNELS | OBSERVABLES).items():
        assert type(example.make(X, list(range(example.wires)))).__name__ == name.split()[0]


@pytest.mark.parametrize("shots", [None, 10])
def test_what_does_not_act_on_the_state_of_qubits_is_refused(shots):
    device = qml.device("qcc.qubit")
    for operator in filter(None, map(foreign, KINDS)):
        tapes = [qml.tape.QuantumScript([operator], [qml.probs(0)], shots)]
        if operator.is_verified_hermitian:
            tapes.append(qml.tape.QuantumScript([], [qml.expval(operator)], shots))
        for tape in tapes:
            with pytest.raises(DeviceError, match="not supported"):
                qml.execute([tape], device)
