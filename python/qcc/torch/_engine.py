"""The compiled programs behind layers. Layers, their copies and traced graphs share them by a string key."""

import json
import weakref
from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _native, _stored
from .._errors import InputError
from .._options import Options, Precision, to_json
from .._overflow import overflowed_vjp
from .._program import Program
from .._stored import Recipe

_engines: "weakref.WeakValueDictionary[str, Engine]" = weakref.WeakValueDictionary()


class Engine:
    """One circuit with its options, compiled in each precision that is called for."""

    def __init__(self, key: str) -> None:
        self._recipe, self._precision, self._options = json.loads(key)
        self._circuit = _stored.load(self._recipe)
        self._programs: dict[Precision, Program] = {}
        self.key = key
        self.has_model = "noise" in self._options
        self.may_estimate = "trajectories" in self._options or self._options.get("method") == "trajectories"
        self.outputs = self._circuit.outputs
        self.names = [name for name, _, _ in self._circuit.values]
        self.shapes = [tuple(shape) for _, shape, _ in self._circuit.values]
        self.params = [name for name, _, trainable in self._circuit.values if trainable]
        self._latest: Program | None = None

    def __deepcopy__(self, memo: object) -> "Engine":
        """A layer with a parametrization is copied attribute by attribute, without its `__getstate__`."""
        return self

    def latest(self) -> Program:
        """Compiles no earlier than this, so that a checkpoint loads where its named device is missing."""
        return self._latest or self.program(())

    def program(self, values: Sequence[Tensor]) -> Program:
        """The program for these values: in f64 if any is a double, unless the precision was fixed."""
        doubles = any(value.dtype is torch.float64 for value in values)
        precision: Precision = self._precision or ("f64" if doubles else "f32")
        if precision not in self._programs:
            self._programs.setdefault(
                precision, Program(self._circuit, precision, self._options, self._recipe)
            )
        self._latest = program = self._programs[precision]
        return program


class Call:
    """An engine with the values of one forward pass. The backward pass reuses their copies on the host."""

    def __init__(self, owner: Engine, values: Sequence[Tensor]) -> None:
        self.owner = owner
        self._program = owner.program(values)
        self._native = self._program._native
        self._arrays = dict(zip(owner.names, map(_to_array, values), strict=True))

    def expect(self, like: Tensor, wanted: Sequence[bool] = ()) -> Tensor:
        """`wanted` announces the `vjp` that follows, which can then start from this call's final states."""
        names = list(compress(self._arrays, wanted)) or None
        if names is None and self.owner.may_estimate:
            seed = int(torch.randint(2**63 - 1, (), device="cpu"))
            outputs, _ = self._native.estimate(self._arrays, None, seed)
        else:
            outputs, self._saved = self._native.expect(self._arrays, names)
        return _to_tensor(outputs, like)

    def vjp(self, cotangent: Tensor, wanted: Sequence[bool], likes: Sequence[Tensor]) -> list[Tensor | None]:
        """Each wanted gradient, on the device and in the dtype of its entry in `likes`."""
        weights, names = _to_array(cotangent), list(compress(self._arrays, wanted))
        try:
            found = self._native.vjp(self._arrays, weights, names)
        except InputError:
            if np.isfinite(weights).all():
                raise
            found = overflowed_vjp(self._program, self._arrays, weights, names)
        named = zip(self._arrays, likes, strict=True)
        return [_to_tensor(found[name], like) if name in found else None for name, like in named]

    def vjp_by_jacobian(
        self, cotangent: Tensor, wanted: Sequence[bool], values: Sequence[Tensor]
    ) -> list[Tensor | None]:
        """As `vjp`, for a cotangent whose numbers only PyTorch's own operators can read."""
        found = self._native.jacobian(self._arrays, list(compress(self._arrays, wanted)))

        def product(name: str, declared: tuple[int, ...], value: Tensor) -> Tensor:
            weights = cotangent.reshape(*cotangent.shape, *[1] * len(declared))
            rows = (weights * _to_tensor(found[name], cotangent)).sum(cotangent.ndim - 1)
            return rows.sum_to_size(value.shape).to(value)

        described = zip(self._arrays, self.owner.shapes, values, strict=True)
        return [product(name, shape, value) if name in found else None for name, shape, value in described]


def key_of(source: Recipe | _native.Circuit, precision: Precision | None, options: Options) -> str:
    recipe = _stored.of_circuit(source) if isinstance(source, _native.Circuit) else source
    return to_json([recipe, precision and str(precision), options])


def engine(key: str) -> Engine:
    found = _engines.get(key)
    return found if found is not None else _engines.setdefault(key, Engine(key))


def _to_array(tensor: Tensor) -> NDArray[np.float64]:
    if not tensor.is_cpu:
        tensor = tensor.cpu()
    if tensor.dtype is not torch.float32:
        tensor = tensor.double()
    return tensor.numpy(force=True).astype(np.float64, order="C")


def _to_tensor(array: NDArray[np.float64], like: Tensor) -> Tensor:
    # The cast comes before the move, because MPS has no doubles.
    if like.dtype is torch.float32:
        tensor = torch.from_numpy(array.astype(np.float32))
    else:
        tensor = torch.from_numpy(array).to(like.dtype)
    return tensor if like.is_cpu else tensor.to(like.device)
