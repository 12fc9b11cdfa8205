"""What the primitives share: their options and their jobs."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from qiskit.primitives import BasePrimitiveJob
from qiskit.providers import JobStatus, Options

from .._errors import InputError
from .._reports import Device
from ._runner import Runner
from ._settings import Seed, keep_copy_of_noise, settings_like, settings_of
from ._stored import parts_of, state_of

if TYPE_CHECKING:
    from typing_extensions import Self

_GROUPS = ("backend_options", "run_options")


class FinishedJob(BasePrimitiveJob):
    """`run` does the work itself, on the calling thread, where Ctrl-C reaches it."""

    def __init__(self, result: Any, **metadata: Any) -> None:
        super().__init__(str(uuid.uuid4()), **metadata)
        self._result = result

    def result(self) -> Any:
        return self._result

    def status(self) -> JobStatus:
        return JobStatus.DONE

    def done(self) -> bool:
        return True

    def running(self) -> bool:
        return False

    def cancelled(self) -> bool:
        return False

    def in_final_state(self) -> bool:
        return True

    def cancel(self) -> bool:
        return False


class Primitive:
    _DEFAULT: ClassVar[tuple[str, Any]]
    """The name and the default of the option that a pub can overrule."""

    def __init__(self, default: Any, seed: Seed, options: Any, keywords: Mapping[str, Any]) -> None:
        name, unset = self._DEFAULT
        given = {name: default} | _as_dict("options", options)
        if default not in (unset, given[name]):
            raise InputError(f"`{name}` is given both as a keyword and in `options`")
        groups = {group: settings_of(_as_dict(group, given.get(group))) for group in _GROUPS}
        for option, value in settings_of({**keywords, "seed": seed}).items():
            if value is None:
                continue
            if any(group.get(option) is not None for group in groups.values()):
                raise InputError(f"`{option}` is given both as a keyword and in `options`")
            groups["run_options" if option == "seed_simulator" else "backend_options"][option] = value
        self._options = Options(**given | groups)
        self._runner = Runner(self._settings())

    @classmethod
    def from_backend(cls, backend: Any, **options: Any) -> Self:
        """A primitive with the noise of this device, for circuits that are transpiled for it."""
        given = _as_dict("options", options.get("options"))
        chosen = {name for group in _GROUPS for name in _as_dict(group, given.get(group))} | options.keys()
        return cls(**settings_like(backend, chosen), **options)

    @property
    def options(self) -> Options:
        """The default, `backend_options` and `run_options`, as in Aer. A change holds from the next run."""
        return self._options

    @property
    def seed(self) -> Seed:
        return self._settings().get("seed_simulator")

    @property
    def devices(self) -> list[Device]:
        """The devices that ran the latest batch, each with its reason."""
        return self._runner.programs.latest.devices

    def _settings(self) -> dict[str, Any]:
        names = (self._DEFAULT[0], *_GROUPS)
        for name in self._options.keys() - names:
            raise InputError(f"unknown option `{name}`; there are {', '.join(names)}")
        found: dict[str, Any] = {}
        for group in _GROUPS:
            if not isinstance(self._options[group], dict):
                raise InputError(f"`{group}` must be a dict, not {type(self._options[group]).__name__}")
            keep_copy_of_noise(self._options[group])
            found |= settings_of(self._options[group])
        return found

    def _current(self) -> tuple[Runner, Seed]:
        """As the options are now."""
        settings = self._settings()
        self._runner = runner = self._runner.with_settings(settings)
        return runner, settings.get("seed_simulator")

    def __getstate__(self) -> dict[str, Any]:
        # A wrong option fails when it is saved, not when it is loaded.
        self._current()
        groups = {group: settings_of(self._options[group]) for group in _GROUPS}
        return state_of(self, {**self._options, **groups}, ("_options", "_runner"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = vars(self)
        if "_programs" not in state:
            options, attributes = parts_of(state)
            Primitive.__init__(self, self._DEFAULT[1], None, options, {})
            own.update(attributes)
            return
        # A pickle from before the primitives had options.
        own.update(state)
        precision, options = own.pop("_programs")._settings
        idle = own.pop("_noise", None)
        keywords = {**options, "precision": precision, "noise": idle and idle.model(options["noise"])}
        Primitive.__init__(self, own.pop(f"_{self._DEFAULT[0]}"), own.pop("_seed"), None, keywords)


def _as_dict(what: str, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"`{what}` must be a dict, not {type(given).__name__}")
    return dict(given or {})
