"""The derivatives of an engine's value and of its gradients, in terms of those two operations themselves."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

from torch import Tensor

from ._engine import Engine

Tangents = Sequence[Tensor | None]
"""None stands for zeros."""


class Rules(NamedTuple):
    """Both operations record themselves, so that their results can be differentiated again."""

    value: Callable[[Engine, Sequence[Tensor], int], Tensor]
    gradients: Callable[[Engine, Sequence[Tensor], Tensor, Sequence[bool]], Sequence[Tensor]]

    def value_jvp(self, owner: Engine, values: Sequence[Tensor], tangents: Tangents, like: int) -> Tensor:
        return self.value(*_moved(owner, values, tangents), like)

    def gradients_jvp(
        self,
        owner: Engine,
        arguments: Sequence[Tensor],
        tangents: Tangents,
        wanted: Sequence[bool],
    ) -> list[Tensor]:
        """The arguments are the cotangent and then the values."""
        (cotangent, *values), (change, *speeds), parts = arguments, tangents, []
        if change is not None:
            parts.append(self.gradients(owner, values, change, wanted))
        if any(speed is not None for speed in speeds):
            moving, extended = _moved(owner, values, speeds)
            parts.append(self.gradients(moving, extended, cotangent, _padded(wanted, extended)))
        return [sum(each[1:], each[0]) for each in zip(*parts, strict=True)]

    def gradients_vjp(
        self, owner: Engine, arguments: Sequence[Tensor], weights: Tangents, needed: Sequence[bool]
    ) -> list[Tensor | None]:
        """The gradients' sum with one weight for each value is the cotangent's with the derivative along
        those."""
        (cotangent, *values), found = arguments, []
        if all(weight is None for weight in weights):
            return [None] * len(arguments)
        moving, extended = _moved(owner, values, weights)
        if needed[0]:
            like = next((at for at, value in enumerate(values) if value.dtype is cotangent.dtype), 0)
            derivative = self.value(moving, extended, like).to(cotangent)
            found.append(derivative.expand(cotangent.shape))
        if any(needed[1:]):
            found += self.gradients(moving, extended, cotangent, _padded(needed[1:], extended))
        return scattered(found, needed)


def scattered(found: Iterable[Tensor | None], wanted: Sequence[bool]) -> list[Tensor | None]:
    """One entry for each flag, with None where it is not set."""
    each = iter(found)
    return [next(each) if is_wanted else None for is_wanted in wanted]


def _moved(owner: Engine, values: Sequence[Tensor], tangents: Tangents) -> tuple[Engine, list[Tensor]]:
    moved = [tangent is not None for tangent in tangents]
    return owner.along(moved), [*values, *compress(tangents, moved)]  # type: ignore[list-item]


def _padded(flags: Sequence[bool], values: Sequence[Tensor]) -> list[bool]:
    return [*flags, *[False] * (len(values) - len(flags))]
