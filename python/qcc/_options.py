"""The options of `compile`, as plain data."""

import json
from collections.abc import Mapping
from typing import Any, Literal, TypedDict, cast

from ._arguments import whole_number
from ._errors import InputError

Precision = Literal["f32", "f64"]


class Options(TypedDict, total=False):
    """Where and how to run, besides the precision."""

    device: str | None
    """`auto`, `cpu`, `gpu`, `gpu:N`, part of an adapter's name, a comma list or `all`."""
    kernels: Literal["auto", "generated", "table"]
    threads: int | None
    optimize: bool
    max_buffer: int | None
    max_saved: int | None
    """The bytes of final states that may wait for their gradients."""


def checked(options: Mapping[str, Any]) -> Options:
    """The options as plain data of the right types."""
    for name in options.keys() - Options.__annotations__.keys():
        raise InputError(
            f"unknown option `{name}`; there are precision, {', '.join(Options.__annotations__)}"
        )
    plain: Any = {name: str(options[name]) for name in ("device", "kernels") if options.get(name) is not None}
    plain["optimize"] = bool(options.get("optimize", True))
    for count, least in (("threads", 1), ("max_buffer", 1), ("max_saved", 0)):
        if options.get(count) is not None:
            plain[count] = whole_number(count, options[count], least)
    return cast(Options, plain)


def to_json(data: object) -> str:
    try:
        return json.dumps(data, allow_nan=False, separators=(",", ":"))
    except ValueError:
        raise InputError("a constant of the circuit is NaN or infinite") from None
