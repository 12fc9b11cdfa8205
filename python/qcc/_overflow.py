"""Gradients for a cotangent that has overflowed, as mixed-precision training makes it do on purpose."""

from collections.abc import Mapping, Sequence

import numpy as np

from ._program import Floats, Program


def overflowed_vjp(
    program: Program, values: Mapping[str, Floats], cotangent: Floats, wanted: Sequence[str]
) -> dict[str, Floats]:
    """As `Program.vjp`, with NaN in the gradients of the samples whose cotangent is not finite."""
    finite = np.isfinite(cotangent)
    found = program.vjp(values, np.where(finite, cotangent, 0.0), wrt=wanted)
    shapes = program.inputs | program.params
    for name, gradient in found.items():
        batch = gradient.shape[: gradient.ndim - len(shapes[name])]
        rows = np.arange(np.prod(batch, dtype=int)).reshape(batch)
        rows, is_sound = np.broadcast_arrays(rows, finite.all(axis=-1))
        flat = gradient.reshape(-1, *shapes[name]).copy()
        flat[rows[~is_sound]] = np.nan
        found[name] = flat.reshape(gradient.shape)
    return found
