"""The programs that a framework adapter has compiled."""

import functools
from collections.abc import Callable
from typing import Any

from ._circuit import Circuit
from ._options import Options, Precision
from ._program import Program


class ProgramCache:
    """Compiles equal circuits once. A copy or a pickle starts empty."""

    def __init__(self, precision: Precision, options: Options) -> None:
        self._precision = precision
        self._options = options
        self._entries: Callable[..., list[Program]] = functools.lru_cache(maxsize=64)(lambda *key: [])
        # A wrong option or a missing device fails here, not at the first circuit.
        self.latest = Program(Circuit(1)._finish(), precision, options)

    def get(
        self, circuit: Circuit, whole: Callable[[], Circuit] | None = None, precision: Precision | None = None
    ) -> Program:
        """The circuit is used up. It may only stand for another, which `whole` makes if that is needed."""
        finished, precision = circuit._finish(), precision or self._precision
        if not (entry := self._entries(finished, precision)):
            entry.append(Program(whole()._finish() if whole else finished, precision, self._options))
        self.latest = program = entry[0]
        return program

    def __reduce__(self) -> tuple[Any, ...]:
        return ProgramCache, (self._precision, self._options)
