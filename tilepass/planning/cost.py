"""How candidates are ranked."""

from math import inf

from tilepass.targets.measurement import Measurement

# A device has shown gains that follow traffic where the simulator's time did not move.
_MS_PER_GB = 10.0
_DOUBT_PER_UNPRICED_OP = 0.01
TRUSTED_UNPRICED_OPS = 30
MIN_GAIN = 0.015


def cost(measurement: Measurement) -> float:
    """Simulated ms, plus a charge for traffic, raised by 1% for each op that has no price."""
    if measurement.ms is None:
        return inf
    traffic = (measurement.ddr_bytes or 0) / 1e9 * _MS_PER_GB
    return (measurement.ms + traffic) * (
        1 + _DOUBT_PER_UNPRICED_OP * (measurement.unpriced_ops or 0)
    )


def is_trusted(candidate: Measurement, original: Measurement) -> bool:
    """Whether its time is more than a lower bound, or at least no more so than the original's."""
    return (candidate.unpriced_ops or 0) <= max(TRUSTED_UNPRICED_OPS, original.unpriced_ops or 0)


def figures(measurement: Measurement) -> str:
    if measurement.ms is None:
        return measurement.reason or measurement.status
    traffic = "" if measurement.ddr_bytes is None else f", {measurement.ddr_bytes / 1e6:,.0f} MB"
    return f"{measurement.ms:,.2f} ms{traffic}, {measurement.unpriced_ops} unpriced ops"
