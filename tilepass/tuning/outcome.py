"""The document that ``tune`` writes."""

from dataclasses import dataclass

from tilepass.checks.verification import Verification
from tilepass.support.documents import Document
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results


@dataclass(frozen=True)
class ClassOutcome:
    """``trials`` are the slice's estimates, the cheapest first, each named after its choice."""

    name: str
    regions: int
    choice: str
    trials: list[Measurement]


@dataclass(frozen=True, kw_only=True)
class Tuning(Document):
    """If nothing ``improved`` on the input, the input is written, with an empty plan."""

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
