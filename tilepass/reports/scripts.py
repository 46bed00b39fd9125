"""The report on a script's models: one verdict, and then each drop-in's own."""

from collections.abc import Iterator
from pathlib import Path

from tilepass.build.destination import REPORT
from tilepass.build.reporting.verdict import LEAST_GAIN
from tilepass.build.script.outcome import ModelOutcome, ScriptBuild
from tilepass.reports.blocks import Block, Cell, Facts, Figure, Fold, Grid, Heading, Text
from tilepass.reports.figures import counted, decibels, number, percent, ratio
from tilepass.reports.loading import loading_blocks
from tilepass.reports.packages import build_blocks

_COLUMNS = ["Model", "Calls", "Stock, ms", "Now, ms", "On the NPU", "Keeps", "Needs"]


def summary_blocks(script: ScriptBuild) -> Iterator[Block]:
    gain, built = script.stock_ms / script.ms, [one for one in script.models if one.build]
    count = f"{len(built)} of {counted(len(script.models), 'model')} on the NPU"
    if gain >= LEAST_GAIN:
        yield Heading(f"▲ {ratio(gain)} faster, with {count} (projection)", "faster")
    elif gain < 1:
        yield Heading(f"▼ {ratio(1 / gain)} slower than on this CPU, with {count}", "slower")
    else:
        yield Heading(f"It gains little: {percent(1 / gain)} of the time, with {count}", "level")
    yield Grid(_COLUMNS, list(map(_row, script.models)))
    parts = "this CPU's part, the simulator's estimate and the transfers that tilepass assumes"
    yield Facts(
        {
            "Stock": Figure(number(script.stock_ms, " ms"), " for all calls, on one CPU thread"),
            "Now": Figure(number(script.ms, " ms"), f", a projection: {parts}"),
            "Not checked": ["Any run on a device.", *script.not_checked],
            "Wrote": f"{script.output}, with the details in {Path(script.output, REPORT)}",
        }
    )
    for one in script.models:
        if one.why:
            yield Text(f"{one.name} stays as it is. {one.why}")
        elif (one.ms or 0) > (one.stock_ms or 0):
            yield Text(_why_kept(one), warning=True)
        if one.choices:
            same = f"{one.choices - one.ties_turned:,} of {counted(one.choices, 'choice')}"
            ties = " The others were near ties." if one.ties_turned else ""
            yield Text(f"{one.name} makes {same} as the original does.{ties}")
        if one.calls_on_cpu:
            calls = counted(one.calls_on_cpu, "call")
            yield Text(f"In {calls} of {one.name}, a step ran again on the CPU.", warning=True)
    if (first := built[0].build) and first.drop_in_options:
        yield from loading_blocks(str(Path(script.output, built[0].name)), first.drop_in_options)


def script_blocks(script: ScriptBuild) -> Iterator[Block]:
    yield from summary_blocks(script)
    for one in script.models:
        if one.build:
            yield Fold(f"{one.name}, by itself", list(build_blocks(one.build)))


def _why_kept(model: ModelOutcome) -> str:
    ours, stock, reading = (
        number(ms, " ms") for ms in (model.ms, model.stock_ms, model.reading_ms)
    )
    return (
        f"A call of {model.name} is slower than on this CPU: {ours} (projection), against {stock}. "
        f"A phone is assumed to need {reading} only to read its weights, so time both there."
    )


def _row(model: ModelOutcome) -> list[Cell]:
    times = (number(ms and model.calls * ms) for ms in (model.stock_ms, model.ms))
    kept = map(decibels, (model.snr_db, model.needed_db))
    return [model.name, number(model.calls), *times, percent(model.npu_share), *kept]
