"""Seeded random circuits and all their outputs. As a script, it is a rank that reports what it finds."""

import pickle
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np

import qcc

SHOTS = 4000
TRAJECTORIES = 200

# The qubits and the parameters of each.
GATES = {
    **dict.fromkeys(["h", "x", "y", "t", "sx"], (1, 0)),
    **dict.fromkeys(["rx", "ry", "rz", "p"], (1, 1)),
    **dict.fromkeys(["cx", "cz", "swap", "negctrl @ h"], (2, 0)),
    **dict.fromkeys(["rzz", "rxx", "cry", "cp"], (2, 1)),
    **dict.fromkeys(["ccx", "cswap"], (3, 0)),
    "rot": (1, 3),
    "ctrl(2) @ ry": (3, 1),
}


def gates(rng, qubits, count):
    for name in rng.choice(list(GATES), count):
        width, arity = GATES[name]
        angles = ", ".join(f"{rng.normal():.3f} * w[{rng.integers(4)}] + x" for _ in range(arity))
        operands = ", ".join(map(str, rng.choice(qubits, width, replace=False)))
        yield f"{name}({angles}) {operands}" if angles else f"{name} {operands}"


def circuit(kind, seed, qubits, depth):
    """The ring and the outputs on the highest qubits leave the optimiser no smaller state to work with."""
    rng, last = np.random.default_rng(seed), qubits - 1
    ring = f"for i in 0..{qubits} {{ ry(0.4 + i + w[i % 4]) i; cx i, (i + 1) % {qubits} }}"
    middle = {
        "pure": "",
        "dynamic": f"""bits c[2]
            measure {last} -> c[0]; if c[0] == 1 {{ rx(w[0]) {last - 1} }} else {{ h 0 }}
            reset {last}""",
        "noisy": f"depolarize(0.1) {last}; amplitude_damp(0.3) {last - 1}; depolarize2(0.2) 0, {last}",
    }[kind]
    return "\n".join(
        [
            f"qubits {qubits}; input x; param w[4]",
            *[ring, *gates(rng, qubits, depth), middle, *gates(rng, qubits, depth), ring],
            f"h {last}; measure {last} -> c[1]" if kind == "dynamic" else "",
            f"expect Z({last}); expect X({last - 1}) * Y(0) - 0.5 * Z(1) * X({last})",
            f"probs {last}, 1" if kind == "pure" else "",
        ]
    )


def outputs(kind, seed, qubits, depth=12, batch=(), **options):
    """Each output by name, with the exchanges that it took."""
    if kind == "trajectories":
        kind, options = "noisy", {**options, "method": "trajectories", "trajectories": TRAJECTORIES}
    program = qcc.compile(circuit(kind, seed, qubits, depth), **options)
    rng = np.random.default_rng(seed)
    values = {"x": rng.normal(size=batch), "w": rng.normal(size=4)}
    cotangent = rng.normal(size=(*batch, program.outputs))
    calls = {"sample_bits": lambda: program.sample_bits(values, SHOTS, seed=seed)}
    if "trajectories" in options:
        calls = {
            "sample_bits": lambda: program.sample_bits(values, TRAJECTORIES, seed=seed),
            "estimate": lambda: program.estimate(values, seed=seed),
        }
    else:
        calls |= {
            "expect": lambda: program.expect(values),
            "probabilities": lambda: program.probabilities(values),
            "marginal": lambda: program.probabilities(values, [qubits - 1, 0, qubits - 2]),
            "density_matrix": lambda: program.density_matrix(values, [qubits - 1, 1]),
            "vjp": lambda: program.vjp(values, cotangent),
            "jacobian": lambda: program.jacobian(values),
            "unseeded": lambda: program.sample(values, 50),
        }
    if kind != "dynamic" and "trajectories" not in options:
        calls["top"] = lambda: program.top(values, 5)
    if kind == "pure":
        calls["state"] = lambda: program.state(values)
        calls["hvp"] = lambda: program.hvp(values, cotangent, {"w": np.arange(4.0) / 4})
    found = {name: (call(), program.stats.exchanges) for name, call in calls.items()}
    return found, program.devices


def attempt(case, **options):
    """A case that fails is reported, so that it does not take the others with it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found, devices = outputs(**case, **options)
        except qcc.Error:
            return {"error": traceback.format_exc()}
    return {"outputs": found, "devices": devices, "warnings": [str(each.message) for each in caught]}


def main(is_launched):
    cases = pickle.loads(Path("cases.pickle").read_bytes())
    if not is_launched:
        Path("0.pickle").write_bytes(pickle.dumps({name: attempt(case) for name, case in cases.items()}))
        return
    from mpi4py import MPI

    world, groups, report = MPI.COMM_WORLD, {}, {}
    for name, case in cases.items():
        size = case.pop("ranks", None)
        if size and size not in groups:
            # In reverse, so that no rank of a group has its number in the world.
            groups[size] = world.Split(world.rank // size, -world.rank)
        report[name] = attempt(case, comm=groups.get(size, world))
    Path(f"{world.rank}.pickle").write_bytes(pickle.dumps(report))


if __name__ == "__main__":
    main("--mpi" in sys.argv)
