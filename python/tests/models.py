"""Circuits that several tests share, each as `.qcc` text and as a PennyLane function.

PennyLane is imported late, because the tests of the text also run on a Python that it does not support.
"""

import subprocess
import sys
import textwrap

import numpy as np

SMALL = """
qubits 3
input x[3]
param w[2, 3]
param t
for i in 0..3 { rx(x[i]) i; ry(w[0, i]) i }
cx 0, 1; rzz(t * x[0]) 1, 2
for i in 0..3 { rx(w[1, i]) i }
expect Z(0); expect Z(1) * X(2)
"""

DEEP = """
const n = 4
qubits n
input x[n]
param w[2, n, 3]
for i in 0..n { rx(x[i]) i }
for k in 0..2 {
    for i in 0..n { rot(w[k, i, 0], w[k, i, 1], w[k, i, 2]) i }
    for i in 0..n { cx i, (i + k + 1) % n }
}
for i in 0..n { expect Z(i) }
"""


def deep(inputs, w):
    import pennylane as qml

    for i in range(4):
        qml.RX(inputs[..., i], wires=i)
    qml.StronglyEntanglingLayers(w, wires=range(4))
    return [qml.expval(qml.Z(i)) for i in range(4)]


GATES = {
    "h": "Hadamard",
    "t": "T",
    "sx": "SX",
    "rx": "RX",
    "ry": "RY",
    "rz": "RZ",
    "p": "PhaseShift",
    "rot": "Rot",
    "u3": "U3",
    "cx": "CNOT",
    "cz": "CZ",
    "swap": "SWAP",
    "iswap": "ISWAP",
    "crx": "CRX",
    "cry": "CRY",
    "cp": "ControlledPhaseShift",
    "rxx": "IsingXX",
    "ryy": "IsingYY",
    "rzz": "IsingZZ",
    "ccx": "Toffoli",
    "single_excitation": "SingleExcitation",
    "double_excitation": "DoubleExcitation",
}


def sine(angle):
    import pennylane as qml

    return qml.math.sin(angle)


ANGLES = {
    "x[{i}]": lambda x, w, i, j: x[..., i],
    "w[{j}]": lambda x, w, i, j: w[j],
    "2 * w[{j}] - x[{i}]": lambda x, w, i, j: 2 * w[j] - x[..., i],
    "sin(w[{j}]) * x[{i}]": lambda x, w, i, j: sine(w[j]) * x[..., i],
}


def random_model(seed, qubits=5, length=20):
    """Text with the input `x[3]` and the param `w[6]`, and the same circuit as a function of the two."""
    import pennylane as qml

    rng = np.random.default_rng(seed)
    lines, steps = [f"qubits {qubits}", "input x[3]", "param w[6]", f"ry(0.7) 0..{qubits}"], []
    for name in rng.choice(list(GATES), length):
        gate, modifier = getattr(qml, GATES[name]), rng.choice(["", "", "inv @ ", "ctrl @ ", "negctrl @ "])
        wires = rng.permutation(qubits)[: gate.num_wires + ("ctrl" in modifier)].tolist()
        angles = [
            (rng.choice(list(ANGLES)), rng.integers(3), rng.integers(6)) for _ in range(gate.num_params)
        ]
        listed = ", ".join(form.format(i=i, j=j) for form, i, j in angles)
        lines.append(f"{modifier}{name}{listed and f'({listed})'} {', '.join(map(str, wires))}")
        steps.append((gate, modifier, wires, angles))
    lines += ["expect Z(0)", "expect 0.5 * X(1) * Y(2) - Z(3) * P1(4)", "probs 2, 0"]

    def function(inputs, w):
        for wire in range(qubits):
            qml.RY(0.7, wire)
        for gate, modifier, wires, angles in steps:
            op = gate(*(ANGLES[form](inputs, w, i, j) for form, i, j in angles), wires[-gate.num_wires :])
            if "inv" in modifier:
                qml.adjoint(op)
            elif modifier:
                qml.ctrl(op, wires[0], control_values=["neg" not in modifier])
        mixed = 0.5 * qml.X(1) @ qml.Y(2) - qml.Z(3) @ (0.5 * qml.I(4) - 0.5 * qml.Z(4))
        return [qml.expval(qml.Z(0)), qml.expval(mixed), qml.probs([0, 2])]

    return "\n".join(lines), function


def assert_alike(found, expected, atol):
    """As `assert_allclose` with `strict`, which NumPy 1 lacks."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, atol=atol)


def run_python(code, **options):
    """What a fresh interpreter prints."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout
