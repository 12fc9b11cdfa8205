"""A tape's program as the function of tensors that a layer is."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from pennylane.exceptions import DeviceError
from torch import Tensor

from .._function import Computation
from ..torch import _autograd
from ..torch._engine import Engine
from ._data import is_transformed, to_numpy
from ._frameworks import Framework


class Torch(Framework):
    """Results are doubles, as on `default.qubit`, and lie where the tape's tensors do."""

    module = torch

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def is_traced(self, data: Any) -> bool:
        return isinstance(data, Tensor) and (
            (data.requires_grad and torch.is_grad_enabled()) or is_transformed(data)
        )

    def detach(self, data: Any) -> Any:
        return data.detach()

    def array(self, data: Any) -> Any:
        return data if data.device == self._device else data.to(self._device)

    def result(self, array: Any) -> Any:
        return (
            torch.as_tensor(array, device=self._device)
            if isinstance(array, np.ndarray | np.generic)
            else array
        )

    def call(self, computation: Computation, arrays: Sequence[Any], traced: Sequence[bool]) -> Any:
        function = computation.function(list(map(to_numpy, computation.structure)))
        tensors = [
            each.double() if own else torch.tensor(each, dtype=torch.float64)
            for each, own in zip(arrays, traced, strict=True)
        ]
        if not any(traced):
            return self.result(function.value([each.numpy() for each in tensors])[0])
        return _autograd.expect(Engine.of(function), tensors, traced.index(True))

    def jacobian(self, function: Callable[[Any], Any], point: Any) -> Any:
        return to_numpy(torch.autograd.functional.jacobian(function, point.detach()))

    def refusing(self, result: Any, data: Sequence[Any], refusal: DeviceError) -> Any:
        is_float = isinstance(result, Tensor) and (result.is_floating_point() or result.is_complex())
        return result + _Refusal.apply(refusal, *data) if is_float else result


def framework(data: Callable[[], Sequence[Any]]) -> Framework:
    devices = (each.device for each in data() if isinstance(each, Tensor) and not each.is_cpu)
    return Torch(next(devices, torch.device("cpu")))


class _Refusal(torch.autograd.Function):
    """Zero. A tensor requires a gradient also where only the values are wanted, so this waits for the
    derivative."""

    generate_vmap_rule = True

    @staticmethod
    def forward(refusal: DeviceError, *data: Tensor) -> Tensor:
        return torch.zeros(())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.refusal = inputs[0]

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> None:
        raise ctx.refusal

    jvp = backward
