"""The document that ``build`` prints, and that report.html shows."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from tilepass.build.verdict import Verdict
from tilepass.runner.package import Check, Overlap
from tilepass.support.documents import Document
from tilepass.targets.results import Results


@dataclass(frozen=True)
class GraphOutcome:
    """One size of an NPU step. ``out_of_time`` is true if the budget cut its search short."""

    size: int
    precision: Literal["fp32", "fp16", "int16"]
    why: str
    out_of_time: bool = False


@dataclass(frozen=True, kw_only=True)
class StepOutcome:
    """One step of a package. ``why`` gives the reasons for its place, borders and sizes.

    ``work_share`` is its part of the whole model's arithmetic. In a drop-in, it takes up to
    ``longest`` frames.
    """

    name: str
    on_npu: bool
    nodes: int
    why: list[str]
    work_share: float | None = None
    overlap: Overlap | None = None
    graphs: list[GraphOutcome] = field(default_factory=list)
    longest: int | None = None


@dataclass(frozen=True, kw_only=True)
class Build(Document):
    """The account of a build. ``bytes`` is by folder; ``notes`` say what was tried and given up.

    ``example`` is a file of inputs to try the package on. The first release took no ``verdict``.
    Only a drop-in has ``drop_in_options``, which are those of the provider that loads it.
    """

    FORMAT = "tilepass.build"

    model: str
    output: str
    chips: list[str]
    seconds: float
    steps: list[StepOutcome]
    streams: bool
    estimates: Results
    min_snr_db: float
    checks: list[Check]
    not_checked: list[str]
    bytes: dict[str, int]
    versions: dict[str, str]
    notes: list[str]
    verdict: Verdict | None = None
    speaks: bool = False
    example: str | None = None
    drop_in_options: dict[str, str] | None = None

    def portable(self) -> Self:
        """For the page that travels with the package: it names no folder of this computer."""
        example = self.example and Path(self.example).name
        return replace(self, output=Path(self.output).resolve().name, example=example)
