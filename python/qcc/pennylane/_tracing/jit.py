"""`qcc.pennylane.jit`."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pennylane as qml
from autograd.tracer import getval

from ..._errors import Error, InputError
from ..._options import Options, Precision
from ..._reports import Device, Stats
from .._data import precision_of, to_numpy
from .._device import QubitDevice
from .._frameworks import Framework, framework_for
from .._mixed import MixedDevice
from .._preprocess import wire_order
from .arguments import Rebuild, flatten
from .arrays import Symbolic
from .recording import Nesting, nesting_of, record, tracing, transforms_of
from .replay import Replay, TracedTape
from .table import Table, refuse

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MOST_TRACES = 64


def jit(qnode: Any = None, /, *, precision: Precision | None = None, **options: Unpack[Options]) -> Any:
    """The QNode as a function that PennyLane does not build again at each call. It is also a decorator.

    It is traced once for each set of shapes, and autograd, PyTorch and JAX differentiate it. The options are
    those of the device `qcc.qubit`. What cannot be traced faithfully raises `qcc.CircuitError`.
    """
    if qnode is None:
        return functools.partial(jit, precision=precision, **options)
    return TracedQNode(qnode, precision, options)


class _Trace(NamedTuple):
    tapes: list[TracedTape]
    combine: Callable[[Sequence[Any]], Any]
    nesting: Nesting


class TracedQNode:
    """Made by `jit`. A copy or a pickle traces its QNode again."""

    def __init__(self, qnode: Any, precision: Precision | None, options: Options) -> None:
        if not isinstance(qnode, qml.QNode):
            raise InputError(f"jit takes a QNode, not {type(qnode).__name__}")
        functools.update_wrapper(self, qnode.func, updated=())
        self._qnode, self._settings = qnode, (precision, options)
        self.device = _own_device(qnode.device, precision, options)
        # `qml.qnn.TorchLayer` reads these two.
        self.func, self.interface = qnode.func, qnode.interface
        if qnode.shots:
            refuse("it has shots, and a trace is exact")
        self._transforms = transforms_of(qnode)
        self._traces: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return TracedQNode, (self._qnode, *self._settings)

    def __repr__(self) -> str:
        return f"qcc.pennylane.jit({self._qnode!r})"

    @property
    def devices(self) -> list[Device]:
        """The devices that ran the latest circuit, each with its reason."""
        return self.device.devices

    @property
    def stats(self) -> Stats | None:
        """The counters and the times of the latest circuit's forward or backward call."""
        return self.device.stats

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (torch := sys.modules.get("torch")) and torch.compiler.is_compiling():
            return torch.compiler.disable(self._call)(args, kwargs)
        return self._call(args, kwargs)

    def _call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        arrays: list[Any] = []
        shapes, rebuild = flatten((args, kwargs), arrays)
        name = qml.math.get_interface(*arrays) if arrays else "numpy"
        if (trace := self._traces.get(key := (name if name in ("torch", "jax") else None, shapes))) is None:
            trace = self._traced(name, arrays, rebuild)
            with self._lock:
                self._traces[key] = trace
                if len(self._traces) > _MOST_TRACES:
                    del self._traces[next(iter(self._traces))]
        if not isinstance(trace, _Trace):
            return trace(*arrays)
        framework = framework_for(None if name == "numpy" else name, lambda: arrays)
        parts, precision = list(_real_parts(arrays, framework)), precision_of(arrays)
        results = [
            Replay(each, each.program(self.device._programs, precision), parts, framework).results(
                name == "jax"
            )
            for each in trace.tapes
        ]
        return trace.nesting(trace.combine(results)[0])

    def _traced(self, name: str, arrays: Sequence[Any], rebuild: Rebuild) -> Any:
        if name == "jax":
            by_jax = importlib.import_module(f"{__package__}.by_jax")
            with contextlib.suppress(Exception), by_jax.constants_evaluated():
                if all(map(by_jax.is_inexact, arrays)):
                    return self._checked(Symbolic, arrays, rebuild)
            return by_jax.traced(self._qnode, self._transforms, self.device, arrays, rebuild)
        kind = (
            importlib.import_module(f"{__package__}.tensors").SymbolicTensor if name == "torch" else Symbolic
        )
        try:
            return self._checked(kind, arrays, rebuild)
        except Error:
            raise
        except Exception as error:
            # An error that the real arguments cause too is the function's own.
            with qml.QueuingManager.stop_recording():
                args, kwargs = rebuild(iter(arrays))
                self._qnode.construct(args, kwargs).batch_size  # noqa: B018
            refuse(f"on arrays that have no numbers it fails with {error!r}", error)

    def _checked(self, kind: Any, arrays: Sequence[Any], rebuild: Rebuild) -> _Trace:
        first, second = (self._trace(kind, arrays, rebuild) for _ in range(2))
        if len(first.tapes) != len(second.tapes) or not all(
            map(TracedTape.is_like, first.tapes, second.tapes)
        ):
            refuse("it builds a different circuit from call to call")
        return first

    def _trace(self, kind: Any, arrays: Sequence[Any], rebuild: Rebuild) -> _Trace:
        with tracing(), contextlib.closing(Table()) as table:
            parts = [[table.arguments(_shape(each)) for _ in range(1 + _is_complex(each))] for each in arrays]
            rows = (own[0] if len(own) == 1 else own[0] + 1j * own[1] for own in parts)
            tape, returned = record(self._qnode, *rebuild(kind(table, each) for each in rows))
            nesting = nesting_of(returned, tape)
            tapes, combine = (self._transforms + self.device._tracing_transforms())([tape])
            shapes = [each.shape for own in parts for each in own]
            traced = [TracedTape(each, wire_order(each, self.device.wires), table, shapes) for each in tapes]
        return _Trace(traced, combine, nesting)


def _shape(array: Any) -> tuple[int, ...]:
    return tuple(getattr(array, "shape", ()))


def _is_complex(array: Any) -> bool:
    return "complex" in str(getattr(array, "dtype", type(getval(array))))


def _real_parts(arrays: Sequence[Any], framework: Framework) -> Iterator[Any]:
    for each in arrays:
        is_traced = framework.is_traced(each)
        array = framework.array(each) if is_traced else to_numpy(each)
        module = framework.module if is_traced else np
        for part in (module.real(array), module.imag(array)) if _is_complex(array) else (array,):
            # A copy, because the user may change the array before its gradient is taken.
            yield part if is_traced else np.array(part, np.float64)


def _own_device(device: Any, precision: Precision | None, options: Options) -> QubitDevice:
    """The QNode's own without its transforms, if it is qcc's and no option changes. Otherwise one like it."""
    while hasattr(device, "original_device"):
        device = device.original_device
    if isinstance(device, QubitDevice):
        if not (precision or options):
            return device
        precision, options = precision or device._precision, device._programs.options | options
    if device.name.endswith(".mixed"):
        return MixedDevice(
            device.wires, seed=0, readout_prob=device.readout_err, precision=precision, **options
        )
    return QubitDevice(device.wires, seed=0, precision=precision, **options)
