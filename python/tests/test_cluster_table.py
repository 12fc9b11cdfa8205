"""The guide to distributed states shows what real plans give, and a script that runs."""

import re
import subprocess
import sys
from pathlib import Path

from launching import mpirun

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "distributed.md").read_text("utf-8")


def printed_by(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout


def test_the_rows_are_those_of_real_plans() -> None:
    # Planning every row would take several times as long.
    lines = printed_by(sys.executable, ROOT / "benches" / "cluster_table.py", "--qubits", 32, 36).splitlines()
    assert len(lines) == 4
    stale = [line for line in lines if line not in GUIDE.splitlines()]
    assert not stale, "replace the guide's table with what benches/cluster_table.py prints"


def test_the_script_for_mpi_runs() -> None:
    (script,) = re.findall(r"^```py\n(# mpirun .*?)^```$", GUIDE, re.DOTALL | re.MULTILINE)
    assert "it holds 1/2 of the state" in printed_by(*mpirun("-n", 2, sys.executable, "-c", script))
