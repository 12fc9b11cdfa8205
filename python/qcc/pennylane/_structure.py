"""Traced parameters that are part of a circuit and not among its values, such as basis states and Kraus
operators."""

from collections.abc import Sequence
from typing import Any

import pennylane as qml
from pennylane.exceptions import DeviceError

from ._frameworks import NUMPY, Framework
from ._operations import NAME, has_values, innermost, is_matrix, matrix_refusal


class Structure:
    """With `everything`, it has the traced values too."""

    def __init__(self, operations: Sequence[Any], framework: Framework, everything: bool = False) -> None:
        self._operations, self._framework = operations, framework
        self._places = [
            (at, place)
            for at, op in enumerate(() if framework is NUMPY else operations)
            if (data := op.data) and (everything or not has_values(op))
            for place, each in enumerate(data)
            if framework.is_traced(each)
        ]
        self.data = [operations[at].data[place] for at, place in self._places]

    def bound(self, numbers: Sequence[Any]) -> list[Any]:
        """The operations with these numbers in place of the data."""
        operations, changed = list(self._operations), dict[int, list[Any]]()
        for (at, place), each in zip(self._places, numbers, strict=True):
            changed.setdefault(at, list(operations[at].data))[place] = each
        with qml.QueuingManager.stop_recording():
            for at, data in changed.items():
                operations[at] = qml.ops.functions.bind_new_parameters(operations[at], data)
        return operations

    def refusing(self, result: Any, refusal: DeviceError | None = None) -> Any:
        """The same result, which has no derivative by the data."""
        return self._framework.refusing(result, self.data, refusal or self.refusal()) if self.data else result

    def refusal(self) -> DeviceError:
        op = self._operations[self._places[0][0]]
        return (
            matrix_refusal(op)
            if is_matrix(innermost(op))
            else DeviceError(f"{NAME} cannot differentiate {op.name}")
        )
