"""How one workload's result compares with the fastest alternative."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Row

Rating = Literal[
    "slower", "level", "faster", "no evidence", "reference only", "no alternative", "not recorded"
]


class Grade(NamedTuple):
    """Where a result stands, and the fastest alternative's time over its own."""

    rating: Rating
    ratio: float | None = None
    doubt: str | None = None  # Why a lower time is no evidence.


def fastest_first(measurements: list[Measurement]) -> list[Measurement]:
    return sorted(measurements, key=lambda one: (one.ms is None, one.ms))


def grade(row: Row) -> Grade:
    """Only times from the same source are compared."""
    rivals = [one for one in row.alternatives if one.ms and one.source == row.ours.source]
    if not rivals:
        doubted = any(
            one.status == "ok" and one.source == row.ours.source for one in row.alternatives
        )
        return Grade("not recorded" if doubted else "no alternative")
    if not row.ours.ms:
        return Grade("not recorded")
    rival = fastest_first(rivals)[0]
    ratio = round((rival.ms or 0) / row.ours.ms, 9)  # So that 1.9 / 2.0 is 0.95.
    if all(one.name.removesuffix(".onnx").endswith("-ref") for one in rivals):
        return Grade("reference only", ratio)
    if ratio < 1.05:
        return Grade("slower" if ratio < 0.95 else "level", ratio)
    doubt = ", and ".join(_doubts(row.ours, rival))
    return Grade("no evidence", ratio, doubt) if doubt else Grade("faster", ratio)


def _doubts(ours: Measurement, rival: Measurement) -> Iterator[str]:
    if ours.high_ms is not None and rival.low_ms is not None and ours.high_ms >= rival.low_ms:
        yield "the simulator's bounds overlap"
    if rival.unpriced_ops is not None and (ours.unpriced_ops or 0) > rival.unpriced_ops:
        yield f"the unpriced ops have grown from {rival.unpriced_ops} to {ours.unpriced_ops}"
