"""The programs that a framework adapter has compiled."""

import functools
from collections.abc import Callable
from typing import Any

from . import _native
from ._circuit import Circuit
from ._options import Options, Precision
from ._precision import Compiler
from ._program import Program


class ProgramCache:
    """Compiles equal circuits once. A copy or a pickle starts empty.

    `precision` is the user's option. If it is None, each circuit's data decides, as `Compiler` describes.
    """

    def __init__(self, precision: Precision | None, options: Options) -> None:
        self._settings = (precision, options)
        self._compile = Compiler(precision, options)
        self._entries: Callable[..., list[Program]] = functools.lru_cache(maxsize=64)(lambda *key: [])
        # A wrong option or a missing device fails here, not at the first circuit.
        self.latest = self._compile(Circuit(1)._finish(), "f32")

    def get(
        self,
        circuit: Circuit | _native.Circuit,
        whole: Callable[[], Circuit] | None = None,
        precision: Precision = "f64",
        trajectories: int | None = None,
    ) -> Program:
        """The circuit is used up. It may only stand for another, which `whole` makes if that is needed.

        `precision` is what the data asks for: "f64" for doubles or no values, and "f32" for narrower floats.
        `trajectories` takes the place of the option of that name.
        """
        finished = circuit._finish() if isinstance(circuit, Circuit) else circuit
        if not (entry := self._entries(finished, self._compile.precision(precision), trajectories)):
            entry.append(
                self._compile(whole()._finish() if whole else finished, precision, trajectories=trajectories)
            )
        self.latest = program = entry[0]
        return program

    @property
    def options(self) -> Options:
        return self._settings[1]

    def with_precision(self, precision: Precision | None) -> "ProgramCache":
        return self if precision == self._settings[0] else ProgramCache(precision, self._settings[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return ProgramCache, self._settings
