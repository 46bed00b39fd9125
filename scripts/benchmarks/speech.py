"""The stock model and packages of it, on the built-in corpus. The last is the one graded.

The host's time is measured on one thread and the NPU's is the simulator's, so each sum is a
projection. The targets take the first package to be one that revision bcfe61d built.
"""

import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.measuring import Outcome, count_cpu_time
from tilepass.speech.evaluate import evaluate
from tilepass.speech.evaluation import PackageEvaluation, PhraseScore
from tilepass.targets.host import host_setup
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results, Row, Table


class Means(NamedTuple):
    """Over a corpus, the means of these fields of each phrase's score."""

    stock_rtf: float
    host_share: float
    npu_rtf: float
    rtf: float
    first_audio_ms: float


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("packages", type=Path, nargs="+")
    parser.add_argument("--model", type=Path, help="a local copy of the stock model")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--busy", action="store_true", help="count this process's CPU time")


def evaluated(package: Path, repeats: int, model: Path | None) -> PackageEvaluation:
    with TemporaryDirectory() as folder:
        result = evaluate(package, folder=folder, on="estimate", repeats=repeats, model=model)
    if result.failures:
        sys.exit(result.failures[0])
    return result


def means_of(scores: list[PhraseScore]) -> Means:
    return Means(*(fmean(getattr(score, name) for score in scores) for name in Means._fields))


def targets(recipe: str, earlier: Means, ours: Means) -> Iterator[tuple[str, bool]]:
    if recipe == "piper":
        most_share, most_rtf = 0.05, 0.006
    else:
        most_share, most_rtf = earlier.host_share / 2, earlier.npu_rtf + 0.004
    yield (
        f"the host takes at most {most_share:.1%} of the stock model's time: {ours.host_share:.1%}",
        ours.host_share <= most_share,
    )
    yield f"an NPU RTF of at most {most_rtf:.4f}: {ours.npu_rtf:.4f}", ours.npu_rtf <= most_rtf
    yield (
        f"first audio no later than {earlier.first_audio_ms:.0f} ms: {ours.first_audio_ms:.0f} ms",
        ours.first_audio_ms <= earlier.first_audio_ms,
    )


def row_of(scores: dict[str, PhraseScore]) -> Row:
    """One phrase, by package."""
    *others, ours = (
        Measurement(name=name, source="projection", ms=score.host_ms + score.npu_ms)
        for name, score in scores.items()
    )
    last = list(scores.values())[-1]
    stock = Measurement(name="the stock model", source="cpu", ms=last.stock_ms)
    return Row(workload=last.text[:40], ours=ours, alternatives=[*others, stock], check="passed")


def run(packages: list[Path], model: Path | None, repeats: int, busy: bool) -> Outcome:
    if busy:
        count_cpu_time()
    results = {str(package): evaluated(package, repeats, model) for package in packages}
    # Runs that were too scattered give no time, and means over other phrases would not compare.
    phrases = [
        dict(zip(results, scores, strict=True))
        for scores in zip(*(result.phrases for result in results.values()), strict=True)
        if all(getattr(score, name) is not None for score in scores for name in Means._fields)
    ]
    if not phrases:
        sys.exit("No phrase has a time in every run. Try again on a quiet computer.")
    means = {name: means_of([scores[name] for scores in phrases]) for name in results}
    first, last = str(packages[0]), str(packages[-1])
    notes = [
        f"Corpus statistics: means over {len(phrases)} phrases.",
        f"The stock model: RTF {means[last].stock_rtf:.3f} (cpu).",
        *(
            f"{name}: host {one.host_share:.1%} of the stock model's time (cpu), NPU RTF "
            f"{one.npu_rtf:.4f} (estimate), RTF {one.rtf:.4f} and first audio after "
            f"{one.first_audio_ms:.0f} ms (projections)."
            for name, one in means.items()
        ),
    ]
    if busy:
        notes.append("The host's time is CPU time.")
    table = Table("From text to samples", list(map(row_of, phrases)), notes)
    met = targets(results[last].recipe, means[first], means[last]) if first != last else ()
    return Results([table], host_setup()), dict(met)
