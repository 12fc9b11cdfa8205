"""Trains a quantum convolutional network of 64 qubits, with measured pooling, on handwritten digits.

    python examples/qcnn.py [--levels 3] [--epochs 10] [--plot qcnn.png]

Each pixel has a qubit. A level convolves neighbours, and then pools: it measures every other qubit, and
turns a neighbour by angles that depend on the result. No state of 64 qubits fits in any memory, but each
output depends on few live qubits at a time, so values and gradients are exact and no shots are taken.
The images are those of digits.py. `pip install ".[examples]"` in a checkout adds what it needs.
"""

import argparse
from pathlib import Path

import torch
from digits import accuracy, load, plot, train
from torch import nn

from qcc.torch import QuantumLayer

CIRCUIT = """
const levels = 3
qubits 64
input image[64]
param gain
param kernel[levels, 2, 5]      # every place of a level shares its weights
param pool[levels, 2, 3]
var m[64]

gate convolve(w) a, b { ry(w[0]) a; ry(w[1]) b; rxx(w[2]) a, b; ryy(w[3]) a, b; rzz(w[4]) a, b }
gate turn(w) q { rot(w[0], w[1], w[2]) q }

# Each run of 2, 4, 8, ... qubits holds a patch of the image.
for q in 0..64 {
    const row = sum k in 0..3 { (q >> 2 * k + 1 & 1) << k }
    const column = sum k in 0..3 { (q >> 2 * k & 1) << k }
    ry(gain * image[8 * row + column]) q
}
for level in 0..levels {
    const gap = 2 ** level
    for q in gap..64 - gap by 2 * gap { convolve(kernel[level, 0]) q, q + gap }
    for q in 0..64 by 2 * gap {
        convolve(kernel[level, 1]) q, q + gap
        measure q + gap -> m[q + gap]
        if m[q + gap] == 1 { turn(pool[level, 1]) q } else { turn(pool[level, 0]) q }
    }
}
for q in 0..64 by 2 ** levels { expect X(q); expect Y(q); expect Z(q) }
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--levels", type=int, default=3, choices=range(1, 7), help="each halves the qubits")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--device", help="auto, cpu, gpu or gpu:N")
    parser.add_argument("--plot", type=Path, default=Path("qcnn.png"))
    args = parser.parse_args()

    torch.manual_seed(0)
    network = QuantumLayer(CIRCUIT, define={"levels": args.levels}, init={"gain": 1.5}, device=args.device)
    features = network.program.outputs
    model = nn.Sequential(network, nn.BatchNorm1d(features), nn.Linear(features, 10))

    images, held_out_images, labels, held_out_labels = load()
    losses = train(model, images, labels, args.epochs, args.batch)
    score = accuracy(model.eval(), held_out_images, held_out_labels)
    plot(losses, score, args.plot)
    print(f"device: {network.devices[0]}")
    print(f"held-out accuracy: {score:.1%} of {len(held_out_labels)} images")
    print(f"loss plot: {args.plot}")


if __name__ == "__main__":
    main()
