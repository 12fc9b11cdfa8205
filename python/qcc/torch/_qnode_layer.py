"""The layer that `QuantumLayer.from_qnode` makes."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .._errors import CircuitError, InputError
from .._function import Quantity
from .._options import Options, Precision
from .._program import Program
from . import _autograd
from ._engine import CircuitEngine, circuit_engine, derived, key_of
from ._layer import Init, QuantumLayer, _complex


class QNodeLayer(QuantumLayer):
    """A traced QNode. A pickle holds the traces made so far, and not the QNode."""

    __module__ = "qcc.torch"

    def __init__(
        self,
        qnode: Any,
        weight_shapes: Mapping[str, int | Iterable[int]],
        init: Init,
        settings: tuple[Precision | None, Options],
        shots: int | None,
    ) -> None:
        from ..pennylane._tracing.layer import Tracer, WidthError

        nn.Module.__init__(self)
        tracer = Tracer(qnode, weight_shapes, "noise" in settings[1], shots)
        self._tracer: Tracer | None = tracer
        self._settings = settings
        self._shots = tracer.shots
        self._inputs = [tracer.input]
        self._engine = None  # type: ignore[assignment]
        # For each width of input: the engine, and the parts, the order and the quantity of its trace.
        self._traces: dict[int, tuple[CircuitEngine, int, list[int] | None, Quantity]] = {}
        self._add_parameters(tracer.shapes, init)
        # Most circuits take a feature for each wire: trace that now, so that a refusal comes early.
        # Any other failure may only mean that the guess was wrong, and comes again at the first call.
        with contextlib.suppress(WidthError):
            self._trace(len(qnode.device.wires or [0]))

    @property
    def program(self) -> Program:
        if self._engine is None:
            raise CircuitError("the QNode is traced at the layer's first call")
        return super().program

    def forward(self, *inputs: Any, **named: Any) -> Tensor:
        owner, values, like = self._bind(inputs, named)
        _, parts, order, quantity = self._traces[int(values[like].shape[-1])]
        if quantity != "outputs":
            return _complex(owner, values, like, quantity)
        outputs = _autograd.expect(
            derived(owner.key, "shots", self._shots) if self._shots else owner, values, like
        )
        if order is not None:
            outputs = outputs[..., order]
        if parts > 1:
            return torch.unflatten(outputs, -1, (parts, owner.outputs // parts)).movedim(-2, 0)
        return outputs if parts else outputs.squeeze(-1)

    def _options(self) -> Options:
        return self._settings[1]

    def _engine_for(self, inputs: Mapping[str, Tensor]) -> CircuitEngine:
        features = inputs[self._inputs[0]]
        if not features.ndim:
            raise InputError(f"`{self._inputs[0]}` needs a last axis of features, but is a scalar")
        width = int(features.shape[-1])
        if width not in self._traces:
            (torch.compiler.disable(self._trace) if torch.compiler.is_compiling() else self._trace)(width)
        return self._traces[width][0]

    def _trace(self, width: int) -> None:
        if self._tracer is None:
            raise InputError(f"this unpickled layer takes {list(self._traces)} features, not {width}")
        circuit, *layout = self._tracer.trace(width)
        self._engine = circuit_engine(key_of(circuit, *self._settings))
        self._engine.latest()
        self._traces[width] = (self._engine, *layout)  # type: ignore[assignment]

    def __getstate__(self) -> dict[str, Any]:
        keys = {width: (owner.key, *layout) for width, (owner, *layout) in self._traces.items()}
        return {**super().__getstate__(), "_traces": keys}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Older layers stored no quantity, and those of the first release no order.
        self._traces = {}
        for width, (key, parts, *rest) in state["_traces"].items():
            quantity: Quantity = rest[1] if len(rest) > 1 else "outputs"
            self._traces[width] = (circuit_engine(key), parts, rest[0] if rest else None, quantity)
