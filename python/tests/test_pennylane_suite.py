"""The tests that PennyLane ships for devices, run as `pl-device-test` runs them."""

import re
import subprocess
import sys
from pathlib import Path

import pennylane as qml

SUITE = Path(qml.__file__).parent / "devices" / "tests"


def test_the_device_suite_passes_exactly_and_with_shots(tmp_path):
    command = [sys.executable, "-m", "pytest", str(SUITE), "--device=qcc.qubit", "--skip-ops", "--quiet"]
    command += ["--no-flaky-report", "-p", "no:cacheprovider"]
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "text": True}
    runs = [subprocess.Popen(command + mode, **options) for mode in ([], ["--shots=10000"])]
    reports = [run.communicate()[0] for run in runs]
    for run, report in zip(runs, reports, strict=True):
        assert run.returncode == 0, report
        # `--skip-ops` would also pass a device that supports nothing.
        assert int(re.search(r"(\d+) passed", report)[1]) > 350, report
