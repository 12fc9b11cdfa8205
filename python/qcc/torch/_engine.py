"""The compiled programs behind layers. Layers, their copies and traced graphs share them by a string key."""

import json
import weakref
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _native, _stored
from .._function import Function, Quantity, Signature
from .._options import Options, Precision, allows_trajectories, to_json
from .._program import Program
from .._stored import Recipe

_engines: "weakref.WeakValueDictionary[str, Engine]" = weakref.WeakValueDictionary()


class Engine:
    """A function of tensors. The key of one that is derived from another has a line for that step, and then
    the other's key."""

    shots: int | None = None
    may_estimate = False
    on_vjp: Callable[[], None] | None = None

    def __init__(
        self, key: str, signature: Signature, program: Callable[[Sequence[Tensor]], Program]
    ) -> None:
        self.key = key
        self.signature = signature
        self.program = program
        self._derived: weakref.WeakValueDictionary[Any, Engine] = weakref.WeakValueDictionary()

    def __deepcopy__(self, memo: object) -> "Engine":
        """A layer with a parametrization is copied attribute by attribute, without its `__getstate__`."""
        return self

    @staticmethod
    def of(function: Function) -> "Engine":
        """Its key means nothing once it is gone."""
        owner = Engine("", function.signature, lambda _: function.program)
        owner.key, owner.on_vjp = f"function {id(owner)}", function.on_vjp
        _engines[owner.key] = owner
        return owner

    def along(self, moved: Sequence[bool]) -> "Engine":
        return self.derive("along", tuple(map(bool, moved)))

    def derive(self, step: str, argument: Any) -> "Engine":
        if (found := self._derived.get((step, argument))) is None:
            found = Engine(
                f"{json.dumps([step, argument])}\n{self.key}", self._signature(step, argument), self.program
            )
            found.shots, found.on_vjp = argument if step == "shots" else None, self.on_vjp
            vars(found)["_origin"] = self
            self._derived[step, argument] = _engines[found.key] = found
        return found

    def _signature(self, step: str, argument: Any) -> Signature:
        return self.signature.along(argument) if step == "along" else self.signature


class CircuitEngine(Engine):
    """One circuit with its options, compiled in each precision that is called for."""

    def __init__(self, key: str) -> None:
        self._programs = programs = _Programs(*json.loads(key))
        super().__init__(key, programs.signature("outputs"), programs.for_values)
        self.options = programs.options
        self.may_estimate = allows_trajectories(self.options)
        self.outputs, self.qubits = programs.circuit.outputs, programs.circuit.qubits
        self.names, self.shapes = list(self.signature.names), list(self.signature.shapes)
        self.params = [name for name, _, trainable in programs.circuit.values if trainable]

    def latest(self) -> Program:
        """Compiles no earlier than this, so that a checkpoint loads where its named device is missing."""
        return self._programs.latest or self.program(())

    def _signature(self, step: str, argument: Any) -> Signature:
        return (
            self._programs.signature(argument) if step == "quantity" else super()._signature(step, argument)
        )


class _Programs:
    def __init__(self, recipe: Recipe, precision: Precision | None, options: Options) -> None:
        self.circuit = _stored.load(recipe)
        self.options = options
        self.latest: Program | None = None
        self._recipe, self._precision = recipe, precision
        self._compiled: dict[Precision, Program] = {}

    def signature(self, quantity: Quantity) -> Signature:
        return Signature.of(self.circuit.values, self.circuit.qubits, self.circuit.outputs, quantity)

    def for_values(self, values: Sequence[Tensor]) -> Program:
        """In f64 if any is a double, unless the precision was fixed."""
        doubles = any(value.dtype is torch.float64 for value in values)
        precision: Precision = self._precision or ("f64" if doubles else "f32")
        if precision not in self._compiled:
            self._compiled.setdefault(precision, Program(self.circuit, precision, self.options, self._recipe))
        self.latest = program = self._compiled[precision]
        return program


