#!/usr/bin/env python3
"""Compare qcc with other simulators, and print the results as Markdown.

With no options this builds qcc, installs it and its peers in target/bench-venv, and runs everything.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import workloads
from comparisons import COMPARISONS
from harness import Bench, Failure


def program(name: str) -> str:
    """Links are kept, because a virtual environment's Python is one."""
    found = shutil.which(name)
    if found is None:
        raise argparse.ArgumentTypeError(f"{name} is not a program")
    return os.path.abspath(found)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def families(text: str) -> list[str]:
    groups = {"standard": workloads.STANDARD, "extra": workloads.EXTRA, "all": workloads.FAMILIES}
    names = [name for word in text.split(",") for name in groups.get(word, [word])]
    if not workloads.FAMILIES.keys() >= set(names):
        raise argparse.ArgumentTypeError(f"choose from {', '.join([*workloads.FAMILIES, *groups])}")
    return names


def sizes(text: str) -> list[int]:
    return [positive(word) for word in text.split(",")]


def names(text: str) -> list[str]:
    return text.split(",")


def model(text: str) -> tuple[str, int, int]:
    name, qubits, batch = text.split(",")
    if name not in ("chain", "deep"):
        raise ValueError(text)
    return name, positive(qubits), positive(batch)


def parse() -> argparse.Namespace:
    listing = "".join(f"\n  {name:<13}{function.__doc__}" for name, function in COMPARISONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"comparisons:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("comparisons", nargs="*", metavar="COMPARISON", help="default: all of them")
    add("--qcc", type=program, help="use this qcc command and build none")
    add("--python", type=program, help="use this Python, which has qcc and the peers, and install nothing")
    add("--qubits", type=sizes, metavar="N,...", help="in place of each comparison's own sizes")
    add(
        "--families",
        type=families,
        metavar="NAME,...",
        help="circuits, or the groups standard, extra and all",
    )
    add("--peers", type=names, metavar="NAME,...", help="simulators, as the tables name them")
    add("--model", type=model, action="append", dest="models", metavar="NAME,QUBITS,BATCH", help="repeatable")
    add("--engines", type=names, metavar="NAME,...", help="some of QuantumLayer, from_qnode and qcc.qubit")
    add(
        "--count",
        type=positive,
        help="the steps, points, gates or shots of the comparisons from gradients on",
    )
    add("--device", default="gpu", help="the adapter of the gpu comparison (default: the best)")
    add("--repeats", type=positive, default=3, help="runs of which the shortest counts (default: 3)")
    add("--seed", type=int, default=1, help="of the random circuits (default: 1)")
    options = parser.parse_args()
    for name in set(options.comparisons) - COMPARISONS.keys():
        parser.error(f"no comparison is named {name}; choose from {', '.join(COMPARISONS)}")
    return options


def main() -> int:
    options = parse()
    failed = []
    with tempfile.TemporaryDirectory(prefix="qcc-bench-") as scratch:
        bench = Bench(options, Path(scratch))
        print(f"{bench.qcc('--version').output.strip()} on {bench.qcc_json('devices')[0]['name']}")
        for name in options.comparisons or COMPARISONS:
            try:
                COMPARISONS[name](bench)
            except Failure as failure:
                print(f"\n{name} failed: {failure}", file=sys.stderr)
                failed.append(name)
    if failed:
        print(f"\nfailed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"error: {error}")
