"""The stages of long work, announced through the log, and the time that they have left.

    expect({"Partitioning": 10, "Compiling": 60})
    begin("Partitioning")

Any other ``log.info`` is a step inside the current stage.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")
# Work worth this many seconds counts as much as the guess that this computer is an average one.
_PRIOR_SECONDS = 60.0
# A stage that has outrun its guess is taken to need this share of its time again.
_OVERRUN = 0.1


@dataclass(frozen=True)
class Event:
    """What a log record says about progress, as its attribute ``progress``."""

    expected: Mapping[str, float] = field(default_factory=dict)
    begins: str = ""
    share_done: float = 0.0


def expect(stages: Mapping[str, float]) -> None:
    """Name the stages to come, in order, each with a guess at its seconds."""
    log.info("To do: %s", ", ".join(stages), extra={"progress": Event(expected=stages)})


def begin(title: str, seconds: float | None = None) -> None:
    """End the current stage. ``seconds`` is for a stage that ``expect`` did not know as well."""
    event = Event(expected={} if seconds is None else {title: seconds}, begins=title)
    log.info("%s", title, extra={"progress": event})


def track(title: str, items: Sequence[T]) -> Iterator[T]:
    """A stage that is one loop. Its time left comes from the items done so far."""
    begin(title)
    for done, item in enumerate(items, 1):
        yield item
        event = Event(share_done=done / len(items))
        log.info("%s: %d of %d", title, done, len(items), extra={"progress": event})


class Pace:
    """The clock of one command: it follows the events, and scales the guesses by the pace."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self.stage = ""
        self._now = now
        self._start = self._stage_start = now()
        self._to_come: dict[str, float] = {}
        self._guess = 0.0
        self._projected: float | None = None
        self._guessed = self._taken = _PRIOR_SECONDS

    def apply(self, event: Event) -> None:
        if event.begins and event.begins != self.stage:
            self._begin(event.begins)
        for title, seconds in event.expected.items():
            if title == self.stage:
                self._guess = seconds
            else:
                self._to_come = {**self._to_come, title: seconds}
        if event.share_done:
            self._projected = (self._now() - self._stage_start) / event.share_done

    def elapsed(self) -> float:
        return self._now() - self._start

    def left(self) -> float | None:
        """Seconds, or None while nothing says how long the work is."""
        if not (self._guess or self._to_come or self._projected):
            return None
        pace, spent = self._taken / self._guessed, self._now() - self._stage_start
        whole = self._projected or self._guess * pace
        return max(whole - spent, spent * _OVERRUN) + sum(self._to_come.values()) * pace

    def _begin(self, title: str) -> None:
        if self._guess:
            self._guessed += self._guess
            self._taken += self._now() - self._stage_start
        self.stage, self._stage_start, self._projected = title, self._now(), None
        self._guess = self._to_come.get(title, 0.0)
        if title in self._to_come:  # Those that were expected before it have been skipped.
            stages = list(self._to_come.items())
            self._to_come = dict(stages[list(self._to_come).index(title) + 1 :])


def clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


def roughly(seconds: float) -> str:
    if seconds < 55:
        return f"about {max(round(seconds / 10), 1) * 10} s"
    return f"about {round(seconds / 60)} min"