class Call:
    """An engine with the values of one forward pass. The backward pass reuses their copies on the host."""

    def __init__(self, owner: Engine, values: Sequence[Tensor]) -> None:
        self.owner = owner
        self._function = Function(owner.program(values), owner.signature, owner.on_vjp)
        self._arrays = list(map(_to_array, values))

    def expect(self, like: Tensor, wanted: Sequence[bool] = ()) -> Tensor:
        """`wanted` announces the `vjp` that follows, which can then start from this call's final states."""
        native, shots = self._function.program._native, self.owner.shots
        if shots:
            outputs = native.sampled(self._named(), shots, _seed())
        elif self.owner.may_estimate and not any(wanted):
            outputs, _ = native.estimate(self._named(), None, _seed())
        else:
            outputs, self._saved = self._function.value(self._arrays, wanted)
        return _to_tensor(outputs, like)

    def vjp(self, cotangent: Tensor, wanted: Sequence[bool], likes: Sequence[Tensor]) -> list[Tensor]:
        """The wanted gradients, each on the device and in the dtype of its entry in `likes`."""
        found = self._function.vjp(self._arrays, _to_array(cotangent), wanted)
        return list(map(_to_tensor, found, compress(likes, wanted)))

    @property
    def has_jacobian(self) -> bool:
        return self.owner.signature.quantity == "outputs" and not self.owner.signature.directions

    def vjp_by_jacobian(
        self, cotangent: Tensor, wanted: Sequence[bool], values: Sequence[Tensor]
    ) -> list[Tensor]:
        """As `vjp`, for a cotangent whose numbers only PyTorch's own operators can read."""
        own = self.owner.signature
        found = self._function.program._native.jacobian(self._named(), list(compress(own.names, wanted)))

        def product(name: str, declared: tuple[int, ...], value: Tensor) -> Tensor:
            weights = cotangent.reshape(*cotangent.shape, *[1] * len(declared))
            rows = (weights * _to_tensor(found[name], cotangent)).sum(cotangent.ndim - 1)
            return rows.sum_to_size(value.shape).to(value)

        return [product(*each) for each in compress(zip(own.names, own.shapes, values, strict=True), wanted)]

    def _named(self) -> dict[str, NDArray[np.float64]]:
        return dict(zip(self.owner.signature.names, self._arrays, strict=True))


def key_of(source: Recipe | _native.Circuit, precision: Precision | None, options: Options) -> str:
    recipe = _stored.of_circuit(source) if isinstance(source, _native.Circuit) else source
    return to_json([recipe, precision and str(precision), options])


def circuit_engine(key: str) -> CircuitEngine:
    return _engines.get(key) or _engines.setdefault(key, CircuitEngine(key))  # type: ignore[return-value]


def engine(key: str) -> Engine:
    if found := _engines.get(key):
        return found
    line, _, origin = key.partition("\n")
    if not origin:
        return circuit_engine(key)
    step, argument = json.loads(line)
    return engine(origin).derive(step, tuple(argument) if isinstance(argument, list) else argument)


@torch.compiler.assume_constant_result
def derived(key: str, step: str, argument: Any) -> Engine:
    """`torch.compile` calls this while it traces, and keeps the result."""
    return engine(key).derive(step, argument)


def _seed() -> int:
    return int(torch.randint(2**63 - 1, (), device="cpu"))


def _to_array(tensor: Tensor) -> NDArray[np.float64]:
    if not tensor.is_cpu:
        tensor = tensor.cpu()
    if tensor.dtype is not torch.float32:
        tensor = tensor.double()
    return tensor.numpy(force=True).astype(np.float64, order="C")


def _to_tensor(array: NDArray[Any], like: Tensor) -> Tensor:
    # The cast comes before the move, because MPS has no doubles.
    if like.dtype is torch.float32:
        tensor = torch.from_numpy(array.astype(np.float32, copy=False))
    else:
        tensor = torch.from_numpy(array).to(like.dtype)
    return tensor if like.is_cpu else tensor.to(like.device)
