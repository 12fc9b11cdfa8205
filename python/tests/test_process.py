"""The package as part of a process: imports, the command, threads, signals and forks."""

import concurrent.futures
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from models import DEEP, run_python

import qcc


def test_importing_needs_only_numpy():
    printed = run_python("""
        import sys
        sys.modules.update(dict.fromkeys(["torch", "pennylane", "qiskit", "typing_extensions"]))
        import qcc
        print(qcc.compile("qubits 1; x 0").sample(shots=3))
        try:
            qcc.torch
        except ImportError as error:
            print(error)
    """)
    assert printed.splitlines() == ["{'1': 3}", "qcc.torch needs torch: pip install torch"]


def test_the_package_has_the_command():
    def command(*args, source):
        return subprocess.run(
            [sys.executable, "-m", "qcc", *args], input=source, capture_output=True, text=True
        )

    ran = command("run", "-", "--json", source="qubits 1; x 0; expect Z(0)")
    assert json.loads(ran.stdout)["rows"][0]["expectations"] == pytest.approx([-1])
    assert command("run", "-", source="qubits 1; xx 0").returncode == 1
    assert command("--version", source="").stdout.split() == ["qcc", qcc.__version__]


def test_eight_threads_share_a_program(target):
    program = qcc.compile(DEEP, **target)
    rng = np.random.default_rng(0)
    calls = [{"x": rng.normal(size=(3, 4)), "w": rng.normal(size=(2, 4, 3))} for _ in range(32)]

    def gradient(values):
        return program.vjp(values, np.ones(4))["w"]

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        together = list(pool.map(gradient, calls))
    np.testing.assert_allclose(together, list(map(gradient, calls)), atol=1e-6)


def test_ctrl_c_from_another_thread_stops_a_run():
    """The run would take hours. The timer can fire during it only if the GIL is released."""
    printed = run_python(f"""
        import signal, threading, numpy as np, qcc
        signal.signal(signal.SIGINT, signal.default_int_handler)
        program = qcc.compile({DEEP!r}.replace("0..2", "0..200").replace("w[k", "w[k % 2").replace("+ k", ""),
                              define={{"n": 20}}, device="cpu")
        w = np.ones((2, 20, 3))
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        try:
            program.expect({{"x": np.ones((20_000, 20)), "w": w}})
        except KeyboardInterrupt:
            print("stopped", program.expect({{"x": np.ones((0, 20)), "w": w}}).shape)
    """)
    assert printed.strip() == "stopped (0, 20)"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_fork_after_use_gives_the_answer_or_a_typed_error(target):
    printed = run_python(f"""
        import os, signal, numpy as np, qcc
        options = {target!r}
        n = 12 if options["device"] == "cpu" else 4
        values = {{"x": np.ones((64, n)), "w": np.ones((2, n, 3))}}
        old = qcc.compile({DEEP!r}, define={{"n": n}}, **options)
        before = old.expect(values)
        if os.fork() == 0:
            signal.alarm(60)
            for make in (lambda: old, lambda: qcc.compile({DEEP!r}, define={{"n": n}})):
                try:
                    print(np.allclose(make().expect(values), before, atol=1e-4), flush=True)
                except qcc.DeviceError:
                    print("refused", flush=True)
            del old
            os._exit(0)
        print(os.wait()[1], np.array_equal(old.expect(values), before))
    """)
    inherited, fresh, *parent = printed.split()
    assert inherited in (["True"] if target["device"] == "cpu" else ["True", "refused"])
    assert (fresh, parent) == ("True", ["0", "True"])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have drivers besides Vulkan's")
def test_without_a_driver_the_cpu_runs_and_a_named_gpu_fails(tmp_path):
    absent = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], str(tmp_path / "absent.json"))
    code = """
        import qcc
        program = qcc.compile("qubits 1; x 0", device="auto")
        print([device.id for device in qcc.devices()], program.sample(shots=1))
        try:
            qcc.compile("qubits 1", device="gpu")
        except qcc.DeviceError:
            print("refused")
    """
    assert run_python(code, env=os.environ | absent).splitlines() == ["['cpu'] {'1': 1}", "refused"]
