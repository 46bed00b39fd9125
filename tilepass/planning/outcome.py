"""The document that ``tune`` writes."""

from dataclasses import dataclass, field
from typing import Literal

from tilepass.checks.verification import Verification
from tilepass.model.findings import Finding
from tilepass.passes.quantise.kernels import Weights
from tilepass.passes.quantise.parameters import Range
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


@dataclass(frozen=True)
class Clipped:
    """A value that held-out inputs took out of its range."""

    value: str
    range: Range
    seen: Range


@dataclass(frozen=True)
class LayerCost:
    """The output's SNR if nothing else were rounded, on the CPU. None means not measured.

    ``activations_db`` is for the values between the layers before and this one's result.
    ``saving_ms`` is what 8-bit weights save, estimated on the layer alone.
    """

    name: str
    weights: Weights
    one_plane_db: float | None
    activations_db: float | None
    saving_ms: float | None

    @property
    def worst_db(self) -> float:
        """Of the roundings that the plan has."""
        own = (self.activations_db, self.one_plane_db if self.weights == "8" else None)
        return min((db for db in own if db is not None), default=float("inf"))


@dataclass(frozen=True)
class Rung:
    """One plan of the trade between speed and accuracy. ``snr_db`` is the emulator's."""

    name: str
    ms: float | None
    unpriced_ops: int | None
    snr_db: float | None
    chosen: bool = False


@dataclass(frozen=True, kw_only=True)
class IntegerOutcome:
    """``layers`` has the costliest first. SNRs are the worst over the held-out samples."""

    min_snr_db: float
    calibrated_on: int
    held_out: int
    rows: int
    rungs: list[Rung]
    layers: list[LayerCost]
    clipped: list[Clipped]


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
