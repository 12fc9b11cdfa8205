"""The precision of a framework's circuits, which follows the data unless the user has set it."""

from collections.abc import Callable
from typing import Any, cast

from . import _native
from ._errors import DeviceError, OutOfMemoryError, warn
from ._options import Options, Precision, native_program
from ._program import Program
from ._stored import Recipe


class Compiler:
    """Compiles the circuits of one adapter, such as a PennyLane device or a Qiskit primitive.

    The adapter passes on its user's `precision`, which is None unless the user set it. With each circuit it
    says what the data `asks` for: "f64" for doubles or no values, and "f32" for narrower floats.

    The user's precision always holds. Otherwise f64 is a preference: it gives way to f32 on a named device
    that lacks it, and for a circuit that fits in memory only in f32. Each of these is a `DeviceWarning`, as
    is a large job that f64 keeps off a GPU, and each comes once. `Program.precision` tells what is in use.
    """

    def __init__(self, precision: Precision | None, options: Options) -> None:
        self._precision = precision
        self._options = options
        self._notices = _Notices()

    def precision(self, asks: Precision) -> Precision:
        """The precision that is tried first. Programs may be cached by it."""
        return self._precision or asks

    def __call__(
        self,
        circuit: _native.Circuit,
        asks: Precision,
        recipe: Recipe | None = None,
        trajectories: int | None = None,
    ) -> Program:
        options: Options = {**self._options, "trajectories": trajectories} if trajectories else self._options
        if self._precision or asks == "f32":
            return Program(circuit, self.precision(asks), options, recipe)
        try:
            return _PreferringProgram(circuit, options, recipe, self._notices)
        except DeviceError as error:
            # A device that is missing fails here again.
            program = Program(circuit, "f32", options, recipe)
            cause = str(error).partition(";")[0]
            self._notices.tell("device", f"{cause}, so qcc computes in f32. {_SET_F32} to accept that")
            return program


def native_of(program: Program) -> _native.Program:
    """The one that it runs now."""
    return program._fallback.program if isinstance(program, _PreferringProgram) else program._native


_SET_F32 = 'Set precision="f32"'


class _Notices(set[str]):
    """The topics that have been warned of. Python's own record is wiped whenever a filter changes."""

    def tell(self, topic: str, message: str) -> None:
        if topic not in self:
            self.add(topic)
            warn(message)


class _PreferringProgram(Program):
    def __init__(
        self, circuit: _native.Circuit, options: Options, recipe: Recipe | None, notices: _Notices
    ) -> None:
        super().__init__(circuit, "f64", options, recipe)
        self._fallback = _Fallback(self._native, circuit, options, notices)
        self._native = cast(_native.Program, self._fallback)

    @property
    def precision(self) -> Precision:
        return self._fallback.precision


def _falling_back(method: str) -> Callable[..., Any]:
    def run(self: "_Fallback", *arguments: Any) -> Any:
        program = self.program
        try:
            result = getattr(program, method)(*arguments)
        except OutOfMemoryError as error:
            return self.retry(method, arguments, error)
        if gpu := program.gpu_for_f32():
            self.notices.tell(
                "gpu",
                f"this job runs on the CPU because it is in f64, like its data. {_SET_F32} to use {gpu}, "
                'or precision="f64" to stay',
            )
        return result

    return run


class _Fallback:
    """Stands for a native program in f64, and moves to f32 for good when a call fits in memory only so."""

    def __init__(
        self, program: _native.Program, circuit: _native.Circuit, options: Options, notices: _Notices
    ) -> None:
        self.program = program
        self.precision: Precision = "f64"
        self.notices = notices
        self._circuit = circuit
        self._options = options

    def retry(self, method: str, arguments: tuple[Any, ...], refusal: OutOfMemoryError) -> Any:
        single = native_program(self._circuit, "f32", self._options)
        try:
            result = getattr(single, method)(*arguments)
        except OutOfMemoryError as error:
            raise error from None
        self.program, self.precision = single, "f32"
        self.notices.tell("memory", f"in f64 {refusal}, so qcc computes in f32. {_SET_F32} to accept that")
        return result

    def devices(self) -> str:
        return self.program.devices()

    def stats(self) -> str:
        return self.program.stats()

    value = _falling_back("value")
    estimate = _falling_back("estimate")
    pull_back = _falling_back("pull_back")
    metric_tensor = _falling_back("metric_tensor")
    jacobian = _falling_back("jacobian")
    probabilities = _falling_back("probabilities")
    top = _falling_back("top")
    counts = _falling_back("counts")
    shots = _falling_back("shots")
    profile = _falling_back("profile")
