"""Saved layers. The files in fixtures/ were written by qcc 0.1.0: every later version must load them."""

import pickle
from pathlib import Path

import pytest
import torch
from models import SMALL
from torch.testing import assert_close

import qcc
from qcc.torch import QuantumLayer

FIXTURE = Path(__file__).parent / "fixtures" / "layers-format-1.pt"


@pytest.mark.parametrize("origin", ["text", "qiskit", "qnode"])
def test_a_layer_of_format_1_gives_the_outputs_it_was_saved_with(origin):
    layer, x, y = torch.load(FIXTURE, weights_only=False)[origin]
    assert_close(layer(x), y, atol=1e-4, rtol=0)
    layer(x).square().sum().backward()
    assert layer.w.grad.any()


def test_a_state_dict_is_plain_tensors(tmp_path):
    saved, loaded = QuantumLayer(SMALL), QuantumLayer(SMALL)
    torch.save(saved.state_dict(), tmp_path / "weights.pt")
    loaded.load_state_dict(torch.load(tmp_path / "weights.pt", weights_only=True))
    assert_close(loaded(torch.ones(3)), saved(torch.ones(3)))


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("qcc.torch._layer.PICKLE_FORMAT", 99)
        saved = pickle.dumps(QuantumLayer(SMALL))
    with pytest.raises(qcc.InputError, match="format 99"):
        pickle.loads(saved)


def test_a_layer_loads_where_its_device_is_missing():
    layer = QuantumLayer(SMALL, device="cpu")
    # The same length, so that the pickle stays whole.
    loaded = pickle.loads(pickle.dumps(layer).replace(b'"device":"cpu"', b'"device":"qpu"'))
    assert_close(loaded.state_dict(), layer.state_dict())
    with pytest.raises(qcc.DeviceError, match="qpu"):
        loaded(torch.ones(3))
