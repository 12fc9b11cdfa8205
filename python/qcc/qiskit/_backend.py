"""`Backend`."""

from __future__ import annotations

import datetime
import time
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives.containers.bindings_array import BindingsArray
from qiskit.providers import BackendV2, JobStatus, JobV1, Options
from qiskit.result import Result
from qiskit.transpiler import Target

from .._arguments import whole_number
from .._errors import CircuitError, InputError
from .._native import __version__
from .._reports import Device
from ._batches import Request, by_circuit, precision_of, rows_of
from ._experiments import experiments
from ._runner import Runner
from ._settings import SETTINGS, draw_seed, generator, keep_copy_of_noise, settings_like, settings_of
from ._stored import parts_of, state_of
from ._target import basis_of, simulator_target

_OWN_OPTIONS = {"shots": 1024, "memory": False}
_REBUILT = "_options _runner _device_target _own_target _coupling_map _provider backend_version".split()


class _Job(JobV1):
    """`run` has done the work, on the calling thread, where Ctrl-C reaches it."""

    _async = False

    def __init__(self, backend: Backend, result: Result) -> None:
        super().__init__(backend, result.job_id)
        self._result = result

    def submit(self) -> None:
        raise InputError("this job is finished: call the back end's `run` for another")

    def result(self, timeout: float | None = None) -> Result:
        return self._result

    def status(self) -> JobStatus:
        return JobStatus.DONE

    def cancel(self) -> bool:
        return False


