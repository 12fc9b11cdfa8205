"""`qcc.compile` and what a program gives."""

import json
import pickle

import numpy as np
import pytest
from models import SMALL, assert_alike
from numpy.testing import assert_allclose, assert_array_equal

import qcc

BELL = "qubits 2; h 0; cx 0, 1"
COSINE = "qubits 2; input x[2]; param t; rx(x[0] + t) 0; rx(x[1]) 1; expect Z(0); expect Z(1)"


def small_values(*batch):
    rng = np.random.default_rng(0)
    return {"x": rng.normal(size=(*batch, 3)), "w": rng.normal(size=(2, 3)), "t": 0.4}


def test_a_program_describes_itself():
    program = qcc.compile(SMALL)
    assert (program.qubits, program.outputs, program.precision) == (3, 2, "f32")
    assert (program.inputs, program.params) == ({"x": (3,)}, {"w": (2, 3), "t": ()})
    assert repr(program) == "<qcc.Program: 3 qubits, x[3], w[2, 3], t, 2 outputs, f32>"


@pytest.mark.parametrize("batch", [(), (1,), (5,), (2, 3), (0,)])
def test_values_and_gradients_in_any_batch_shape(batch):
    program = qcc.compile(COSINE, precision="f64")
    x = np.random.default_rng(0).normal(size=(*batch, 2))
    values, angles = {"x": x, "t": 0.3}, x + np.array([0.3, 0])
    assert_alike(program.expect(values), np.cos(angles), atol=1e-12)
    gradients = program.vjp(values, 2 * np.ones_like(x))
    assert_alike(gradients["x"], -2 * np.sin(angles), atol=1e-12)
    assert_alike(gradients["t"], -2 * np.sin(angles[..., 0]).sum(), atol=1e-12)
    jacobian = program.jacobian(values)
    assert_alike(jacobian["x"], -np.sin(angles)[..., None] * np.eye(2), atol=1e-12)
    assert jacobian["t"].shape == (*batch, 2)


def test_batch_axes_broadcast_and_gradients_keep_the_shape_passed():
    program = qcc.compile(COSINE)
    values = {"x": np.ones((4, 1, 2)), "t": [0.1, 0.2, 0.3]}
    assert program.expect(values).shape == (4, 3, 2)
    gradients = program.vjp(values, [1, 0])
    assert gradients["x"].shape == (4, 1, 2)
    assert_allclose(gradients["t"], -4 * np.sin([1.1, 1.2, 1.3]), atol=1e-4)
    assert list(program.vjp(values, [1, 0], wrt="t")) == ["t"]
    assert list(program.jacobian(values, wrt=["x"])) == ["x"]


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda x: x.astype(np.float16),
        lambda x: x.astype(np.longdouble),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.int8),
        lambda x: np.repeat(x[::-1], 2, axis=1)[::-1, ::2],
        lambda x: np.frombuffer(b"?" + x.tobytes(), offset=1).reshape(x.shape),
    ],
)
def test_values_may_have_any_type_and_stride(convert):
    x = np.arange(6.0).reshape(3, 2)
    assert_allclose(qcc.compile(COSINE).expect({"x": convert(x), "t": 0}), np.cos(x), atol=1e-4)


def test_states_and_probabilities_put_qubit_0_last():
    program = qcc.compile("qubits 3; x 0; h 2")
    assert_allclose(program.state(), np.array([0, 1, 0, 0, 0, 1, 0, 0]) / 2**0.5, atol=1e-6)
    assert_allclose(program.probabilities(qubits=[0, 1]), [0, 1, 0, 0], atol=1e-6)
    assert_allclose(program.probabilities(qubits=[1, 0]), [0, 0, 1, 0], atol=1e-6)
    assert_allclose(program.probabilities(), abs(program.state()) ** 2, atol=1e-6)
    assert program.top(count=2) == pytest.approx({"001": 0.5, "101": 0.5})
    assert program.state().dtype == np.complex64
    assert qcc.compile(BELL, precision="f64").state().dtype == np.complex128


def test_samples_repeat_with_a_seed():
    program = qcc.compile(BELL, device="cpu")
    counts = program.sample(shots=1000, seed=1)
    assert counts.keys() == {"00", "11"}
    assert sum(counts.values()) == 1000
    assert counts == program.sample(shots=1000, seed=1)
    bits = program.sample_bits(shots=1000, seed=1)
    assert_array_equal(bits.sum(axis=0), [counts["11"]] * 2)
    assert (bits != program.sample_bits(shots=1000, seed=2)).any()


def test_samples_of_a_batch_are_nested_lists():
    program = qcc.compile("qubits 2; input t; rx(t) 0")
    assert program.sample({"t": [[0], [np.pi]]}, shots=5) == [[{"00": 5}], [{"01": 5}]]
    assert program.sample_bits({"t": [0, np.pi]}, shots=1).tolist() == [[[0, 0]], [[1, 0]]]
    assert program.sample_bits({"t": []}, shots=3).shape[:2] == (0, 3)


def test_a_dynamic_circuit_is_sampled():
    program = qcc.compile(
        "qubits 2; bits c[2]; h 0; measure 0 -> c[0]; if c[0] == 0 { x 1 }; measure 1 -> c[1]"
    )
    assert program.sample(seed=0).keys() == {"01", "10"}
    with pytest.raises(qcc.CircuitError):
        program.state()


def test_a_file_with_constants_and_added_outputs(tmp_path):
    path = tmp_path / "flip.qcc"
    path.write_text("const n = 1; const which = [0]; qubits n; x which[0]")
    program = qcc.compile(path, define={"n": 3, "which": [2]}, expect=["Z0", "2 Z2 - Z1"])
    assert_allclose(program.expect(), [1, -3], atol=1e-4)


