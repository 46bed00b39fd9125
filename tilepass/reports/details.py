"""Every figure behind a graded table, a row for each model."""

from collections.abc import Callable, Iterator

from tilepass.reports.blocks import NOT_RECORDED, Block, Grid, Text
from tilepass.reports.figures import TIME_HEADINGS, counted, decibels, number, size
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Row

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
    def time(one: Measurement) -> str:
        return {"timeout": "timed out", "failed": "failed"}.get(one.status) or number(one.ms, " ms")

    columns = {
        TIME_HEADINGS[entries[0][1].source]: [time(one) for _, one in entries],
        "ms per frame": [
            number(m.ms / r.frames if m.ms and r.frames else None) for r, m in entries
        ],
        **{name: [cell(one) for _, one in entries] for name, cell in _COLUMNS.items()},
    }
    shown = {"Workload": [_short(row) for row, _ in entries]} if several else {}
    shown["Model"] = [one.name for _, one in entries]
    labels = len(shown)
    shown |= {name: cells for name, cells in columns.items() if set(cells) != {NOT_RECORDED}}
    cells = [list(row) for row in zip(*shown.values(), strict=True)]
    return Grid(list(shown), cells, range(labels, len(shown)))


def _layer_blocks(one: Measurement) -> Iterator[Block]:
    if off := one.off_npu_layers:
        names = ", ".join(f"{layer.name} ({layer.unit})" for layer in off[:_LAYERS_SHOWN])
        yield Text(f"{one.name}: {counted(len(off), 'layer')} LEFT THE NPU: {names}.", warning=True)
    if one.slowest_layers:
        yield Grid(
            [f"Slowest layers of {one.name}", "Op", "Region", "Device time"],
            [
                [layer.name, layer.op, layer.region or "none", number(layer.ms, " ms")]
                for layer in one.slowest_layers[:_LAYERS_SHOWN]
            ],
            range(3, 4),
        )
