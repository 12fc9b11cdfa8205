"""Traces a QNode into a blueprint whose values are the QNode's own arguments."""

import inspect
import random
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pennylane as qml
import torch
from pennylane.exceptions import DeviceError
from pennylane.measurements import ExpectationMP, ProbabilityMP
from pennylane.ops.qubit.observables import BasisStateProjector
from pennylane.tape import QuantumScript

from .._blueprint import Angle, Blueprint, Nodes, complex_parts
from .._errors import CircuitError, InputError
from ._data import to_numpy
from ._exact import outputs_of
from ._linear import is_direct
from ._operations import Translator
from ._preprocess import prepare_operations, wire_order
from ._symbolic import Graph, refuse

# PennyLane records operations in one global queue.
_TRACING = threading.Lock()


class WidthError(InputError):
    """The quantum function fails on inputs of some width."""


class Tracer:
    def __init__(self, qnode: Any, weight_shapes: Mapping[str, int | Iterable[int]]) -> None:
        if not isinstance(qnode, qml.QNode):
            raise InputError(f"from_qnode takes a QNode, not {type(qnode).__name__}")
        if qnode.shots:
            refuse("it has shots, and a layer is exact")
        self._qnode = qnode
        # As in TorchLayer, a size of 1 is a scalar.
        self.shapes = {
            name: tuple(map(int, size)) if isinstance(size, Iterable) else () if size == 1 else (int(size),)
            for name, size in weight_shapes.items()
        }
        arguments = inspect.signature(qnode.func).parameters.values()
        named = [each for each in arguments if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        free = [each.name for each in named if each.name not in self.shapes and each.default is each.empty]
        free = free or [each.name for each in named if each.name == "inputs"]
        takes_any = any(each.kind is each.VAR_KEYWORD for each in arguments)
        if len(free) != 1 or not (takes_any or self.shapes.keys() <= {each.name for each in named}):
            raise InputError(
                "`weight_shapes` must name every argument of the QNode but one, its input: "
                f"it names {list(self.shapes)}, and the QNode takes {[each.name for each in named]}"
            )
        self.input = free[0]

    def __deepcopy__(self, memo: Any) -> "Tracer":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickles as None: QNodes cannot be pickled."""
        return type(None), ()

    def trace(self, width: int) -> tuple[Blueprint, int]:
        """The circuit for one sample of `width` features, and the `_parts` of its result.

        The function may be written for one sample, for a batch or for both. Each way that works is traced,
        and all must agree: that shows up randomness, and samples that depend on each other or on their
        number.
        """
        batches = [rows for rows in (2, 3, 5) if rows != width][:2]
        traces, failures = [], []
        with _TRACING, torch.inference_mode(False), torch.enable_grad():
            for rows in (None, None, *batches):
                try:
                    traces += self._attempt(width, rows)
                except CircuitError:
                    raise
                except Exception as error:
                    failures.append(error)
        if not traces:
            cause = failures[0]
            raise WidthError(
                f"the QNode fails on inputs of {width} features and weights of the shapes {self.shapes}: "
                f"{cause!r}"
            ) from cause
        if any(trace != traces[0] for trace in traces):
            refuse("it builds a different circuit from call to call, or for batches of different sizes")
        return traces[0]

    def _attempt(self, width: int, rows: int | None) -> list[tuple[Blueprint, int]]:
        graph = Graph()
        shapes = {self.input: (width,), **self.shapes}
        arguments = {name: graph.value(place, shape) for place, (name, shape) in enumerate(shapes.items())}
        if rows:
            arguments[self.input] = graph.value(0, (rows, width))
        generators = _global_generators()
        with qml.queuing.AnnotatedQueue() as queue:
            returned = self._qnode.func(**arguments)
        if generators != _global_generators():
            refuse("it draws random numbers")
        tape = self._prepared(QuantumScript.from_queue(queue))
        if tape.batch_size not in (None, rows):
            raise ValueError(
                f"a gate gets an array of {tape.batch_size} angles for one sample; one angle has the shape ()"
            )
        wires = wire_order(tape, self._qnode.device.wires)
        traces = []
        for row in (0, rows - 1) if rows else (0,):
            symbols = _Symbols(graph, row, width)
            translator = Translator(wires, symbols, tape.operations)
            outputs, _ = outputs_of(tape.measurements, translator)
            blueprint = Blueprint(
                len(wires), tuple(shapes.items()), symbols.nodes.frozen(), tuple(translator.steps), outputs
            )
            traces.append((blueprint, _parts(returned)))
        return traces

    def _prepared(self, tape: QuantumScript) -> QuantumScript:
        tapes, combine = self._qnode.compile_pipeline([tape])
        marker = object()
        try:
            is_kept = len(tapes) == 1 and combine([marker])[0] is marker
        except Exception:
            is_kept = False
        if not is_kept or tapes[0].shots:
            refuse("one of its transforms changes the results, not only the circuit")
        try:
            [tape], _ = prepare_operations(tapes[0], self._qnode.device.wires, adjoint=True)
        except DeviceError as error:
            refuse(str(error).rstrip("."))
        if any(type(op) is BasisStateProjector for op in tape.operations):
            refuse("it postselects")
        for measurement in tape.measurements:
            if type(measurement) not in (ExpectationMP, ProbabilityMP) or not is_direct(measurement):
                refuse(f"{measurement} is neither `probs` of wires nor `expval` of a constant observable")
        return tape


def _parts(returned: Any) -> int:
    """How `TorchLayer` lays out the result: 0 for a bare expectation, else how many rows it stacks.

    It stacks the entries of a tuple, and fails if their sizes differ. Those are joined here, as a list's are.
    """
    if not isinstance(returned, tuple):
        return 0 if isinstance(returned, ExpectationMP) else 1
    entries = (entry if isinstance(entry, list | tuple) else [entry] for entry in returned)
    sizes = {sum(2 ** len(m.wires) if type(m) is ProbabilityMP else 1 for m in entry) for entry in entries}
    return len(returned) if len(sizes) == 1 else 1


def _global_generators() -> tuple[Any, ...]:
    """Their states. A rare random choice would not show in a few traces."""
    _, words, *position = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), position, torch.get_rng_state().numpy().tobytes()


class _Symbols:
    """The angles of one sample."""

    def __init__(self, graph: Graph, row: int, width: int) -> None:
        self.nodes = Nodes()
        self._graph = graph
        self._row = row
        self._width = width
        self._angles: dict[int, Angle] = {}

    def angles(self, index: int, data: Any, rank: int) -> Sequence[Angle]:
        numbers = self._graph.numbers(data)
        if numbers.ndim > rank:
            numbers = numbers[self._row]
        return [self._angle(number) for number in numbers.flatten().tolist()]

    def amplitudes(self, index: int, data: Any) -> tuple[Any, Any]:
        if isinstance(data, torch.Tensor) and not data.is_complex():
            return tuple(self.angles(index, data, 1)), ()
        return complex_parts(to_numpy(data))

    def _angle(self, number: int) -> Angle:
        # A stack rather than recursion: a sum over many features is a deep expression.
        pending = [number]
        while pending:
            kind, *operands = self._graph.expressions[pending[-1]]
            if kind == "constant":
                self._angles[pending.pop()] = operands[0]
            elif kind == "element":
                self._angles[pending.pop()] = self._element(*operands)
            elif missing := [operand for operand in operands if operand not in self._angles]:
                pending += missing
            else:
                add: Any = self.nodes.unary if len(operands) == 1 else self.nodes.binary
                self._angles[pending.pop()] = add(kind, *(self._angles[operand] for operand in operands))
        return self._angles[number]

    def _element(self, value: int, index: int) -> Angle:
        if value == 0:
            row, index = divmod(index, self._width)
            if row != self._row:
                refuse("the circuit of one sample depends on the other samples of its batch")
        return (value, index)
