"""How one workload's result compares with the fastest alternative."""

from typing import Literal, NamedTuple

from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Row

Verdict = Literal["slower", "level", "faster", "reference only", "no alternative", "not recorded"]


class Grade(NamedTuple):
    """Where a result stands, and the fastest alternative's time over its own."""

    verdict: Verdict
    ratio: float | None = None


def fastest_first(measurements: list[Measurement]) -> list[Measurement]:
    return sorted(measurements, key=lambda one: (one.ms is None, one.ms))


def grade(row: Row) -> Grade:
    """Only times from the same source are compared."""
    times = {
        one.name: one.ms for one in row.alternatives if one.ms and one.source == row.ours.source
    }
    if not times:
        doubted = any(
            one.status == "ok" and one.source == row.ours.source for one in row.alternatives
        )
        return Grade("not recorded" if doubted else "no alternative")
    if not row.ours.ms:
        return Grade("not recorded")
    ratio = round(min(times.values()) / row.ours.ms, 9)  # So that 1.9 / 2.0 is 0.95.
    if all(name.removesuffix(".onnx").endswith("-ref") for name in times):
        return Grade("reference only", ratio)
    return Grade("slower" if ratio < 0.95 else "level" if ratio < 1.05 else "faster", ratio)
