"""Results go to stdout; progress and warnings go to stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from tilepass.support.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from tilepass.support.documents import Document


def present(document: "Document", as_json: bool) -> None:
    if as_json:
        sys.stdout.buffer.write(document.to_json().encode())
        return
    from tilepass.reports.render import show

    show(document)


class _Display(logging.Handler):
    """A spinner with the latest step on a terminal, and a line for each step elsewhere."""

    def __init__(self, spinner: "Progress | None") -> None:
        super().__init__()
        self._spinner, self._last = spinner, ""

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if record.levelno >= logging.WARNING:
            print(f"warning: {message}", file=sys.stderr)
        elif self._spinner:
            self._spinner.update(self._spinner.task_ids[0], description=message)
        elif message != self._last:
            print(message, file=sys.stderr)
        self._last = message


def _spinner() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    spinner = Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    spinner.add_task("Starting", total=None)
    return spinner


@contextmanager
def progress() -> Iterator[None]:
    spinner = _spinner() if sys.stderr.isatty() else None
    logger, display = logging.getLogger("tilepass"), _Display(spinner)
    logger.setLevel(logging.INFO)
    logger.addHandler(display)
    try:
        with spinner or nullcontext():
            yield
    finally:
        logger.removeHandler(display)
