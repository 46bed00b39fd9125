"""Arithmetic on measured figures: what a speed-up of the tileable share would give."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite

from tilepass.kokoro.audio import MS_PER_FRAME
from tilepass.kokoro.defaults import (
    PUBLISHED_MEAN_RTF,
    PUBLISHED_MS_PER_FRAME,
    PUBLISHED_SPEED_UP,
    PUBLISHER,
)
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput
from tilepass.targets.measurement import Source


@dataclass(frozen=True)
class Projected:
    name: str
    rtf: float
    projected_rtf: float
    ms_per_frame: float | None = None
    projected_ms_per_frame: float | None = None


@dataclass(frozen=True)
class Projection(Document):
    """``origin`` says whose figures went in. What comes out is always a projection."""

    FORMAT = "tilepass.projection"

    origin: str
    speed_up: float
    share: float
    rows: list[Projected]
    source: Source = "projection"


def remaining_time(speed_up: float, share: float) -> float:
    """Amdahl's law: the part of the time that is left."""
    if not (isfinite(speed_up) and speed_up > 0 and 0 <= share <= 1):
        raise BadInput("--speed-up must be above 0, and --share from 0 to 1 (0.7 for 70%).")
    return 1 - share + share / speed_up


def project(
    ms_per_frame: Mapping[str, float] | None = None,
    mean_rtf: float | None = None,
    speed_up: float = PUBLISHED_SPEED_UP,
    share: float = 1.0,
) -> Projection:
    """Project the given figures, or the published ones if none is given."""
    left, origin = remaining_time(speed_up, share), "the figures given"
    if not ms_per_frame and mean_rtf is None:
        ms_per_frame = {f"c{size}": ms for size, ms in PUBLISHED_MS_PER_FRAME.items()}
        mean_rtf, origin = PUBLISHED_MEAN_RTF, f"device figures from {PUBLISHER}"
    rows = [
        Projected(name, ms / MS_PER_FRAME, ms * left / MS_PER_FRAME, ms, ms * left)
        for name, ms in (ms_per_frame or {}).items()
    ]
    if mean_rtf is not None:
        rows.append(Projected("corpus mean", mean_rtf, mean_rtf * left))
    if not all(isfinite(row.rtf) and row.rtf > 0 for row in rows):
        raise BadInput("--ms-per-frame and --mean-rtf must be above 0.")
    return Projection(origin, speed_up, share, rows)
