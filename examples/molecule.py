"""Finds the ground state of a chain of hydrogen atoms by natural gradient, and by plain gradient descent.

    python examples/molecule.py [--atoms 4] [--spacing 1.0] [--layers 2] [--steps 100] [--plot molecule.png]

The circuit applies every single and double excitation to the Hartree-Fock state, in layers. Both methods
start from the same random angles and try the same step sizes, as one batch; each is shown at its best.
PennyLane computes the Hamiltonian, in the STO-3G basis. `pip install ".[examples,pennylane]"` in a checkout
adds what it needs.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from pennylane import qchem
from scipy.sparse import csr_matrix

import qcc

CHEMICAL_ACCURACY = 1.6e-3  # hartrees


def hamiltonian(atoms: int, spacing: float) -> csr_matrix:
    places = np.outer(spacing * np.arange(atoms), [0, 0, 1])
    terms, qubits = qchem.molecular_hamiltonian(qchem.Molecule(["H"] * atoms, places, unit="angstrom"))
    # PennyLane's first wire is the most significant, and qcc's first qubit the least.
    return terms.sparse_matrix(wire_order=range(qubits)[::-1])


def lowest_energy(matrix: csr_matrix, electrons: int) -> float:
    states = [state for state in range(matrix.shape[0]) if state.bit_count() == electrons]
    return np.linalg.eigvalsh(matrix[states][:, states].toarray())[0]


def ansatz(electrons: int, qubits: int, layers: int) -> qcc.Circuit:
    singles, doubles = qchem.excitations(electrons, qubits)
    circuit = qcc.Circuit(qubits)
    angles = circuit.param("angles", layers * len(doubles + singles))
    circuit.x(range(electrons))
    for k, orbitals in enumerate(layers * (doubles + singles)):
        # The electrons that the moving ones pass give the sign, by the Jordan-Wigner mapping.
        between = [q for a, b in zip(orbitals[::2], orbitals[1::2], strict=True) for q in range(a + 1, b)]
        moved = len(orbitals) // 2
        circuit.excitation(angles[k], orbitals[:moved], orbitals[moved:], between)
    return circuit


def descend(
    program: qcc.Program, start: np.ndarray, sizes: np.ndarray, steps: int, natural: bool
) -> np.ndarray:
    """The energies, shaped (step sizes, steps + 1)."""
    values = {"angles": np.tile(start, (len(sizes), 1))}
    energies = [program.expect(values)]
    for _ in range(steps):
        direction = program.jacobian(values)["angles"][:, 0]
        if natural:
            # Some changes of the angles leave the state as it is, so the metric alone is singular.
            metric = program.metric_tensor(values) + 1e-3 * np.eye(len(start))
            direction = np.linalg.solve(metric, direction[..., None])[..., 0]
        values["angles"] -= sizes[:, None] * direction
        energies.append(program.expect(values))
    return np.hstack(energies)


def plot(errors: dict[str, np.ndarray], title: str, path: Path) -> None:
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    for label, history in errors.items():
        axes.semilogy(history, label=label)
    axes.axhline(CHEMICAL_ACCURACY, color="grey", linestyle=":", label="chemical accuracy")
    axes.set(xlabel="step", ylabel="error of the energy (Ha)", title=title)
    axes.legend()
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--atoms", type=int, default=4, choices=[2, 4, 6])
    parser.add_argument("--spacing", type=float, default=1.0, help="in angstroms")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--step-sizes", type=float, nargs="+", default=[0.2, 0.4, 0.8, 1.2, 1.6])
    parser.add_argument("--device", help="auto, cpu, gpu or gpu:N")
    parser.add_argument("--plot", type=Path, default=Path("molecule.png"))
    args = parser.parse_args()

    # Each atom brings one electron and two spin orbitals.
    matrix = hamiltonian(args.atoms, args.spacing)
    circuit = ansatz(args.atoms, 2 * args.atoms, args.layers)
    circuit.expect(matrix, range(circuit.qubits))
    program = qcc.compile(circuit, precision="f64", device=args.device)
    start = np.random.default_rng(0).uniform(-np.pi, np.pi, program.params["angles"])

    exact, errors = lowest_energy(matrix, args.atoms), {}
    print(f"lowest eigenvalue: {exact:.8f} Ha")
    for method, natural in [("natural gradient", True), ("gradient descent", False)]:
        energies = descend(program, start, np.array(args.step_sizes), args.steps, natural)
        best = energies[:, -1].argmin()
        label = f"{method}, step size {args.step_sizes[best]:g}"
        errors[label] = np.abs(energies[best] - exact)
        print(f"{label}: {energies[best, -1]:.8f} Ha, an error of {errors[label][-1]:.1e}")

    plot(errors, f"H{args.atoms}, {args.spacing:g} Å apart: {exact:.6f} Ha", args.plot)
    print(f"device: {program.devices[0]}")
    print(f"plot: {args.plot}")


if __name__ == "__main__":
    main()
