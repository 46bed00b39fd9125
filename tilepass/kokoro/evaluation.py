"""The document that ``kokoro eval`` writes."""

from dataclasses import dataclass, field

from tilepass.kokoro.defaults import Target
from tilepass.speech.evaluation import Statistics as Statistics
from tilepass.support.documents import Document
from tilepass.targets.measurement import Source


@dataclass(frozen=True)
class Timing:
    """One generator on one phrase. None means not recorded, and ``reason`` says why."""

    ms: float | None = None
    spread: float | None = None
    rtf: float | None = None
    end_to_end_rtf: float | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class PhraseResult:
    """A phrase that had to be split has several ``buckets``.

    ``host_ms`` has the front, source and tail, always measured on the CPU. ``bit_exact`` compares
    the rewritten bucket with the untiled one; ``snr_db`` its waveform with the unpadded stock
    model's; ``target_snr_db`` the emulator's or device's waveform with that one too.
    ``wav`` lies beside the document, or in its ``folder``.
    """

    text: str
    phonemes: str
    frames: int
    buckets: list[int]
    padding_waste: float
    audio_seconds: float
    host_ms: dict[str, float | None]
    untiled: Timing
    rewritten: Timing
    bit_exact: bool
    snr_db: float
    target_snr_db: float | None = None
    wav: str | None = None


@dataclass(frozen=True, kw_only=True)
class Evaluation(Document):
    """``source`` is that of the generator's times; the emulator gives none.

    An end-to-end RTF that adds host times to another source's is a projection. ``statistics`` is
    keyed by "untiled" and "rewritten", then by "rtf" and "end_to_end_rtf". ``inexact`` names the
    rewrites that change bits by design: with any, a phrase need not be bit-exact to pass.
    """

    FORMAT = "tilepass.evaluation"

    on: Target
    source: Source | None
    end_to_end_source: Source | None
    variant: str
    inexact: list[str]
    voice: str
    speed: float
    folder: str
    phrases: list[PhraseResult]
    statistics: dict[str, dict[str, Statistics]]
    failures: list[str]
    notes: list[str] = field(default_factory=list)
    setup: dict[str, str] = field(default_factory=dict)
