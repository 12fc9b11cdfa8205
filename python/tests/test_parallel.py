"""`QuantumLayer` under DataParallel, DataLoader workers and DistributedDataParallel."""

import concurrent.futures
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from models import DEEP
from torch import nn
from torch.testing import assert_close

from qcc.torch import QuantumLayer

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "distributed.py")


def test_data_parallel_replicas_run_in_threads():
    layer, x = QuantumLayer(DEEP), torch.rand(8, 4)
    [expected] = torch.autograd.grad(layer(x).sum(), layer.w)
    assert_close(torch.autograd.grad(nn.DataParallel(layer)(x).sum(), layer.w)[0], expected)

    # Without CUDA, DataParallel makes no replicas. These are made as its own are.
    def run(rows):
        replica = layer._replicate_for_data_parallel()
        replica.w = layer.w.clone()
        return replica(rows)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        torch.cat(list(pool.map(run, x.chunk(4)))).sum().backward()
    assert_close(layer.w.grad, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="DataLoader workers fork only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_run_a_layer_that_the_parent_has_used():
    layer, x = QuantumLayer(DEEP, define={"n": 12}).requires_grad_(False), torch.rand(64, 12)
    expected = layer(x)
    loader = torch.utils.data.DataLoader(
        x.chunk(2),
        batch_size=None,
        collate_fn=layer,
        num_workers=2,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert_close(torch.cat(list(loader)), expected)


def test_two_ranks_reach_the_weights_of_one_process(tmp_path, monkeypatch):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    interface = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    command = [*torchrun, *loopback, EXAMPLE, "--steps=20", f"--save={tmp_path / 'two.pt'}"]
    ran = subprocess.run(command, env=os.environ | interface, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0, ran.stderr
    assert "rank 1 of 2" in ran.stdout

    monkeypatch.setattr(sys, "argv", [EXAMPLE, "--steps=20", f"--save={tmp_path / 'one.pt'}"])
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert_close(torch.load(tmp_path / "two.pt"), torch.load(tmp_path / "one.pt"), atol=1e-5, rtol=0)