def test_the_chain_model_runs_at_100_qubits():
    text = """
        qubits 100; input x[100]
        for i in 0..100 { rx(x[i]) i }
        for i in 0..99 { cx i, i + 1 }
        for i in 0..100 { expect Z(i) }
    """
    x = np.random.default_rng(0).uniform(0, 0.2, (4, 100))
    assert_allclose(qcc.compile(text).expect({"x": x}), np.cos(x).cumprod(axis=1), atol=1e-4)


def test_devices_come_with_reasons(target):
    listed = qcc.devices()
    assert (listed[0].id, listed[0]["kind"]) == ("cpu", "cpu")
    assert all(device.reason and device.max_qubits > 10 for device in listed)
    program = qcc.compile(SMALL, **target)
    program.expect(small_values())
    [used] = program.devices
    assert (used.id, used.kernels) == (target["device"], target.get("kernels"))
    assert used.reason in str(used)


def test_the_doctor_names_every_device():
    report = qcc.doctor()
    assert all(device.name in report for device in qcc.devices())


def test_auto_keeps_a_small_job_on_the_cpu():
    program = qcc.compile(SMALL, device="auto")
    program.expect(small_values())
    assert [device.kind for device in program.devices] == ["cpu"]


def test_a_profile_has_a_table_figures_and_a_trace(target, tmp_path):
    profile = qcc.compile(SMALL, **target).profile(small_values(4), gradient=True)
    assert "pass" in str(profile)
    assert profile.data["advice"]
    profile.save_trace(tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    with pytest.raises(qcc.FileError, match="missing"):
        profile.save_trace(tmp_path / "missing" / "trace.json")


def test_a_program_pickles(tmp_path):
    path = tmp_path / "small.qcc"
    path.write_text(SMALL)
    program = qcc.compile(path, precision="f64", expect="Y1", device="cpu")
    path.unlink()
    copy = pickle.loads(pickle.dumps(program))
    assert repr(copy) == repr(program)
    assert_allclose(copy.expect(small_values(2)), program.expect(small_values(2)), atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.ones((5, 4))}, r"`x` has the shape \(5, 4\).*\(3,\)"),
        ({"x": np.ones((5, 3)), "t": [1, 2]}, "`x`.*`t`.*broadcast"),
        ({"x": [1, np.nan, 3]}, r"`x\[1\]` is NaN.*finite"),
        ({"t": -np.inf}, "`t` is -inf.*finite"),
        ({"x": [[1, 2, 3], [1]]}, "`x` must be .* rectangular"),
        ({"x": [1j, 0, 0]}, "`x` must be a real.*complex"),
        ({"x": "123"}, "`x` must be a real"),
        ({"t": None}, "`t` must be a real.*None"),
        ({"ww": 1}, "no input or param `ww`; did you mean `w`"),
    ],
)
def test_a_wrong_value_is_named(change, message):
    with pytest.raises(qcc.InputError, match=message):
        qcc.compile(SMALL).expect(small_values() | change)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: qcc.compile(SMALL).expect(), qcc.InputError, "`x` has no value"),
        (lambda: qcc.compile(SMALL).expect(np.ones(3)), qcc.InputError, "in a dict"),
        (lambda: qcc.compile(SMALL).vjp(small_values(), [1, 2, 3]), qcc.InputError, r"cotangent.*\(2,\)"),
        (lambda: qcc.compile(BELL).expect(), qcc.CircuitError, "no outputs"),
        (lambda: qcc.compile(BELL).sample(shots=0.5), qcc.InputError, "`shots` must be a whole number"),
        (lambda: qcc.compile(BELL).sample(seed=-1), qcc.InputError, "`seed`"),
        (lambda: qcc.compile(BELL).probabilities(qubits=[2]), qcc.InputError, "no qubit 2"),
        (lambda: qcc.compile("qubits 1\nhh 0"), qcc.SourceError, ":2:1"),
        (lambda: qcc.compile(BELL, expect="Z7"), qcc.Error, "7"),
        (lambda: qcc.compile("model.qasm"), qcc.InputError, r"pathlib\.Path\('model.qasm'\)"),
        (lambda: qcc.compile(b"qubits 1"), qcc.InputError, "not bytes"),
        (lambda: qcc.compile("qubits 1 # \ud800"), qcc.InputError, "surrogate"),
        (lambda: qcc.compile(BELL, define=[1]), qcc.InputError, "`define`"),
        (lambda: qcc.compile(BELL, device="cuda"), qcc.Error, "cuda.*gpu"),
        (lambda: qcc.compile(BELL, device="mps"), qcc.Error, "mps.*gpu"),
        (lambda: qcc.compile(BELL, device="gpu:99"), qcc.DeviceError, "gpu:99"),
        (lambda: qcc.compile(BELL, precision="f16"), qcc.InputError, "f16"),
        (lambda: qcc.compile(BELL, kernels=3), qcc.InputError, "generated"),
        (lambda: qcc.compile(BELL, thread=2), qcc.InputError, "unknown option `thread`"),
        (lambda: qcc.compile("qubits 50; h 0..50").state(), qcc.OutOfMemoryError, "needs.*available"),
    ],
)
def test_a_mistake_gets_a_typed_error(call, error, message):
    with pytest.raises(error, match=f"(?s){message}") as raised:
        call()
    assert isinstance(raised.value, qcc.Error)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(qcc.FileError, match=r"absent\.qcc"):
        qcc.compile(tmp_path / "absent.qcc")
