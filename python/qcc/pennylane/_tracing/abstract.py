"""Makes PennyLane treat the traced arrays as abstract ones, whose numbers it must not ask for."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import autoray
import numpy as np
import pennylane as qml
from pennylane.exceptions import DeviceError

from .._data import is_symbolic
from .arrays import Symbolic, refuse_detaching, refuse_reading, rows_of
from .table import refuse

# PennyLane records operations in one global queue.
_TRACING = threading.RLock()


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    """Within this, PennyLane checks no traced value and takes no short cut for one, as under `jax.jit`. It
    has no registry of abstract arrays, so a few of its public functions are wrapped meanwhile. For any other
    array they do what they did."""
    with _TRACING, contextlib.ExitStack() as stack:
        modules = [
            vars(each) for name, each in sys.modules.copy().items() if name.startswith("pennylane") and each
        ]
        for name, original, wrapper in (
            ("is_abstract", qml.math.is_abstract, _is_abstract),
            ("allclose", qml.math.allclose, _allclose),
            ("detach", qml.math.detach, _unless_symbolic),
            ("equal", qml.equal, _equal),
        ):
            for names in modules:
                if names.get(name) is original:
                    names[name] = functools.partial(wrapper, names[name])
                    stack.callback(names.__setitem__, name, original)
        tensor = qml.numpy.tensor
        stack.callback(setattr, tensor, "__array_ufunc__", tensor.__array_ufunc__)
        tensor.__array_ufunc__ = _deferring(tensor.__array_ufunc__)
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            # The first call may come from within `vmap`.
            stack.enter_context(torch._C._DisableFuncTorch())
        try:
            yield
        except DeviceError as error:
            refuse(str(error).rstrip("."), error)


def _is_abstract(original: Callable[..., bool], tensor: Any, like: str | None = None) -> bool:
    return is_symbolic(tensor) or original(tensor, like)


class _Unknown:
    __bool__ = __eq__ = refuse_reading


def _allclose(original: Callable[..., Any], a: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    """PennyLane asks this even where it will not look at the answer."""
    return _Unknown() if is_symbolic(a) or is_symbolic(b) else original(a, b, *args, **kwargs)


def _unless_symbolic(original: Callable[..., Any], tensor: Any, *args: Any, **kwargs: Any) -> Any:
    return refuse_detaching() if is_symbolic(tensor) else original(tensor, *args, **kwargs)


autoray.register_function(
    "numpy", "to_numpy", lambda original: functools.partial(_unless_symbolic, original), wrap=True
)


def _equal(original: Callable[..., bool], op1: Any, op2: Any, *args: Any, **kwargs: Any) -> bool:
    """PennyLane takes an operation on abstract data to differ even from itself. A noise model that puts its
    errors before a gate would then apply that gate twice."""
    if original(op1, op2, *args, **kwargs):
        return True
    if not isinstance(op1, qml.operation.Operator) or not any(map(qml.math.is_abstract, op1.data)):
        return False
    first, second = (
        (type(op), op.wires, len(op.data), str(op.hyperparameters)) if type(op) is type(op1) else ()
        for op in (op1, op2)
    )
    return first == second and all(map(_is_same, op1.data, op2.data))


def _is_same(first: Any, second: Any) -> bool:
    """Whether they are equal for all arguments."""
    if hasattr(first, "rows") and hasattr(second, "rows"):
        return np.array_equal(first.rows, second.rows)
    return first is second or (
        not any(map(qml.math.is_abstract, (first, second))) and qml.math.allequal(first, second)
    )


def _deferring(original: Callable[..., Any]) -> Callable[..., Any]:
    """An array of `pennylane.numpy` does not let another kind of operand take over, even its own element."""

    def apply(self: Any, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if any(getattr(each, "is_symbolic", False) for each in operands):
            return NotImplemented
        if not any(map(is_symbolic, operands)):
            return original(self, ufunc, method, *operands, **options)
        return getattr(ufunc, method)(*map(_gathered, operands), **options)

    return apply


def _gathered(data: Any) -> Any:
    """An array of traced elements as one traced array."""
    if not (isinstance(data, np.ndarray) and is_symbolic(data)):
        return data
    # The elements may be such arrays themselves.
    table = _gathered(next(filter(is_symbolic, data.flat))).table
    return Symbolic(table, rows_of(table, data))
