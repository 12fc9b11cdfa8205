"""The device class."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pennylane as qml
from pennylane.devices import Device, ExecutionConfig, preprocess
from pennylane.devices.modifiers import simulator_tracking, single_tape_support
from pennylane.exceptions import DeviceError
from pennylane.math import Interface
from pennylane.tape import QuantumScript

from .. import _reports
from .._cache import ProgramCache
from .._options import Options, Precision, checked
from . import _preprocess
from ._exact import ExactRun
from ._measurements import direct_measurements, is_direct
from ._operations import NAME
from ._preprocess import SECOND_DERIVATIVE, wire_order
from ._shots import ShotRun
from ._waiting import ForwardRun, WaitingRuns, expect_gradients

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FRAMEWORKS = {
    Interface.TORCH: "torch",
    Interface.JAX: "jax",
    Interface.JAX_JIT: "jax",
    Interface.AUTOGRAD: "autograd",
}


class _Gradients(tuple[Any, ...]):
    """Gradients of different shapes. PennyLane's PyTorch interface calls `np.squeeze` on them only to see
    whether there are any, which fails on a ragged tuple unless it has a `squeeze` of its own."""

    def squeeze(self) -> Any:
        return np.empty(len(self))


@simulator_tracking
@single_tape_support
class QubitDevice(Device):
    """`qml.device("qcc.qubit", wires, seed=..., precision=..., device=...)`.

    It takes the options of `qcc.compile`. `seed` is as for `default.qubit`. Without `precision` it computes
    in f32, except for a QNode that is differentiated by finite differences.
    """

    __module__ = "qcc.pennylane"

    def __init__(
        self,
        wires: int | Iterable[Any] | None = None,
        shots: Any = None,
        seed: Any = "global",
        *,
        precision: Precision | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(wires=wires, shots=shots)
        if isinstance(seed, str) and seed == "global":
            seed = np.random.randint(2**31)
        self._rng = np.random.default_rng(np.asarray(seed) if qml.math.get_interface(seed) == "jax" else seed)
        self._programs = ProgramCache(precision, checked(options))
        self._precision = precision

    @functools.cached_property
    def _waiting(self) -> WaitingRuns:
        """Made when first needed, because a device from an old pickle has none."""
        return WaitingRuns()

    @property
    def name(self) -> str:
        return NAME

    @property
    def devices(self) -> list[_reports.Device]:
        """The devices that ran the latest circuit, each with its reason."""
        return self._programs.latest.devices

    @property
    def stats(self) -> _reports.Stats | None:
        """The counters and the times of the latest circuit's forward or backward call."""
        return self._programs.latest.stats

    def supports_derivatives(
        self, execution_config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> bool:
        if execution_config is None:
            return True
        if execution_config.gradient_method not in ("adjoint", "best", "device"):
            return False
        if circuit is None:
            return bool(execution_config.derivative_order == 1)
        return _preprocess.claims_gradient(circuit, execution_config.derivative_order)

    supports_vjp = supports_derivatives

    def setup_execution_config(
        self, config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> ExecutionConfig:
        config = config or ExecutionConfig()
        if config.device_options:
            raise DeviceError(
                f"{NAME} takes its options when it is made, not {list(config.device_options)} later"
            )
        if config.gradient_method not in ("adjoint", "best", "device"):
            return config
        # Jacobians would cost a sweep for each output, and PennyLane contracts them wrongly for a batch.
        return dataclasses.replace(
            config,
            gradient_method="adjoint",
            use_device_gradient=True,
            use_device_jacobian_product=True,
            grad_on_execution=False,
            # Without this, PyTorch's parameters are rebound on each call, and `jax.jit` asks for Jacobians.
            convert_to_numpy=_FRAMEWORKS.get(config.interface) not in ("torch", "jax"),
        )

    def preprocess_transforms(self, execution_config: ExecutionConfig | None = None) -> Any:
        config = execution_config or ExecutionConfig()
        adjoint = config.gradient_method == "adjoint"
        pipeline = qml.CompilePipeline()
        pipeline.add_transform(
            preprocess.validate_measurements,
            analytic_measurements=_preprocess.accepts_exactly,
            sample_measurements=_preprocess.accepts_with_shots,
            name=NAME,
        )
        pipeline.add_transform(_preprocess.prepare_operations, device_wires=self.wires, adjoint=adjoint)
        pipeline.add_transform(_preprocess.split_unbatchable)
        if adjoint:
            pipeline.add_transform(_preprocess.validate_adjoint)
            pipeline.add_transform(direct_measurements)
            if _FRAMEWORKS.get(config.interface) == "jax":
                pipeline.add_transform(_preprocess.broadcast_tracers)
            pipeline.add_transform(expect_gradients)
        return pipeline

    def execute(
        self, circuits: Sequence[QuantumScript], execution_config: ExecutionConfig | None = None
    ) -> Any:
        config = execution_config or ExecutionConfig()
        waiting = self._waiting.holder() if config.gradient_method == "adjoint" else None
        return tuple(self._execute(tape, config, waiting) for tape in circuits)

    def compute_derivatives(
        self, circuits: Sequence[QuantumScript], execution_config: ExecutionConfig | None = None
    ) -> Any:
        return tuple(self._to_differentiate(tape).jacobian() for tape in circuits)

    def compute_vjp(
        self,
        circuits: Sequence[QuantumScript],
        cotangents: Sequence[Any],
        execution_config: ExecutionConfig | None = None,
    ) -> Any:
        framework = _FRAMEWORKS.get(execution_config.interface, "") if execution_config else ""
        # Gradients are on during a backward pass only if it is to be differentiated again.
        if framework == "torch" and sys.modules["torch"].is_grad_enabled():
            raise DeviceError(SECOND_DERIVATIVE)
        found = (
            self._to_differentiate(tape).vjp(each, framework)
            for tape, each in zip(circuits, cotangents, strict=True)
        )
        return tuple(
            _Gradients(each) if framework == "torch" and len(each) > 1 else tuple(each) for each in found
        )

    def _execute(self, tape: QuantumScript, config: ExecutionConfig, waiting: list[ForwardRun] | None) -> Any:
        if tape.shots:
            wires, mode = wire_order(tape, self.wires), config.mcm_config.postselect_mode
            return ShotRun(tape, wires, self._programs.get, self._rng, mode).results()
        complex128 = _FRAMEWORKS.get(config.interface) == "jax"
        # Their steps are as small as the rounding of f32, which would make the gradient noise or zero.
        takes_differences = config.gradient_method in (qml.gradients.finite_diff, qml.gradients.spsa_grad)
        precision = self._precision or ("f64" if takes_differences else "f32")
        if all(map(is_direct, tape.measurements)):
            return self._exact(tape, precision).results(complex128, waiting)
        tapes, combine = direct_measurements(tape)
        return combine([self._exact(each, precision).results(complex128, waiting) for each in tapes])

    def _to_differentiate(self, tape: QuantumScript) -> ExactRun:
        if not all(map(is_direct, tape.measurements)):
            raise DeviceError(f"{NAME} differentiates these measurements only after preprocessing the tape")
        return self._exact(tape)

    def _exact(self, tape: QuantumScript, precision: Precision = "f32") -> ExactRun:
        compiler = functools.partial(self._programs.get, precision=precision)
        return ExactRun(tape, wire_order(tape, self.wires), compiler, self._waiting)
