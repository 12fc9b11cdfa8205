import os

import pytest

import qcc

# PyTorch's threads spin while they wait, which slows small models tenfold on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def gpu():
    """The first adapter, a software one too."""
    adapters = [device.id for device in qcc.devices() if device.kind != "cpu"]
    if not adapters:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no graphics adapter was found")
    return adapters[0]


@pytest.fixture(params=["cpu", "table", "generated"])
def target(request):
    """The options that choose the CPU and each GPU tier."""
    if request.param == "cpu":
        return {"device": "cpu"}
    return {"device": request.getfixturevalue("gpu"), "kernels": request.param}
