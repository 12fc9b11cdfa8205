"""Noise through `qcc.Circuit`, `qcc.compile` and `QuantumLayer`."""

import copy
import io
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from qiskit_aer.noise import NoiseModel, ReadoutError, amplitude_damping_error, depolarizing_error
from torch.testing import assert_close

import qcc
from qcc import _gates, _native
from qcc.torch import QuantumLayer

# These models leave some gates perfect on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:.*noise model has:qcc.DeviceWarning")

BELL = "qubits 2; h 0; cx 0, 1; expect Z(0) * Z(1)"
TRAINED = """
qubits 3
input x[3]
param w[3]
param p
for i in 0..3 { ry(x[i]) i }
cx 0, 1; depolarize2(p) 0, 1
for i in 0..3 { rx(w[i]) i }
amplitude_damp(p * x[0]) 1
cx 1, 2
expect Z(2); expect Z(0) * Y(1); probs 1
"""


def compiled(source, **options):
    return qcc.compile(source, **{"precision": "f64", "device": "cpu", **options})


def model(strength=0.1):
    made = NoiseModel()
    made.add_all_qubit_quantum_error(depolarizing_error(strength, 2), "cx")
    made.add_all_qubit_quantum_error(amplitude_damping_error(strength), "rx")
    return made


def trained_layer(**options):
    torch.manual_seed(0)
    return QuantumLayer(TRAINED, init={"p": 0.2}, **{"noise": model(), "device": "cpu", **options}).double()


@pytest.mark.parametrize(("name", "strengths", "required", "qubits"), _native.Builder.channels())
def test_every_channel_has_a_typed_method(name, strengths, required, qubits):
    start = "qubits 3; for i in 0..3 { u3(1 + i, 2, 3 * i) i }; cx 0, 2\n"
    for count in {required, len(strengths)}:
        numbers, targets = [0.3, 0.2, 0.1, 0.4][:count], [2, 0][:qubits]
        circuit = qcc.Circuit(3)
        circuit.u3(np.arange(1, 4), 2, 3 * np.arange(3), range(3))
        circuit.cx(0, 2)
        getattr(circuit, name)(*numbers, *targets)
        circuit.expect("X2 + Z2 + Y0 Y2")
        text = f"{name}({str(numbers)[1:-1]}) {str(targets)[1:-1]}\n"
        noisy, ideal = (compiled(start + each, expect="X2 + Z2 + Y0 Y2").expect() for each in (text, ""))
        assert abs(noisy - ideal) > 1e-3
        for each in (circuit, pickle.loads(pickle.dumps(circuit))):
            assert_allclose(compiled(each).expect(), noisy, atol=1e-12)
    *operands, _ = _gates.ChannelMethods.__annotations__[name].__args__
    expected = [True] * required + [False] * qubits if required == len(strengths) else [False]
    assert [operand == _gates.Angles for operand in operands] == expected


def test_strengths_broadcast_over_qubits_and_batches():
    circuit = qcc.Circuit(3)
    circuit.bit_flip(circuit.input("p") * [1, 2, 3], range(3))
    for qubit in range(3):
        circuit.expect("Z", [qubit])
    p = np.array([0, 0.1, 0.3])
    assert_allclose(compiled(circuit).expect({"p": p}), 1 - 2 * np.outer(p, [1, 2, 3]), atol=1e-12)
    with pytest.raises(qcc.InputError, match="bit_flip"):
        compiled(circuit).expect({"p": [0.1, 0.5]})


@pytest.mark.parametrize("qubits", [(2, 0), ([2, 0],)])
def test_kraus_operators_act_with_the_first_qubit_least_significant(qubits, target):
    rng = np.random.default_rng(1)
    operators = np.linalg.qr(rng.normal(size=(12, 4, 2)) @ [1, 1j])[0].reshape(3, 4, 4)
    circuit = qcc.Circuit(3)
    circuit.u3(*rng.normal(size=(3, 3)), range(3))
    circuit.cx(0, 1)
    before = compiled(circuit).density_matrix(qubits=[2, 0])
    circuit.kraus(list(operators), *qubits)
    after = sum(operator @ before @ operator.conj().T for operator in operators)
    assert_allclose(qcc.compile(circuit, **target).density_matrix(qubits=[2, 0]), after, atol=2e-6)


