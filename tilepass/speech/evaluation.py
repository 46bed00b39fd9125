"""The document that ``tilepass eval`` writes."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Self

import numpy as np

from tilepass.speech.defaults import Target
from tilepass.support.documents import Document
from tilepass.targets.measurement import Source


@dataclass(frozen=True)
class Statistics:
    """Over the ``count`` phrases that have a figure."""

    count: int
    mean: float
    median: float
    p95: float

    @classmethod
    def of(cls, figures: list[float]) -> Self:
        median, p95 = np.percentile(figures, [50, 95]).tolist()
        return cls(len(figures), fmean(figures), median, p95)


@dataclass(frozen=True, kw_only=True)
class PhraseScore:
    """None means not recorded, and ``reason`` says why. ``wav`` lies beside the document.

    ``host_ms`` runs from the text to the samples, less the NPU's graphs. ``sizes`` are those of
    the graphs that ran, and ``snr_db`` is against the stock model in fp32.
    """

    text: str
    phonemes: str
    audio_seconds: float
    sizes: list[int]
    snr_db: float
    host_ms: float | None
    host_spread: float | None
    npu_ms: float | None
    first_audio_ms: float | None
    host_rtf: float | None
    npu_rtf: float | None
    rtf: float | None
    reason: str | None
    wav: str | None = None


@dataclass(frozen=True, kw_only=True)
class PackageEvaluation(Document):
    """``source`` is that of ``rtf`` and ``first_audio_ms``, which add the host and the NPU.

    ``statistics`` is keyed by the phrases' fields. ``heard_on`` is where the audio was made.
    """

    FORMAT = "tilepass.package-evaluation"

    package: str
    recipe: str
    on: Target
    heard_on: str
    host_source: Source = "cpu"
    npu_source: Source
    source: Source
    voice: str
    speed: float
    folder: str
    min_snr_db: float
    phrases: list[PhraseScore]
    statistics: dict[str, Statistics]
    failures: list[str]
    notes: list[str] = field(default_factory=list)
    setup: dict[str, str] = field(default_factory=dict)
