"""The document that ``build`` prints, and that report.html shows."""

from dataclasses import dataclass, field
from typing import Literal

from tilepass.runner.package import Check, Overlap
from tilepass.support.documents import Document
from tilepass.targets.results import Results


@dataclass(frozen=True)
class GraphOutcome:
    size: int
    precision: Literal["fp16", "int16"]
    why: str


@dataclass(frozen=True, kw_only=True)
class StepOutcome:
    """``why`` gives the reasons for the step's borders and sizes."""

    name: str
    on_npu: bool
    nodes: int
    why: list[str]
    overlap: Overlap | None = None
    graphs: list[GraphOutcome] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Build(Document):
    """``bytes`` is by folder. ``notes`` say what was tried and given up."""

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
