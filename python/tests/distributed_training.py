"""A process of a torch.distributed group, which trains a layer and reports what it finds."""

import copy
import pickle
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from distributed_cases import circuit

from qcc.torch import QuantumLayer

SOURCE = circuit("pure", seed=1, qubits=8, depth=8)
X = torch.linspace(-1, 1, 3, dtype=torch.float64)


def trained(seed, **options):
    torch.manual_seed(seed)
    layer = QuantumLayer(SOURCE, device="cpu", threads=1, **options).double()
    # Adam would load PyTorch's compiler, which takes longer than all the rest.
    for _ in range(4):
        (gradient,) = torch.autograd.grad(layer(X).square().sum(), layer.w)
        with torch.no_grad():
            layer.w -= 0.2 * gradient
    return layer


def curvature(layer):
    return torch.autograd.functional.hessian(lambda x: layer(x).sum(), X[0])


def main(rank, size):
    dist.init_process_group(
        "gloo", init_method=Path("meeting").absolute().as_uri(), rank=rank, world_size=size
    )
    group = dist.group.WORLD
    layers = {split: trained(rank, comm=group, split=split) for split in ("state", "batch")}
    layer = layers["state"]
    saved = [pickle.dumps(layer)]
    dist.broadcast_object_list(saved)
    with torch.device("meta"):
        blank = QuantumLayer(SOURCE, comm=group, split="state")
    blank.to_empty(device="cpu").double().reset_parameters()
    report = {"saved": saved[0], "reset": blank.w.detach().clone(), "curvature": curvature(layer)}
    blank.load_state_dict(layer.state_dict())
    layers |= {"deepcopy": copy.deepcopy(layer), "pickle": pickle.loads(saved[0]), "state_dict": blank}
    for name, each in layers.items():
        report[name] = (each.w.detach(), each(X).detach(), each.stats.exchanges)
    Path(f"{rank}.pickle").write_bytes(pickle.dumps(report))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
