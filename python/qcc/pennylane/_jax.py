"""Runs tapes that hold JAX's tracers, as a function that JAX can differentiate and map.

PennyLane's own callback cannot do this job. It does not say which level of `vmap` an axis belongs to, nor
which of the traced arrays are only constants.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from numpy.typing import NDArray
from pennylane.devices import Device, ExecutionConfig
from pennylane.tape import QuantumScript

from ._data import all_data, to_numpy
from ._exact import check_differentiable
from ._forward import Forward, marked
from ._operations import parameters
from ._preprocess import Transformed, unchanged

Arrays = dict[int, Any]
"""By the index of a parameter in its tape."""


@qml.transform
def run_tracers(tape: QuantumScript, device: Device, config: ExecutionConfig, rest: Any) -> Transformed:
    """Leaves PennyLane no tape to run. `rest` is the pipeline that follows this transform."""
    if not any(isinstance(each, jax.core.Tracer) for each in all_data(tape)):
        return unchanged(tape)
    tapes, combine = rest([tape])
    return [], lambda _: combine([_Function(each, device, config)() for each in tapes])[0]


def _tracers(tape: QuantumScript) -> Arrays:
    data = tape.get_parameters(trainable_only=False)
    return {index: each for index, each in enumerate(data) if isinstance(each, jax.core.Tracer)}


class _Function:
    """The results of a preprocessed tape, as a function of its tracers."""

    def __init__(self, tape: QuantumScript, device: Device, config: ExecutionConfig) -> None:
        self._tape, self._device, self._config = tape, device, config
        self._batch = () if tape.batch_size is None else (tape.batch_size,)
        self._shapes = {index: tracer.shape for index, tracer in _tracers(tape).items()}
        self._ranks = {index: 1 if rank is None else rank for index, _, rank in parameters(tape.operations)}
        results = tuple(
            jax.ShapeDtypeStruct(
                self._batch + each.shape(None, len(tape.wires)),
                jax.dtypes.canonicalize_dtype(each.numeric_type),
            )
            for each in tape.measurements
        )
        self._results = results[0] if len(results) == 1 else results
        self._latest = Forward()

    def __call__(self) -> Any:
        def values(arrays: Arrays) -> Any:
            return self._on_host(functools.partial(self._execute, ()), self._results, arrays)

        function = jax.custom_vjp(values)
        function.defvjp(self._forward, self._backward, symbolic_zeros=True)
        return function(_tracers(self._tape))

    def _forward(self, primals: Arrays) -> tuple[Any, tuple[Arrays, Arrays]]:
        trained = {index: jnp.asarray(each.value) for index, each in primals.items() if each.perturbed}
        constant = {index: each.value for index, each in primals.items() if not each.perturbed}
        execute = functools.partial(self._execute, list(trained))
        return self._on_host(execute, self._results, trained | constant), (trained, constant)

    def _backward(self, residuals: tuple[Arrays, Arrays], cotangents: Any) -> tuple[Arrays]:
        trained, constant = residuals
        check_differentiable(self._tape, trained)
        cotangents = jax.tree.map(
            lambda each: (
                jnp.zeros(each.shape, each.dtype)
                if isinstance(each, jax.custom_derivatives.SymbolicZero)
                else each
            ),
            cotangents,
        )
        like = {index: jax.ShapeDtypeStruct(each.shape, each.dtype) for index, each in trained.items()}
        found = self._on_host(
            functools.partial(self._vjp, list(trained)), like, trained | constant, cotangents
        )
        return (dict.fromkeys(constant) | found,)

    def _on_host(self, function: Callable[..., Any], like: Any, *arguments: Any) -> Any:
        """Calls `function` with the axes that `vmap` has added, and then with the arguments in NumPy."""
        ranks = [np.ndim(leaf) for leaf in jax.tree.leaves(arguments)]

        def call(*arguments: Any) -> Any:
            arguments = jax.tree.map(to_numpy, arguments)
            leaves = zip(jax.tree.leaves(arguments), ranks, strict=True)
            mapped = np.broadcast_shapes(*(leaf.shape[: leaf.ndim - rank] for leaf, rank in leaves))
            return jax.tree.map(
                lambda each, found: np.broadcast_to(np.asarray(found, each.dtype), mapped + each.shape),
                like,
                function(mapped, *arguments),
            )

        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments)):
            return jax.tree.map(jnp.asarray, call(*arguments))
        # A matrix is part of the compiled circuit, so each that `vmap` brings needs a run of its own.
        method = "expand_dims" if self._shapes.keys() <= self._ranks.keys() else "sequential"
        return jax.pure_callback(call, like, *arguments, vmap_method=method)

    def _execute(self, trained: Sequence[int], mapped: tuple[int, ...], arrays: Arrays) -> Any:
        tape = self._bound(arrays, trained)
        if trained:
            self._latest = Forward()
            tape = marked(tape, self._latest)
        return self._device.execute([tape], self._config)[0]

    def _vjp(
        self, trained: Sequence[int], mapped: tuple[int, ...], arrays: Arrays, cotangents: Any
    ) -> Arrays:
        # Each mapped row has gradients of its own, also by the arrays that all rows share.
        rows = {index: np.broadcast_to(arrays[index], mapped + self._shapes[index]) for index in trained}
        cotangents = jax.tree.map(
            lambda like, each: np.broadcast_to(each, mapped + like.shape), self._results, cotangents
        )
        tape = marked(self._bound(arrays | rows, trained), self._latest)
        [found] = self._device.compute_vjp([tape], [cotangents], self._config)
        pairs = zip(sorted(trained), found, strict=True)
        return {index: np.reshape(gradient, rows[index].shape) for index, gradient in pairs}

    def _bound(self, arrays: Arrays, trained: Collection[int]) -> QuantumScript:
        with qml.QueuingManager.stop_recording():
            indices = sorted(arrays)
            tape = self._tape.bind_new_parameters([self._aligned(at, arrays[at]) for at in indices], indices)
        tape.trainable_params = sorted(trained)
        return tape

    def _aligned(self, index: int, array: NDArray[Any]) -> NDArray[Any]:
        """Keeps the axes of `vmap` ahead of the tape's batch axis, where the array has none of its own."""
        rank = len(self._shapes[index])
        if self._batch and array.ndim > rank == self._ranks.get(index):
            return np.expand_dims(array, array.ndim - rank)
        return array
