"""The options of `compile`, as plain data."""

import json
from collections.abc import Container, Mapping
from typing import Any, Literal, TypedDict, cast

from . import _native, _noise, _ranks
from ._arguments import whole_number
from ._errors import InputError, warn

Precision = Literal["f32", "f64"]


class Options(TypedDict, total=False):
    """Where and how to run, besides the precision."""

    device: str | None
    """`auto`, `cpu`, `gpu`, `gpu:N`, part of an adapter's name, a comma list or `all`."""
    split: Literal["auto", "batch", "state"]
    """What several devices, or ranks, divide among them."""
    comm: Any
    """An mpi4py communicator or a `torch.distributed` group. Once it is checked, it is a token for that."""
    kernels: Literal["auto", "generated", "table"]
    threads: int | None
    optimize: bool
    max_buffer: int | None
    max_saved: int | None
    """The bytes of final states that may wait for their gradients."""
    noise: Any
    """Aer's `NoiseModel`, its dict, or the path of its JSON. Once it is checked, it is the JSON's text."""
    method: Literal["auto", "density", "trajectories"] | None
    trajectories: int | None
    """Allows outputs to be estimated, from this many trajectories for each sample."""


def checked(options: Mapping[str, Any], refused: Container[str] = ()) -> Options:
    """The options as plain data of the right types. An error does not offer those that the caller refuses."""
    for name in options.keys() - Options.__annotations__.keys():
        offered = ", ".join(each for each in Options.__annotations__ if each not in refused)
        raise InputError(f"unknown option `{name}`; there are precision, {offered}")
    words = ("device", "split", "kernels", "method")
    plain: Any = {name: str(options[name]) for name in words if options.get(name) is not None}
    plain["optimize"] = bool(options.get("optimize", True))
    for count, least in (("threads", 1), ("max_buffer", 1), ("max_saved", 0), ("trajectories", 2)):
        if options.get(count) is not None:
            plain[count] = whole_number(count, options[count], least)
    if options.get("noise") is not None:
        plain["noise"] = _noise.to_text(options["noise"])
    if options.get("comm") is not None:
        plain["comm"] = _ranks.token(options["comm"])
    return cast(Options, plain)


def allows_trajectories(options: Options) -> bool:
    return "trajectories" in options or options.get("method") == "trajectories"


def native_program(circuit: _native.Circuit, precision: Precision, options: Options) -> _native.Program:
    settings: dict[str, Any] = {**options, "precision": str(precision)}
    noise = settings.pop("noise", None)
    model = None if noise is None else _noise.parsed(noise)
    ranks = _ranks.of_options(options)
    if "comm" in options and ranks is None:
        warn("this circuit was saved with a communicator of another job, so it runs in this process alone")
    return _native.Program(circuit, to_json(settings), model, ranks)


def to_json(data: object) -> str:
    try:
        return json.dumps(data, allow_nan=False, separators=(",", ":"))
    except ValueError:
        raise InputError("a constant of the circuit is NaN or infinite") from None
