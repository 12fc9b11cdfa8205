"""Plots how the magnetisation of a spin chain spreads from a domain wall, from the snapshots of one run.

    python examples/spin_chain.py [--spins 20] [--steps 60] [--anisotropies 0 1 2] [--plot magnetisation.png]

The Hamiltonian is that of the XXZ chain: the sum over neighbours of Sx Sx + Sy Sy + delta Sz Sz. The wall
melts at a constant speed if delta is below 1, and hardly moves if it is above. The anisotropies delta are
one batch. `pip install ".[examples]"` in a checkout adds what it needs.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import qcc

CIRCUIT = """
const n = 20
const steps = 60
qubits n
input dt
input delta

gate bond(t) a, b { rxx(t / 2) a, b; ryy(t / 2) a, b; rzz(delta * t / 2) a, b }

x n // 2..n
for step in 0..steps + 1 {
    for i in 0..n { snapshot expect 0.5 * Z(i) }
    if step == steps { break }
    # A Trotter step of the second order.
    for i in 0..n - 1 by 2 { bond(dt / 2) i, i + 1 }
    for i in 1..n - 1 by 2 { bond(dt) i, i + 1 }
    for i in 0..n - 1 by 2 { bond(dt / 2) i, i + 1 }
}
"""


def plot(magnetisation: np.ndarray, anisotropies: list[float], duration: float, path: Path) -> None:
    figure = Figure(figsize=(1 + 2.6 * len(anisotropies), 3.5), layout="constrained")
    [panels] = figure.subplots(1, len(anisotropies), sharey=True, squeeze=False)
    times, sites = np.linspace(0, duration, magnetisation.shape[1]), np.arange(magnetisation.shape[2])
    for axes, history, delta in zip(panels, magnetisation, anisotropies, strict=True):
        mesh = axes.pcolormesh(sites, times, history, cmap="RdBu_r", vmin=-0.5, vmax=0.5)
        axes.set(xlabel="site", title=f"Δ = {delta:g}")
        axes.locator_params("x", integer=True)
    panels[0].set(ylabel="time")
    figure.colorbar(mesh, ax=panels, label="magnetisation ⟨Sz⟩")
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--spins", type=int, default=20)
    parser.add_argument("--time", type=float, default=9.0)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--anisotropies", type=float, nargs="+", default=[0, 1, 2])
    parser.add_argument("--device", help="auto, cpu, gpu or gpu:N")
    parser.add_argument("--plot", type=Path, default=Path("magnetisation.png"))
    args = parser.parse_args()

    program = qcc.compile(CIRCUIT, define={"n": args.spins, "steps": args.steps}, device=args.device)
    outputs = program.expect({"dt": args.time / args.steps, "delta": args.anisotropies})
    magnetisation = outputs.reshape(len(args.anisotropies), args.steps + 1, args.spins)

    plot(magnetisation, args.anisotropies, args.time, args.plot)
    print(f"device: {program.devices[0]}")
    for delta, history in zip(args.anisotropies, magnetisation, strict=True):
        crossed = (history[0] - history[-1])[: args.spins // 2].sum()
        print(f"delta {delta:g}: {crossed:.4f} spins have crossed the wall by the time {args.time:g}")
    print(f"plot: {args.plot}")


if __name__ == "__main__":
    main()
