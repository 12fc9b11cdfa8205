"""Traces a QNode for a layer: into one circuit for one sample, whose values are its input and its weights."""

import contextlib
import inspect
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.measurements import DensityMatrixMP, ExpectationMP, ProbabilityMP, StateMP
from pennylane.ops import MidMeasure
from pennylane.tape import QuantumScript

from ... import _native
from ..._circuit import Circuit
from ..._errors import CircuitError, InputError
from ..._expression import Element, flattened
from ..._function import Quantity
from .._expressions import is_trained
from .._measurements import are_direct, is_weighted
from .._midway import read_outcomes, reads_outcomes
from .._operations import parameters
from .._outputs import Outputs
from .._preprocess import prepare_operations, wire_order, with_readout_error
from .._stand_ins import shape_of
from .abstract import tracing
from .operands import TracedOperands
from .recording import record, transforms_of
from .table import CHANGES, Column, Table, refuse
from .tensors import SymbolicTensor


class WidthError(InputError):
    """The quantum function fails on inputs of some width."""


class Trace(NamedTuple):
    circuit: _native.Circuit
    parts: int
    """As `_parts` gives them."""
    order: list[int] | None
    """The circuit's output for each number of the result, unless they are in that order already."""
    quantity: Quantity


class Tracer:
    def __init__(
        self,
        qnode: Any,
        weight_shapes: Mapping[str, int | Iterable[int]],
        has_model: bool,
        shots: int | None = None,
    ) -> None:
        """`has_model` says that an Aer noise model will name the circuit's qubits by their numbers."""
        if not isinstance(qnode, qml.QNode):
            raise InputError(f"from_qnode takes a QNode, not {type(qnode).__name__}")
        if qnode.shots.has_partitioned_shots:
            refuse("it has a vector of shots")
        self.shots: int | None = shots or qnode.shots.total_shots
        self._qnode = qnode
        self._has_model = has_model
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

    def trace(self, width: int) -> Trace:
        """The circuit for one sample of `width` features.

        The function may be written for one sample, for a batch or for both. Each way that works is traced,
        and all must agree: that shows up randomness, and samples that depend on each other or on their
        number.
        """
        batches = [rows for rows in (2, 3, 5) if rows != width][:2]
        traces, failures = [], []
        samples = [(None, 0), (None, 0), *((rows, row) for rows in batches for row in (0, rows - 1))]
        for rows, row in samples:
            try:
                with tracing(), contextlib.closing(Table()) as table:
                    traces.append(self._attempt(table, width, rows, row))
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
            refuse(f"{CHANGES}, or for batches of different sizes")
        return traces[0]

    def _attempt(self, table: Table, width: int, rows: int | None, row: int) -> Trace:
        """The circuit of one row of a batch, or of a lone sample if `rows` is None."""
        circuit = Circuit(0)
        shapes = {self.input: (rows, width) if rows else (width,), **self.shapes}
        places = {name: table.arguments(shape) for name, shape in shapes.items()}
        known: dict[Column, Element] = {}
        for name, own in places.items():
            own = own[row] if rows and name == self.input else own
            known.update(zip(map(int, own.flat), flattened(circuit.input(name, own.shape)), strict=True))
        tape, returned = record(
            self._qnode, (), {name: SymbolicTensor(table, own) for name, own in places.items()}
        )
        tape = self._prepared(tape)
        if tape.batch_size not in (None, rows):
            raise ValueError(
                f"a gate gets an array of {tape.batch_size} angles for one sample; one angle has the shape ()"
            )
        wires = (_model_order if self._has_model else wire_order)(tape, self._qnode.device.wires)
        if type(tape.measurements[0]) is StateMP:
            wires = list(tape.measurements[0].wires)
            if self._has_model:
                refuse("it returns a state vector, which `noise=` leaves none of")
        circuit.add_qubits(len(wires))
        layout = Outputs(tape, wires, weighs=True)
        operands = TracedOperands(table, [*parameters(tape.operations), *layout.parameters], row)
        if not known.keys() >= set(leaves := operands.formulas.leaves):
            refuse("the circuit of one sample depends on the other samples of its batch")
        elements = operands.formulas.elements(map(known.__getitem__, leaves))
        layout.fill(circuit, tape.operations, operands.bound(elements), self._has_model)
        finished = circuit._snapshot()
        if None in layout.places:
            qubits = tuple(
                len(wires) - 1 - wires.index(wire) for wire in reversed(tape.measurements[0].wires)
            )
            return Trace(finished, 1, None, "state" if type(tape.measurements[0]) is StateMP else qubits)
        outputs = np.arange(finished.outputs)
        order = np.hstack([outputs[place] for place in layout.places]).tolist()
        return Trace(finished, _parts(returned), None if order == sorted(order) else order, "outputs")

    def _prepared(self, tape: QuantumScript) -> QuantumScript:
        device = self._qnode.device
        for transform in transforms_of(self._qnode):
            measured = _measures(tape)
            tape = _joined(*qml.CompilePipeline(transform)([tape]))
            if self._has_model and measured and not _measures(tape):
                refuse(
                    "a transform replaces its mid-circuit measurements with gates, so `noise=` would put "
                    "their errors in the wrong places"
                )
        [tape], _ = prepare_operations(tape, device.wires, adjoint=True)
        tape = with_readout_error(tape, getattr(device, "readout_err", None))
        if getattr(device, "name", "").endswith(".mixed") and type(tape.measurements[0]) is StateMP:
            tape = tape.copy(
                measurements=[DensityMatrixMP(tape.measurements[0].wires), *tape.measurements[1:]]
            )
        is_state = [type(each) for each in tape.measurements] in (
            [StateMP],
            [DensityMatrixMP],
        ) and not self.shots
        for measurement in () if is_state else tape.measurements:
            if not _is_output(measurement, reads_outcomes(tape)):
                refuse(
                    f"{measurement} is neither `probs` of wires or outcomes, nor `expval` of Pauli strings "
                    "and projectors, nor an exact state or density matrix that is returned alone"
                )
        if not are_direct(tape, weighs=True):
            refuse("its device has readout errors, and an observable is no Pauli sum or projector on bits")
        if self._has_model and reads_outcomes(tape):
            refuse(
                "it returns outcomes of mid-circuit measurements, to which `noise=` would give errors twice"
            )
        [tape], _ = read_outcomes(tape, splits=False)
        return tape


