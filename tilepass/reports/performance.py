"""Graded tables: on each workload, how do we compare with the fastest alternative?"""

from collections import defaultdict
from collections.abc import Iterator

from tilepass.reports.blocks import (
    NOT_RECORDED,
    NOTHING_RAN,
    Block,
    Chart,
    Graded,
    Grid,
    Heading,
    Text,
)
from tilepass.reports.details import detail_blocks
from tilepass.reports.figures import SOURCE_NOTES, TIME_HEADINGS, counted, number, percent, ratio
from tilepass.targets.grading import fastest_first, grade
from tilepass.targets.measurement import Measurement, Source
from tilepass.targets.results import Results, Row

_SIGNS = {"slower": "▼", "level": "=", "faster": "▲", "no evidence": "?", "reference only": "◇"}

Series = dict[str, list[tuple[float, float]]]


def results_blocks(results: Results) -> Iterator[Block]:
    for table in results.tables:
        for source in dict.fromkeys(row.ours.source for row in table.rows):
            rows = [row for row in table.rows if row.ours.source == source]
            yield Heading(f"{table.title}: {counted(len(rows), 'workload')}, {_outcome(rows)}")
            yield _graded(rows, source)
            yield Text(SOURCE_NOTES[source])
            yield from _doubts(rows)
            yield from _trend_charts(rows)
            yield from detail_blocks(rows)
        yield from map(Text, table.notes)
    if results.setup:
        yield setup_text(results.setup)


def setup_text(setup: dict[str, str]) -> Text:
    return Text(" ".join(f"{key[:1].upper()}{key[1:]}: {value}." for key, value in setup.items()))


def _outcome(rows: list[Row]) -> str:
    checks = {row.check for row in rows} - {None}
    if "failed" in checks:
        return "❌ check failed"
    if "passed" in checks:
        return "✅ check passed"
    return "⏭️ all checks skipped" if checks else f"{NOT_RECORDED} no check ran"


def _doubts(rows: list[Row]) -> Iterator[Text]:
    for row in rows:
        if doubt := grade(row).doubt:
            name = f"{row.ours.name} at {row.workload}" if len(rows) > 1 else row.ours.name
            yield Text(f"The lower time of {name} is no evidence of a gain: {doubt}.", warning=True)


def _graded(rows: list[Row], source: Source) -> Grid:
    cells = [
        [
            row.workload,
            _ratio(row),
            _time(row.ours),
            [_named(one, source) for one in _ordered(row, source)] or NOTHING_RAN,
            number(
                row.flops / row.ours.ms / 1e9 if row.flops and row.ours.ms else None, " TFLOP/s"
            ),
        ]
        for row in rows
    ]
    return Grid(["Workload", "Ratio", TIME_HEADINGS[source], "Alternatives", "Throughput"], cells)


def _ordered(row: Row, source: Source) -> list[Measurement]:
    return sorted(fastest_first(row.alternatives), key=lambda one: one.source != source)


def _ratio(row: Row) -> Graded:
    verdict, gain, _ = grade(row)
    if gain is None:
        return Graded(NOTHING_RAN if verdict == "no alternative" else NOT_RECORDED, verdict)
    return Graded(f"{_SIGNS[verdict]} {ratio(gain)} {verdict}", verdict)


def _named(one: Measurement, source: Source) -> str:
    foreign = "" if one.source == source else f" ({one.source}; not compared)"
    return f"{one.name}: {_time(one)}{foreign}"


def _time(one: Measurement) -> str:
    if one.status != "ok":
        return "timed out" if one.status == "timeout" else "failed"
    if one.ms is None:
        return f"{NOT_RECORDED} {one.reason or ''}".strip()
    remarks = [
        f"spread {percent(one.runs.spread)}" if one.runs else "",
        counted(one.unpriced_ops, "unpriced op") if one.unpriced_ops else "",
        "⚠ left the NPU" if one.off_npu_layers else "",
    ]
    return number(one.ms, " ms") + (
        f" ({', '.join(filter(None, remarks))})" if any(remarks) else ""
    )


# The charts that a table's rows allow: time against tile width, and against bucket.


def _trend_charts(rows: list[Row]) -> Iterator[Chart]:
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