WRONG_CHANNELS = {
    "range": (lambda c: c.depolarize(1.5, 0), qcc.Error, "`p` is 1.5"),
    "operands": (lambda c: c.thermal_relax(1, 0), qcc.CircuitError, r"time, \[excited\], qubit.*4 or 5"),
    "name": (lambda c: c.channel("depolarise", [0.1], 0), qcc.CircuitError, "depolarize"),
    "shape": (lambda c: c.bit_flip([0.1] * 3, [0, 1]), qcc.InputError, "strengths of the shape"),
    "trace": (lambda c: c.kraus([0.9 * np.eye(2)], 0), qcc.CircuitError, "trace"),
    "one matrix": (lambda c: c.kraus(np.eye(2), 0), qcc.InputError, "list of matrices"),
    "size": (lambda c: c.kraus([np.eye(2)], 0, 1), qcc.InputError, "rows and columns"),
    "nan": (lambda c: c.kraus([np.full((2, 2), np.nan)], 0), qcc.Error, "(?i)kraus|finite"),
    "symbolic": (lambda c: c.kraus([[[c.input("a"), 0], [0, 1]]], 0), qcc.InputError, "constant"),
}


@pytest.mark.parametrize(("add", "kind", "message"), WRONG_CHANNELS.values(), ids=WRONG_CHANNELS)
def test_a_wrong_channel_is_refused(add, kind, message):
    with pytest.raises(kind, match=message):
        add(qcc.Circuit(2))


def test_a_density_matrix_has_batch_axes_and_the_programs_precision():
    source, values = "qubits 2; input t; ry(t) 0; cx 0, 1; s 1", {"t": [[0.3, 1.0, 2.0]]}
    state = compiled(source).state(values)
    pure = state[..., :, None] * state[..., None, :].conj()
    assert_allclose(compiled(source).density_matrix(values), pure, atol=1e-12)
    reduced = qcc.compile(source, device="cpu").density_matrix(values, 1)
    assert (reduced.shape, reduced.dtype) == ((1, 3, 2, 2), np.complex64)


def test_every_form_of_a_model_gives_the_same(tmp_path):
    aers, path = model(), tmp_path / "noise.json"
    aers.add_readout_error(ReadoutError([[0.9, 0.1], [0.2, 0.8]]), [1])
    path.write_text(json.dumps(aers.to_dict(serializable=True)))
    for form in (aers, aers.to_dict(), aers.to_dict(serializable=True), path, str(path), path.read_text()):
        program = compiled("qubits 2; rx(pi) 0; cx 0, 1; expect Z(1)", noise=form)
        assert_allclose(program.expect(), [-0.8 * 0.9], atol=1e-12)


