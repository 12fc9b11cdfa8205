"""The rule by which the adapters choose a precision."""

import math
import pickle
import subprocess
import sys
import warnings

import pytest

import qcc
from qcc import _native
from qcc._cache import ProgramCache
from qcc._options import checked


def rotation(angle):
    circuit = qcc.Circuit(1)
    circuit.ry(angle, 0)
    circuit.expect("Z0")
    return circuit


def run_two(cache, **asks):
    """The precisions of two circuits, each run twice, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        programs = {angle: cache.get(rotation(angle), **asks) for angle in (0.3, 0.4)}
        for angle, program in [*programs.items()] * 2:
            tolerance = 1e-14 if program.precision == "f64" else 1e-6
            assert program.expect()[0] == pytest.approx(math.cos(angle), abs=tolerance)
    assert all(each.category is qcc.DeviceWarning for each in caught)
    return {program.precision for program in programs.values()}, [str(each.message) for each in caught]


@pytest.mark.parametrize("option", [None, "f32", "f64"])
@pytest.mark.parametrize("asks", ["f32", "f64"])
def test_the_data_decides_unless_the_user_has(option, asks):
    cache = pickle.loads(pickle.dumps(ProgramCache(option, checked({"device": "cpu"}))))
    assert run_two(cache, precision=asks) == ({option or asks}, [])


def test_a_device_without_f64_runs_f32_and_warns_once(monkeypatch):
    real = _native.Program

    def without_f64(circuit, options, *others):
        if "f64" in options:
            raise qcc.DeviceError("gpu:0 (card) has no f64; use f32, or the CPU")
        return real(circuit, options, *others)

    monkeypatch.setattr(_native, "Program", without_f64)
    precisions, (message,) = run_two(ProgramCache(None, checked({})))
    assert precisions == {"f32"} and "gpu:0 (card) has no f64, so qcc computes in f32" in message
    with pytest.raises(qcc.DeviceError, match="has no f64"):
        ProgramCache("f64", checked({}))


def test_a_job_that_f64_keeps_off_a_gpu_names_the_option_once(monkeypatch):
    monkeypatch.setattr(_native.Program, "gpu_for_f32", lambda _: "gpu:0 (card)")
    precisions, (message,) = run_two(ProgramCache(None, checked({})))
    assert precisions == {"f64"} and 'precision="f32" to use gpu:0 (card)' in message
    assert run_two(ProgramCache("f64", checked({}))) == ({"f64"}, [])


ONLY_F32_FITS = """
import resource, warnings
import qcc
from qcc._cache import ProgramCache

def program(precision, qubits):
    circuit = qcc.Circuit(qubits)
    circuit.ry(0.5, 0)
    for qubit in range(1, qubits):
        circuit.cry(3, qubit - 1, qubit)
    # This chain comes back through every qubit, so none can be reused.
    for qubit in range(qubits - 1, 0, -1):
        circuit.cry(1, qubit, qubit - 1)
        circuit.ry(1, qubit - 1)
    for qubit in range(1, qubits):
        circuit.cry(1e-6, qubit - 1, qubit)
    circuit.expect(f"Z{qubits - 1}")
    return ProgramCache(precision, {"device": "cpu", "threads": 1, "optimize": True}).get(circuit)

program(None, 16).expect()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (480 << 20),) * 2)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for precision, qubits in ("f64", 25), (None, 27):
        try:
            program(precision, qubits).expect()
        except qcc.OutOfMemoryError:
            print("refused")
    chosen = program(None, 25)
    print([round(float(chosen.expect()[0]), 4) for _ in range(2)], chosen.precision, len(caught))
print(caught[0].message)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space")
def test_a_state_that_fits_only_in_f32_runs_and_warns_once():
    done = subprocess.run([sys.executable, "-c", ONLY_F32_FITS], capture_output=True, text=True)
    *lines, message = done.stdout.splitlines() or [""]
    expected = round(1 - 2 * math.sin(0.25) ** 2 * math.sin(1.5) ** 48, 4)
    assert lines == ["refused", "refused", f"{[expected] * 2} f32 1"], done.stderr
    assert "MiB" in message and "computes in f32" in message and 'precision="f32"' in message
