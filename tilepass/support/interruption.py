"""Ctrl-C that cannot get lost, and cannot cut a clean-up short."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_CLEAN_UP_SECONDS = 2
_thread = threading.local()
_requested_at: float | None = None


class Interrupted(KeyboardInterrupt):
    """Once a plain KeyboardInterrupt has passed through ``exec``, as it can in any import, CPython
    ends the process by SIGINT even if it was caught. A subclass is spared that.
    """


def handle_signals() -> None:
    """Note each request to stop. It raises only inside ``interruptible``."""
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _request_stop)
    sys.unraisablehook = _report_unless_interrupted


def ignore_signals() -> None:
    """For the way out, where Python drops its handlers and a signal would replace the status."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def was_interrupted() -> bool:
    return _requested_at is not None


def check_interrupted() -> None:
    """Finalizers swallow exceptions, and so do some compiled modules while they load."""
    if was_interrupted():
        raise Interrupted


@contextmanager
def interruptible() -> Iterator[None]:
    with _raising(True):
        check_interrupted()
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A request to stop waits for the end of the block."""
    with _raising(False):
        yield
    check_interrupted()


@contextmanager
def _raising(allowed: bool) -> Iterator[None]:
    before = getattr(_thread, "raising", False)
    try:
        _thread.raising = allowed
        yield
    finally:
        _thread.raising = before


def _request_stop(*_: object) -> None:
    global _requested_at
    now = time.monotonic()
    if _requested_at is not None and now - _requested_at < _CLEAN_UP_SECONDS:
        return
    _requested_at = now
    if getattr(_thread, "raising", False):
        raise Interrupted


def _report_unless_interrupted(unraisable: "sys.UnraisableHookArgs") -> None:
    if not was_interrupted():
        sys.__unraisablehook__(unraisable)
