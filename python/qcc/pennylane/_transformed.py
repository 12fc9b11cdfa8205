"""Devices that a transform such as `qml.add_noise` has been applied to.

PennyLane runs such a transform after the device's own. By then qcc has rewritten the gates and measurements
that a noise model looks for, and the model would silently miss them. So here it runs first.
"""

from typing import Any

import pennylane as qml
from pennylane.devices import default_mixed, preprocess
from pennylane.tape import QuantumScript

from ._preprocess import Transformed, name_wires, unchanged


def before_noise(device: Any) -> Any:
    """The pipeline that gives a noise model the gates and the wires that it would meet on `default.mixed`."""
    pipeline = qml.CompilePipeline()
    pipeline.add_transform(_with_named_wires, device_wires=device.wires)
    pipeline.add_transform(_to_mixed_gates)
    return pipeline


def added_transforms(device: Any) -> Any:
    """The pipeline of those that were applied to the device, the first first."""
    layers = []
    while hasattr(device, "original_device"):
        layers.append(device)
        device = device.original_device
    adds_noise = any(layer.transform in (qml.add_noise, qml.noise.insert) for layer in layers)
    pipeline = before_noise(device) if adds_noise else qml.CompilePipeline()
    if layers and not adds_noise:
        pipeline.add_transform(_with_named_wires, device_wires=device.wires)
    for layer in reversed(layers):
        pipeline = layer.transform(pipeline, *layer.targs, **layer.tkwargs)
    return pipeline


@qml.transform
def _with_named_wires(tape: QuantumScript, device_wires: Any) -> Transformed:
    return unchanged(name_wires(tape, device_wires))


@qml.transform
def _to_mixed_gates(tape: QuantumScript) -> Transformed:
    return preprocess.decompose(  # type: ignore[no-any-return]
        tape, lambda op: default_mixed.stopping_condition(op) or not op.has_decomposition, name="qcc"
    )