def _measures(tape: QuantumScript) -> bool:
    return any(type(op) is MidMeasure for op in tape.operations)


def _is_output(measurement: Any, has_outcomes: bool) -> bool:
    """Whether a circuit gives the measurement's result as it is."""
    if type(measurement) is ProbabilityMP:
        return measurement.obs is None
    if type(measurement) is not ExpectationMP:
        return False
    if measurement.mv is not None:
        return has_outcomes and not is_trained(measurement.mv)
    return measurement.obs is not None and (
        is_weighted(measurement) or are_direct(QuantumScript([], [measurement]))
    )


def _model_order(tape: QuantumScript, device_wires: Any) -> Sequence[Hashable]:
    """As `wire_order`, but wire k is qubit k. Unless all are numbers, wires count in the device's order."""
    labels = [*dict.fromkeys([*(device_wires or ()), *tape.wires])]
    if all(isinstance(label, int | np.integer) and label >= 0 for label in labels):
        return range(max(labels, default=-1), -1, -1)
    return labels[::-1]


def _joined(tapes: Sequence[QuantumScript], combine: Callable[..., Any]) -> QuantumScript:
    """One tape with the results that a transform puts together from these.

    Readout noise makes a tape for each measurement, with its own errors at the end. Those can all stand in
    one circuit if none touches a wire that another tape reads or changes there.
    """
    markers = [[object() for _ in tape.measurements] for tape in tapes]
    asked = dict(
        zip(itertools.chain(*markers), (each for t in tapes for each in t.measurements), strict=True)
    )
    try:
        [results] = combine([row[0] if len(row) == 1 else tuple(row) for row in markers])
        measurements = [asked.pop(each) for each in (results if isinstance(results, tuple) else [results])]
    except Exception:
        measurements = []
    if asked or not measurements or any(tape.shots for tape in tapes):
        refuse("one of its transforms changes the results, not only the circuit")
    columns = zip(*(tape.operations for tape in tapes), strict=False)
    shared = len(list(itertools.takewhile(lambda ops: all(op is ops[0] for op in ops), columns)))
    ends = [QuantumScript(tape.operations[shared:], tape.measurements) for tape in tapes]
    for one, other in itertools.permutations(ends, 2):
        reads_all = not all(each.wires or each.obs is not None for each in other.measurements)
        if one.operations and (reads_all or set(one.op_wires) & set(other.wires)):
            refuse("its measurements need different circuits, as when those of one wire have different noise")
    own = [op for end in ends for op in end.operations]
    return QuantumScript([*tapes[0].operations[:shared], *own], measurements)


def _parts(returned: Any) -> int:
    """How `TorchLayer` lays out the result: 0 for a bare expectation, else how many rows it stacks.

    It stacks the entries of a tuple, and fails if their sizes differ. Those are joined here, as a list's are.
    """
    if not isinstance(returned, tuple):
        return 0 if isinstance(returned, ExpectationMP) else 1
    entries = (entry if isinstance(entry, list | tuple) else [entry] for entry in returned)
    sizes = {sum(math.prod(shape_of(m, None)) for m in entry) for entry in entries}
    return len(returned) if len(sizes) == 1 else 1
