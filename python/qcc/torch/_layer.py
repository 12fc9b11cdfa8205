"""`QuantumLayer`."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from .. import _native, _ranks, _sources
from .._arguments import real_array, whole_number, whole_numbers
from .._circuit import Circuit
from .._drawing import DrawsItself
from .._errors import CircuitError, InputError
from .._function import NO_OUTPUTS, Quantity
from .._options import Options, Precision, checked
from .._program import Program
from .._reports import Device, Profile, Stats
from . import _autograd
from ._engine import Call, CircuitEngine, Engine, circuit_engine, derived, key_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from qiskit import QuantumCircuit
    from typing_extensions import Unpack

Initializer = Callable[[Tensor], Any]
Init = Initializer | Mapping[str, Any] | None

PICKLE_FORMAT = 3
"""Raise it when the pickled attributes or the recipe change, and keep reading the old ones."""


class _UnlessParameter:
    """A method that gives way to a param of its name, which a circuit is free to have."""

    def __init__(self, method: Callable[..., Tensor]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    def __get__(self, layer: Any, kind: Any = None) -> Any:
        if layer is None:
            return self
        name = self._method.__name__
        return (
            layer._parameters[name] if name in layer._parameters else functools.partial(self._method, layer)
        )


class QuantumLayer(nn.Module, DrawsItself):
    """A circuit as a module. Each `param` is an `nn.Parameter`; the call takes the `input`s.

    It takes the options of `qcc.compile`. `params` turns inputs into params, and `expect` adds outputs.
    `init` is a function that fills a tensor, such as `nn.init.normal_`, or a dict with such a function or
    a tensor for some params; the others start uniform in [0, 2 pi).

    Without `precision`, a call runs in f64 when a parameter or an input is a double. With `shots` the outputs
    are the means of so many shots, and their gradients are the exact ones.
    """

    __module__ = "qcc.torch"

    _engine: CircuitEngine
    _inputs: list[str]
    _shots: int | None = None

    def __init__(
        self,
        source: str | os.PathLike[str] | Circuit | QuantumCircuit,
        *,
        params: Iterable[Any] = (),
        expect: Any = None,
        init: Init = None,
        precision: Precision | None = None,
        define: Mapping[str, ArrayLike] | None = None,
        shots: int | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__()

        def make() -> None:
            found = _sources.read(source, define, expect, options.get("noise"))
            self._engine = circuit_engine(key_of(found, precision, checked(options)))
            # A wrong option or a missing device fails here, not in the first step.
            if not self._engine.latest().outputs and not self._engine.names:
                raise CircuitError(NO_OUTPUTS)
            self._shots = _checked_shots(shots)
            shapes = dict(zip(self._engine.names, self._engine.shapes, strict=True))
            owned = {*self._engine.params, *_param_names(params, shapes)}
            self._inputs = [name for name in shapes if name not in owned]
            self._add_parameters({name: shape for name, shape in shapes.items() if name in owned}, init)

        _ranks.together(options.get("comm"), make)

    @staticmethod
    def from_qnode(
        qnode: Any,
        weight_shapes: Mapping[str, int | Iterable[int]],
        init: Init = None,
        *,
        precision: Precision | None = None,
        shots: int | None = None,
        **options: Unpack[Options],
    ) -> QuantumLayer:
        """Stands in for `qml.qnn.TorchLayer(qnode, weight_shapes, init)`, without PennyLane's cost per call.

        The quantum function is traced once for each width of input. One that cannot be traced
        faithfully, such as one that branches on its arguments, raises `qcc.CircuitError`.
        """
        from ._qnode_layer import QNodeLayer

        def make() -> QuantumLayer:
            settings = (precision, checked(options))
            return QNodeLayer(qnode, weight_shapes, init, settings, _checked_shots(shots))

        return _ranks.together(options.get("comm"), make)

    @property
    def program(self) -> Program:
        """The compiled circuit, in the precision of the latest call."""
        return self._engine.latest()

    @property
    def devices(self) -> list[Device]:
        """The devices that ran the latest call, each with its reason."""
        return self.program.devices

    @property
    def stats(self) -> Stats | None:
        """The counters and the times of the latest forward or backward call."""
        return self.program.stats

    def forward(self, *inputs: Any, **named: Any) -> Tensor:
        """The outputs, shaped (batch..., outputs), on the device and in the dtype of the first input."""
        owner, values, like = self._bind(inputs, named)
        if not owner.outputs:
            raise CircuitError(NO_OUTPUTS)
        return _value(derived(owner.key, "shots", self._shots) if self._shots else owner, values, like)

    @_UnlessParameter
    def state(self, *inputs: Any, **named: Any) -> Tensor:
        """The amplitudes, shaped (batch..., 2^qubits). They are complex and differentiable, global phase
        included."""
        return _complex(*self._bind(inputs, named), "state")

    @_UnlessParameter
    def density_matrix(self, *inputs: Any, qubits: Sequence[int] | None = None, **named: Any) -> Tensor:
        """The state of `qubits`, or of all, shaped (batch..., 2^n, 2^n). The first is least significant."""
        owner, values, like = self._bind(inputs, named)
        chosen = range(owner.qubits) if qubits is None else whole_numbers("a qubit", qubits)
        return _complex(owner, values, like, tuple(chosen))

    def profile(self, *inputs: Any, **named: Any) -> Profile:
        """Times the circuit's part of a training step on these inputs."""
        owner, values, _ = self._bind(inputs, named)
        return owner.program(values).profile(dict(zip(owner.names, values, strict=True)), gradient=True)

    def draw(self, width: int = 100) -> str:
        """A picture of the circuit in text, folded at `width` characters. A notebook shows it as SVG."""
        return self.program.draw(width)

    def _drawn(self) -> _native.Circuit:
        return self.program._drawn()

    def reset_parameters(self) -> None:
        """Draws every parameter anew, uniform in [0, 2 pi)."""
        for parameter in self.parameters(recurse=False):
            self._share(_uniform(parameter))

    def extra_repr(self) -> str:
        shapes = [f"{name}{list(value.shape) or ''}" for name, value in self.named_parameters(recurse=False)]
        noise = ", noise=<model>" if "noise" in self._options() else ""
        shots = f", shots={self._shots}" if self._shots else ""
        return f"inputs=[{', '.join(self._inputs)}], params=[{', '.join(shapes)}]{noise}{shots}"

    def _options(self) -> Options:
        return self._engine.options

    def _share(self, drawn: Tensor) -> Tensor:
        """Overwrites what each rank has drawn for itself with the numbers of rank 0."""
        if (ranks := _ranks.of_options(self._options())) and not drawn.is_meta:
            drawn.detach().copy_(drawn.new_tensor(ranks.first(drawn.flatten().tolist())).reshape(drawn.shape))
        return drawn

    def _add_parameters(self, shapes: Mapping[str, tuple[int, ...]], init: Init) -> None:
        if not (init is None or callable(init) or isinstance(init, Mapping)):
            raise InputError(f"`init` is a function or a dict by param name, not {type(init).__name__}")
        for name in init.keys() - shapes.keys() if isinstance(init, Mapping) else ():
            raise InputError(f"`init` names `{name}`, but the layer's params are {list(shapes)}")
        for name, shape in shapes.items():
            if isinstance(getattr(QuantumLayer, name, None), _UnlessParameter):
                self._parameters[name] = None
            elif "." in name or name in dir(self):
                raise InputError(f"a module cannot have a parameter named `{name}`: rename it in the circuit")
            start = _initial(name, shape, init.get(name) if isinstance(init, Mapping) else init)
            self.register_parameter(name, nn.Parameter(self._share(start)))

    def _engine_for(self, inputs: Mapping[str, Tensor]) -> CircuitEngine:
        return self._engine

    def _bind(
        self, inputs: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[CircuitEngine, list[Tensor], int]:
        """The engine, its values in order, and the place of the value that the outputs take after."""
        given = {**dict(zip(self._inputs, inputs, strict=False)), **named}
        if len(inputs) + len(named) != len(self._inputs) or any(name not in given for name in self._inputs):
            raise InputError(
                f"the layer takes the inputs {self._inputs}, in that order or by name; "
                f"got {len(inputs)} in order and {list(named)} by name"
            )
        given = {name: self._as_floats(name, value) for name, value in given.items()}
        owner = self._engine_for(given)
        values = [given[name] if name in given else getattr(self, name) for name in owner.names]
        return owner, values, owner.names.index(self._inputs[0]) if self._inputs else 0

    def _as_floats(self, name: str, value: Any) -> Tensor:
        if isinstance(value, Tensor):
            if value.is_floating_point():
                return value
            if value.is_complex():
                raise InputError(f"`{name}` must be real, not {value.dtype}")
        else:
            value = torch.from_numpy(real_array(f"`{name}`", value))
        return value.to(next(self.parameters(), torch.empty(0)).dtype)  # type: ignore[no-any-return]

    def __getstate__(self) -> dict[str, Any]:
        return {
            **super().__getstate__(),
            "_format": PICKLE_FORMAT,
            "_engine": self._engine and self._engine.key,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (found := state.pop("_format")) > PICKLE_FORMAT:
            raise InputError(f"this layer was saved in format {found} by a newer qcc: upgrade qcc to load it")
        super().__setstate__({**state, "_engine": state["_engine"] and circuit_engine(state["_engine"])})


def _checked_shots(shots: int | None) -> int | None:
    return None if shots is None else whole_number("shots", shots, 1)


def _value(owner: Engine, values: Sequence[Tensor], like: int) -> Tensor:
    return _autograd.expect(owner, values, like) if values else Call(owner, values).expect(torch.empty(0))


def _complex(owner: CircuitEngine, values: list[Tensor], like: int, quantity: Quantity) -> Tensor:
    # PyTorch has no complex numbers of less than single precision to compute with.
    values = [value.float() if value.element_size() < 4 else value for value in values]
    found = _value(derived(owner.key, "quantity", quantity), values, like)
    axes = (-1,) if quantity == "state" else (2 ** len(quantity),) * 2
    return torch.view_as_complex(torch.unflatten(found, -1, (*axes, 2)))


def _param_names(params: Iterable[Any], declared: Mapping[str, Any]) -> list[str]:
    # Qiskit's parameters and parameter vectors serve as their own names.
    listed = [params] if isinstance(params, str) or hasattr(params, "name") else params
    owners = (getattr(param, "vector", param) for param in listed)
    names = [str(getattr(owner, "name", owner)) for owner in owners]
    for name in names:
        if name not in declared:
            raise InputError(f"`params` names `{name}`, but the circuit's values are {list(declared)}")
    return names


def _uniform(tensor: Tensor) -> Tensor:
    return nn.init.uniform_(tensor, 0.0, 2 * math.pi)


def _initial(name: str, shape: tuple[int, ...], start: Any) -> Tensor:
    if start is None or callable(start):
        blank = torch.empty(shape)
        filled = (start or _uniform)(blank)
        start = blank if filled is None else filled
    if not (isinstance(start, Tensor) and start.is_floating_point()):
        array = real_array(f"`init` for `{name}`", start)
        start = torch.from_numpy(array).to(torch.get_default_dtype())
    if start.shape != shape:
        raise InputError(f"`init` for `{name}` has the shape {tuple(start.shape)}; expected {shape}")
    return start.detach().clone()  # type: ignore[no-any-return]
