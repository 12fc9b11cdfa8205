import gc
import os
from importlib import metadata

import pytest

import qcc

# PyTorch's threads spin while they wait, which slows small models tenfold on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# The frameworks keep a million objects alive, which the collector would search again and again.
gc.set_threshold(50_000, 20, 20)

# JAX's functions here are tiny and run a few times, so compiling them is what takes time. XLA aborts on a
# flag that it does not know, so the second is only for the versions that are known to have it.
XLA_FLAGS = "--xla_backend_optimization_level=0"
if any(found.version.startswith("0.10.") for found in metadata.distributions(name="jaxlib")):
    XLA_FLAGS += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", XLA_FLAGS)

# These have few tests and take long. A worker that began one last would finish alone.
FIRST = {"test_pennylane_suite.py", "test_examples.py"}


def pytest_configure(config):
    # pytest-xdist would hand out the files with the most tests first.
    config.option.loadscopereorder = False


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: item.path.name not in FIRST)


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
