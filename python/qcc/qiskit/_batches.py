"""Gathers the requests that repeat a circuit into batches."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from qiskit import QuantumCircuit

from .._native import Observable
from .._options import Precision
from .._program import Floats
from ._observables import Terms

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)


@dataclass(eq=False)
class Observables:
    """Those of one request. Within a call, equal ones are one object, which is quick to compare."""

    terms: tuple[Terms, ...]


class ObservablesPool(dict[tuple[Terms, ...], Observables]):
    def intern(self, terms: Iterable[Terms]) -> Observables:
        found = Observables(tuple(terms))
        return self.setdefault(found.terms, found)


NO_OBSERVABLES = Observables(())


@dataclass(eq=False)
class Request:
    """A pub, or one entry of the lists that a gradient takes."""

    circuit: QuantumCircuit
    sets: Floats
    """A row for each set of parameters."""
    asks: Precision
    observables: Observables = NO_OBSERVABLES
    accuracy: Any = None
    """The shots or the target precision."""


@dataclass
class Batch:
    """Every observable for every set of parameters."""

    first: Request
    sets: Floats
    terms: list[Terms] = field(default_factory=list)
    members: list[tuple[Request, slice, slice]] = field(default_factory=list)
    """Each request with its rows and its observables."""

    def outputs(self) -> list[Observable]:
        return list(map(Observable, self.terms))


def grouped(items: Iterable[T], key: Callable[[T], Key]) -> list[list[T]]:
    """In the order of their last members."""
    groups: dict[Key, list[T]] = {}
    for item in items:
        groups[own] = group = groups.pop(own := key(item), [])
        group.append(item)
    return list(groups.values())


def by_circuit(requests: Iterable[Request]) -> list[list[Request]]:
    """Comparing circuits by their contents would cost as much as converting them."""
    return grouped(requests, lambda request: id(request.circuit))


def batches(requests: Iterable[Request], share_states: bool = True) -> list[Batch]:
    """Of requests for one circuit. No batch holds a number that nobody asked for.

    The sets of those with the same observables are stacked, and equal stacks may then share their states.
    """
    found: dict[Hashable, Batch] = {}
    for stack in grouped(requests, lambda each: (each.observables, each.asks, each.accuracy)):
        first = stack[0]
        sets = np.concatenate([each.sets for each in stack])
        key = (first.asks, first.accuracy, len(sets), sets.tobytes()) if share_states else first
        batch = found.setdefault(key, Batch(first, sets))
        columns = slice(len(batch.terms), len(batch.terms) + len(first.observables.terms))
        batch.terms += first.observables.terms
        start = 0
        for each in stack:
            batch.members.append((each, slice(start, start + len(each.sets)), columns))
            start += len(each.sets)
    return list(found.values())


def precision_of(values: Any) -> Precision:
    """What values ask for, as the user wrote them: Qiskit's containers make them doubles."""
    if type(values) is np.ndarray:
        return "f32" if values.size and values.dtype.char in "fe" else "f64"
    given = values.values() if isinstance(values, Mapping) else [values]
    kinds = {precision_of(array) for array in map(np.asarray, given) if array.size}
    return "f32" if kinds == {"f32"} else "f64"


def rows_of(values: Floats) -> Floats:
    """Its last axis may be empty."""
    return values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
