"""Traces a call of a QNode into circuits that compute their own angles."""

import contextlib
import dataclasses
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pennylane as qml

from ..._errors import Error
from .._data import is_transformed, precision_of, to_numpy
from .._frameworks import Framework, framework_for
from .._preprocess import wire_order
from .abstract import tracing
from .arguments import Rebuild, has_complex_dtype
from .arrays import Symbolic
from .recording import Nesting, Subject, nesting_of, record
from .replay import Replay, TracedTape
from .table import CHANGES, Table, refuse

# Between a trace and its QNode, which may compute its angles in f32. A wrong circuit differs by far more.
_AGREEMENT = 1e-2


@dataclasses.dataclass(frozen=True)
class CallTrace:
    subject: Subject
    tapes: list[TracedTape]
    combine: Callable[[Sequence[Any]], Any]
    nesting: Nesting

    def __call__(self, *arrays: Any) -> Any:
        interface = qml.math.get_interface(*arrays) if arrays else "numpy"
        framework = framework_for(None if interface == "numpy" else interface, lambda: arrays)
        parts, precision = list(_real_parts(arrays, framework)), precision_of(arrays)
        programs = self.subject.device._programs
        replays = (Replay(each, each.program(programs, precision), parts, framework) for each in self.tapes)
        return self.nesting(
            self.combine([each.results(complex128=interface == "jax") for each in replays])[0]
        )


def trace(subject: Subject, arrays: Sequence[Any], rebuild: Rebuild) -> CallTrace:
    """For the arrays of NumPy, autograd or PyTorch."""
    is_torch = bool(arrays) and qml.math.get_interface(*arrays) == "torch"
    kind = importlib.import_module(f"{__package__}.tensors").SymbolicTensor if is_torch else Symbolic
    # Within `torch.vmap`, no numbers can be read.
    has_numbers = not (is_torch and any(map(is_transformed, filter(sys.modules["torch"].is_tensor, arrays))))

    def untraced() -> Any:
        # The function may change its arguments.
        copies = (each.copy() if isinstance(each, np.ndarray) else each for each in arrays)
        return subject.run(*rebuild(copies))

    try:
        found = repeatable(subject, kind, arrays, rebuild)
    except Error:
        raise
    except Exception as error:
        # An error that the real arguments cause too is the function's own.
        untraced()
        refuse(f"on arrays that have no numbers it fails with {error!r}", error)
    if has_numbers and not _agree(untraced(), found(*arrays)):
        refuse(
            "it does something else with real arrays, for example because it asks for their type, catches "
            "errors, or changes one in place"
        )
    return found


def repeatable(subject: Subject, kind: Any, arrays: Sequence[Any], rebuild: Rebuild) -> CallTrace:
    """`kind` is that of the arrays that the function gets."""
    first, second = (_trace(subject, kind, arrays, rebuild) for _ in range(2))
    if len(first.tapes) != len(second.tapes) or not all(map(TracedTape.is_like, first.tapes, second.tapes)):
        refuse(CHANGES)
    return first


def _trace(subject: Subject, kind: Any, arrays: Sequence[Any], rebuild: Rebuild) -> CallTrace:
    device = subject.device
    with tracing(), contextlib.closing(Table()) as table:
        parts = [
            [table.arguments(getattr(each, "shape", ())) for _ in range(1 + has_complex_dtype(each))]
            for each in arrays
        ]
        rows = (own[0] if len(own) == 1 else own[0] + 1j * own[1] for own in parts)
        tape, returned = record(subject.qnode, *rebuild(kind(table, each) for each in rows))
        nesting = nesting_of(returned, tape)
        tapes, combine = (subject.transforms + device._tracing_transforms())([tape])
        shapes = [each.shape for own in parts for each in own]
        traced = [TracedTape(each, wire_order(each, device.wires), table, shapes) for each in tapes]
    return CallTrace(subject, traced, combine, nesting)


def _agree(expected: Any, found: Any) -> bool:
    wanted, given = (
        [to_numpy(qml.math.detach(each)) for each in qml.pytrees.flatten(results)[0]]
        for results in (expected, found)
    )
    return [each.shape for each in wanted] == [each.shape for each in given] and all(
        np.allclose(own, other, rtol=_AGREEMENT, atol=_AGREEMENT, equal_nan=True)
        for own, other in zip(wanted, given, strict=True)
    )


def _real_parts(arrays: Sequence[Any], framework: Framework) -> Iterator[Any]:
    for each in arrays:
        is_traced = framework.is_traced(each)
        array = framework.array(each) if is_traced else to_numpy(each)
        module = framework.module if is_traced else np
        for part in (module.real(array), module.imag(array)) if has_complex_dtype(array) else (array,):
            # A copy, because the user may change the array before its gradient is taken.
            yield part if is_traced else np.array(part, np.float64)
