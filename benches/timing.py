"""The one rule by which qcc and its peers are timed."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 10.0


def best_of(run: Callable[[], T], repeats: int) -> tuple[float, T]:
    """The shortest time in seconds, and the last result. Repeating stops after ten seconds."""
    spent: list[float] = []
    while True:
        start = time.perf_counter()
        result = run()
        spent.append(time.perf_counter() - start)
        if len(spent) >= repeats or sum(spent) > PATIENCE_SECONDS:
            return min(spent), result
        # A state may be too large to hold twice.
        del result


def best_call(run: Callable[[], T], repeats: int) -> tuple[float, T]:
    """The same for calls that may be short, of which each engine gets half a second.

    The first few meet cold memory, and share their cores with the threads that importing NumPy starts.
    """
    seconds, result = best_of(run, repeats)
    return best_of(run, int(0.5 / seconds)) if seconds * repeats < 0.5 else (seconds, result)
