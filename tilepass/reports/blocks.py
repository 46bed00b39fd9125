"""What a report is made of. Every string is plain text: each writer escapes it in its own way."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from tilepass.targets.grading import Rating

COLOURS: dict[Rating | None, str] = {
    "slower": "red",
    "level": "yellow",
    "faster": "green",
    "no evidence": "yellow",
    "reference only": "blue",
}
_NUMBER = re.compile(r"-?\d[\d,.–e-]*(%| (s|ms|dB|[kM]B|[KM]iB))?( \(.*\))?|no error")


@dataclass(frozen=True)
class Heading:
    """A title. With a ``rating``, it takes that rating's colour."""

    text: str
    rating: Rating | None = None


@dataclass(frozen=True)
class Text:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Code:
    """Lines to copy, which are never wrapped."""

    text: str


@dataclass(frozen=True)
class Graded:
    text: str
    rating: Rating


@dataclass(frozen=True)
class Audio:
    path: Path


Cell = str | Graded | Audio | list[str]


@dataclass(frozen=True)
class Grid:
    """A table. A list is a cell of several lines."""

    columns: list[str]
    rows: Sequence[Sequence[Cell]]

    @property
    def numeric(self) -> set[int]:
        """The columns that are set flush right. The first holds names, whatever they look like."""
        cells = ((n, cell) for row in self.rows for n, cell in enumerate(row) if n)
        return {n for n, cell in cells if any(map(_NUMBER.fullmatch, lines_of(cell)))}


@dataclass(frozen=True)
class Figure:
    """A number that stands out, and the words that follow it."""

    number: str
    rest: str


Value = str | Figure | list[str]
Series = dict[str, list[tuple[float, float]]]


@dataclass(frozen=True)
class Facts:
    pairs: Mapping[str, Value]

    @classmethod
    def known(cls, pairs: Mapping[str, Value | None]) -> Self:
        """Without those that are None or empty."""
        return cls({label: value for label, value in pairs.items() if value})


@dataclass(frozen=True)
class Players:
    """WAVs by name, and a ``caption``. Only a page has them."""

    wavs: dict[str, bytes]
    caption: str


@dataclass(frozen=True)
class Fold:
    """What a page shows only when it is opened."""

    title: str
    blocks: list["Block"]


@dataclass(frozen=True)
class Chart:
    """A plot of named ``series`` of points. ``limit`` is a labelled horizontal line."""

    title: str
    x_label: str
    y_label: str
    series: Series
    kind: Literal["lines", "dots"] = "lines"
    ticks: dict[float, str] = field(default_factory=dict)
    limit: tuple[str, float] | None = None


@dataclass(frozen=True)
class Span:
    """A stretch of time that one step spends in one place."""

    name: str
    ms: float
    place: Literal["cpu", "transfer", "npu"]


@dataclass(frozen=True)
class TimeLine:
    """Rows of consecutive spans, each under its label, and all on one scale."""

    rows: dict[str, list[Span]]

    @property
    def totals(self) -> dict[str, float]:
        return {label: sum(span.ms for span in spans) for label, spans in self.rows.items()}

    def share(self, span: Span) -> float:
        """Of the longest row."""
        return span.ms / max(self.totals.values())


Block = Heading | Text | Code | Grid | Facts | Chart | TimeLine | Players | Fold


def lines_of(cell: Cell | Value) -> list[str]:
    match cell:
        case list():
            return cell
        case Graded(text) | str(text):
            return [text]
        case Audio(path):
            return [path.name]
        case Figure(number, rest):
            return [number + rest]
