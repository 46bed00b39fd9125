"""What ``kokoro export`` reports, and the stored results of ``kokoro speak`` and ``kokoro eval``.

Those two verbs are gone, so their documents are only read.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tilepass.kokoro.export import Export
from tilepass.reports.blocks import NOT_RECORDED, Block, Cell, Facts, Grid, Heading, Text
from tilepass.reports.figures import SOURCE_NOTES, TIME_HEADINGS, counted, decibels, number, percent
from tilepass.reports.performance import setup_text
from tilepass.reports.speaking import audio_cell, statistics_grid
from tilepass.speech.evaluation import Statistics
from tilepass.support.documents import Document
from tilepass.targets.measurement import Source


@dataclass(frozen=True)
class BucketRun:
    """A part of a text, and the bucket that spoke it."""

    phonemes: str
    frames: int
    bucket: int


@dataclass(frozen=True)
class Speech(Document):
    """What ``kokoro speak`` said."""

    FORMAT = "tilepass.speech"

    output: str | None
    on: str
    variant: str
    inexact: list[str]
    seconds: float
    parts: list[BucketRun]
    snr_db: float | None


@dataclass(frozen=True)
class GeneratorTime:
    """One generator's time on one phrase."""

    ms: float | None = None
    spread: float | None = None
    rtf: float | None = None
    end_to_end_rtf: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class PhraseResult:
    """One phrase through the untiled generator and the rewritten one."""

    text: str
    phonemes: str
    frames: int
    buckets: list[int]
    padding_waste: float
    audio_seconds: float
    host_ms: dict[str, float | None]
    untiled: GeneratorTime
    rewritten: GeneratorTime
    bit_exact: bool
    snr_db: float
    target_snr_db: float | None = None
    wav: str | None = None


@dataclass(frozen=True)
class Evaluation(Document):
    """What ``kokoro eval`` found. ``statistics`` is keyed by generator, then by figure."""

    FORMAT = "tilepass.evaluation"

    on: str
    source: Source | None
    end_to_end_source: Source | None
    variant: str
    inexact: list[str]
    voice: str
    speed: float
    folder: str
    phrases: list[PhraseResult]
    statistics: dict[str, dict[str, Statistics]]
    failures: list[str]
    notes: list[str] = field(default_factory=list)
    setup: dict[str, str] = field(default_factory=dict)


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


def evaluation_blocks(result: Evaluation, folder: Path) -> Iterator[Block]:
    outcome = "❌ check failed" if result.failures else "✅ check passed"
    phrases = counted(len(result.phrases), "phrase")
    yield Heading(f"Kokoro, {result.variant}, on {result.on}: {phrases}, {outcome}")
    columns = ["Phrase", "Frames", "Bucket", "Padding", "Against untiled", "SNR against stock"]
    rows = [_verdict_row(phrase, folder) for phrase in result.phrases]
    yield Grid([*columns, "SNR off the CPU", "Audio"], rows, range(1, 7))
    yield from (Text(failure, warning=True) for failure in result.failures)
    yield from _inexact(result.inexact)
    if result.source:
        yield from _times(result, result.source)
    yield from map(Text, result.notes)
    yield setup_text({"voice": result.voice, "speed": f"{result.speed:g}", **result.setup})


def _inexact(names: list[str]) -> Iterator[Text]:
    if names:
        yield Text(f"The tuned buckets are not bit-exact, by design: they use {', '.join(names)}.")


def _verdict_row(phrase: PhraseResult, folder: Path) -> list[Cell]:
    return [
        phrase.text,
        str(phrase.frames),
        "+".join(map(str, phrase.buckets)),
        percent(phrase.padding_waste),
        "bit-exact" if phrase.bit_exact else "differs",
        decibels(phrase.snr_db),
        decibels(phrase.target_snr_db),
        audio_cell(phrase.wav, folder),
    ]


def _times(result: Evaluation, source: Source) -> Iterator[Block]:
    titles = {
        "rtf": f"Generator RTF ({source})",
        "end_to_end_rtf": f"End-to-end RTF ({result.end_to_end_source})",
    }
    names = {"rewritten": result.variant}
    columns = ["Phrase", "CPU ms", TIME_HEADINGS[source], *titles.values()]
    yield Grid(columns, [_time_row(phrase) for phrase in result.phrases], range(1, 5))
    yield statistics_grid(
        (f"{titles.get(figure, figure)}, {names.get(generator, generator)}", figure, summary)
        for generator, figures in result.statistics.items()
        for figure, summary in figures.items()
    )
    yield Text(f"{SOURCE_NOTES[source]} Each pair is untiled → {result.variant}.")
    reasons = {t.reason for p in result.phrases for t in (p.untiled, p.rewritten) if t.reason}
    yield from (Text(f"{NOT_RECORDED} {reason}.") for reason in sorted(reasons))


def _time_row(phrase: PhraseResult) -> list[Cell]:
    pair = (phrase.untiled, phrase.rewritten)
    return [
        phrase.text,
        ", ".join(f"{stage} {number(ms)}" for stage, ms in phrase.host_ms.items()),
        " → ".join(f"{number(one.ms, ' ms')} (spread {percent(one.spread)})" for one in pair),
        " → ".join(number(one.rtf, digits=3) for one in pair),
        " → ".join(number(one.end_to_end_rtf, digits=3) for one in pair),
    ]
