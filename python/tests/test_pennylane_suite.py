"""The tests that PennyLane ships for devices, run as `pl-device-test` runs them."""

import gc
import os
import re
from pathlib import Path

import pennylane as qml
from models import run_python

SUITE = Path(qml.__file__).parent / "devices" / "tests"

# The devices share all but how they read the state, so by default `qcc.mixed` takes only the tests of that.
WHOLE = ([SUITE], 350)
READING = ([SUITE / "test_properties.py", SUITE / "test_measurements.py"], 50)


def test_the_device_suite_passes_exactly_and_with_shots(tmp_path):
    parts = {"qcc.qubit": WHOLE, "qcc.mixed": WHOLE if os.environ.get("QCC_SWEEP") == "full" else READING}
    options = ["--skip-ops", "--quiet", "--no-flaky-report", "-p", "no:cacheprovider"]
    runs = [
        ([*map(str, paths), f"--device={device}", *options, *mode], least)
        for device, (paths, least) in parts.items()
        for mode in ([], ["--shots=10000"])
    ]
    # The runs share an interpreter, since importing the frameworks takes longer than most of them.
    code = f"""
        import contextlib, gc, io, sys, pytest
        gc.set_threshold(*{gc.get_threshold()})
        for arguments, _ in {runs!r}:
            with contextlib.redirect_stdout(io.StringIO()) as report:
                assert pytest.main(arguments) == 0, f"{{arguments}}\\n{{report.getvalue()}}"
            print(report.getvalue().splitlines()[-1])
            # The suite's modules seed NumPy as they load, so each run loads them again.
            for name in [name for name in sys.modules if name.startswith("pennylane.devices.tests.")]:
                del sys.modules[name]
    """
    for (arguments, least), tally in zip(runs, run_python(code, cwd=tmp_path).splitlines(), strict=True):
        # `--skip-ops` would also pass a device that supports nothing.
        assert int(re.search(r"(\d+) passed", tally)[1]) > least, (arguments, tally)