def test_a_file_needs_neither_aer_nor_qiskit(tmp_path):
    (tmp_path / "noise.json").write_text(json.dumps(model().to_dict(serializable=True)))
    script = (
        f"import sys, qcc; found = qcc.compile({BELL!r}, noise='noise.json', device='cpu').expect()[0];"
        "print(round(found, 4), any('qiskit' in name for name in sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split() == [b"0.9", b"False"]


WRONG_OPTIONS = {
    "type": ({"noise": depolarizing_error(0.1, 1)}, qcc.InputError, "not QuantumError"),
    "file": ({"noise": "missing.json"}, qcc.FileError, "missing.json"),
    "json": ({"noise": "{"}, qcc.Error, "noise model"),
    "dict": ({"noise": {"mistakes": []}}, qcc.Error, "errors"),
    "entry": ({"noise": {"errors": [object()]}}, qcc.InputError, "holds a"),
    "method": ({"method": "exact"}, qcc.InputError, "`density` or `trajectories`"),
    "count": ({"trajectories": 1}, qcc.InputError, "from 2"),
}


@pytest.mark.parametrize(("options", "kind", "message"), WRONG_OPTIONS.values(), ids=WRONG_OPTIONS)
def test_a_wrong_option_is_refused(options, kind, message):
    with pytest.raises(kind, match=message):
        compiled(BELL, **options)


def test_a_model_is_copied_when_it_is_given():
    changing = model()
    first = compiled(BELL, noise=changing)
    changing.add_quantum_error(depolarizing_error(0.5, 2), "cx", [0, 1], warnings=False)
    second = compiled(BELL, noise=changing)
    assert_allclose([copy.copy(first).expect(), second.expect()], [[0.9], [0.5]], atol=1e-12)


def test_copies_keep_the_options_and_need_no_file(tmp_path):
    path = tmp_path / "noise.json"
    path.write_text(json.dumps(model().to_dict(serializable=True)))
    program, layer = (
        compiled(BELL, noise=path, method="trajectories", trajectories=50),
        trained_layer(noise=path),
    )
    path.unlink()
    for other in (pickle.loads(pickle.dumps(program)), copy.deepcopy(program)):
        assert_array_equal(other.estimate(seed=3), program.estimate(seed=3))
        assert other.stats.method == "trajectories"
    saved, x = io.BytesIO(), torch.rand(2, 3, dtype=torch.float64)
    torch.save(layer, saved)
    expected = layer(x)
    assert not torch.allclose(expected, trained_layer(noise=None)(x), atol=1e-3)
    for other in (torch.load(io.BytesIO(saved.getvalue()), weights_only=False), copy.deepcopy(layer)):
        assert_close(other(x), expected)


def test_estimates_lie_within_their_standard_errors(target):
    values = {"x": [[0.3, 1.1, 2.0], [1.0, 0.2, -1.0]], "w": [0.5, 1.5, 2.5], "p": 0.2}
    exact = compiled(TRAINED, noise=model())
    program = qcc.compile(TRAINED, noise=model(), method="trajectories", trajectories=2000, **target)
    for found, expected in (
        (program.estimate(values, seed=1), exact.expect(values)),
        (program.estimate_probabilities(values, [2, 0], seed=1), exact.probabilities(values, [2, 0])),
    ):
        assert found.values.shape == found.standard_errors.shape == expected.shape
        assert ((found.standard_errors > 0) & (found.standard_errors < 2000**-0.5)).all()
        assert (abs(found.values - expected) < 5 * found.standard_errors).all()
    assert (program.stats.method, exact.stats.method) == ("trajectories", "density")
    assert program.stats.method_reason
    assert exact.stats.method_reason


def test_a_seed_repeats_an_estimate_and_an_exact_answer_has_no_error():
    program = compiled(BELL, noise=model(0.5), method="trajectories")
    assert_array_equal(program.estimate(seed=1), program.estimate(seed=1))
    assert program.estimate(seed=1).values != program.estimate(seed=2).values
    assert_allclose(compiled(BELL, noise=model(), method="density").estimate(), [[0.9], [0]], atol=1e-12)
    ideal = compiled(BELL)
    assert_allclose(ideal.estimate(), [[1], [0]], atol=1e-12)
    assert ideal.stats.method_reason is None


def test_bare_numbers_are_never_estimates_unasked():
    dynamic = "qubits 2; bits c; h 0; measure 0 -> c; if c { x 1 }; bit_flip(0.1) 1; expect Z(0) * Z(1)"
    assert_allclose(compiled(dynamic).expect(), [0.8], atol=1e-12)
    # No density matrix holds these qubits, and all stay live.
    wide = """qubits 20; ry(0.1) 0..20; bit_flip(0.001) 0
        for layer in 0..30 { for q in 0..20 { crx(0.01) q, (q + 1) % 20 } }
        expect X(0)"""
    with pytest.raises(qcc.Error, match="trajectories"):
        compiled(wide).expect()
    program = compiled(wide)
    program.estimate(seed=1)
    assert program.stats.method == "trajectories"


def test_a_layers_gradients_match_finite_differences():
    layer = trained_layer()

    def call(x, w, p):
        return torch.func.functional_call(layer, {"w": w, "p": p}, x)

    x = torch.rand(2, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(call, (x, layer.w, layer.p), atol=1e-8, rtol=1e-6)
    assert layer.stats.method == "density"


def step(layer, x, run=None):
    y = (run or layer)(x)
    return y, *torch.autograd.grad(y.square().sum(), (x, layer.w, layer.p))


def test_a_layer_agrees_on_every_target(target):
    reference, x = trained_layer(), torch.rand(5, 3, dtype=torch.float64, requires_grad=True)
    assert_close(step(trained_layer(precision="f32", **target), x), step(reference, x), atol=2e-5, rtol=1e-4)


def test_a_noisy_layer_is_compiled_and_transformed():
    layer, x = trained_layer(), torch.rand(4, 3, dtype=torch.float64, requires_grad=True)
    expected = step(layer, x)
    assert_close(step(layer, x, torch.compile(layer, fullgraph=True, backend="aot_eager")), expected)
    assert_close(torch.func.vmap(torch.func.grad(lambda row: layer(row).square().sum()))(x), expected[1])


def test_a_layer_learns_a_strength():
    layer = QuantumLayer("qubits 1; param g; x 0; amplitude_damp(g) 0; expect Z(0)", init={"g": 0.0})
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    for _ in range(10):
        optimizer.zero_grad()
        (layer() + 0.4).square().sum().backward()
        optimizer.step()
    assert_close(layer.g.item(), 0.3, atol=1e-4, rtol=0)


def test_trajectories_evaluate_a_layer_but_do_not_train_it():
    layer, x = trained_layer(method="trajectories", trajectories=10_000), torch.rand(2, 3).double()
    with torch.no_grad():
        assert_close(layer(x), trained_layer()(x), atol=0.1, rtol=0)
    assert layer.stats.method == "trajectories"
    with pytest.raises(qcc.CircuitError, match="density"):
        layer(x).sum().backward()


def test_torchs_seed_repeats_a_layers_estimates():
    layer, x = trained_layer(method="trajectories"), torch.rand(2, 3).double()
    with torch.no_grad():
        for call in (layer, torch.func.vmap(layer), torch.compile(layer, backend="aot_eager")):
            torch.manual_seed(1)
            first, second = call(x), call(x)
            torch.manual_seed(1)
            assert torch.equal(call(x), first)
            assert not torch.equal(first, second)


@pytest.mark.parametrize(("t2", "qubits"), [(1.5, 0), (np.inf, [0])])
def test_a_lifetime_may_be_infinite(t2, qubits):
    circuit = qcc.Circuit(1)
    circuit.h(0)
    circuit.thermal_relax(np.inf, t2, 0.4, qubits)
    program = pickle.loads(pickle.dumps(compiled(circuit, expect=["X0", "Z0"])))
    assert_allclose(program.expect(), [np.exp(-0.4 / t2), 0], atol=1e-12)


def test_a_layer_shows_that_it_has_a_model():
    assert "noise=<model>" in repr(trained_layer())
    assert "noise" not in repr(trained_layer(noise=None))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_models_file_may_have_any_encoding_of_json(tmp_path, encoding):
    (tmp_path / "model.json").write_text(json.dumps(model().to_dict(serializable=True)), encoding)
    assert_allclose(compiled(BELL, noise=tmp_path / "model.json").expect(), 0.9, atol=1e-12)
