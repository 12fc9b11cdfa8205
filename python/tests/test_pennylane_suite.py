"""The tests that PennyLane ships for devices, run as `pl-device-test` runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pennylane as qml
import pytest

SUITE = Path(qml.__file__).parent / "devices" / "tests"

# The devices share all but how they read the state, so by default `qcc.mixed` takes only the tests of that.
WHOLE = ([SUITE], 350)
READING = ([SUITE / "test_properties.py", SUITE / "test_measurements.py"], 50)


@pytest.mark.parametrize("device", ["qcc.qubit", "qcc.mixed"])
def test_the_device_suite_passes_exactly_and_with_shots(device, tmp_path):
    paths, least = WHOLE if device == "qcc.qubit" or os.environ.get("QCC_SWEEP") == "full" else READING
    command = [
        sys.executable,
        "-m",
        "pytest",
        *map(str, paths),
        f"--device={device}",
        "--skip-ops",
        "--quiet",
    ]
    command += ["--no-flaky-report", "-p", "no:cacheprovider"]
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "text": True}
    runs = [subprocess.Popen(command + mode, **options) for mode in ([], ["--shots=10000"])]
    reports = [run.communicate()[0] for run in runs]
    for run, report in zip(runs, reports, strict=True):
        assert run.returncode == 0, report
        # `--skip-ops` would also pass a device that supports nothing.
        assert int(re.search(r"(\d+) passed", report)[1]) > least, report
