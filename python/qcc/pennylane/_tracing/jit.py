"""`qcc.pennylane.jit`."""

from __future__ import annotations

import collections
import copy
import functools
import importlib
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import pennylane as qml

from ..._errors import InputError
from ..._options import Options, Precision
from ..._reports import Device, Stats
from .._device import QubitDevice
from .._mixed import MixedDevice
from . import by_table
from .arguments import flatten
from .recording import Subject, transforms_of
from .table import refuse

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MOST_TRACES = 64

# What else these do to a circuit is known. Another device may have noise of its own, or no qubits.
_SIMULATORS = frozenset(
    "DefaultQubit DefaultMixed DefaultTensor ReferenceQubit "
    "LightningQubit LightningGPU LightningKokkos".split()
)


def jit(qnode: Any = None, /, *, precision: Precision | None = None, **options: Unpack[Options]) -> Any:
    """The QNode as a function that PennyLane does not build again at each call. It is also a decorator.

    It is traced once for each set of shapes, and autograd, PyTorch and JAX differentiate it. The options are
    those of the device `qcc.qubit`. What cannot be traced faithfully raises `qcc.CircuitError`.
    """
    if qnode is None:
        return functools.partial(jit, precision=precision, **options)
    return TracedQNode(qnode, precision, options)


jit.__module__ = "qcc.pennylane"


class TracedQNode(qml.QNode):
    """Made by `jit`. PennyLane would take any other callable for a quantum function with no gates."""

    def __init__(self, qnode: Any, precision: Precision | None, options: Options) -> None:
        if not isinstance(qnode, qml.QNode):
            raise InputError(f"jit takes a QNode, not {type(qnode).__name__}")
        if qnode.shots:
            refuse("it has shots, and a trace is exact")
        self.__dict__.update(vars(copy.copy(qnode)))
        device = _own_device(qnode.device, precision, options)
        self._subject = Subject(copy.copy(qnode), transforms_of(qnode), device)
        self._settings = (precision, options)
        self._traces: collections.OrderedDict[Hashable, Callable[..., Any]] = collections.OrderedDict()
        self._lock = threading.Lock()

    def __copy__(self) -> Any:
        """A transform changes a copy, which so has to be an ordinary QNode."""
        return copy.copy(self._subject.qnode)

    def __reduce__(self) -> tuple[Any, ...]:
        precision, options = self._settings
        return functools.partial(jit, precision=precision, **options), (self._subject.qnode,)

    def __repr__(self) -> str:
        return f"qcc.pennylane.jit({self._subject.qnode!r})"

    @property
    def devices(self) -> list[Device]:
        """The devices that ran the latest circuit, each with its reason."""
        return self._subject.device.devices

    @property
    def stats(self) -> Stats | None:
        """The counters and the times of the latest circuit's forward or backward call."""
        return self._subject.device.stats

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (torch := sys.modules.get("torch")) and torch.compiler.is_compiling():
            return torch.compiler.disable(self._call)(args, kwargs)
        return self._call(args, kwargs)

    def _call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        arrays: list[Any] = []
        shapes, rebuild = flatten((args, kwargs), arrays)
        interface = qml.math.get_interface(*arrays) if arrays else "numpy"
        key = (interface if interface in ("torch", "jax") else None, shapes)
        if (trace := self._traces.get(key)) is None:
            tracer = importlib.import_module(f"{__package__}.by_jax") if interface == "jax" else by_table
            trace = tracer.trace(self._subject, arrays, rebuild)
        with self._lock:
            self._traces[key] = trace
            self._traces.move_to_end(key)
            if len(self._traces) > _MOST_TRACES:
                self._traces.popitem(last=False)
                warnings.warn(
                    f"a QNode has been traced for more than {_MOST_TRACES} sets of shapes, integers and "
                    "other arguments that are not floats, which is slower than calling the QNode itself",
                    stacklevel=1,
                )
        return trace(*arrays)


def _own_device(device: Any, precision: Precision | None, options: Options) -> QubitDevice:
    """The QNode's own without its transforms, if it is qcc's and no option changes. Otherwise one like it."""
    while hasattr(device, "original_device"):
        device = device.original_device
    if type(device) in (QubitDevice, MixedDevice):
        if not (precision or options):
            return device  # type: ignore[no-any-return]
        precision, options = precision or device._precision, device._programs.options | options
    elif type(device).__name__ not in _SIMULATORS:
        raise InputError(
            f"jit does not know what the device {device.name} does to a circuit: "
            'give the QNode the device "qcc.qubit" or "qcc.mixed"'
        )
    if device.name.endswith(".mixed"):
        return MixedDevice(
            device.wires, seed=0, readout_prob=device.readout_err, precision=precision, **options
        )
    return QubitDevice(device.wires, seed=0, precision=precision, **options)
