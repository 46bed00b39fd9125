"""The document that ``tune`` writes."""

from dataclasses import dataclass, field
from typing import Literal

from tilepass.checks.verification import Verification
from tilepass.model.findings import Finding
from tilepass.planning.integers.outcome import IntegerOutcome
from tilepass.support.documents import Document
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results

Precision = Literal["fp16", "int16"]


@dataclass(frozen=True)
class ClassOutcome:
    """``trials`` are the slice's estimates, the cheapest first, each named after its choice."""

    name: str
    regions: int
    choice: str
    trials: list[Measurement]


@dataclass(frozen=True, kw_only=True)
class Tuning(Document):
    """If nothing ``improved`` on the input, the input is written, with only its repairs.

    ``emulated_snr_db`` is the worst output's, or None if the result was not run in the emulator.
    ``precision`` is the result's; ``integers`` is there if they were tried, even if they lost.
    """

    FORMAT = "tilepass.tuning"

    model: str
    output: str | None = None
    plan: str | None = None
    improved: bool
    why: str
    seconds: float
    classes: list[ClassOutcome]
    inexact: list[str]
    verification: Verification | None
    estimates: Results
    profile: Results | None = None
    notes: list[str]
    repairs: list[Finding] = field(default_factory=list)
    emulated_snr_db: float | None = None
    precision: Precision = "fp16"
    integers: IntegerOutcome | None = None
    unfolded: list[Finding] = field(default_factory=list)
