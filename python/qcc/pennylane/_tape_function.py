"""The derivatives of PennyLane's device interface, for whoever calls that directly. A QNode does not."""

from collections.abc import Callable, Sequence
from typing import Any

import autograd
import numpy as np
import pennylane as qml
from autograd.builtins import tuple as traced_tuple
from pennylane.tape import QuantumScript

from ._data import to_numpy
from ._decomposition import decompose


class TapeFunction:
    """A tape's results as a function of its trainable parameters, which `execute` follows with autograd."""

    def __init__(self, tape: QuantumScript, execute: Callable[[QuantumScript], Any]) -> None:
        self._tape, self._execute = tape, execute
        self._parameters = tuple(to_numpy(each) * np.float64(1) for each in tape.get_parameters())

    def _results(self, parameters: Any) -> Any:
        with qml.QueuingManager.stop_recording():
            tape = self._tape.bind_new_parameters(list(parameters), self._tape.trainable_params)
        found = self._execute(decompose(tape, adjoint=True))
        return traced_tuple([found] if len(tape.measurements) == 1 else found)

    def vjp(self, cotangents: Any) -> tuple[Any, ...]:
        """One gradient for each trainable parameter, in its shape."""
        if not self._parameters:
            return ()
        pull_back, results = autograd.make_vjp(self._results)(self._parameters)
        is_bare = len(results) == 1 and not (isinstance(cotangents, tuple | list) and len(cotangents) == 1)
        given = zip([cotangents] if is_bare else cotangents, results, strict=True)
        return tuple(pull_back(tuple(np.broadcast_to(to_numpy(each), np.shape(own)) for each, own in given)))

    def jvp(self, tangents: Sequence[Any]) -> Any:
        return _unwrapped(self._along(tangents))

    def jacobian(self) -> Any:
        """Nested as PennyLane expects. With a batch, each sample's derivative by its own parameters."""
        count = len(self._tape.measurements)
        if self._tape.batch_size is None and self._parameters:
            rows = self._by_outputs()
        else:
            rows = (
                list(zip(*map(self._by_elements, range(len(self._parameters))), strict=True)) or [()] * count
            )
        return _unwrapped([_unwrapped(row) for row in rows])

    def _along(self, tangents: Sequence[Any]) -> Sequence[Any]:
        given = tuple(
            np.broadcast_to(to_numpy(it), own.shape)
            for it, own in zip(tangents, self._parameters, strict=True)
        )
        return autograd.make_jvp(self._results)(self._parameters)(given)[1]  # type: ignore[no-any-return]

    def _by_outputs(self) -> list[Any]:
        pull_back, results = autograd.make_vjp(self._results)(self._parameters)
        zeros, rows = [np.zeros_like(each) for each in results], []
        for at, own in enumerate(zeros):
            units = np.eye(own.size).reshape(-1, *own.shape)
            each = [pull_back((*zeros[:at], unit, *zeros[at + 1 :])) for unit in units]
            if own.dtype.kind == "c":
                turned = [pull_back((*zeros[:at], -1j * unit, *zeros[at + 1 :])) for unit in units]
                each = [
                    [a + 1j * b for a, b in zip(*pair, strict=True)]
                    for pair in zip(each, turned, strict=True)
                ]
            rows.append(
                [np.reshape(column, own.shape + np.shape(column[0])) for column in zip(*each, strict=True)]
            )
        return rows

    def _by_elements(self, at: int) -> list[Any]:
        """Forward mode keeps the samples apart, also for a parameter that they share."""
        info = self._tape.par_info[self._tape.trainable_params[at]]
        own, zeros = self._parameters[at], [np.zeros_like(each) for each in self._parameters]
        shape = own.shape[own.ndim - info["op"].ndim_params[info["p_idx"]] :]
        units = np.eye(np.prod(shape, dtype=int)).reshape(-1, *shape)
        each = [self._along([*zeros[:at], unit, *zeros[at + 1 :]]) for unit in units]
        return [
            np.stack(column, axis=-1).reshape(np.shape(column[0]) + shape)
            for column in zip(*each, strict=True)
        ]


def _unwrapped(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)
