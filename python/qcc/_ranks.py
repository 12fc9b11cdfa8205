"""The ranks of an mpi4py communicator or a `torch.distributed` group, which carry qcc's messages."""

import atexit
import functools
import sys
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import DeviceError, InputError, warn

T = TypeVar("T")

_TAG = 29_027
"""Keeps qcc's messages apart from the program's own."""

_connected: list[tuple[Any, _native.Ranks]] = []
_by_token: dict[str, _native.Ranks] = {}


class _Transport(NamedTuple):
    rank: int
    size: int
    send: Callable[[NDArray[np.uint8], int], Any]
    """Gives a request, whose `Test` says whether it has ended."""
    receive: Callable[[NDArray[np.uint8], int], Any]
    break_off: Callable[[], None]


def token(comm: Any) -> str:
    """Plain data that stands for the communicator in this process. Each use has its own, so that no cache can
    spare one rank a step that the others take."""
    name = uuid.uuid4().hex
    _by_token[name] = _of(comm)
    return name


def of_options(options: Mapping[str, Any]) -> _native.Ranks | None:
    if "comm" in options and options["comm"] not in _by_token:
        warn(
            "this circuit was saved with a communicator, which cannot be stored, so it runs in this process alone"
        )
    return _by_token.get(options.get("comm", ""))


def together(comm: Any, work: Callable[[], T]) -> T:
    """If the work raises on one rank, all do."""
    return work() if comm is None else cast(T, _of(comm).together(work))


def world() -> _native.Ranks:
    """For `qcc run --distributed`."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise DeviceError(
            f'--distributed needs mpi4py and an MPI library ({cause}): `pip install "qcc[mpi]"` brings mpi4py, '
            "and `pip install mpich` an MPI for a machine that has none"
        ) from None
    return _of(MPI.COMM_WORLD)


def _of(comm: Any) -> _native.Ranks:
    for known, ranks in _connected:
        if known is comm:
            return ranks
    mpi, distributed = sys.modules.get("mpi4py.MPI"), sys.modules.get("torch.distributed")
    if mpi and isinstance(comm, mpi.Intracomm) and comm != mpi.COMM_NULL:
        transport = _over_mpi(comm)
    elif distributed and isinstance(comm, getattr(distributed, "ProcessGroup", ())):
        transport = _over_torch(comm)
    else:
        raise InputError(
            "`comm` is an mpi4py communicator or a torch.distributed group that this process belongs to, such as "
            f"MPI.COMM_WORLD or torch.distributed.group.WORLD; got {comm!r}"
        )
    _connected.append((comm, _native.Ranks(transport)))
    return _connected[-1][1]


def _over_mpi(comm: Any) -> _Transport:
    from mpi4py.run import set_abort_status

    # Without an abort, the other ranks would wait for this one for ever.
    abort = functools.partial(set_abort_status, 1)
    if comm.size > 1:
        atexit.register(lambda: getattr(sys, "last_value", None) is None or abort())
    # No Python code runs during a message, so Ctrl-C cannot cut one in two.
    send, receive = (functools.partial(start, tag=_TAG) for start in (comm.Isend, comm.Irecv))
    return _Transport(comm.rank, comm.size, send, receive, abort)


class _TorchRequest(NamedTuple):
    work: Any

    def Test(self) -> bool:
        # Gloo's messages end only in a wait, which sleeps.
        self.work.wait()
        return True


def _over_torch(group: Any) -> _Transport:
    import torch
    import torch.distributed as dist

    members = dist.get_process_group_ranks(group)
    if "cpu:" not in dist.get_backend_config(group):
        # The messages lie in the host's memory, which NCCL does not carry.
        group = dist.new_group(members, backend="gloo", use_local_synchronization=True)

    def starter(start: Callable[..., Any]) -> Callable[[NDArray[np.uint8], int], _TorchRequest]:
        return lambda array, peer: _TorchRequest(start(torch.from_numpy(array), members[peer], group, _TAG))

    rank = members.index(dist.get_rank())
    return _Transport(rank, len(members), starter(dist.isend), starter(dist.irecv), lambda: None)
