"""Pubs that repeat a circuit, and the options of the primitives."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import real_amplitudes
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import noise as aer

import qcc
from qcc.qiskit import Backend, Estimator, EstimatorGradient, Sampler, _runner


@pytest.fixture
def conversions(monkeypatch):
    seen, convert = [], _runner.to_circuit

    def counting(source, **options):
        seen.append(source)
        return convert(source, **options)

    monkeypatch.setattr(_runner, "to_circuit", counting)
    return seen


def evs(estimator, pubs, **options):
    return [result.data.evs for result in estimator.run(pubs, **options).result()]


def damping(strength):
    model = aer.NoiseModel()
    model.add_all_qubit_quantum_error(aer.amplitude_damping_error(strength), "x")
    return model


def flipped():
    circuit = QuantumCircuit(1)
    circuit.x(0)
    return circuit


def test_mixed_pubs_keep_their_order_shapes_and_values(conversions):
    rng, first, second = np.random.default_rng(0), real_amplitudes(2, reps=1), real_amplitudes(2, reps=2)
    shared, bound = rng.normal(size=(3, 4)), first.assign_parameters([1, 2, 3, 4])
    pubs = [
        (first, "ZZ", rng.normal(size=4)),
        (second, "ZZ", rng.normal(size=6)),
        (first, "ZZ", rng.normal(size=4).tolist()),
        (first, "XI", shared),
        (bound, "XI"),
        (first, [["IZ"], ["XX"]], shared),
        (first, "ZZ", rng.normal(size=(2, 1, 4))),
        (first, "ZZ", dict(zip(reversed(first.parameters), shared[0], strict=True))),
        (first, SparsePauliOp(["ZZ", "XI"], [2, 3]), [1, 0, 2, 1]),
        (bound, ["ZZ", "IX"]),
        (first, "ZZ", shared[1], 0.1),
        (bound, "XI"),
    ]
    found, expected = (kind(seed=1).run(pubs).result() for kind in (Estimator, StatevectorEstimator))
    assert len(conversions) == 3
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.metadata, ours.data.shape) == (theirs.metadata, theirs.data.shape)
        assert_allclose(ours.data.evs, theirs.data.evs, atol=1e-12)


def test_repeated_pubs_are_one_call(conversions):
    circuit, sets = real_amplitudes(3, reps=1), np.random.default_rng(0).normal(size=(20, 6))
    estimator, sampler = Estimator(device="cpu"), Sampler(device="cpu")
    job = estimator.run([(circuit, SparsePauliOp(label), row) for row in sets for label in ("ZZZ", "XXX")])
    assert (
        estimator._runner.programs.latest.stats.forward_runs,
        estimator._runner.programs.latest.outputs,
    ) == (20, 2)
    assert job.metadata["device"] == "cpu"
    circuit.measure_all()
    sampler.run([(circuit, row) for row in sets.tolist()])
    assert (sampler._runner.programs.latest.stats.forward_runs, len(conversions)) == (20, 2)


def test_each_pub_gets_its_own_shots():
    x = ParameterVector("x", 2)
    circuit = QuantumCircuit(3)
    circuit.rx(np.pi * x[0], 0)
    circuit.rx(np.pi * x[1], 1)
    circuit.h(2)
    circuit.measure_all()
    pubs = [(circuit, [1, 0]), (circuit, [[0, 1], [1, 1]]), (circuit, [0, 0], 7), (circuit, [1, 0])]
    pubs += [(circuit, np.empty((0, 2)))]
    shots = [result.data.meas.array[..., 0] for result in Sampler(seed=1).run(pubs, shots=64).result()]
    assert [each.shape for each in shots] == [(64,), (2, 64), (7,), (64,), (0, 64)]
    assert all((each & 3 == low).all() for each, low in zip(shots, (1, [[2], [3]], 0, 1, 0), strict=True))
    assert (shots[0] != shots[3]).any()


def test_a_later_pub_is_still_checked():
    circuit = real_amplitudes(1, reps=1)
    with pytest.raises(ValueError, match="inconsistent"):
        Estimator().run([(circuit, "Z", [1, 2]), (circuit, "Z", [1, 2, 3])])
    with pytest.raises(ValueError, match="does not match"):
        Estimator().run([(circuit, "Z", [1, 2]), (circuit, "Z")])


def test_repeated_pubs_get_their_own_trajectories_and_snapshots():
    estimator = Estimator(noise_model=damping(0.5), method="trajectories", seed=1)
    assert len(set(map(float, evs(estimator, [(flipped(), "Z")] * 3)))) == 3
    circuit = QuantumCircuit(1, 1)
    circuit.rx(Parameter("t"), 0)
    circuit.save_expectation_value(SparsePauliOp("Z"), [0], label="z")
    circuit.measure(0, 0)
    angles = [[0.1], [[0.2], [0.3]], [0.4]]
    for job in (
        Estimator().run([(circuit, "X", each) for each in angles]),
        Sampler().run([(circuit, each) for each in angles]),
    ):
        for result, each in zip(job.result(), angles, strict=True):
            assert_allclose(result.metadata["snapshots"]["z"], np.cos(each)[..., 0], atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*noise model has:qcc.DeviceWarning")
def test_trajectories_keep_to_the_light_cone_of_each_pub():
    circuit = QuantumCircuit(60)
    circuit.h(range(60))
    circuit.x(range(60))
    circuit.cz(range(59), range(1, 60))
    pubs = [
        (circuit, SparsePauliOp.from_sparse_list([("XZZ", [q, q - 1, q + 1], 1)], 60))
        for q in range(1, 59, 2)
    ]
    estimator = Estimator(noise_model=damping(0.19), method="trajectories", trajectories=100, seed=1)
    assert np.mean(evs(estimator, pubs)) == pytest.approx(0.9, abs=0.05)


def test_a_nested_channel_keeps_pubs_with_a_precision_apart():
    circuit, estimator = flipped(), Estimator()
    pubs = [(circuit, "Z"), (circuit, "X")]
    estimator.run(pubs, precision=0.1)
    assert estimator._runner.programs.latest.outputs == 2
    with circuit.box():
        circuit.append(aer.amplitude_damping_error(0.5), [0])
    estimator.run(pubs, precision=0.1)
    assert estimator._runner.programs.latest.outputs == 1


def test_an_iterator_may_change_an_observable_between_pubs():
    def pubs(circuit, observable):
        for weight in (1, 2):
            observable.coeffs[0] = weight
            yield circuit, observable

    assert_allclose(evs(Estimator(), pubs(flipped(), SparsePauliOp("Z"))), [-1, -2])


def test_a_circuit_or_an_observable_that_changes_is_read_again():
    circuit, observable = QuantumCircuit(1), SparsePauliOp("Z")
    circuit.ry(Parameter("t"), 0)
    estimator = Estimator()
    gradient = EstimatorGradient(estimator)
    for factor in (1, -2):
        assert_allclose(evs(estimator, [(circuit, observable, [0.3])]), factor * np.cos(0.3))
        assert_allclose(gradient.run(circuit, observable, [[0.3]]).result().gradients, -factor * np.sin(0.3))
        circuit.x(0)
        observable.coeffs[0] = 2
    backend, bound = Backend(shots=1), flipped().measure_all(inplace=False)
    assert backend.run(bound).result().get_counts() == {"1": 1}
    del bound.data[0]
    assert backend.run(bound).result().get_counts() == {"0": 1}


def test_options_in_aers_form():
    simulator = {"noise_model": damping(0.25), "method": "density_matrix", "precision": "single"}
    options = {"default_precision": 0.1, "backend_options": simulator, "run_options": {"seed_simulator": 5}}
    estimator = Estimator(options=options)
    assert (estimator.default_precision, estimator.seed) == (0.1, 5)
    job = estimator.run([(flipped(), "Z")])
    assert (job.metadata["method"], job.metadata["precision"]) == ("density", "f32")
    assert_allclose(job.result()[0].data.evs, np.random.default_rng(5).normal(-0.5, 0.1), atol=1e-6)
    assert isinstance(simulator["noise_model"], aer.NoiseModel)


def test_changed_options_hold_from_the_next_run():
    estimator, pubs = Estimator(noise_model=damping(0.25)), [(flipped(), "Z")]
    earlier = [copy.copy(estimator), copy.deepcopy(estimator), pickle.loads(pickle.dumps(estimator))]
    estimator.options.backend_options["noise_model"] = damping(0.75)
    assert_allclose([evs(each, pubs)[0] for each in (estimator, *earlier)], [0.5, -0.5, -0.5, -0.5])
    sampler = Sampler(seed=1)
    sampler.options.default_shots = 3
    assert sampler.run([flipped().measure_all(inplace=False)]).result()[0].data.meas.num_shots == 3
    sampler.options.shots = 5
    with pytest.raises(qcc.InputError, match="unknown option `shots`"):
        sampler.run([])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"options": {"shots": 1}}, "unknown option `shots`"),
        ({"options": {"run_options": {"fusion_enable": False}}}, "unknown option `fusion_enable`"),
        ({"options": {"backend_options": 3}}, "must be a dict"),
        ({"seed": 1, "options": {"run_options": {"seed_simulator": 2}}}, "both as a keyword"),
        ({"default_shots": 1, "options": {"default_shots": 2}}, "both as a keyword"),
    ],
)
def test_wrong_options_are_refused(keywords, message):
    with pytest.raises(qcc.InputError, match=message):
        Sampler(**keywords)
