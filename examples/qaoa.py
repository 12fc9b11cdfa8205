"""Finds a large cut of a weighted graph with QAOA. It needs only NumPy.

    python examples/qaoa.py [EDGES.csv] [--rounds 4]

Each line of the file is `from,to` or `from,to,weight`, with nodes numbered from 0. The default is the
Petersen graph.
"""

import argparse
from pathlib import Path

import numpy as np

import qcc

CIRCUIT = """
const n = 2
const rounds = 1
const edges = [[0, 1, 1]]
qubits n
param gamma[rounds]
param beta[rounds]

h 0..n
for k in 0..rounds {
    for e in 0..len(edges) { rzz(-gamma[k] * edges[e, 2]) edges[e, 0], edges[e, 1] }
    rx(2 * beta[k]) 0..n
}
# The weight of the edges that the cut crosses.
expect sum e in 0..len(edges) { edges[e, 2] / 2 * (1 - Z(edges[e, 0]) * Z(edges[e, 1])) }
"""

PETERSEN = [edge for i in range(5) for edge in ([i, (i + 1) % 5], [i, i + 5], [i + 5, (i + 2) % 5 + 5])]


def cut(bits: str, edges: np.ndarray) -> float:
    side = bits[::-1]
    return sum(weight for a, b, weight in edges if side[int(a)] != side[int(b)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("edges", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--steps", type=int, default=150)
    args = parser.parse_args()

    edges = np.loadtxt(args.edges, delimiter=",", ndmin=2) if args.edges else np.array(PETERSEN, dtype=float)
    if edges.shape[1] == 2:
        edges = np.column_stack([edges, np.ones(len(edges))])
    nodes = int(edges[:, :2].max()) + 1
    program = qcc.compile(CIRCUIT, define={"n": nodes, "rounds": args.rounds, "edges": edges})

    # Start from a slow anneal, then climb in shrinking steps along the gradient's signs.
    ramp = (np.arange(args.rounds) + 0.5) / args.rounds
    scale = {"gamma": 1 / np.abs(edges[:, 2]).mean(), "beta": 1.0}
    values = {"gamma": 0.7 * ramp * scale["gamma"], "beta": 0.5 * (1 - ramp)}
    print(f"mean cut at the start: {program.expect(values)[0]:.3f}")
    for size in np.geomspace(0.03, 0.0005, args.steps):
        for name, gradient in program.vjp(values, [1.0]).items():
            values[name] += size * scale[name] * np.sign(gradient)
    print(f"mean cut after {args.steps} steps: {program.expect(values)[0]:.3f}")

    best = max(program.sample(values, shots=200, seed=1), key=lambda bits: cut(bits, edges))
    side = [node for node in range(nodes) if best[-1 - node] == "1"]
    print(f"best cut of 200 shots: {cut(best, edges):g}, with the nodes {side} on one side")


if __name__ == "__main__":
    main()
