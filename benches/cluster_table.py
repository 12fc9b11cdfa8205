#!/usr/bin/env python3
"""Print the table of docs/distributed.md from qcc's plans. It needs no MPI, and allocates no state."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import workloads
from harness import Failure, execute, row

FAMILIES = ["qft", "grid", "volume"]
RANKS_FOR_QUBITS = {32: 4, 34: 8, 36: 16, 38: 64, 40: 256, 42: 1024, 44: 4096}
AMPLITUDE_BYTES = 8


def size(count: int) -> str:
    """A gibibyte or more, to about three digits."""
    power = min((count.bit_length() - 1) // 10, 5)
    number = count / 1024**power
    return f"{round(number, 0 if number >= 100 else 1):,g} {'GTP'[power - 3]}iB"


def cells(qcc: list[str], qubits: int, scratch: Path) -> list[object]:
    ranks, parts, traffic = RANKS_FOR_QUBITS[qubits], [], []
    for family in FAMILIES:
        circuit = scratch / f"{family}.qasm"
        circuit.write_text(workloads.qasm(family, qubits))
        flags = ["--device=cpu", "--emit=plan", f"--ranks={ranks}", "--json"]
        plan = json.loads(execute([*qcc, "compile", circuit, *flags]).output)
        if [state["qubits"] for state in plan["states"]] != [qubits]:
            raise Failure(f"{family} is not planned as one state of {qubits} qubits")
        parts.append(AMPLITUDE_BYTES << plan["states"][0]["local_qubits"])
        traffic.append(f"{plan['exchanges']} ({size(plan['exchanged_bytes'])})")
    return [qubits, size(AMPLITUDE_BYTES << qubits), f"{ranks:,}", size(max(parts)), *traffic]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qcc", type=Path, help="use this qcc command, and not this Python's package")
    parser.add_argument("--qubits", type=int, nargs="+", choices=RANKS_FOR_QUBITS, help="only these rows")
    options = parser.parse_args()
    qcc = [str(options.qcc.resolve())] if options.qcc else [sys.executable, "-m", "qcc"]
    columns = ["Qubits", "State", "Ranks", "Memory of a rank", *(f"`{family}`" for family in FAMILIES)]
    row(*columns)
    row(*["---:"] * len(columns))
    with tempfile.TemporaryDirectory(prefix="qcc-plans-") as scratch:
        for qubits in options.qubits or RANKS_FOR_QUBITS:
            row(*cells(qcc, qubits, Path(scratch)))


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")
