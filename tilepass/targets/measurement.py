"""What every target reports."""

from dataclasses import dataclass, field
from statistics import fmean, median, quantiles
from typing import Literal

Source = Literal["device", "estimate", "cpu", "projection"]
Status = Literal["ok", "failed", "timeout"]
MIN_WARM_RUNS = 3
MAX_SPREAD = 0.25


@dataclass(frozen=True)
class Layer:
    """One layer of a device's profile."""

    name: str
    op: str
    unit: str
    ms: float | None = None
    region: str | None = None


@dataclass(frozen=True)
class Runs:
    """Measured times in ms. ``spread`` is the warm runs' interquartile range over their median."""

    cold: float
    warm: list[float]
    mean: float | None = None
    median: float | None = None
    minimum: float | None = None
    spread: float | None = None

    @classmethod
    def of(cls, times_ms: list[float]) -> "Runs":
        cold, *warm = times_ms
        if not warm:
            return cls(cold, warm)
        middle, spread = median(warm), None
        if len(warm) > 1 and middle > 0:
            lower, _, upper = quantiles(warm, method="inclusive")
            spread = (upper - lower) / middle
        return cls(cold, warm, fmean(warm), middle, min(warm), spread)

    @property
    def doubt(self) -> str | None:
        """Why these runs give no time, if they do not."""
        if len(self.warm) < MIN_WARM_RUNS:
            return f"too few warm runs ({len(self.warm)} of {MIN_WARM_RUNS})"
        if self.spread is None or self.spread > MAX_SPREAD:
            return f"runs too scattered (spread above {MAX_SPREAD:.0%})"
        return None

    @property
    def ms(self) -> float | None:
        return None if self.doubt else self.median


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One model on one target. None means not recorded, never zero."""

    name: str
    source: Source
    status: Status = "ok"
    reason: str | None = None
    ms: float | None = None
    tile: int | None = None
    context_bytes: int | None = None
    # From the simulator.
    low_ms: float | None = None
    high_ms: float | None = None
    unpriced_ops: int | None = None
    ddr_bytes: int | None = None
    spill_bytes: int | None = None
    fill_bytes: int | None = None
    compile_seconds: float | None = None
    # From real runs.
    runs: Runs | None = None
    peak_memory_bytes: int | None = None
    load_ms: float | None = None
    slowest_layers: list[Layer] = field(default_factory=list)
    off_npu_layers: list[Layer] = field(default_factory=list)
    snr_db: dict[str, float] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)
