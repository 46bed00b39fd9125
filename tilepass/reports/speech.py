"""What the Kokoro verbs report. A corpus has a row for each phrase, and its statistics below."""

from collections.abc import Iterator
from pathlib import Path

from tilepass.kokoro.evaluation import Evaluation, PhraseResult, Timing
from tilepass.kokoro.export import Export
from tilepass.kokoro.projection import Projection
from tilepass.kokoro.speak import Speech
from tilepass.reports.blocks import NOT_RECORDED, Audio, Block, Cell, Facts, Grid, Heading, Text
from tilepass.reports.figures import SOURCE_NOTES, TIME_HEADINGS, counted, decibels, number, percent
from tilepass.reports.performance import setup_text


def evaluation_blocks(result: Evaluation, folder: Path) -> Iterator[Block]:
    outcome = "❌ check failed" if result.failures else "✅ check passed"
    yield Heading(
        f"Kokoro, {result.variant}, on {result.on}: "
        f"{counted(len(result.phrases), 'phrase')}, {outcome}"
    )
    yield _verdicts(result, folder)
    yield from (Text(failure, warning=True) for failure in result.failures)
    yield from _inexact(result.inexact)
    if result.source:
        yield from _times(result)
    yield from map(Text, result.notes)
    yield setup_text({"voice": result.voice, "speed": f"{result.speed:g}", **result.setup})


def _inexact(names: list[str]) -> Iterator[Text]:
    if names:
        yield Text(f"The tuned buckets are not bit-exact, by design: they use {', '.join(names)}.")


def export_blocks(result: Export) -> Iterator[Block]:
    yield from (Text(f"Wrote {file}") for file in result.files)
    yield from _inexact(result.inexact)


def speech_blocks(result: Speech) -> Iterator[Block]:
    parts = ", ".join(f"{part.frames} frames in c{part.bucket}" for part in result.parts)
    facts = {"Spoke": f"{result.seconds:.2f} s on the {result.on}, {result.variant}: {parts}"}
    if result.snr_db is not None:
        facts["SNR"] = f"{decibels(result.snr_db)} against the stock model in fp32"
    yield Facts(facts | ({"Wrote": result.output} if result.output else {}))
    yield from _inexact(result.inexact)


def _verdicts(result: Evaluation, folder: Path) -> Grid:
    columns = ["Phrase", "Frames", "Bucket", "Padding", "Against untiled", "SNR against stock"]
    off_cpu = any(phrase.target_snr_db is not None for phrase in result.phrases)
    rows: list[list[Cell]] = [
        [
            phrase.text,
            str(phrase.frames),
            "+".join(map(str, phrase.buckets)),
            percent(phrase.padding_waste),
            "bit-exact" if phrase.bit_exact else "differs",
            decibels(phrase.snr_db),
            *[decibels(phrase.target_snr_db)] * off_cpu,
            Audio(folder / Path(phrase.wav).name) if phrase.wav else NOT_RECORDED,
        ]
        for phrase in result.phrases
    ]
    columns += [f"SNR on {'device' if result.on == 'hub' else result.on}"] * off_cpu
    return Grid([*columns, "Audio"], rows, range(1, len(columns)))


def _times(result: Evaluation) -> Iterator[Block]:
    assert result.source is not None
    stages = list(result.phrases[0].host_ms) if result.phrases else []
    heading, total = TIME_HEADINGS[result.source], f"End-to-end RTF ({result.end_to_end_source})"
    columns = [
        "Phrase",
        f"CPU ms: {', '.join(stages)}",
        f"{heading}, untiled",
        f"{heading}, {result.variant}",
        f"Generator RTF ({result.source})",
        total,
    ]
    yield Grid(columns, [_time_row(phrase) for phrase in result.phrases], range(1, len(columns)))
    names = {"rtf": columns[4], "end_to_end_rtf": total}
    rows: list[list[Cell]] = [
        [
            f"{names.get(figure, figure)}, {result.variant if model == 'rewritten' else model}",
            str(summary.count),
            *(number(value, digits=3) for value in (summary.mean, summary.median, summary.p95)),
        ]
        for model, figures in result.statistics.items()
        for figure, summary in figures.items()
    ]
    yield Grid(
        ["Corpus statistics", "Phrases", "Mean", "Median", "95th percentile"], rows, range(1, 5)
    )
    yield Text(f"{SOURCE_NOTES[result.source]} Each RTF cell is untiled → {result.variant}.")
    reasons = {t.reason for p in result.phrases for t in (p.untiled, p.rewritten) if t.reason}
    yield from (Text(f"{NOT_RECORDED} {reason}.") for reason in sorted(reasons))


def _time_row(phrase: PhraseResult) -> list[Cell]:
    def time(timing: Timing) -> str:
        shows_spread = timing.ms is not None and timing.spread is not None
        return number(timing.ms, " ms") + f" (spread {percent(timing.spread)})" * shows_spread

    pair = (phrase.untiled, phrase.rewritten)
    return [
        phrase.text,
        ", ".join(number(ms) for ms in phrase.host_ms.values()),
        *map(time, pair),
        " → ".join(number(timing.rtf, digits=3) for timing in pair),
        " → ".join(number(timing.end_to_end_rtf, digits=3) for timing in pair),
    ]


def projection_blocks(result: Projection) -> Iterator[Block]:
    yield Heading(f"Projection: {result.speed_up:g}× on {result.share:.0%} of the time")
    rows: list[list[Cell]] = [
        [
            row.name,
            number(row.ms_per_frame),
            number(row.rtf, digits=3),
            number(row.projected_ms_per_frame),
            number(row.projected_rtf, digits=3),
        ]
        for row in result.rows
    ]
    columns = [
        "Workload",
        "Given ms per frame",
        "Given RTF",
        "Projected ms per frame",
        "Projected RTF",
    ]
    yield Grid(columns, rows, range(1, 5))
    yield Text(f"{SOURCE_NOTES['projection']} It starts from {result.origin}.")
