"""Draws the shots of converted circuits, for the Sampler and the back end."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._program import Floats
from ._runner import Run, Runner

Packed = NDArray[np.uint8]
"""The last axis has a shot's bits, eight to a byte, with the least significant byte first."""


def draw(run: Run, shots: int, seed: int) -> Packed:
    """Shaped (rows, shots, bytes). Each row has shots of its own."""
    program, values, rows = run
    arrays = {name: np.ascontiguousarray(each) for name, each in values.items()}
    packed, _ = program._native.shots(arrays, int(shots) * (1 if values else rows), seed, True)
    return packed.reshape(rows, shots, -1)


def saved_outputs(runner: Runner, run: Run, seed: int) -> Floats:
    """Those of the save instructions, with a row for each set of parameters."""
    program, values, rows = run
    found = program.estimate(values, seed).values if runner.allows_estimates else program.expect(values)
    return np.array(np.broadcast_to(found, (rows, program.outputs)))


def selected(packed: Packed, bits: Sequence[int], among: int) -> Packed:
    if list(bits) == list(range(among)):
        return packed
    found = np.zeros((*packed.shape[:-1], (len(bits) + 7) // 8), np.uint8)
    for place, bit in enumerate(bits):
        found[..., place // 8] |= (packed[..., bit // 8] >> bit % 8 & 1) << place % 8
    return found
