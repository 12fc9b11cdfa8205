"""The ranks of an mpi4py communicator or a `torch.distributed` group, which carry qcc's messages."""

import atexit
import functools
import itertools
import secrets
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from . import _native
from ._errors import DeviceError, Error, InputError

T = TypeVar("T")


class _Connection(NamedTuple):
    comm: Any
    ranks: _native.Ranks
    uses: Iterator[int]


_connections: dict[str, _Connection] = {}
"""By a random name, which all ranks of each share."""


class _Transport(NamedTuple):
    """See python/src/ranks.rs."""

    rank: int
    size: int
    to_tensor: Callable[[Any], Any] | None
    send: Callable[[Any, int, int], Any]
    receive: Callable[[Any, int, int], Any]
    has_ended: Callable[[Any], bool]
    break_off: Callable[[], None]


def token(comm: Any) -> str:
    """Plain data that stands for the communicator, the same on all its ranks, so that all can open the pickle
    of one. Each use has its own, so that no cache can spare one rank a step that the others take."""
    name = _connect(comm)
    return f"{name} {next(_connections[name].uses)}"


def of_options(options: Mapping[str, Any]) -> _native.Ranks | None:
    connection = _connections.get(options.get("comm", "").partition(" ")[0])
    return connection.ranks if connection else None


def together(comm: Any, work: Callable[[], T]) -> T:
    """If the work raises on one rank, all do."""
    return work() if comm is None else cast(T, _connections[_connect(comm)].ranks.together(work))


def shared_generator(rng: np.random.Generator, options: Mapping[str, Any]) -> np.random.Generator:
    """One that draws the same numbers on all ranks."""
    ranks = of_options(options)
    return np.random.default_rng(_of_first(ranks, int(rng.integers(2**53)))) if ranks else rng


def _of_first(ranks: _native.Ranks, number: int) -> int:
    return int(ranks.first([float(number)])[0])


def world() -> _native.Ranks:
    """For `qcc run --distributed`."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise DeviceError(
            f"--distributed needs mpi4py and an MPI library ({cause}): install the one with "
            "`pip install mpi4py` and, if the machine has no MPI, the other with `pip install mpich`"
        ) from None
    return _native.Ranks(_over_mpi(MPI.COMM_WORLD))


def _connect(comm: Any) -> str:
    for name, connection in _connections.items():
        if connection.comm is comm:
            return name
    mpi, distributed = sys.modules.get("mpi4py.MPI"), sys.modules.get("torch.distributed")
    if mpi and isinstance(comm, mpi.Intracomm) and comm != mpi.COMM_NULL:
        transport = _over_mpi(_duplicate(comm))
        ranks = _native.Ranks(transport)
        if transport.size > 1:
            _leave_together(ranks, transport)
    elif distributed and isinstance(comm, getattr(distributed, "ProcessGroup", ())):
        ranks = _native.Ranks(_over_torch(comm))
    else:
        raise InputError(
            "`comm` is an mpi4py communicator or a torch.distributed group that this process belongs to, "
            f"such as MPI.COMM_WORLD or torch.distributed.group.WORLD; got {comm!r}"
        )
    name = str(_of_first(ranks, secrets.randbits(53)))
    _connections[name] = _Connection(comm, ranks, itertools.count())
    return name


def _duplicate(comm: Any) -> Any:
    """The program may free its own, or receive from it with any tag."""
    own, request = comm.Idup()
    # MPI's own wait is deaf to Ctrl-C.
    while not request.Test():
        time.sleep(0.001)
    return own


def _leave_together(ranks: _native.Ranks, transport: _Transport) -> None:
    """A rank that ends early waits in MPI's finalisation, while the others would wait for it for ever."""
    from mpi4py import MPI

    def leave() -> None:
        atexit.unregister(leave)
        if getattr(sys, "last_value", None) is not None:
            transport.break_off()
            return
        try:
            # This fails unless the others are ending too.
            ranks.together(lambda: None)
        except (Error, KeyboardInterrupt):
            print(f"qcc: rank {transport.rank} has ended before the others", file=sys.stderr, flush=True)
            transport.break_off()

    atexit.register(leave)
    # MPI calls this if the program finalises it itself.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: leave()), True)


def _over_mpi(comm: Any) -> _Transport:
    from mpi4py import MPI
    from mpi4py.run import set_abort_status

    # The abort comes when the process ends. Without it, the other ranks would wait for this one for ever.
    abort = functools.partial(set_abort_status, 1)
    return _Transport(comm.rank, comm.size, None, comm.Isend, comm.Irecv, MPI.Request.Test, abort)


def _over_torch(group: Any) -> _Transport:
    import torch
    import torch.distributed as dist

    members = dist.get_process_group_ranks(group)
    if "cpu:" not in dist.get_backend_config(group):
        # The messages lie in the host's memory, which NCCL does not carry.
        group = dist.new_group(members, backend="gloo", use_local_synchronization=True)

    # Gloo's messages end only in a wait, which sleeps.
    ends = (group.send, group.recv, dist.Work.wait)
    return _Transport(group.rank(), group.size(), torch.from_numpy, *ends, lambda: None)
