"""What qcc reports about devices and about where the time went."""

import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Any, Literal

from . import _native, _tables
from ._markup import or_plain
from ._plain import PlainStr


@dataclasses.dataclass(frozen=True)
class Device:
    """The CPU or a graphics adapter. Only `qcc.devices()` fills in the fields from `backend` on."""

    id: str
    """What `device=` takes to choose it."""
    kind: Literal["cpu", "gpu", "software-gpu"]
    name: str
    reason: str
    """Why it was chosen, or what it is good for."""
    kernels: str | None = None
    backend: str | None = None
    driver: str | None = None
    memory_bytes: int | None = None
    max_binding_bytes: int | None = None
    workgroup_memory_bytes: int | None = None
    f64: bool | None = None
    max_qubits: int | None = None

    def __str__(self) -> str:
        return f"{self.id} ({self.name}): {self.reason}"

    def __getitem__(self, field: str) -> Any:
        """A field by the name that it has in the command's JSON."""
        return vars(self)[field]

    @or_plain
    def _repr_html_(self) -> str:
        return _tables.devices([vars(self)])


class Devices(list[Device]):
    """A list of devices, which a notebook shows as a table."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        """As a plain list, which earlier releases load."""
        return list, (), None, iter(self)

    @or_plain
    def _repr_html_(self) -> str | None:
        return _tables.devices([vars(device) for device in self]) if self else None


@dataclasses.dataclass(frozen=True)
class Stats:
    """The size and the time of one call, by the names that they have in the command's JSON."""

    method: str
    """`statevector`, `branches` for a dynamic circuit, or under noise `density` or `trajectories`."""
    gates: int
    passes: int
    compile_ms: float
    run_ms: float
    forward_runs: int
    backward_runs: int
    uploaded_bytes: int
    downloaded_bytes: int
    submissions: int
    exchanges: int
    exchanged_bytes: int
    method_reason: str | None = None
    """Why that method was taken, if the circuit has noise, or a model or a method was given."""

    def __getitem__(self, field: str) -> Any:
        return vars(self)[field]

    @or_plain
    def _repr_html_(self) -> str:
        return _tables.stats(vars(self))


@dataclasses.dataclass(frozen=True, repr=False)
class Profile:
    """Where the time of one call went. Print it for a table and advice."""

    data: dict[str, Any]
    """The figures, as `qcc run --profile --json` gives them."""
    _table: str
    _trace: str
    _sources: Sequence[os.PathLike[str]] = ()

    def __repr__(self) -> str:
        return self._table

    @or_plain
    def _repr_html_(self) -> str:
        return _tables.profile(self.data, self._table.partition("\n\n")[2].splitlines())

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a timeline for Perfetto, whole or not at all, and never over the circuit's source."""
        _native.write_file(path, self._trace, self._sources)


class Checkup(PlainStr):
    """The doctor's report in text, which a notebook shows as a table."""

    _found: dict[str, Any]

    @or_plain
    def _repr_html_(self) -> str:
        return _tables.checkup(self._found)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(self.rstrip())


def devices() -> list[Device]:
    """The CPU and every adapter, with their limits."""
    return parse_devices(_native.devices())


def doctor() -> str:
    """Tests each device against the CPU, and explains a missing GPU, as `qcc doctor` does."""
    text, found = _native.doctor()
    checkup = Checkup(text)
    checkup._found = json.loads(found)
    return checkup


def parse_devices(text: str) -> list[Device]:
    known = {field.name for field in dataclasses.fields(Device)}
    entries = json.loads(text)
    return Devices(Device(**{name: entry[name] for name in known & entry.keys()}) for entry in entries)
