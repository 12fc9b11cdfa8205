"""Trains a hybrid classifier on handwritten digits, reports its held-out accuracy and plots the loss.

    python examples/digits.py [--qubits 12] [--layers 2] [--epochs 10] [--plot loss.png]

The images are scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository). `pip install ".[examples]"` in a checkout adds what it needs.
"""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import Tensor, nn
from tqdm import tqdm

from qcc.torch import QuantumLayer

CIRCUIT = """
const n = 12
const layers = 2
qubits n
input x[n]
param w[layers, n, 3]

for i in 0..n { rx(x[i]) i }
for k in 0..layers {
    for i in 0..n { rot(w[k, i, 0], w[k, i, 1], w[k, i, 2]) i }
    for i in 0..n { cz i, (i + 1) % n }
}
for i in 0..n { expect Z(i) }
"""


def load() -> list[Tensor]:
    """Training images, held-out images, training labels and held-out labels."""
    images, labels = load_digits(return_X_y=True)
    centred = (images / 16 - 0.3).astype("float32")
    parts = train_test_split(centred, labels, test_size=0.25, random_state=0, stratify=labels)
    return [torch.from_numpy(part) for part in parts]


def train(model: nn.Module, images: Tensor, labels: Tensor, epochs: int, batch: int) -> list[float]:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(images)).split(batch)]
    losses = []
    for rows in (bar := tqdm(batches, unit="step")):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        bar.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
    return losses


def accuracy(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    with torch.no_grad():
        return (model(images).argmax(-1) == labels).float().mean().item()


def plot(losses: list[float], score: float, path: Path) -> None:
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(losses, linewidth=1)
    axes.set(xlabel="step", ylabel="training loss", title=f"Digits: {score:.1%} held-out accuracy", ylim=0)
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--qubits", type=int, default=12)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--device", help="auto, cpu, gpu or gpu:N")
    parser.add_argument("--plot", type=Path, default=Path("loss.png"))
    args = parser.parse_args()

    torch.manual_seed(0)
    quantum = QuantumLayer(
        CIRCUIT,
        define={"n": args.qubits, "layers": args.layers},
        init=lambda w: nn.init.normal_(w, std=0.3),
        device=args.device,
    )
    model = nn.Sequential(nn.Linear(64, args.qubits), quantum, nn.Linear(args.qubits, 10))

    images, held_out_images, labels, held_out_labels = load()
    losses = train(model, images, labels, args.epochs, args.batch)
    score = accuracy(model, held_out_images, held_out_labels)
    plot(losses, score, args.plot)
    print(f"device: {quantum.devices[0]}")
    print(f"held-out accuracy: {score:.1%} of {len(held_out_labels)} images")
    print(f"loss plot: {args.plot}")


if __name__ == "__main__":
    main()
