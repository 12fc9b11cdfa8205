"""The programs that a framework adapter has compiled."""

import functools
from typing import Any

from ._blueprint import Blueprint
from ._program import Program, from_recipe
from ._recipe import Options, Precision, Recipe


class ProgramCache:
    """Compiles each blueprint once. A copy or a pickle starts empty."""

    def __init__(self, precision: Precision, options: Options) -> None:
        self._precision = precision
        self._options = options
        self._compile = functools.lru_cache(maxsize=64)(functools.partial(_compile, options))
        # A wrong option or a missing device fails here, not at the first circuit.
        self.latest = _compile(options, precision, Blueprint(1))

    def get(self, blueprint: Blueprint, precision: Precision | None = None) -> Program:
        self.latest = program = self._compile(precision or self._precision, blueprint)
        return program

    def __reduce__(self) -> tuple[Any, ...]:
        return ProgramCache, (self._precision, self._options)


def _compile(options: Options, precision: Precision, blueprint: Blueprint) -> Program:
    return from_recipe(Recipe(blueprint=blueprint), precision, options)
