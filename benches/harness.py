"""Runs qcc and the workers as child processes, and prints Markdown."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import workloads

BENCHES = Path(__file__).resolve().parent
ROOT = BENCHES.parent
MB = 1e6


class Failure(Exception):
    """A child failed, or two answers disagree."""


@dataclass
class Finished:
    output: str
    peak_bytes: float
    """The child's largest resident size; NaN where the system does not tell."""


def execute(command: Sequence[object]) -> Finished:
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(words, cwd=BENCHES, stdout=subprocess.PIPE, stderr=errors, text=True) as child:
            output, peak = child.stdout.read() if child.stdout else "", float("nan")
            if hasattr(os, "wait4"):
                _, status, usage = os.wait4(child.pid, 0)
                child.returncode = os.waitstatus_to_exitcode(status)
                peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        if child.returncode:
            errors.seek(0)
            reason = errors.read().decode(errors="replace")[-2000:]
            raise Failure(f"`{' '.join(words)}` ended with status {child.returncode}:\n{reason}")
    return Finished(output, peak)


class Bench:
    """What every comparison needs. The binary and the peers are set up when first used."""

    def __init__(self, options: Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch

    @cached_property
    def binary(self) -> str:
        if self.options.qcc:
            return self.options.qcc
        subprocess.run(["cargo", "build", "--release", "--locked", "--bin", "qcc"], cwd=ROOT, check=True)
        return str(ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "qcc")

    @cached_property
    def python(self) -> str:
        if self.options.python:
            return self.options.python
        environment = ROOT / "target" / "bench-venv"
        python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        install = [python, "-m", "pip", "install", "--quiet", "-r", BENCHES / "requirements.txt", ROOT]
        subprocess.run(install, stdout=sys.stderr, check=True)
        return str(python)

    def qubits(self, *default: int) -> Sequence[int]:
        return self.options.qubits or default

    def families(self, default: Iterable[str] = workloads.STANDARD) -> list[str]:
        return list(self.options.families or default)

    def circuit(self, family: str, qubits: int) -> Path:
        path = self.scratch / f"{family}-{qubits}.qasm"
        path.write_text(workloads.qasm(family, qubits, self.options.seed))
        return path

    def qcc(self, *arguments: object) -> Finished:
        return execute([self.binary, *arguments])

    def qcc_json(self, *arguments: object) -> Any:
        return json.loads(self.qcc(*arguments, "--json").output)

    def launch(self, ranks: int, *arguments: object) -> Finished:
        """`qcc run` of the Python package, which has MPI. The peak memory is that of the largest rank."""
        command = [self.python, "-m", "qcc", "run", *arguments]
        if ranks == 1:
            return execute(command)
        # The launcher must be that of the MPI which this Python loads.
        launcher = shutil.which("mpiexec", path=Path(self.python).parent) or shutil.which("mpiexec")
        if launcher is None:
            raise Failure("there is no mpiexec; `pip install mpich` brings one")
        return execute([launcher, "-n", ranks, *command, "--distributed"])

    def work(self, module: str, function: str, **arguments: object) -> tuple[Any, float]:
        """A worker's result and its peak memory."""
        finished = execute([self.python, "-m", "workers", module, function, json.dumps(arguments)])
        return json.loads(finished.output.splitlines()[-1]), finished.peak_bytes


def check_close(what: str, first: Sequence[float], second: Sequence[float], tolerance: float) -> None:
    errors = [abs(a - b) for a, b in zip(first, second, strict=True)]
    if not all(error <= tolerance for error in errors):
        raise Failure(f"{what}: the answers differ by {max(errors):.2g}, more than {tolerance:.2g}")


def table(title: str, *columns: str) -> None:
    """Starts a table. Rows are printed as they are measured."""
    print(f"\n### {title}\n")
    row(*columns)
    row("---", *["---:"] * (len(columns) - 1))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.{0 if seconds >= 0.1 else 1 if seconds >= 0.01 else 2}f}"


def times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 100 else 1 if ratio >= 10 else 2}f}x"
