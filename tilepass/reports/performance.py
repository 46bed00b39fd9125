"""Graded tables: on each workload, how do we compare with the fastest alternative?"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from tilepass.reports.blocks import Block, Cell, Chart, Graded, Grid, Heading, Series, Text
from tilepass.reports.fields import table
from tilepass.reports.figures import (
    NOT_RECORDED,
    NOTHING_RAN,
    SOURCE_NOTES,
    TIME_HEADINGS,
    counted,
    decibels,
    number,
    percent,
    ratio,
    size,
)
from tilepass.targets.grading import fastest_first, grade
from tilepass.targets.measurement import Measurement, Source
from tilepass.targets.results import Results, Row

_SIGNS = {"slower": "▼", "level": "=", "faster": "▲", "no evidence": "?", "reference only": "◇"}


def results_blocks(results: Results) -> Iterator[Block]:
    for part in results.tables:
        for source in dict.fromkeys(row.ours.source for row in part.rows):
            rows = [row for row in part.rows if row.ours.source == source]
            yield Heading(f"{part.title}: {counted(len(rows), 'workload')}, {_outcome(rows)}")
            yield _graded(rows, source)
            yield Text(SOURCE_NOTES[source])
            yield from _doubts(rows)
            yield from _trend_charts(rows)
            yield from detail_blocks(rows)
        yield from map(Text, part.notes)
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
    def cells(row: Row) -> list[Cell]:
        others = sorted(fastest_first(row.alternatives), key=lambda one: one.source != source)
        named = [_named(one, source) for one in others] or NOTHING_RAN
        rate = row.flops / row.ours.ms / 1e9 if row.flops and row.ours.ms else None
        return [row.workload, _ratio(row), _remarked(row.ours), named, number(rate, " TFLOP/s")]

    columns = ["Workload", "Ratio", TIME_HEADINGS[source], "Alternatives", "Throughput"]
    return Grid(columns, list(map(cells, rows)))


def _ratio(row: Row) -> Graded:
    rating, gain, _ = grade(row)
    if gain is None:
        return Graded(NOTHING_RAN if rating == "no alternative" else NOT_RECORDED, rating)
    return Graded(f"{_SIGNS[rating]} {ratio(gain)} {rating}", rating)


def _named(one: Measurement, source: Source) -> str:
    foreign = "" if one.source == source else f" ({one.source}; not compared)"
    return f"{one.name}: {_remarked(one)}{foreign}"


def time_of(one: Measurement) -> str:
    return {"timeout": "timed out", "failed": "failed"}.get(one.status) or number(one.ms, " ms")


def _remarked(one: Measurement) -> str:
    if one.ms is None:
        return f"{time_of(one)} {one.reason}" if one.status == "ok" and one.reason else time_of(one)
    remarks = [
        f"spread {percent(one.runs.spread)}" if one.runs else "",
        counted(one.unpriced_ops, "unpriced op") if one.unpriced_ops else "",
        "⚠ left the NPU" if one.off_npu_layers else "",
    ]
    return time_of(one) + f" ({', '.join(filter(None, remarks))})" * any(remarks)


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


# Every figure behind a graded table, a row for each model.

_COLUMNS: dict[str, Callable[[Measurement], str]] = {
    "Bounds, ms": lambda m: (
        NOT_RECORDED if m.low_ms is None else f"{number(m.low_ms)}–{number(m.high_ms)}"
    ),
    "Unpriced ops": lambda m: number(m.unpriced_ops),
    "DDR traffic": lambda m: size(m.ddr_bytes),
    "Spill": lambda m: size(m.spill_bytes),
    "Fill": lambda m: size(m.fill_bytes),
    "Mean": lambda m: number(m.runs.mean if m.runs else None, " ms"),
    "Minimum": lambda m: number(m.runs.minimum if m.runs else None, " ms"),
    "Warm runs": lambda m: number(len(m.runs.warm) if m.runs else None),
    "Context": lambda m: size(m.context_bytes),
    "Peak memory": lambda m: size(m.peak_memory_bytes),
    "Load": lambda m: number(m.load_ms, " ms"),
    "Compile": lambda m: number(m.compile_seconds, " s"),
    "Lowest SNR": lambda m: decibels(min(m.snr_db.values(), default=None)),
}
_LAYERS_SHOWN = 5


def detail_blocks(rows: list[Row]) -> Iterator[Block]:
    entries = [(row, one) for row in rows for one in row.measurements]
    for source in dict.fromkeys(one.source for _, one in entries):
        yield _grid([(row, one) for row, one in entries if one.source == source], len(rows) > 1)
    if any(one.unpriced_ops for _, one in entries):
        yield Text(
            "The simulator has no cost for an unpriced op. With many, a time is a lower bound."
        )
    reasons: dict[str, list[str]] = {}
    for row, one in entries:
        if one.reason:
            reasons.setdefault(one.reason, []).append(
                f"{one.name} at {_short(row)}" if len(rows) > 1 else one.name
            )
        yield from _layer_blocks(one)
    yield from (Text(f"{', '.join(names)}: {reason}.") for reason, names in reasons.items())


def _short(row: Row) -> str:
    return f"{row.frames} frames" if row.frames else row.workload


def _grid(entries: list[tuple[Row, Measurement]], several: bool) -> Grid:
    columns = {
        TIME_HEADINGS[entries[0][1].source]: [time_of(one) for _, one in entries],
        "ms per frame": [
            number(m.ms / r.frames if m.ms and r.frames else None) for r, m in entries
        ],
        **{name: [cell(one) for _, one in entries] for name, cell in _COLUMNS.items()},
    }
    shown = {"Workload": [_short(row) for row, _ in entries]} if several else {}
    shown["Model"] = [one.name for _, one in entries]
    shown |= {name: cells for name, cells in columns.items() if set(cells) != {NOT_RECORDED}}
    cells = [list(row) for row in zip(*shown.values(), strict=True)]
    return Grid(list(shown), cells)


def _layer_blocks(one: Measurement) -> Iterator[Block]:
    if off := one.off_npu_layers:
        names = ", ".join(f"{layer.name} ({layer.unit})" for layer in off[:_LAYERS_SHOWN])
        yield Text(f"{one.name}: {counted(len(off), 'layer')} LEFT THE NPU: {names}.", warning=True)
    if one.slowest_layers:
        slowest, title = one.slowest_layers[:_LAYERS_SHOWN], f"Slowest layers of {one.name}"
        yield table(slowest, name=title, op="Op", region="Region", ms="Device time")
