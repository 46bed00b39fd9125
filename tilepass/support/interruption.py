"""Ctrl-C that cannot get lost. Some compiled modules swallow any exception while they load."""

import signal
import threading

_requested = threading.Event()


def handle_signals() -> None:
    """SIGTERM counts too, so that drafts and child processes are cleaned up after it."""

    def interrupt(*_: object) -> None:
        _requested.set()
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)


def check_interrupted() -> None:
    if _requested.is_set():
        raise KeyboardInterrupt
