"""Compresses the ground states of an Ising chain with a quantum autoencoder, and plots their fidelity.

    python examples/autoencoder.py [--spins 6] [--kept 2] [--layers 10] [--steps 150] [--plot autoencoder.png]

The states are those of -sum Z Z - field sum X, on both sides of the transition at a field of 1. The encoder
acts, all but the kept qubits are reset, and the encoder's inverse acts. It trains on a few fields and is
scored on others, by a loss computed from the amplitudes. `pip install ".[examples]"` in a checkout adds what
it needs.
"""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from qcc.torch import QuantumLayer

CIRCUIT = """
const n = 6
const layers = 10
qubits n
input amplitudes[2 ** n]
param w[layers, n - 1, 2]

# The states are real, and these gates keep them so.
prepare(amplitudes) 0..n
for k in 0..layers {
    for i in 0..n - 1 { ry(w[k, i, 0]) i; ry(w[k, i, 1]) i + 1; cx i, i + 1 }
}
"""


def ground_states(spins: int, fields: Tensor) -> Tensor:
    basis = torch.arange(2**spins)
    signs = 1 - 2 * (basis[:, None] >> torch.arange(spins) & 1)
    coupling = torch.diag((signs[:, 1:] * signs[:, :-1]).sum(-1))
    flips = sum(basis[:, None] == basis ^ 1 << spin for spin in range(spins))
    return torch.linalg.eigh(-coupling - fields[:, None, None] * flips).eigenvectors[..., 0]


def fidelity(encoder: QuantumLayer, states: Tensor, kept: int) -> Tensor:
    """The fidelity of each state with its reconstruction."""
    # A row for each value of the discarded qubits. The reset moves each row to the first, and the decoder is
    # unitary, so the overlaps can be taken before it.
    rows = encoder.state(states).unflatten(-1, (-1, 2**kept))
    return torch.linalg.vecdot(rows[:, :1], rows).abs().square().sum(-1)


def train(encoder: QuantumLayer, states: Tensor, kept: int, steps: int) -> list[float]:
    optimizer = torch.optim.LBFGS(
        encoder.parameters(), max_iter=steps, max_eval=steps, line_search_fn="strong_wolfe"
    )
    losses = []

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        loss = 1 - fidelity(encoder, states, kept).mean()
        loss.backward()
        losses.append(loss.item())
        return loss

    optimizer.step(evaluate)
    return losses


def plot(losses: list[float], fields: Tensor, scores: Tensor, seen: Tensor, title: str, path: Path) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(losses, linewidth=1)
    left.set(xlabel="step", ylabel="1 - mean fidelity", title="Training")
    right.plot(fields[~seen], scores[~seen], ".", label="held out")
    right.plot(fields[seen], scores[seen], "s", label="trained on")
    right.set(xlabel="field", ylabel="fidelity of the reconstruction", title=title)
    right.ticklabel_format(useOffset=False)
    right.legend()
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--spins", type=int, default=6)
    parser.add_argument("--kept", type=int, default=2, help="the qubits that hold the compressed state")
    parser.add_argument("--layers", type=int, default=10)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--device", help="auto, cpu, gpu or gpu:N")
    parser.add_argument("--plot", type=Path, default=Path("autoencoder.png"))
    args = parser.parse_args()
    if not 0 < args.kept < args.spins:
        parser.error("--kept must be at least 1, and less than --spins")

    torch.manual_seed(0)
    encoder = QuantumLayer(
        CIRCUIT,
        define={"n": args.spins, "layers": args.layers},
        init=lambda w: nn.init.normal_(w, std=0.3),
        device=args.device,
    ).double()

    fields = torch.linspace(0.4, 2, 41, dtype=torch.float64)
    states, seen = ground_states(args.spins, fields), torch.arange(len(fields)) % 8 == 0
    before = fidelity(encoder, states[~seen], args.kept).detach()
    losses = train(encoder, states[seen], args.kept, args.steps)
    scores = fidelity(encoder, states, args.kept).detach()

    plot(losses, fields, scores, seen, f"{args.spins} qubits compressed to {args.kept}", args.plot)
    held_out = scores[~seen]
    print(f"device: {encoder.devices[0]}")
    print(f"mean fidelity of {len(held_out)} held-out states before training: {before.mean():.4f}")
    print(f"after {len(losses)} steps: {held_out.mean():.4f}, and at worst {held_out.min():.4f}")
    print(f"plot: {args.plot}")


if __name__ == "__main__":
    main()
