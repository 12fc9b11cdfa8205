"""A program as a function of arrays, in the form that the frameworks differentiate.

Its derivative along tangents is such a function too, with more arguments. So two operations, the value and
the vector-Jacobian product, give every order in both modes.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import InputError
from ._program import Floats, Program

NO_OUTPUTS = "the circuit has no outputs: add `expect` to it, or pass expect=['Z0', ...]"

Quantity = Literal["outputs", "state"] | tuple[int, ...]
"""A tuple has the qubits of a density matrix."""


@dataclasses.dataclass(frozen=True)
class Signature:
    """It maps real arrays, each with its declared shape after any batch axes, to one with the batch axes and
    `width` numbers. A complex number is two of those."""

    names: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]
    width: int
    quantity: Quantity = "outputs"
    directions: tuple[tuple[tuple[str, str], ...], ...] = ()

    @staticmethod
    def of(values: Sequence[Any], qubits: int, outputs: int, quantity: Quantity) -> Signature:
        """`values` have a name and a shape each."""
        bits = qubits if quantity == "state" else 2 * len(quantity)
        width = outputs if quantity == "outputs" else 2 << bits
        return Signature(tuple(it[0] for it in values), tuple(tuple(it[1]) for it in values), width, quantity)

    def along(self, moved: Sequence[bool]) -> Signature:
        """That of the derivative, which also takes a tangent for each argument that is moved."""
        names = list(compress(self.names, moved))
        tangents = [f"tangent {len(self.directions) + 1} of {name}" for name in names]
        return dataclasses.replace(
            self,
            names=(*self.names, *tangents),
            shapes=(*self.shapes, *compress(self.shapes, moved)),
            directions=(*self.directions, tuple(zip(names, tangents, strict=True))),
        )

    def batch_shape(self, index: int, shape: Sequence[int]) -> Sequence[int]:
        declared = self.shapes[index]
        rank = len(shape) - len(declared)
        if rank < 0 or tuple(shape[rank:]) != declared:
            raise InputError(
                f"`{self.names[index]}` has the shape {tuple(shape)}; "
                f"expected {declared} after any batch axes"
            )
        return shape[:rank]


@dataclasses.dataclass(frozen=True, eq=False)
class Function:
    program: Program
    signature: Signature
    on_vjp: Callable[[], None] | None = None

    def along(self, moved: Sequence[bool]) -> Function:
        return Function(self.program, self.signature.along(moved), self.on_vjp)

    def value(self, arrays: Sequence[Floats], wanted: Sequence[bool] = ()) -> tuple[NDArray[Any], object]:
        """`wanted` announces a `vjp`, which can start from this call's states while the second result
        lives."""
        own = self.signature
        values, names = dict(zip(own.names, arrays, strict=True)), list(compress(own.names, wanted))
        found, saved = self.program._native.value(values, own.quantity, own.directions, names or None)
        if own.quantity == "outputs":
            return found, saved
        batch = found.shape[: -1 if own.quantity == "state" else -2]
        return found.view(found.real.dtype).reshape(*batch, own.width), saved

    def vjp(self, arrays: Sequence[Floats], cotangent: Floats, wanted: Sequence[bool]) -> list[Floats]:
        """The wanted gradients. Those of the samples whose cotangent is not finite are NaN, because
        mixed-precision training overflows on purpose."""
        own = self.signature
        values, names = dict(zip(own.names, arrays, strict=True)), list(compress(own.names, wanted))
        if self.on_vjp:
            self.on_vjp()
        try:
            return list(
                self.program._native.pull_back(
                    values, own.quantity, own.directions, cotangent, names
                ).values()
            )
        except InputError:
            if (finite := np.isfinite(cotangent)).all():
                raise
        found = self.program._native.pull_back(
            values, own.quantity, own.directions, np.where(finite, cotangent, 0.0), names
        )
        shapes = compress(own.shapes, wanted)
        return [
            _spoilt(each, shape, finite.all(axis=-1))
            for each, shape in zip(found.values(), shapes, strict=True)
        ]


class Computation(NamedTuple):
    """A function whose circuit may depend on arrays that have no numbers yet, such as a traced basis
    state."""

    signature: Signature
    structure: Sequence[Any]
    function: Callable[[Sequence[Any]], Function]
    """Takes the numbers of those arrays."""

    @staticmethod
    def of(function: Function) -> Computation:
        return Computation(function.signature, (), lambda _: function)


def _spoilt(gradient: Floats, declared: tuple[int, ...], is_sound: ArrayLike) -> Floats:
    batch = gradient.shape[: gradient.ndim - len(declared)]
    rows, sound = np.broadcast_arrays(np.arange(np.prod(batch, dtype=int)).reshape(batch), is_sound)
    flat = gradient.reshape(-1, *declared).copy()
    flat[rows[~sound]] = np.nan
    return flat.reshape(gradient.shape)
