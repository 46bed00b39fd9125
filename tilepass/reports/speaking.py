"""What speak and eval report. A corpus has a row for each phrase, and its statistics below."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from tilepass.checks.points import describe
from tilepass.reports.blocks import Audio, Block, Cell, Facts, Grid, Heading, Text
from tilepass.reports.fields import shown, table, wav_folder
from tilepass.reports.figures import NOT_RECORDED, SOURCE_NOTES, counted, decibels, number
from tilepass.reports.performance import setup_text
from tilepass.speech.defaults import STDOUT
from tilepass.speech.evaluation import PackageEvaluation, PhraseScore, Statistics
from tilepass.speech.projection import Projection
from tilepass.speech.speak import PackageSpeech

_ON_THIS_NPU = "Source: device. Measured on this computer's NPU, with the transfers."


def speech_blocks(result: PackageSpeech) -> Iterator[Block]:
    parts = counted(len(result.parts), "part")
    facts = {
        "Spoke": f"{result.seconds:.2f} s in {parts}, on the {result.on}",
        "Voice": f"{result.voice}, at {result.sample_rate:,} Hz",
        "In float": _float_windows(result.float_windows),
        "Wrote": "to standard output" if result.output == STDOUT else result.output,
    }
    yield Facts.known(facts)


def evaluation_blocks(result: PackageEvaluation, file: Path | None) -> Iterator[Block]:
    outcome = "❌ check failed" if result.failures else "✅ check passed"
    phrases = counted(len(result.phrases), "phrase")
    yield Heading(f"{Path(result.package).name}, on {result.on}: {phrases}, {outcome}")
    yield Facts.known(_verdict(result))
    yield from (Text(failure, warning=True) for failure in result.failures)
    names = {
        "host_rtf": f"Host RTF ({result.host_source})",
        "npu_rtf": f"NPU RTF ({result.npu_source})",
        "rtf": f"End-to-end RTF ({result.source})",
        "first_audio_ms": f"First audio ({result.source})",
        "snr_db": f"SNR ({result.heard_on})",
    }
    if result.most_mel_db is not None:
        names["mel_db"] = f"Log-mel distance ({result.heard_on})"
    if "untiled_npu_rtf" in result.statistics:
        names |= {
            "untiled_npu_rtf": "Untiled NPU RTF (estimate)",
            "untiled_rtf": "Untiled RTF (projection)",
        }
    if any(phrase.stock_ms for phrase in result.phrases):
        names |= {"stock_rtf": "Stock RTF (cpu)", "host_share": "Host share (cpu)"}
    wavs = wav_folder(result, file)
    rows = [_row(phrase, list(names), wavs) for phrase in result.phrases]
    yield Grid(["Phrase", "Length", *names.values(), "Audio"], rows)
    yield _statistics_grid(names, result.statistics)
    yield Text("The host is this computer, measured from the text on, as a median of warm runs.")
    yield Text(f"NPU: {_ON_THIS_NPU if result.on == 'npu' else SOURCE_NOTES[result.npu_source]}")
    reasons = {phrase.reason for phrase in result.phrases if phrase.reason}
    yield from (Text(f"{NOT_RECORDED} {reason}.") for reason in sorted(reasons))
    if result.projection:
        yield from projection_blocks(result.projection)
    yield from map(Text, result.notes)
    yield setup_text({"voice": result.voice, "speed": f"{result.speed:g}", **result.setup})


def projection_blocks(result: Projection) -> Iterator[Block]:
    yield Heading(f"Projection: {result.speed_up:g}× on {result.share:.0%} of the time")
    yield table(
        result.rows,
        name="Workload",
        ms_per_frame="Given ms per frame",
        rtf="Given RTF",
        projected_ms_per_frame="Projected ms per frame",
        projected_rtf="Projected RTF",
    )
    yield Text(f"{SOURCE_NOTES['projection']} It starts from {result.origin}.")


def _statistics_grid(titles: dict[str, str], statistics: dict[str, Statistics]) -> Grid:
    rows = [
        [title, str(one.count), *(_cell(name, x) for x in (one.mean, one.median, one.p95))]
        for name, title in titles.items()
        if (one := statistics.get(name))
    ]
    columns = ["Corpus statistics", "Phrases", "Mean", "Median", "95th percentile"]
    return Grid(columns, rows)


def _verdict(result: PackageEvaluation) -> dict[str, str | None]:
    host = result.statistics.get("host_share")
    share = _cell("host_share", host.mean) if host else None
    return {
        "Speed": _speed(result),
        "Host": share and f"{share} of the stock model's CPU time (cpu)",
        "Stages": "; ".join(map(describe, result.stages)),
        **_accuracy(result),
        "Tiling": _tiling(result.phrases),
        "Untiled": _untiled(result.phrases),
        "In float": _float_windows(sum(phrase.float_windows for phrase in result.phrases)),
    }


def _accuracy(result: PackageEvaluation) -> dict[str, str]:
    phrases, needed = result.phrases, f"; {result.min_snr_db:g} dB are needed"
    kinds = dict.fromkeys(figure.kind for figure in result.stages)
    given = f" given the same {' and '.join(kinds)}" if kinds else ""
    worst = f"at worst against the stock model{given}, on the {result.heard_on}"
    waveform = decibels(min((phrase.snr_db for phrase in phrases), default=None))
    if result.most_mel_db is None:
        return {"Accuracy": f"{waveform} {worst}{needed}"}
    distance = _cell("mel_db", max(phrase.mel_db or 0 for phrase in phrases))
    alone = min((kept for one in phrases for kept in one.step_snr_db.values()), default=None)
    return {
        "Accuracy": f"a log-mel distance of {distance} {worst} ({result.most_mel_db:g} allowed)",
        "Each step": "not run alone, since a drop-in is one model"
        if alone is None
        else f"{decibels(alone)} at worst, given the stock model's values at its inputs{needed}",
        "Waveform": f"{waveform} at worst, where a change of phase counts as noise",
    }


def _speed(result: PackageEvaluation) -> str:
    if not (rtf := result.statistics.get("rtf")):
        return f"not recorded: {next((one.reason for one in result.phrases if one.reason), None)}"
    pace = "faster" if rtf.mean < 1 else "slower"
    timed = "" if rtf.count == len(result.phrases) else f" over {counted(rtf.count, 'phrase')}"
    mean = _cell("rtf", rtf.mean)
    return (
        f"{pace} than real time: a mean RTF of {mean}{timed}, from text to sound ({result.source})"
    )


def _tiling(phrases: list[PhraseScore]) -> str | None:
    verdicts = []
    for step in sorted({step for phrase in phrases for step in phrase.bit_exact}, reverse=True):
        wrong = sum(not phrase.bit_exact.get(step, True) for phrase in phrases)
        verdict = f"differs on {counted(wrong, 'phrase')}" if wrong else "is bit-exact"
        verdicts.append(f"the tiled {'graph' if step == 'npu' else step} {verdict}")
    return f"{', and '.join(verdicts)}, against the untiled" if verdicts else None


def _untiled(phrases: list[PhraseScore]) -> str | None:
    pairs = [(p.npu_rtf, p.untiled_npu_rtf) for p in phrases if p.npu_rtf and p.untiled_npu_rtf]
    if not pairs:
        return None
    tiled, untiled = (_cell("rtf", fmean(side)) for side in zip(*pairs, strict=True))
    over = counted(len(pairs), "phrase")
    return f"a mean NPU RTF of {untiled}, against {tiled} in tiles, over {over} (estimate)"


def _float_windows(count: int) -> str | None:
    windows = counted(count, "window")
    return f"{windows} ran on the host, outside the NPU's range or sizes" if count else None


def _row(phrase: PhraseScore, figures: list[str], wavs: Path) -> list[Cell]:
    return [
        phrase.text,
        number(phrase.audio_seconds, " s"),
        *(_cell(name, getattr(phrase, name)) for name in figures),
        Audio(wavs / Path(phrase.wav).name) if phrase.wav else NOT_RECORDED,
    ]


def _cell(figure: str, value: float | None) -> str:
    """Two figures need a digit more than their unit has."""
    if figure == "host_share":
        return number(value and 100 * value, "%", 1)
    return number(value, " dB", 2) if figure == "mel_db" else shown(figure, value)
