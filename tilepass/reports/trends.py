"""The charts that a table's rows allow: time against tile width, and against bucket."""

from collections import defaultdict
from collections.abc import Iterator

from tilepass.reports.blocks import Chart
from tilepass.reports.figures import TIME_HEADINGS
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Row

Series = dict[str, list[tuple[float, float]]]


def trend_charts(rows: list[Row]) -> Iterator[Chart]:
    heading = TIME_HEADINGS[rows[0].ours.source]
    by_bucket: Series = defaultdict(list)
    for row in rows:
        for one in _timed(row):
            if row.frames and one.ms:
                by_bucket[one.name].append((row.frames, one.ms / row.frames))
    if len(buckets := {x for points in by_bucket.values() for x, _ in points}) > 1:
        ticks = {x: str(x) for x in buckets}
        yield Chart(
            f"{heading} per frame", "Bucket, frames", "ms per frame", by_bucket, ticks=ticks
        )
        return
    for row in rows:
        tiled = [(one.tile, one.ms) for one in _timed(row) if one.tile and one.ms]
        whole = [one for one in _timed(row) if not one.tile]
        widths = sorted({tile for tile, _ in tiled})
        if len(widths) > 1 or (widths and whole):
            yield Chart(
                f"{heading} against tile width: {row.workload}",
                "Tile width, channels",
                "ms",
                {"tiled": [(widths.index(tile), ms) for tile, ms in tiled]},
                ticks={index: str(tile) for index, tile in enumerate(widths)},
                limit=next(((one.name, one.ms) for one in whole if one.ms), None),
            )


def _timed(row: Row) -> list[Measurement]:
    ours_first = (row.ours, *row.alternatives, *row.beside)
    return [one for one in ours_first if one.ms and one.source == row.ours.source]
