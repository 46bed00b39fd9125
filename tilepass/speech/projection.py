"""Device times that others have published, and what a speed-up would make of them."""

from dataclasses import dataclass
from math import isfinite

from tilepass.support.documents import Document
from tilepass.support.errors import BadInput
from tilepass.targets.measurement import Source


@dataclass(frozen=True, kw_only=True)
class PublishedTimes:
    """A device's times for one NPU step, by size. ``frame_ms`` is the length of a frame's audio.

    ``warning`` goes with a projection from them, and ``comparison`` with a device's own times.
    """

    step: str
    ms_per_frame: dict[int, float]
    frame_ms: float
    mean_rtf: float
    publisher: str
    warning: str
    comparison: str


@dataclass(frozen=True)
class ProjectedRow:
    """One published figure, and its projection."""

    name: str
    rtf: float
    projected_rtf: float
    ms_per_frame: float | None = None
    projected_ms_per_frame: float | None = None


@dataclass(frozen=True)
class Projection(Document):
    """Measured figures, scaled by a speed-up on a share of the time. ``origin`` says whose."""

    FORMAT = "tilepass.projection"

    origin: str
    speed_up: float
    share: float
    rows: list[ProjectedRow]
    source: Source = "projection"


def remaining_time(speed_up: float, share: float) -> float:
    """Amdahl's law: the part of the time that is left."""
    if not (isfinite(speed_up) and speed_up > 0 and 0 <= share <= 1):
        raise BadInput("--speed-up must be above 0, and --share from 0 to 1 (0.7 for 70%).")
    return 1 - share + share / speed_up


def project(times: PublishedTimes, speed_up: float, share: float) -> Projection:
    left = remaining_time(speed_up, share)
    rows = [
        ProjectedRow(f"c{size}", ms / times.frame_ms, ms * left / times.frame_ms, ms, ms * left)
        for size, ms in times.ms_per_frame.items()
    ]
    rows.append(ProjectedRow("corpus mean", times.mean_rtf, times.mean_rtf * left))
    return Projection(f"device figures from {times.publisher}", speed_up, share, rows)