class Backend(BackendV2):
    """A simulator for `transpile`, `run`, `BackendSamplerV2` and `BackendEstimatorV2`.

    Its options are `shots`, `memory`, `seed_simulator`, `noise_model`, and those of `qcc.compile`. Each can
    be given here, to `set_options`, or to one `run`. A noise model is copied when it is given.

    Without a `target` it takes any width and every standard gate, or the basis gates of its noise model.
    """

    __module__ = "qcc.qiskit"

    def __init__(self, noise_model: Any = None, *, target: Target | None = None, **options: Any) -> None:
        super().__init__(name="qcc", description="The qcc simulator", backend_version=__version__)
        if not isinstance(target, Target | None):
            raise InputError(f"`target` must be Qiskit's Target, not {type(target).__name__}")
        self._device_target = target
        self._own_target: tuple[tuple[str, ...] | None, Target] | None = None
        given = settings_of({"noise_model": noise_model, **options}, tuple(_OWN_OPTIONS))
        self._runner = Runner({name: given[name] for name in given.keys() - _OWN_OPTIONS.keys()})
        self.set_options(**given)

    @classmethod
    def from_backend(cls, backend: BackendV2, **options: Any) -> Backend:
        """A simulator with the target and the noise of a device. Its qubits relax during delays."""
        settings = settings_like(backend, options)
        if isinstance(backend, Backend):
            # A target that follows the noise model must go on following it.
            settings |= {name: backend.options[name] for name in _OWN_OPTIONS}
            settings["target"] = backend._device_target
        simulator = cls(**{"target": backend.target, **settings, **options})
        simulator.name = f"qcc({backend.name})"
        return simulator

    @classmethod
    def _default_options(cls) -> Options:
        return Options(**_OWN_OPTIONS, **dict.fromkeys(sorted(SETTINGS)))

    def set_options(self, **fields: Any) -> None:
        """A wrong one is an error, and then none is set."""
        given = settings_of(fields, tuple(_OWN_OPTIONS))
        self._configured(given)
        self._options.update_options(**given)

    @property
    def target(self) -> Target:
        if self._device_target is not None:
            return self._device_target
        basis = basis_of(self._settings()["noise_model"])
        if self._own_target is None or self._own_target[0] != basis:
            self._own_target = basis, simulator_target(basis)
        return self._own_target[1]

    @property
    def max_circuits(self) -> None:
        return None

    @property
    def devices(self) -> list[Device]:
        """The devices that ran the latest circuit, each with its reason."""
        return self._runner.programs.latest.devices

    def run(
        self,
        run_input: QuantumCircuit | Iterable[QuantumCircuit],
        parameter_binds: Iterable[Mapping[Any, Any]] | None = None,
        **options: Any,
    ) -> JobV1:
        """Runs a circuit or several, and returns a job that is already finished.

        `parameter_binds` has a dict for each circuit, from each parameter to a list of values. Every set of
        values gives one experiment.
        """
        started = time.perf_counter()
        given = settings_of(options, tuple(_OWN_OPTIONS))
        # BackendSamplerV2 passes None when it has no seed of its own.
        for name in ("seed_simulator", *_OWN_OPTIONS):
            if given.get(name) is None:
                given.pop(name, None)
        runner, shots, memory, seed = self._configured(given)
        requests = _requests(run_input, parameter_binds)
        rng = generator(seed)
        if not isinstance(seed, int | np.integer):
            # The result names a seed that repeats it.
            rng = generator(seed := draw_seed(rng))
        seeds = {request: draw_seed(rng) for request in requests}
        found: dict[Request, list[Any]] = {}
        for group in by_circuit(requests):
            self._check_width(group[0].circuit)
            found |= experiments(runner, group, shots, memory, seeds)
        result = Result(
            backend_name=self.name,
            backend_version=self.backend_version,
            job_id=str(uuid.uuid4()),
            success=True,
            results=[each for request in requests for each in found[request]],
            date=datetime.datetime.now().astimezone().isoformat(),
            status="COMPLETED",
            time_taken=time.perf_counter() - started,
            metadata={"seed_simulator": int(seed)},
        )
        return _Job(self, result)

    def __getstate__(self) -> dict[str, Any]:
        # A wrong option fails when it is saved, not when it is loaded.
        self._configured({})
        options = {**self._settings(), "target": self._device_target}
        given = {name: value for name, value in options.items() if value is not None}
        return state_of(self, given, _REBUILT)

    def __setstate__(self, state: dict[str, Any]) -> None:
        options, attributes = parts_of(state)
        Backend.__init__(self, **options)
        self.__dict__.update(attributes)

    def _settings(self) -> dict[str, Any]:
        keep_copy_of_noise(self._options)
        return settings_of(self._options, tuple(_OWN_OPTIONS))

    def _configured(self, given: Mapping[str, Any]) -> tuple[Runner, int, bool, Any]:
        """The runner, the shots, `memory` and the seed, with these options in place of the back end's."""
        settings = self._settings() | dict(given)
        shots, memory, seed = settings.pop("shots"), settings.pop("memory"), settings["seed_simulator"]
        shots = whole_number("shots", shots, 1)
        if memory not in (False, True):
            raise InputError(f"`memory` must be True or False, not {memory!r}")
        generator(seed)
        self._runner = runner = self._runner.with_settings(settings)
        return runner, shots, bool(memory), seed

    def _check_width(self, circuit: QuantumCircuit) -> None:
        most = None if self._device_target is None else self._device_target.num_qubits
        if most and circuit.num_qubits > most:
            raise CircuitError(
                f"the circuit `{circuit.name}` has {circuit.num_qubits} qubits, but {self.name} has {most}"
            )


def _requests(run_input: Any, parameter_binds: Any) -> list[Request]:
    is_single = isinstance(run_input, QuantumCircuit) or not isinstance(run_input, Iterable)
    circuits = [run_input] if is_single else list(run_input)
    for each in circuits:
        if not isinstance(each, QuantumCircuit):
            raise InputError(f"`run` takes a QuantumCircuit or a list of them, not {type(each).__name__}")
    binds = list(parameter_binds) if isinstance(parameter_binds, Iterable) else [parameter_binds]
    if parameter_binds is None or not binds:
        binds = [{}] * len(circuits)
    if len(binds) != len(circuits) or not all(isinstance(each, Mapping) for each in binds):
        raise InputError(
            f"`parameter_binds` must be a list with a dict for each of the {len(circuits)} circuits"
        )
    return list(map(_request, circuits, binds))


def _request(circuit: QuantumCircuit, binds: Mapping[Any, Any]) -> Request:
    if circuit.num_parameters and not binds:
        raise InputError(
            f"the parameter `{circuit.parameters[0]}` of the circuit `{circuit.name}` has no value: "
            "assign it, or pass `parameter_binds`"
        )
    try:
        values = BindingsArray(binds).as_array(circuit.parameters)
    except (TypeError, ValueError) as error:
        raise InputError(f"`parameter_binds` does not fit the circuit `{circuit.name}`: {error}") from None
    return Request(circuit, rows_of(values), precision_of(binds))
