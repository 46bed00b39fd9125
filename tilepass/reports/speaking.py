"""What speak and eval report. A corpus has a row for each phrase, and its statistics below."""

from collections.abc import Iterator
from pathlib import Path

from tilepass.reports.blocks import NOT_RECORDED, Audio, Block, Cell, Facts, Grid, Heading, Text
from tilepass.reports.figures import SOURCE_NOTES, counted, decibels, number
from tilepass.reports.performance import setup_text
from tilepass.speech.evaluation import PackageEvaluation, PhraseScore
from tilepass.speech.speak import PackageSpeech

_ON_THIS_NPU = "Source: device. Measured on this computer's NPU, with the transfers."


def speech_blocks(result: PackageSpeech) -> Iterator[Block]:
    parts = counted(len(result.parts), "part")
    yield Facts(
        {
            "Spoke": f"{result.seconds:.2f} s in {parts}, on the {result.on}",
            "Voice": f"{result.voice}, at {result.sample_rate:,} Hz",
            "Wrote": result.output,
        }
    )


def evaluation_blocks(result: PackageEvaluation, folder: Path) -> Iterator[Block]:
    outcome = "❌ check failed" if result.failures else "✅ check passed"
    phrases = counted(len(result.phrases), "phrase")
    yield Heading(f"{Path(result.package).name}, on {result.on}: {phrases}, {outcome}")
    names = {
        "host_rtf": f"Host RTF ({result.host_source})",
        "npu_rtf": f"NPU RTF ({result.npu_source})",
        "rtf": f"End-to-end RTF ({result.source})",
        "first_audio_ms": f"First audio ({result.source})",
        "snr_db": f"SNR ({result.heard_on})",
    }
    rows = [_row(phrase, list(names), folder) for phrase in result.phrases]
    yield Grid(["Phrase", "Length", *names.values(), "Audio"], rows, range(1, 7))
    rows = [
        [title, str(one.count), *(_cell(name, x) for x in (one.mean, one.median, one.p95))]
        for name, title in names.items()
        if (one := result.statistics.get(name))
    ]
    columns = ["Corpus statistics", "Phrases", "Mean", "Median", "95th percentile"]
    yield Grid(columns, rows, range(1, 5))
    yield from (Text(failure, warning=True) for failure in result.failures)
    yield Text("The host is this computer, measured from the text on, as a median of warm runs.")
    yield Text(f"NPU: {_ON_THIS_NPU if result.on == 'npu' else SOURCE_NOTES[result.npu_source]}")
    reasons = {phrase.reason for phrase in result.phrases if phrase.reason}
    yield from (Text(f"{NOT_RECORDED} {reason}.") for reason in sorted(reasons))
    yield from map(Text, result.notes)
    yield setup_text({"voice": result.voice, "speed": f"{result.speed:g}", **result.setup})


def _row(phrase: PhraseScore, figures: list[str], folder: Path) -> list[Cell]:
    return [
        phrase.text,
        number(phrase.audio_seconds, " s"),
        *(_cell(name, getattr(phrase, name)) for name in figures),
        Audio(folder / Path(phrase.wav).name) if phrase.wav else NOT_RECORDED,
    ]


def _cell(figure: str, value: float | None) -> str:
    if figure == "snr_db":
        return decibels(value)
    if figure == "first_audio_ms":
        return number(value, " ms")
    return number(value, digits=3 if value is None or value >= 0.01 else 4)
