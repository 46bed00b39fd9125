"""The document that ``tilepass eval`` writes."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Self

import numpy as np

from tilepass.runner.package import PointFigure
from tilepass.speech.defaults import EvalPlace
from tilepass.speech.projection import Projection
from tilepass.support.documents import Document
from tilepass.targets.measurement import Source

_FIGURES = (
    "rtf",
    "host_rtf",
    "npu_rtf",
    "first_audio_ms",
    "snr_db",
    "mel_db",
    "stock_rtf",
    "host_share",
    "untiled_npu_rtf",
    "untiled_rtf",
)


@dataclass(frozen=True)
class Statistics:
    """A summary of one figure, over the ``count`` phrases that have it."""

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
    """One phrase's figures. None means not recorded, and ``reason`` says why.

    ``host_ms`` runs from the text to the samples, less the NPU's graphs. ``sizes`` are those of
    the graphs that ran, and ``snr_db`` is against the stock model in fp32. ``bit_exact`` has a
    verdict for each step that was only tiled. ``host_share`` is ``host_ms`` over ``stock_ms``, the
    stock model's time for the same job. ``wav`` lies beside the document. The ``untiled`` RTFs
    have the simulator's times for the same graphs without their tiles. ``mel_db`` is the log-mel
    distance, and ``step_snr_db`` what each NPU step keeps given the stock model's values.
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
    float_windows: int = 0
    stock_ms: float | None = None
    stock_rtf: float | None = None
    host_share: float | None = None
    bit_exact: dict[str, bool] = field(default_factory=dict)
    untiled_npu_rtf: float | None = None
    untiled_rtf: float | None = None
    mel_db: float | None = None
    step_snr_db: dict[str, float] = field(default_factory=dict)


def statistics_of(scores: list[PhraseScore]) -> dict[str, Statistics]:
    figures = {name: [getattr(one, name) for one in scores] for name in _FIGURES}
    recorded = {name: [x for x in values if x is not None] for name, values in figures.items()}
    return {name: Statistics.of(values) for name, values in recorded.items() if values}


@dataclass(frozen=True, kw_only=True)
class PackageEvaluation(Document):
    """A corpus through a package. ``heard_on`` is where the audio was made.

    ``source`` is that of ``rtf`` and ``first_audio_ms``, which add the host and the NPU.
    ``statistics`` is keyed by the phrases' fields. ``stages`` compare the durations and the pitch
    over the whole corpus; each phrase's SNR is given the stock model's. ``files`` has the checksum
    of each WAV that this run or an earlier one left in the folder. With ``most_mel_db``, each
    phrase was judged by its spectrum, and its steps by ``min_snr_db``.
    """

    FORMAT = "tilepass.package-evaluation"

    package: str
    recipe: str
    on: EvalPlace
    heard_on: str
    host_source: Source = "cpu"
    npu_source: Source
    source: Source
    voice: str
    speed: float
    folder: str
    min_snr_db: float
    most_mel_db: float | None = None
    phrases: list[PhraseScore]
    statistics: dict[str, Statistics]
    failures: list[str]
    notes: list[str] = field(default_factory=list)
    setup: dict[str, str] = field(default_factory=dict)
    stages: list[PointFigure] = field(default_factory=list)
    projection: Projection | None = None
    files: dict[str, str] = field(default_factory=dict)
