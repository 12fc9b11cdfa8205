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
from .._errors import InputError
from .._options import Options, Precision, checked
from .._ranks import shared_generator
from . import _preprocess
from ._callers import is_adding_noise
from ._channels import is_trained_channel
from ._data import all_data, precision_of
from ._exact import Compiler
from ._frameworks import framework_for
from ._measurements import direct_measurements
from ._midway import read_outcomes
from ._operations import NAME
from ._preprocess import wire_order
from ._runner import Runner
from ._snapshots import is_staged, run_stages, take_snapshots
from ._tape_function import TapeFunction
from ._traced import keep_from_cache, refuse_trained_bases
from ._transformed import added_transforms, before_noise

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FRAMEWORKS = {
    Interface.TORCH: "torch",
    Interface.JAX: "jax",
    Interface.JAX_JIT: "jax",
    Interface.AUTOGRAD: "autograd",
}
_ADJOINT = ("adjoint", "backprop", "best", "device")

# What `setup_execution_config` tells the later steps, among the configuration's device options.
_DATA_PRECISION = "data_precision"
_FRAMEWORK = "framework"


@simulator_tracking
@single_tape_support
class QubitDevice(Device):
    """`qml.device("qcc.qubit", wires, seed=..., precision=..., device=...)`.

    It takes the options of `qcc.compile`. `seed` is as for `default.qubit`. Without `precision` it computes
    in f32 for data in float32, and otherwise in f64.
    """

    __module__ = "qcc.pennylane"

    readout_err: float | None = None
    """Named as on `default.mixed`."""
    _only_samples = False
    _has_mixed_state = False
    _debugger: Any = None
    """`qml.snapshots` sets this while it runs a QNode, if the device has it."""

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        # This is PennyLane's class for a transformed device. The inherited method places its transform.
        if {"original_device", "preprocess_transforms"} <= vars(cls).keys():
            del cls.preprocess_transforms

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
        if options.get("noise") is not None:
            raise InputError("a PennyLane device takes no `noise`: use qml.add_noise with a qml.NoiseModel")
        if options.get("trajectories") is not None:
            raise InputError("a PennyLane device takes no `trajectories`: to estimate results, give it shots")
        self._only_samples = options.get("method") == "trajectories"
        self._programs = ProgramCache(precision, checked(options, refused=("noise", "trajectories")))
        self._rng = shared_generator(_generator(seed), self._programs.options)
        self._precision = precision

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ |= state
        # The first release stored its default, f32, as if the user had asked for it.
        self._programs = self._programs.with_precision(self._precision)

    @property
    def name(self) -> str:
        return "qcc.qubit"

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
        if execution_config.gradient_method not in _ADJOINT:
            return False
        return circuit is None or _preprocess.claims_gradient(circuit, execution_config.derivative_order)

    supports_jvp = supports_vjp = supports_derivatives

    def setup_execution_config(
        self, config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> ExecutionConfig:
        config = config or ExecutionConfig()
        options = dict(config.device_options)
        if unknown := sorted(options.keys() - {_DATA_PRECISION, _FRAMEWORK}):
            raise DeviceError(f"{self.name} takes its options when it is made, not {unknown} later")
        if circuit is not None and _DATA_PRECISION not in options:
            data = all_data(circuit)
            options[_DATA_PRECISION] = precision_of(data)
            # PennyLane has chosen the interface by the parameters that it lists, and there may be others.
            listed = len(circuit.par_info)
            is_open = config.interface is Interface.NUMPY and config.gradient_method in _ADJOINT
            if is_open and hasattr(self, "original_device"):
                # The strengths in the device's noise model may be all that is trained.
                data += [each for tape in added_transforms(self)([circuit])[0] for each in all_data(tape)]
            if is_open and data[listed:] and qml.math.get_interface(*data[:listed]) == "numpy":
                config = dataclasses.replace(config, interface=qml.math.get_interface(*data))
        if config.gradient_method not in _ADJOINT:
            if (
                config.gradient_method
                and circuit is not None
                and any(op.grad_method == "F" for op in filter(is_trained_channel, circuit.operations))
            ):
                options[_DATA_PRECISION] = "f64"  # These have no shift rule, so they get finite differences.
            return dataclasses.replace(config, device_options=options)
        # The device itself takes the framework's arrays and gives its own, so PennyLane is told that there is
        # none.
        options[_FRAMEWORK] = _FRAMEWORKS.get(config.interface, options.get(_FRAMEWORK))
        return dataclasses.replace(
            config,
            device_options=options,
            gradient_method="adjoint",
            use_device_gradient=True,
            use_device_jacobian_product=True,
            grad_on_execution=False,
            convert_to_numpy=False,
            interface=Interface.NUMPY if options[_FRAMEWORK] else config.interface,
        )

    def preprocess_transforms(self, execution_config: ExecutionConfig | None = None) -> Any:
        config = execution_config or ExecutionConfig()
        if _DATA_PRECISION not in config.device_options and is_adding_noise():
            # With `level="device"` the noise follows what is returned here. The rest runs at each call.
            return before_noise(self)
        return added_transforms(self) + self._own_transforms(config)

    def _tracing_transforms(self) -> Any:
        return self._own_transforms(ExecutionConfig(gradient_method="adjoint"), weighs=True)

    def _own_transforms(self, config: ExecutionConfig, weighs: bool = False) -> Any:
        adjoint = config.gradient_method == "adjoint"
        pipeline = qml.CompilePipeline()
        pipeline.add_transform(
            preprocess.validate_measurements,
            analytic_measurements=_preprocess.accepts_exactly,
            sample_measurements=_preprocess.accepts_with_shots,
            name=self.name,
        )
        is_torch = _FRAMEWORKS.get(config.interface) == "torch"
        if callable(config.gradient_method) and (not is_torch or sys.modules["torch"].is_grad_enabled()):
            pipeline.add_transform(_preprocess.validate_shifts)
            is_shift_rule = config.gradient_method is qml.gradients.param_shift
            pipeline.add_transform(_preprocess.validate_shift_rule, is_shift_rule=is_shift_rule)
        mcm_method, debugger = config.mcm_config.mcm_method, self._debugger
        pipeline.add_transform(
            _preprocess.prepare_operations,
            device_wires=self.wires,
            adjoint=adjoint,
            resets=mcm_method in ("tree-traversal", "device"),
            snapshots=debugger is not None,
        )
        if debugger is not None:
            if not adjoint and config.interface is Interface.JAX_JIT:
                # This pipeline would run in a callback, after `qml.snapshots` has returned.
                raise DeviceError(f"under `jax.jit`, {NAME} takes snapshots only with the adjoint method")
            pipeline.add_transform(
                take_snapshots, debugger=debugger, device_wires=self.wires, mixed=self._has_mixed_state
            )
        pipeline.add_transform(_as_read, device=self)
        fills_shots = config.mcm_config.postselect_mode == "fill-shots"
        pipeline.add_transform(_preprocess.split_unbatchable, fills_shots=fills_shots)
        pipeline.add_transform(read_outcomes)
        name = config.device_options.get(_FRAMEWORK)
        framework = framework_for(name, tuple)
        if name:
            pipeline.add_transform(refuse_trained_bases, framework=framework)
        if adjoint:
            pipeline.add_transform(_preprocess.validate_adjoint)
            pipeline.add_transform(direct_measurements, weighs=weighs)
        if is_torch:
            pipeline.add_transform(_preprocess.suit_torch)
        if name:
            pipeline.add_transform(keep_from_cache, framework=framework)
        return pipeline

    def execute(
        self, circuits: Sequence[QuantumScript], execution_config: ExecutionConfig | None = None
    ) -> Any:
        config = execution_config or ExecutionConfig()
        return tuple(
            self._execute(tape, config, self._compiler(tape, config, len(circuits))) for tape in circuits
        )

    def compute_derivatives(
        self, circuits: Sequence[QuantumScript], execution_config: ExecutionConfig | None = None
    ) -> Any:
        return tuple(
            self._differentiated(tape, execution_config, len(circuits)).jacobian() for tape in circuits
        )

    def compute_jvp(
        self,
        circuits: Sequence[QuantumScript],
        tangents: Sequence[Any],
        execution_config: ExecutionConfig | None = None,
    ) -> Any:
        pairs = zip(circuits, tangents, strict=True)
        return tuple(
            self._differentiated(tape, execution_config, len(circuits)).jvp(each) for tape, each in pairs
        )

    def compute_vjp(
        self,
        circuits: Sequence[QuantumScript],
        cotangents: Sequence[Any],
        execution_config: ExecutionConfig | None = None,
    ) -> Any:
        pairs = zip(circuits, cotangents, strict=True)
        return tuple(
            self._differentiated(tape, execution_config, len(circuits)).vjp(each) for tape, each in pairs
        )

    def _differentiated(
        self, tape: QuantumScript, config: ExecutionConfig | None, tapes: int
    ) -> TapeFunction:
        compiler = self._compiler(tape, config or ExecutionConfig(), tapes)
        config = ExecutionConfig(device_options={_FRAMEWORK: "autograd"})
        return TapeFunction(tape, lambda own: self._execute(own, config, compiler, tracks=False))

    def _as_read(self, tape: QuantumScript) -> QuantumScript:
        """The tape as this kind of device measures it. A second call changes nothing."""
        return tape

    def _compiler(self, tape: QuantumScript, config: ExecutionConfig, tapes: int) -> Compiler:
        """For one of so many `tapes`. The configuration describes the first as the user wrote it, before
        PennyLane turned any tensors into doubles."""
        precision = config.device_options.get(_DATA_PRECISION)
        if config.gradient_method in (qml.gradients.finite_diff, qml.gradients.spsa_grad):
            # Their steps are as small as the rounding of f32, which would make the gradient noise or zero.
            precision = "f64"
        elif precision is None or (tapes > 1 and not callable(config.gradient_method)):
            precision = precision_of(tape.get_parameters(trainable_only=False))
        return functools.partial(self._programs.get, precision=precision)

    def _execute(
        self, tape: QuantumScript, config: ExecutionConfig, compiler: Compiler, tracks: bool = True
    ) -> Any:
        tape, name = self._as_read(tape), config.device_options.get(_FRAMEWORK)
        runner = Runner(
            wire_order(tape, self.wires),
            compiler,
            framework_for(name, lambda: tape.get_parameters(trainable_only=False)),
            self._rng,
            only_samples=self._only_samples,
            complex128="jax" in (name, _FRAMEWORKS.get(config.interface)),
            on_vjp=self._count_vjp if tracks and self.tracker.active else None,
        )
        if not is_staged(tape):
            return runner.run(tape, config.mcm_config.postselect_mode)
        run = functools.partial(runner.run, mode="fill-shots")
        return run_stages(tape, runner.wires, run, resumes=not self._only_samples)

    def _count_vjp(self) -> None:
        self.tracker.update(vjp_batches=1, vjps=1)
        self.tracker.record()


@qml.transform
def _as_read(tape: QuantumScript, device: QubitDevice) -> _preprocess.Transformed:
    return _preprocess.unchanged(device._as_read(tape))


def _generator(seed: Any) -> np.random.Generator:
    if isinstance(seed, str) and seed == "global":
        seed = np.random.randint(2**31)
    elif (jax := sys.modules.get("jax")) and isinstance(seed, jax.Array):
        if isinstance(seed, jax.core.Tracer):
            raise DeviceError(
                f"{NAME} cannot take a traced key as its seed: make the device outside `jax.jit`"
            )
        is_key = jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key)
        seed = np.asarray(jax.random.key_data(seed) if is_key else seed).tolist()
    return np.random.default_rng(seed)
