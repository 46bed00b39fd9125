"""The document that ``build`` prints, and that report.html shows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from onnx import ModelProto

from tilepass.build.reporting.titles import titles
from tilepass.build.reporting.verdict import Verdict
from tilepass.runner.package import Check, Overlap
from tilepass.support.documents import Document
from tilepass.targets.results import Results

_AUTOMATIC = re.compile(r"(before|after|npu|host).*|.+_\d+")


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
    ``longest`` frames. ``name`` is that of its files, and ``title`` says what it is.
    """

    name: str
    on_npu: bool
    nodes: int
    why: list[str]
    work_share: float | None = None
    overlap: Overlap | None = None
    graphs: list[GraphOutcome] = field(default_factory=list)
    longest: int | None = None
    title: str | None = None


def titled(steps: Sequence[StepOutcome], models: Sequence[ModelProto]) -> list[StepOutcome]:
    """``models`` hold each step's own nodes. A step that a recipe named keeps that name."""
    return [
        replace(step, title=title) if _AUTOMATIC.fullmatch(step.name) else step
        for step, title in zip(steps, titles(models), strict=True)
    ]


@dataclass(frozen=True, kw_only=True)
class Build(Document):
    """The account of a build. ``bytes`` is by folder; ``notes`` say what was tried and given up.

    ``example`` is a file of inputs to try the package on. The first release took no ``verdict``.
    Only a drop-in has ``drop_in_options``, which are those of the provider that loads it.
    With ``most_mel_db``, the whole was judged by its spectrum, and its steps by ``min_snr_db``.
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
    most_mel_db: float | None = None
    checks: list[Check]
    not_checked: list[str]
    bytes: dict[str, int]
    versions: dict[str, str]
    notes: list[str]
    verdict: Verdict | None = None
    speaks: bool = False
    example: str | None = None
    drop_in_options: dict[str, str] | None = None

    @property
    def kind(self) -> str:
        return "drop-in" if self.drop_in_options else "package"

    @property
    def graphs(self) -> list[GraphOutcome]:
        return [graph for step in self.steps for graph in step.graphs]

    def title(self, step: str) -> str:
        return next((one.title for one in self.steps if one.name == step and one.title), step)

    def to_fields(self) -> dict[str, Any]:
        """Without the recordings, which are for the package's own page."""
        fields = super().to_fields()
        if self.verdict:
            del fields["verdict"]["recordings"]
        return fields

    def portable(self) -> Self:
        """For the page that travels with the package: it names no folder of this computer."""
        example = self.example and Path(self.example).name
        return replace(self, output=Path(self.output).resolve().name, example=example)
