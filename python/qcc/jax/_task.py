"""What one of the primitives computes, and how it does so on the host."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._errors import InputError
from .._function import Function, Signature


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """The operands of a primitive are the arrays of the structure, and then the function's that are not
    constant. Flags count only those last ones."""

    function: Callable[[Sequence[Any]], Function]
    structure: int
    constants: dict[int, Any]
    signature: Signature
    origin: "tuple[Task, tuple[bool, ...]] | None" = None
    """For a derivative, the task that it is that of, and the arrays that it moves."""
    saved: list[object] = dataclasses.field(default_factory=list)
    """The states of its latest call. JAX's caches hold a task for long, so it is the gradient that frees
    them, or the budget for saved states."""

    def along(self, moved: Sequence[bool]) -> "Task":
        signature = self.signature.along(self.merged(moved, False))
        return dataclasses.replace(self, signature=signature, origin=(self, tuple(moved)), saved=[])

    def merged(self, own: Sequence[Any], others: Any = None) -> list[Any]:
        """One entry for each of the function's arrays. A constant gives itself, or `others`."""
        each, count = iter(own), len(own) + len(self.constants)
        return [
            next(each) if at not in self.constants else self.constants[at] if others is None else others
            for at in range(count)
        ]

    def ranks(self) -> list[int]:
        return [len(shape) for at, shape in enumerate(self.signature.shapes) if at not in self.constants]

    def batch(self, arrays: Sequence[Any]) -> tuple[int, ...]:
        shapes = [self.signature.batch_shape(at, array.shape) for at, array in enumerate(self.merged(arrays))]
        try:
            return np.broadcast_shapes(*map(tuple, shapes))
        except ValueError:
            named = dict(zip(self.signature.names, shapes, strict=True))
            raise InputError(f"the batch axes do not broadcast: {named}") from None

    def value(self, operands: Sequence[Any], wanted: Sequence[bool]) -> tuple[list[Any], Function]:
        """`wanted` announces the gradients that follow."""
        function, arrays = self._on_host(operands)
        self.saved.clear()
        found, saved = function.value(arrays, self.merged(wanted, False) if wanted else ())
        self.saved.append(saved)
        return [found], function

    def gradients(self, operands: Sequence[Any], wanted: Sequence[bool]) -> tuple[list[Any], Function]:
        """The last operand is the cotangent."""
        function, arrays = self._on_host(operands[:-1])
        cotangent = np.asarray(operands[-1], np.float64, "C")
        return function.vjp(arrays, cotangent, self.merged(wanted, False)), function

    def _on_host(self, operands: Sequence[Any]) -> tuple[Function, list[Any]]:
        function = dataclasses.replace(self.function(operands[: self.structure]), signature=self.signature)
        return function, [
            np.asarray(each, np.float64, "C") for each in self.merged(operands[self.structure :])
        ]
