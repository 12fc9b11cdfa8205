"""Computes a quantum kernel's Gram matrix in one call, and classifies two interleaved moons with it.

    python examples/kernel.py

It needs scikit-learn.
"""

import numpy as np
from sklearn.datasets import make_moons
from sklearn.svm import SVC

import qcc

CIRCUIT = """
qubits 4
input a[2]
input b[2]

gate embed(u, v) p, q, r, s {
    ry(u) p; ry(v) q; ry(u) r; ry(v) s
    rzz(u * v) p, q; rzz(u * v) r, s; cx q, r
    ry(v) p; ry(u) q; ry(v) r; ry(u) s
}

# The overlap of two embedded points is the chance of coming back to all zeros.
embed(a[0], a[1]) 0, 1, 2, 3
inv @ embed(b[0], b[1]) 0, 1, 2, 3
expect P0(0) * P0(1) * P0(2) * P0(3)
"""


def gram(program: qcc.Program, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    # The batch axes (rows, 1) and (columns,) broadcast to every pair.
    return program.expect({"a": rows[:, None], "b": columns})[..., 0]


def main() -> None:
    points, labels = make_moons(400, noise=0.15, random_state=0)
    train, held_out = points[:200], points[200:]
    program = qcc.compile(CIRCUIT)

    matrix = gram(program, train, train)
    print(f"Gram matrix of shape {matrix.shape}, whose corner is\n{matrix[:4, :4].round(3)}")
    classifier = SVC(kernel="precomputed").fit(matrix, labels[:200])
    print(f"held-out accuracy: {classifier.score(gram(program, held_out, train), labels[200:]):.1%}")


if __name__ == "__main__":
    main()
