"""Voices beside their stock models, on the built-in corpus and on a sentence of four seconds.

Each is a package or a drop-in. The host's time is measured on one thread and the NPU's is the
simulator's, so each sum is a projection. The stock model runs on one thread and on all cores.
"""

import os
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.measuring import Outcome, count_cpu_time
from tilepass.runner.package import Package
from tilepass.runner.sessions import on_cpu
from tilepass.speech.corpus import read_corpus
from tilepass.speech.evaluate import evaluate
from tilepass.speech.evaluation import PhraseScore
from tilepass.speech.recipes import recipe_of
from tilepass.speech.speak import open_speaker
from tilepass.speech.speaker import Speaker
from tilepass.targets.host import host_setup
from tilepass.targets.measurement import Measurement, Runs
from tilepass.targets.results import Results, Row, Table

SENTENCE = "The last train to the coast leaves from platform nine at six o'clock."
LONGEST_GRADED = 304  # Frames of Kokoro's generator. Past them, a tensor outgrows the VTCM.
ALL_CORES = f"the stock model on {os.cpu_count()} cores"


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
    parser.add_argument("--busy", action="store_true", help="count CPU time; skips all cores")


def scored(package: Path, texts: list[str], repeats: int, model: Path | None) -> list[PhraseScore]:
    with TemporaryDirectory() as folder:
        (corpus := Path(folder, "corpus.txt")).write_text("\n".join(texts), "utf-8")
        settings = {"folder": f"{folder}/eval", "repeats": repeats, "model": model}
        result = evaluate(package, corpus, on="estimate", **settings)
    if result.failures:
        sys.exit(result.failures[0])
    return result.phrases


def on_all_cores(speaker: Speaker, stock: Path, texts: list[str], repeats: int) -> list[Runs]:
    session = on_cpu(stock, os.cpu_count())

    def ms(text: str) -> float:
        start = time.perf_counter()
        for part in speaker.runs(one for one in speaker.front.read(text) if one.phonemes):
            session(speaker.front.feeds(part.phonemes))
        return 1000 * (time.perf_counter() - start)

    return [Runs.of([ms(text) for _ in range(1 + repeats)]) for text in texts]


def has_times(score: PhraseScore) -> bool:
    return all(getattr(score, name) is not None for name in Means._fields)


def row_of(name: str, score: PhraseScore, cores: Runs | None) -> Row:
    ours = Measurement(name=name, source="projection", ms=score.host_ms + score.npu_ms)
    stock = [Measurement(name="the stock model on one thread", source="cpu", ms=score.stock_ms)]
    if cores:
        stock.append(Measurement(name=ALL_CORES, source="cpu", ms=cores.ms, reason=cores.doubt))
    return Row(workload=score.text[:40], ours=ours, alternatives=stock, check="passed")


def limits(
    path: Path, package: Package, means: Means, sentence: PhraseScore
) -> Iterator[tuple[str, float, float]]:
    """Each graded figure, and the most that it may be. Piper's other qualities have none."""
    recipe = package.recipe
    if path.is_file():
        most = 0.1 if recipe.name == "piper" else 0.25
        yield "the sentence, of the stock time", sentence.rtf / sentence.stock_rtf, most
    elif recipe.name == "kokoro":
        yield "the host's time, of the stock model's", means.host_share, 0.02
        yield "the NPU's RTF", means.npu_rtf, 0.017
        graphs = [one for one in package.npu_steps[-1].graphs if one.size <= LONGEST_GRADED]
        slowest = max(ms / one.size for one in graphs for ms in one.estimated_ms.values())
        yield "the generator's ms for each frame", slowest, 0.26
    elif recipe.data["voice"].endswith("medium"):
        yield "the host's time, of the stock model's", means.host_share, 0.07
        yield "the NPU's RTF", means.npu_rtf, 0.004
        yield "the NPU's ms for 4 s of the sentence", 4000 * sentence.npu_rtf, 16
        yield "the host's time for the sentence, of the stock model's", sentence.host_share, 0.05


def measured(path: Path, model: Path | None, repeats: int, busy: bool) -> tuple[Table, dict]:
    texts = [*(phrase.text for phrase in read_corpus(None)), SENTENCE]
    speaker, scores = open_speaker(path, noise=0), scored(path, texts, repeats, model)
    stock = recipe_of(speaker.runner.package, path).stock_model(speaker.runner, model)
    cores = [None] * len(texts) if busy else on_all_cores(speaker, stock, texts, repeats)
    # Runs that were too scattered give no time.
    timed = [pair for pair in zip(scores, cores, strict=True) if has_times(pair[0])]
    if len(timed) < 2 or not has_times(scores[-1]):
        sys.exit(f"The runs of {path} were too scattered. Try again on a quiet computer.")
    corpus, sentence = timed[:-1], scores[-1]
    means = Means(*(fmean(getattr(one, name) for one, _ in corpus) for name in Means._fields))
    rtfs = [runs.ms / 1000 / one.audio_seconds for one, runs in corpus if runs and runs.ms]
    notes = [
        f"Means over {len(corpus)} of the corpus's {len(texts) - 1} phrases: host "
        f"{means.host_share:.1%} of the stock model's time (cpu), NPU RTF {means.npu_rtf:.4f} "
        f"(estimate), RTF {means.rtf:.4f} and first audio after {means.first_audio_ms:.0f} ms "
        f"(projections). {sum(one.float_windows for one in scores)} windows ran in float.",
        f"The stock model's RTF: {means.stock_rtf:.3f} on one thread"
        + (f", and {fmean(rtfs):.3f} on {os.cpu_count()} cores (cpu)." if rtfs else " (cpu)."),
        f"The sentence, {sentence.audio_seconds:.1f} s: {sentence.host_ms:.1f} ms on the host "
        f"(cpu) and {sentence.npu_ms:.1f} on the NPU (estimate), in graphs of {sentence.sizes}.",
        *["The host's time is CPU time."] * busy,
    ]
    targets = {
        f"{path.name}: {what} at most {most:g}: {figure:.3g}": figure <= most
        for what, figure, most in limits(path, speaker.runner.package, means, sentence)
    }
    return Table(path.name, [row_of(path.name, *pair) for pair in timed], notes), targets


def run(packages: list[Path], model: Path | None, repeats: int, busy: bool) -> Outcome:
    if busy:
        count_cpu_time()
    found = [measured(path, model, repeats, busy) for path in packages]
    met = {target: is_met for _, targets in found for target, is_met in targets.items()}
    return Results([table for table, _ in found], host_setup()), met
