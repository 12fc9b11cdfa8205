"""Starts the processes of the distributed tests."""

import contextlib
import os
import pickle
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

PATIENCE = 120
"""In seconds. Only a hang should reach it."""


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} was not found")
    return found


def mpirun(*arguments):
    require(find_spec("mpi4py"), "mpi4py")
    # The environment's own launcher is the one that fits its MPI.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return [require(shutil.which("mpirun", path=path), "mpirun"), *arguments]


def python(script, *arguments):
    return [sys.executable, Path(__file__).with_name(script), *arguments]


def two_adapters():
    """The variables that leave a process lavapipe and SwiftShader, and no other adapter."""
    places = [("/usr/share/vulkan/icd.d", "lvp_icd*.json"), ("/usr/lib/chromium", "*swiftshader_icd*.json")]
    files = [str(require(next(Path(folder).glob(name), None), name)) for folder, name in places]
    return dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], ":".join(files))


@contextlib.contextmanager
def started(command, folder, variables=()):
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", **dict(variables)}
    if paths := environment.get("PYTHONPATH"):
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, text=True, **streams) as job:
        try:
            yield job
        finally:
            # A launcher passes this on to its ranks.
            job.terminate()
            try:
                job.wait(10)
            except subprocess.TimeoutExpired:
                job.kill()


def ended(job, patience=PATIENCE):
    printed, errors = job.communicate(timeout=patience)
    return subprocess.CompletedProcess(job.args, job.returncode, printed, errors)


def run(command, folder, variables=()):
    with started(command, folder, variables) as job:
        return ended(job)


def reports(ran, folder, count):
    """What each rank of a script has found."""
    assert ran.returncode == 0, ran.stderr
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(count)]
