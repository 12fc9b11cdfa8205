"""Progress bars for long calls."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from ._errors import InputError

# In seconds after a call's first report. Otherwise each step of a training loop would flash a bar.
_PATIENCE = 0.4


class _Report(Protocol):
    """What hears of one call."""

    def advance(self, share: float) -> None: ...

    def finish(self, is_complete: bool) -> None: ...


class _Bar:
    def __init__(self, tqdm: Callable[..., Any]) -> None:
        self._tqdm = tqdm
        self._due = time.monotonic() + _PATIENCE
        self._bar: Any = None

    def advance(self, share: float) -> None:
        if self._bar is not None:
            self._bar.update(share - self._bar.n)
        elif time.monotonic() >= self._due:
            layout = "{l_bar}{bar}| {remaining} left"
            self._bar = self._tqdm(desc="qcc", total=1, initial=share, leave=False, bar_format=layout)

    def finish(self, is_complete: bool) -> None:
        if self._bar is not None:
            # A notebook keeps a bar that has not reached its end, in red.
            self._bar.n = 1 if is_complete else self._bar.n
            self._bar.close()


class _Callback:
    def __init__(self, function: Callable[[float], object]) -> None:
        self._function = function

    def advance(self, share: float) -> None:
        self._function(share)

    def finish(self, is_complete: bool) -> None:
        if is_complete:
            self._function(1.0)


class _Thread(threading.local):
    report: _Report | None = None
    is_reporting = False
    """A callback may call qcc itself, and those calls report nothing."""


_thread = _Thread()
# For all threads, because the frameworks make calls from their own. The latest setting holds.
_settings: list[progress] = []


class progress:
    """Shows a progress bar for each long call: within a `with` block, or from now on if it is only called.

    `show` may also be `False`, or a function that gets the share of a call that is done, from 0 to 1.
    An exception that it raises stops the call. The setting holds for all threads. A bar needs tqdm.
    """

    __module__ = "qcc"

    def __init__(self, show: bool | Callable[[float], object] = True) -> None:
        if not (isinstance(show, bool) or callable(show)):
            raise InputError(f"`show` is True, False or a function, not {type(show).__name__}")
        self._show = show
        self._tqdm = _tqdm() if show is True else None
        _settings.append(self)

    def __enter__(self) -> None:
        if self not in _settings:
            _settings.append(self)

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ValueError):
            _settings.remove(self)

    def __repr__(self) -> str:
        return f"qcc.progress({self._show!r})"

    def _start(self) -> _Report | None:
        if callable(self._show):
            return _Callback(self._show)
        return None if self._tqdm is None else _Bar(self._tqdm)


def _tqdm() -> Callable[..., Any]:
    try:
        from tqdm.auto import tqdm
    except ModuleNotFoundError as error:
        message = "a progress bar needs tqdm: pip install tqdm, or give qcc.progress a function"
        raise ModuleNotFoundError(message, name="tqdm") from error
    return tqdm


def advance(share: float) -> None:
    """The native module calls this ten times a second, on the caller's thread."""
    if _thread.is_reporting:
        return
    # A slice, because another thread may empty the list.
    if _thread.report is None and (latest := _settings[-1:]):
        _thread.report = latest[0]._start()
    if _thread.report is not None:
        _tell(_thread.report.advance, min(max(share, 0.0), 1.0))


def finish(is_complete: bool) -> None:
    """The native module calls this at the end of a call that has reported its progress."""
    if not _thread.is_reporting and (report := _thread.report) is not None:
        _thread.report = None
        _tell(report.finish, is_complete)


def _tell(listener: Callable[[Any], None], news: float) -> None:
    try:
        _thread.is_reporting = True
        listener(news)
    finally:
        _thread.is_reporting = False
