"""The document that ``estimate``, ``profile`` and the benchmarks write, and ``report`` reads."""

from dataclasses import dataclass, field
from typing import Literal

from tilepass.support.documents import Document
from tilepass.targets.measurement import Measurement

CheckOutcome = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True, kw_only=True)
class Row:
    """One workload. ``ours`` is graded against ``alternatives``; ``beside`` is only shown.

    ``flops`` is the work that the workload requires. ``check`` is the outcome of comparing
    ``ours`` with the original, or None if no comparison ran.
    """

    workload: str
    ours: Measurement
    alternatives: list[Measurement] = field(default_factory=list)
    beside: list[Measurement] = field(default_factory=list)
    flops: int | None = None
    frames: int | None = None
    check: CheckOutcome | None = None

    @property
    def measurements(self) -> list[Measurement]:
        return [*self.alternatives, self.ours, *self.beside]


@dataclass(frozen=True)
class Table:
    """Workloads under one title."""

    title: str
    rows: list[Row]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Results(Document):
    """Tables of times. ``setup`` names what they depend on: compiler, device, options, CPU."""

    FORMAT = "tilepass.results"

    tables: list[Table]
    setup: dict[str, str] = field(default_factory=dict)

    @property
    def measurements(self) -> list[Measurement]:
        return [m for table in self.tables for row in table.rows for m in row.measurements]
