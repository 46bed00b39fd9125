"""The document that ``inspect`` writes."""

from dataclasses import dataclass, field
from typing import Literal

from tilepass.chips import DEFAULT_CHIP
from tilepass.model.findings import Finding
from tilepass.partition.work import Work
from tilepass.support.documents import Document

VTCM_BYTES = DEFAULT_CHIP.vtcm_bytes
Kind = Literal["AdaIN", "Snake", "other"]


@dataclass(frozen=True, kw_only=True)
class RegionReport:
    """One region, its working sets in fp16, and the ``reasons`` for what was not done to it."""

    name: str
    kind: Kind
    shape: str
    nodes: int
    adain_sites: int
    norms: int
    choice: str
    tiles: int
    folded: bool
    whole_bytes: int
    tile_bytes: int
    reasons: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class NextStep:
    command: str
    why: str


@dataclass(frozen=True, kw_only=True)
class Inspection(Document):
    """What ``inspect`` found. ``assumption`` gives the sizes taken for the open dimensions."""

    FORMAT = "tilepass.inspection"

    model: str
    choice: str
    vtcm_bytes: int = VTCM_BYTES
    assumption: str | None = None
    regions: list[RegionReport]
    refusals: list[Finding]
    hazards: list[Finding]
    lost_fusions: list[Finding]
    work: list[Work] = field(default_factory=list)
    next_steps: list[NextStep] = field(default_factory=list)
    brief: bool = False  # Whether it is shown on one screen. It holds everything either way.
