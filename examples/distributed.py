"""Trains one model in several processes with DistributedDataParallel.

    torchrun --nproc-per-node 2 examples/distributed.py [--save weights.pt]

Each rank takes its share of every batch, and the GPU that its LOCAL_RANK names. Run by plain `python`, it
trains alone on the whole batch and reaches the same weights.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from qcc.torch import QuantumLayer

CIRCUIT = """
qubits 4
input x[4]
param w[2, 4, 3]

for i in 0..4 { ry(x[i]) i }
for k in 0..2 {
    for i in 0..4 { rot(w[k, i, 0], w[k, i, 1], w[k, i, 2]) i }
    for i in 0..4 { cx i, (i + 1) % 4 }
}
for i in 0..4 { expect Z(i) }
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--save", type=Path)
    args = parser.parse_args()

    torch.manual_seed(0)
    features = torch.rand(240, 4) * 2 - 1
    targets = torch.sin(features[:, :1] + features[:, 1:2])
    quantum = QuantumLayer(CIRCUIT)
    model = trained = nn.Sequential(nn.Linear(4, 4), quantum, nn.Linear(4, 1))

    rank, ranks = 0, 1
    if "RANK" in os.environ:
        # The tensors stay on the CPU, wherever qcc runs the circuit, so gloo is the back end to use.
        dist.init_process_group("gloo")
        rank, ranks = dist.get_rank(), dist.get_world_size()
        trained = DistributedDataParallel(model)

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(args.steps):
        optimizer.zero_grad()
        nn.functional.mse_loss(trained(features[rank::ranks]), targets[rank::ranks]).backward()
        optimizer.step()

    print(f"rank {rank} of {ranks} ran on {quantum.devices[0]}")
    if rank == 0:
        print(f"loss: {nn.functional.mse_loss(model(features), targets).item():.4f}")
        if args.save:
            torch.save(model.state_dict(), args.save)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
