"""The reports as tables, from their fields by the names that those have in the command's JSON."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._markup import Column, Html, bar, bold, counted, escaped, prose, table

_Fields = Mapping[str, Any]

_MOST_STEPS = 60
_MOST_DEVICES = 64


def devices(listed: Sequence[_Fields]) -> str:
    columns = [
        *map(Column, ["id", "name", "kind", "kernels", "backend", "driver"]),
        Column("memory", "right"),
        Column("max qubits", "right"),
        *map(Column, ["f64", "reason"]),
    ]
    rows = (
        [
            bold(device["id"]),
            *(device[field] or "" for field in ("name", "kind", "kernels", "backend", "driver")),
            "" if device["memory_bytes"] is None else _size(device["memory_bytes"]),
            "" if device["max_qubits"] is None else str(device["max_qubits"]),
            {None: "", True: "yes", False: "no"}[device["f64"]],
            prose(device["reason"]),
        ]
        for device in listed[:_MOST_DEVICES]
    )
    others = len(listed) - _MOST_DEVICES
    return table(columns, rows, [f"Left out: {counted(others, 'device')}."] if others > 0 else [])


def checkup(found: _Fields) -> str:
    rows = (
        [bold(device["id"]), device["name"], device["kind"], *_verdict(device["passed"], device["tests"])]
        for device in found["devices"]
    )
    columns = list(map(Column, ["id", "name", "kind", "result", "tests"]))
    return table(columns, rows, map(prose, found["advice"]))


def _verdict(passed: bool, tests: Sequence[str]) -> tuple[str, Html]:
    """The tests are folded away unless one has failed."""
    summary = f"<summary>{counted(len(tests), 'test')}</summary>"
    details = f"<details{'' if passed else ' open'}>{summary}{'<br>'.join(map(escaped, tests))}</details>"
    return "passed" if passed else bold("FAILED"), Html(details)


def stats(fields: _Fields) -> str:
    def shown(value: str | float) -> str:
        return prose(value) if isinstance(value, str) else f"{round(value, 3):,}"

    rows = ([name, shown(value)] for name, value in fields.items() if value is not None)
    return table([Column("field"), Column("value")], rows)


def profile(data: _Fields, notes: Iterable[str]) -> str:
    steps, total = data["steps"], data["total_ms"]

    def row(name: str, ms: float, step: _Fields | None = None) -> list[str]:
        device, rate, of_copy = (step and step[field] for field in ("device", "gb_per_s", "copy_share"))
        rates = "" if rate is None else f"{rate:.1f}", "" if of_copy is None else f"{of_copy:.0%}"
        return [name, device or "", _duration(ms), f"{ms / total:.0%}", bar(ms / total), *rates]

    slowest = sorted(range(len(steps)), key=lambda place: -steps[place]["ms"])
    rows = [row(_name(steps[at]), steps[at]["ms"], steps[at]) for at in sorted(slowest[:_MOST_STEPS])]
    if hidden := slowest[_MOST_STEPS:]:
        rows.append(row(counted(len(hidden), "shorter step"), sum(steps[at]["ms"] for at in hidden)))
    if (untimed := total - sum(step["ms"] for step in steps)) > 0:
        rows.append(row("other", untimed))
    rows.append([bold("total"), "", bold(_duration(total)), "", "", "", ""])
    columns = [
        *map(Column, ["step", "device"]),
        *(Column(title, "right") for title in ("time", "share")),
        Column(""),
        *(Column(title, "right") for title in ("GB/s", "of copy")),
    ]
    return table(columns, rows, map(prose, notes))


def _name(step: _Fields) -> str:
    is_repeated = step["count"] > 1 and step["device"] != "host"
    return f"{step['name']} \N{MULTIPLICATION SIGN}{step['count']}" if is_repeated else str(step["name"])


def _duration(ms: float) -> str:
    value, unit = (ms / 1e3, "s") if ms >= 999.5 else (ms, "ms") if ms >= 0.9995 else (ms * 1e3, "µs")
    return f"{value:.{(value < 99.95) + (value < 9.995)}f}\xa0{unit}"


def _size(count: int) -> str:
    unit = min(max(count.bit_length() - 1, 0) // 10, 5)
    return f"{count / 1024**unit:.{min(unit, 1)}f}\xa0{('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[unit]}"
