"""The metric tensor of a QNode."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.tape import QuantumScript

from .._circuit import Circuit
from .._expression import Expression
from ._columns import Columns
from ._data import to_numpy
from ._device import QubitDevice
from ._frameworks import Framework, framework_for
from ._operations import NAME, parameters
from ._outputs import Outputs
from ._preprocess import prepare_operations, wire_order
from ._structure import Structure


def metric_tensor(qnode: Any, argnum: int = 0) -> Callable[..., Any]:
    """A function that takes the QNode's arguments, and gives the Fubini-Study metric of its final state.

    The metric is by the argument numbered `argnum`, and has that argument's shape twice. It is itself a
    constant. The QNode's device must be one of qcc's. The function serves as the `metric_tensor_fn` of
    `qml.QNGOptimizer`.
    """
    if not isinstance(getattr(qnode, "device", None), QubitDevice):
        raise DeviceError(f"`metric_tensor` takes a QNode whose device is one of {NAME}'s")

    @functools.wraps(qnode.func)
    def metric(*arguments: Any, **settings: Any) -> Any:
        point = arguments[argnum]
        name = {"torch": "torch", "jax": "jax"}.get(qml.math.get_interface(point), "autograd")
        framework, found = framework_for(name, lambda: [point]), []

        def traced_values(own: Any) -> Any:
            given = [*arguments[:argnum], own, *arguments[argnum + 1 :]]
            tape = _prepared(qnode, qml.workflow.construct_tape(qnode, level="user")(*given, **settings))
            found.append(each := _TapeMetric(tape, qnode.device, framework))
            return each.traced

        jacobian = framework.jacobian(traced_values, point)
        rows = jacobian.reshape(len(jacobian), -1)
        matrix = rows.T @ found[0].by_traced_values() @ rows
        return framework.result(matrix.reshape(np.shape(point) * 2))

    return metric


def _prepared(qnode: Any, tape: QuantumScript) -> QuantumScript:
    if tape.batch_size is not None:
        raise DeviceError("`metric_tensor` takes one sample, not a batch")
    [tape], _ = prepare_operations(QuantumScript(tape.operations), qnode.device.wires, adjoint=True)
    return tape


class _TapeMetric:
    """The traced values of a tape become one value of its program."""

    def __init__(self, tape: QuantumScript, device: QubitDevice, framework: Framework) -> None:
        self._tape, self._device, self._framework = tape, device, framework
        self._columns = columns = Columns(parameters(tape.operations), framework)
        if (structure := Structure(tape.operations, framework)).data:
            raise structure.refusal()
        self._traced = {
            name: array
            for (name, array), it in zip(columns.values.items(), columns.traced, strict=True)
            if it
        }
        if not self._traced:
            raise DeviceError("no gate depends on the argument of `metric_tensor`")
        self.traced = framework.module.concatenate(list(self._traced.values()))
        self._numbers = to_numpy(framework.detach(self.traced))

    def by_traced_values(self) -> Any:
        wires, columns = wire_order(self._tape, self._device.wires), self._columns
        circuit = Circuit(max(len(wires), 1))
        joined, start, inputs = circuit.input("traced", len(self._numbers)), 0, dict[str, Expression]()
        for name, array in self._traced.items():
            inputs[name] = joined[start : (start := start + len(array))]
        Outputs(self._tape, wires).fill(
            circuit, self._tape.operations, columns.operands(circuit, declared=inputs)
        )
        values = {name: array for name, array in columns.values.items() if name not in inputs}
        return self._device._programs.get(circuit).metric_tensor(
            {**values, "traced": self._numbers}, "traced"
        )
