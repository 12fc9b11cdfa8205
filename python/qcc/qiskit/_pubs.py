"""Reads pubs. Qiskit's own checks are slow, so a pub that only brings new values skips them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._options import Precision
from .._program import Floats
from ._batches import precision_of


class ReadPub(NamedTuple):
    like: Any
    """Qiskit's form of this pub, or of an earlier one that differs only in its values."""
    values: Floats
    """The circuit's parameters, in their order, after the axes of the sets."""
    asks: Precision


def read_pubs(pubs: Iterable[Any], coerce: Callable[[Any], Any], place: int) -> Iterator[ReadPub]:
    """`place` is that of the values in a pub's tuple."""
    known: dict[tuple[int, ...], ReadPub] = {}
    # An iterator may change or free an object between two pubs, so that its id tells nothing.
    is_stored = isinstance(pubs, list | tuple)
    for pub in pubs:
        parts = pub if isinstance(pub, tuple | list) else (pub,)
        given = parts[place] if len(parts) > place else None
        key = tuple(map(id, (*parts[:place], *parts[place + 1 :])))
        if is_stored and (earlier := known.get(key)) and (found := _with_values(earlier, given)):
            yield found
            continue
        coerced = coerce(pub)
        values = coerced.parameter_values.as_array(coerced.circuit.parameters)
        known[key] = found = ReadPub(coerced, values, precision_of(given))
        yield found


def _with_values(earlier: ReadPub, given: Any) -> ReadPub | None:
    """None if they are anything but an array of the earlier shape, which leaves them to Qiskit."""
    if given is None:
        return earlier if earlier.values.shape == (0,) else None
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError):
        return None
    if array.dtype.kind not in "fi" or array.shape != earlier.values.shape:
        return None
    return ReadPub(earlier.like, array.astype(np.float64), precision_of(array))
