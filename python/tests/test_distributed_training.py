"""A layer on the processes of a torch.distributed group."""

import contextlib
import pickle
import socket

import pytest
import torch
from distributed_training import X, curvature, trained
from launching import ended, python, reports, started

import qcc

RANKS = 2


@pytest.fixture(scope="module")
def everyone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    loopback = {
        "GLOO_SOCKET_IFNAME": next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    }
    with contextlib.ExitStack() as stack:
        commands = [python("distributed_training.py", rank, RANKS) for rank in range(RANKS)]
        jobs = [stack.enter_context(started(command, folder, loopback)) for command in commands]
        runs = list(map(ended, jobs))
    assert not any(ran.returncode for ran in runs), [ran.stderr for ran in runs]
    return reports(runs[0], folder, RANKS)


@pytest.fixture(scope="module")
def alone():
    """With the seed of rank 0. The other ranks have others."""
    with torch.random.fork_rng():
        return trained(seed=0)


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", ["state", "batch", "deepcopy", "pickle", "state_dict"])
def test_ranks_train_a_layer_as_one_process_does_and_copies_stay_on_them(everyone, alone, name):
    for report in everyone:
        weights, outputs, exchanges = report[name]
        assert_close(weights, alone.w)
        assert_close(outputs, alone(X))
        assert (exchanges == 0) == (name == "batch")


def test_ranks_give_second_derivatives(everyone, alone):
    for report in everyone:
        assert_close(report["curvature"], curvature(alone))


def test_all_ranks_draw_the_same_parameters_anew(everyone):
    assert torch.equal(everyone[0]["reset"], everyone[1]["reset"])
    assert len(everyone[0]["reset"].unique()) == 4


def test_a_pickle_runs_alone_in_another_job(everyone, alone):
    with pytest.warns(qcc.DeviceWarning, match="runs in this process alone"):
        layer = pickle.loads(everyone[0]["saved"])
        assert_close(layer(X), alone(X))
    assert layer.stats.exchanges == 0
