"""Results go to stdout; progress and warnings go to stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.status import Status

    from tilepass.support.documents import Document


def present(document: "Document", as_json: bool) -> None:
    if as_json:
        sys.stdout.buffer.write(document.to_json().encode())
        return
    from tilepass.reports.render import show

    show(document)


class _Display(logging.Handler):
    """A spinner with the latest step on a terminal, and a line for each step elsewhere."""

    def __init__(self, status: "Status | None") -> None:
        super().__init__()
        self._status, self._last = status, ""

    def emit(self, record: logging.LogRecord) -> None:
        from rich.text import Text

        from tilepass.support.text import printable

        message = printable(record.getMessage())
        if record.levelno >= logging.WARNING:
            print(f"warning: {message}", file=sys.stderr)
        elif self._status:
            self._status.update(Text(message))
        elif message != self._last:
            print(message, file=sys.stderr)
        self._last = message


@contextmanager
def progress() -> Iterator[None]:
    from rich.console import Console

    status = Console(stderr=True).status("Starting") if sys.stderr.isatty() else None
    logger, display = logging.getLogger("tilepass"), _Display(status)
    logger.setLevel(logging.INFO)
    logger.addHandler(display)
    try:
        if status:
            status.start()
        yield
    finally:
        logger.removeHandler(display)
        if status:
            status.stop()
