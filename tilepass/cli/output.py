"""Results go to stdout; progress and warnings go to stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from tilepass.support.progress import Pace, clock, roughly
from tilepass.support.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

    from tilepass.support.documents import Document

_BAR_WIDTH = 16


def present(document: "Document", as_json: bool, for_pasting: bool = False) -> None:
    """``for_pasting`` gives Markdown, which a bug report takes as it is."""
    if as_json:
        sys.stdout.buffer.write(document.to_json().encode())
        return
    from tilepass.reports.render import markdown, show_summary

    if for_pasting:
        sys.stdout.buffer.write(markdown(document).encode(errors="replace"))
    else:
        show_summary(document)


class _Lines(logging.Handler):
    """For a log: warnings, and one line a stage. Work that names no stages gets one a step."""

    def __init__(self) -> None:
        super().__init__()
        self.timeline = Pace()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if record.levelno >= logging.WARNING:
            print(f"warning: {message}", file=sys.stderr)
        elif event := getattr(record, "progress", None):
            before = self.timeline.stage
            self.timeline.apply(event)
            if self.timeline.stage != before:
                self.show_stage(message)
        else:
            self.show_step(message)

    def show_stage(self, title: str) -> None:
        print(f"[{clock(self.timeline.elapsed())}] {title}", file=sys.stderr)

    def show_step(self, message: str) -> None:
        if not self.timeline.stage and message not in self._shown:
            self._shown.add(message)
            print(message, file=sys.stderr)


class _Bar(_Lines):
    """For a terminal: a bar with the stage and the time left, and the latest step under it."""

    def __init__(self) -> None:
        super().__init__()
        self._stage, self._step = "", "Starting"

    def show_stage(self, title: str) -> None:
        self._stage, self._step = title, ""

    def show_step(self, message: str) -> None:
        self._step = message

    def __rich__(self) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        elapsed, left = self.timeline.elapsed(), self.timeline.left()
        total = None if left is None else elapsed + left
        times = clock(elapsed) + ("" if left is None else f", {roughly(left)} left")
        title, detail = (self._stage, self._step) if self._stage else (self._step, "")
        line = Table.grid(padding=(0, 1))
        line.add_column(width=_BAR_WIDTH)
        line.add_column()
        line.add_row(
            ProgressBar(total, elapsed, width=_BAR_WIDTH),
            Text(f"{times}  {title}", no_wrap=True, overflow="ellipsis"),
        )
        return Group(line, Text(detail, style="dim", no_wrap=True, overflow="ellipsis"))


@contextmanager
def progress() -> Iterator[None]:
    logger = logging.getLogger("tilepass")
    with ExitStack() as stack:
        display = _Lines()
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            display = bar = _Bar()
            console = Console(stderr=True)
            stack.enter_context(Live(bar, console=console, transient=True, redirect_stdout=False))
        logger.setLevel(logging.INFO)
        logger.addHandler(display)
        stack.callback(logger.removeHandler, display)
        yield
