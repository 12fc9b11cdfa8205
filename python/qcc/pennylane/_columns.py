"""How the parameters of a tape become the values of a program."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._circuit import Circuit
from .._expression import flattened
from ._data import AMPLITUDES, ENTRIES, Operands, Parameter, check_real, to_numpy
from ._frameworks import NUMPY, Framework


class Columns:
    """Makes every parameter an input of the circuit, which then compiles once for all their values.

    Angles with the same batch axes share one input, unless only some of them are traced. Declaring every
    amplitude of a state takes as long as some gates on it, and their number follows from its wires. So an
    `abridged` circuit has only the first: it cannot run, but is enough to find the compiled program.
    """

    def __init__(self, parameters: Iterable[Parameter], framework: Framework = NUMPY) -> None:
        self.values: dict[str, Any] = {}
        """The traced ones are the framework's arrays."""
        self.traced: list[bool] = []
        self.has_states = False
        self._framework = framework
        # For each parameter: its input, and there either its angles or the input of its imaginary parts.
        self._places: list[tuple[int | None, str, Any]] = []
        groups: dict[tuple[Any, bool], list[tuple[int, Any, int]]] = {}
        for data, rank in parameters:
            is_traced = framework.is_traced(data)
            array = framework.array(data) if is_traced else to_numpy(data)
            if rank is AMPLITUDES or rank == ENTRIES:
                self._add_complex(array.ravel() if hasattr(data, "toarray") else array, rank, is_traced)
                continue
            if "complex" in str(array.dtype) if is_traced else array.dtype.kind == "c":
                array = framework.real(array) if is_traced else check_real(array)
            batch = tuple(array.shape[: array.ndim - rank])
            groups.setdefault((batch, is_traced), []).append((len(self._places), array, rank))
            self._places.append((rank, "", None))
        for (batch, is_traced), group in groups.items():
            self._add_angles(batch, is_traced, group)

    def operands(
        self, circuit: Circuit, abridged: bool = False, declared: Mapping[str, Any] = {}
    ) -> Operands:
        """Declares the inputs, but for those that the caller has."""
        cut = {name for rank, *names in self._places if abridged and rank is AMPLITUDES for name in names}
        sizes = {name: 1 if name in cut else array.shape[-1] for name, array in self.values.items()}
        inputs = {
            name: declared[name] if name in declared else circuit.input(name, size)
            for name, size in sizes.items()
        }
        angles = {
            name: flattened(inputs[name])
            for name in {name for _, name, place in self._places if type(place) is slice}
        }
        return [
            angles[name][place] if type(place) is slice else (inputs[name], inputs.get(place))
            for _, name, place in self._places
        ]

    def _add(self, array: Any, is_traced: bool) -> str:
        name = f"parameters{len(self.values)}"
        self.values[name] = array
        self.traced.append(is_traced)
        return name

    def _add_complex(self, array: Any, rank: int | None, is_traced: bool) -> None:
        module = self._framework.module if is_traced else np
        self.has_states |= rank is AMPLITUDES
        if rank == ENTRIES:
            array = module.reshape(array, (*array.shape[:-2], array.shape[-1] ** 2))
        is_complex = "complex" in str(array.dtype)
        parts = [module.real(array), module.imag(array)] if is_complex else [array]
        # A copy, because the user may change the array before its gradient is taken.
        real, *imaginary = (
            self._add(part if is_traced else np.array(part, np.float64), is_traced) for part in parts
        )
        self._places.append((rank, real, imaginary[0] if imaginary else None))

    def _add_angles(self, batch: tuple[int, ...], is_traced: bool, group: list[tuple[int, Any, int]]) -> None:
        module = self._framework.module if is_traced else np
        scalars = [entry for entry in group if not entry[2]]
        arrays = [(at, array, math.prod(array.shape[len(batch) :])) for at, array, rank in group if rank]
        pieces = [module.stack([array for _, array, _ in scalars], -1)] if scalars else []
        pieces += [module.reshape(array, (*batch, size)) for _, array, size in arrays]
        name, start = (
            self._add(
                module.concatenate(pieces, -1) if len(pieces) > 1 or not is_traced else pieces[0], is_traced
            ),
            0,
        )
        for at, size in [*((at, 1) for at, _, _ in scalars), *((at, size) for at, _, size in arrays)]:
            self._places[at] = (0, name, slice(start, start := start + size))
