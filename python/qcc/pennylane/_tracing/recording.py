"""Runs a QNode's function, and finds the transforms that follow it."""

import contextlib
import pickle
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.measurements import MeasurementProcess
from pennylane.tape import QuantumScript

from .._device import QubitDevice
from .._transformed import added_transforms
from .table import refuse


def record(qnode: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[QuantumScript, Any]:
    """The tape, and what the quantum function returned."""
    known = [*args, *kwargs.values(), *getattr(qnode.func, "__globals__", {}).values()]
    for cell in getattr(qnode.func, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # It has no value yet.
            known.append(cell.cell_contents)
    before = _generator_states(known)
    with qml.queuing.AnnotatedQueue() as queue:
        returned = qnode.func(*args, **kwargs)
    if _generator_states(known)[: len(before)] != before:
        refuse("it draws random numbers")
    return QuantumScript.from_queue(queue), returned


def _generator_states(objects: Sequence[Any]) -> list[Any]:
    """Of the global ones, and of those among the objects. A rare choice would not show in a few traces."""
    own = [
        each for each in objects if type(each) in (np.random.Generator, np.random.RandomState, random.Random)
    ]
    torch = sys.modules.get("torch")
    states = [pickle.dumps([random.getstate(), np.random.get_state(), own])]
    return [*states, torch.get_rng_state().numpy().tobytes()] if torch else states


def transforms_of(qnode: Any) -> Any:
    """The pipeline of the QNode's transforms, and of those of its device, such as one that adds noise."""
    pipeline, device = qnode.compile_pipeline, qnode.device
    if any(each.classical_cotransform or each.is_informative for each in pipeline):
        refuse("one of its transforms does not give the results of a circuit")
    if not hasattr(device, "original_device"):
        return pipeline
    return pipeline + (
        added_transforms(device) if isinstance(device, QubitDevice) else device.preprocess()[0]
    )


Nesting = Callable[[Any], Any]
"""Puts a tape's results into the lists, tuples and dicts in which its function returns the measurements."""


def nesting_of(returned: Any, tape: QuantumScript) -> Nesting:
    asked, structure = qml.pytrees.flatten(returned, lambda each: isinstance(each, MeasurementProcess))
    count = len(asked)
    if not count or list(map(id, asked)) != list(map(id, tape.measurements)):
        refuse("it does not return its measurements, all of them and in their order")

    def nested(results: Any) -> Any:
        each = results if isinstance(results, tuple) else (results,)
        # A transform may have changed their number.
        return (
            qml.pytrees.unflatten(each, structure)
            if len(each) == count and not structure.is_leaf
            else results
        )

    return nested


class Subject(NamedTuple):
    """A QNode to trace, with its `transforms_of` and the device that runs it."""

    qnode: Any
    transforms: Any
    device: QubitDevice

    def run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """As the QNode would on that device."""
        tape, returned = record(self.qnode, args, kwargs)
        tapes, combine = self.transforms([tape])
        return nesting_of(returned, tape)(combine(qml.execute(tapes, self.device, "adjoint"))[0])
