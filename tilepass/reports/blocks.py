"""What a report is made of. Every string is plain text: each writer escapes it in its own way."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tilepass.targets.grading import Verdict

NOT_RECORDED = "·"
NOTHING_RAN = "—"


@dataclass(frozen=True)
class Heading:
    """A title. With a ``verdict``, it takes that verdict's colour."""

    text: str
    verdict: Verdict | None = None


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
    verdict: Verdict


@dataclass(frozen=True)
class Audio:
    path: Path


Cell = str | Graded | Audio | list[str]


@dataclass(frozen=True)
class Grid:
    """A table. The ``numeric`` columns are set flush right. A list is a cell of several lines."""

    columns: list[str]
    rows: list[list[Cell]]
    numeric: range = range(0)


@dataclass(frozen=True)
class Facts:
    pairs: dict[str, str]


@dataclass(frozen=True)
class Chart:
    """A plot of named ``series`` of points. ``limit`` is a labelled horizontal line."""

    title: str
    x_label: str
    y_label: str
    series: dict[str, list[tuple[float, float]]]
    kind: Literal["lines", "dots"] = "lines"
    ticks: dict[float, str] = field(default_factory=dict)
    limit: tuple[str, float] | None = None


@dataclass(frozen=True)
class Span:
    """A stretch of time in which one step runs."""

    name: str
    ms: float
    on_npu: bool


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


Block = Heading | Text | Code | Grid | Facts | Chart | TimeLine


def lines_of(cell: Cell) -> list[str]:
    if isinstance(cell, list):
        return cell
    return [
        cell.text
        if isinstance(cell, Graded)
        else cell.path.name
        if isinstance(cell, Audio)
        else cell
    ]
