"""``tilepass eval``."""

import logging
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import get_args

from tilepass.build.running import open_runner
from tilepass.checks.points import describe, holds
from tilepass.checks.spectrum import MOST_MEL_DB
from tilepass.chips import find_chip
from tilepass.recipes import RECIPES
from tilepass.runner.executors import in_process
from tilepass.runner.package import Package, PointFigure
from tilepass.speech import defaults
from tilepass.speech.audio import write_wav
from tilepass.speech.corpus import Phrase, read_corpus
from tilepass.speech.evaluation import PackageEvaluation, PhraseScore, statistics_of
from tilepass.speech.folder import RESULTS, STOCK, check_replaceable, publish
from tilepass.speech.places import Estimated, Measured, OnHub, Projected
from tilepass.speech.recipes import recipe_of
from tilepass.speech.scoring import PhraseScorer, blamed_on
from tilepass.speech.speaker import Speaker
from tilepass.speech.stock import Stock
from tilepass.speech.tiling import Tiling
from tilepass.support import limits
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, draft_beside, safe_name, sha256_file
from tilepass.support.progress import begin, track
from tilepass.targets.host import host_setup
from tilepass.targets.hub.device import check_target, run_on_device
from tilepass.targets.measurement import MIN_WARM_RUNS

log = logging.getLogger(__name__)
_HEARD_ON = {"estimate": "cpu", "projection": "cpu", "hub": "device"}


def evaluate(
    package: StrPath,
    corpus: StrPath | None = None,
    *,
    folder: StrPath = "eval",
    voice: StrPath | None = None,
    speed: float = 1.0,
    on: defaults.EvalPlace = "cpu",
    chip: str | None = None,
    threads: int = 1,
    repeats: int = defaults.REPEATS,
    min_snr: float | None = None,
    device: str | None = None,
    qairt_version: str | None = None,
    timeout: float = limits.HUB_SECONDS,
    fresh: bool = False,
    model: StrPath | None = None,
    keep_stock: bool = False,
    speed_up: float = defaults.SPEED_UP,
    share: float = 1.0,
) -> PackageEvaluation:
    """Run a corpus, and leave a WAV for each phrase and ``results.json`` in ``folder``.

    A model's own noise is turned off, so that it can be compared. ``model`` is a local copy of
    the stock model, and ``keep_stock`` writes its audio too.
    """
    out, heard_on = Path(folder), _HEARD_ON.get(on, on)
    by_spectrum = min_snr is None and heard_on != "cpu"
    if min_snr is None:
        min_snr = defaults.MIN_CPU_SNR_DB if heard_on == "cpu" else limits.MIN_EMULATED_SNR_DB
    _check_flags(on, repeats, threads, timeout, min_snr)
    runs_on = on if on == "emulator" or on == "npu" else "cpu"
    opened = open_runner(package, runs_on, chip, threads)
    place = _place(package, opened.package, on, speed_up, share)
    recipe = recipe_of(opened.package, package)
    front = recipe.front_end(opened, None if voice is None else str(voice), speed, noise=0)
    phrases = _phrases(corpus, Speaker(opened, front))
    wavs = [f"{n:03}-{safe_name(phrase.text)}.wav" for n, phrase in enumerate(phrases, 1)]
    written = wavs + [f"{STOCK}/{wav}" for wav in wavs if keep_stock]
    check_replaceable(out, written)
    setup = host_setup() | {"host threads": str(threads), "chip": opened.chip or "none"}
    if opened.chip and place.source == "estimate":
        setup["simulated"] = opened.package.chips[opened.chip].timed_on
    if isinstance(place, OnHub):
        target, built_with = find_chip(setup["chip"]), opened.package.versions["qairt"]
        version = check_target(device, target, qairt_version, built_with)

    # Every argument has been checked, so downloads may begin.
    begin("Opening the stock model")
    alone = opened.package.npu_steps if by_spectrum and Path(package).is_dir() else []
    stock = Stock(recipe.stock_model(opened, model), threads, alone)
    assert opened.package.recipe
    name, most_mel = opened.package.recipe.name, None
    if by_spectrum and stock.by_spectrum:
        min_snr, most_mel = RECIPES[name].min_snr, MOST_MEL_DB
    reopen = partial(open_runner, package, runs_on, chip, threads)
    # An estimate's audio is the float graphs'. But only the graphs as they ship show which windows
    # leave the NPU's range, so a second runner is timed.
    tiling = Tiling(opened, in_process if on == "estimate" else place.execute, timeout)
    runner = reopen(stock.holder.executor(tiling.execute), guard=on == "hub")
    speaker = Speaker(runner, front)
    timed = Speaker(reopen(place.execute, guard=True), front) if on == "estimate" else speaker
    scorer = PhraseScorer(speaker, timed, place, tiling, stock, repeats)
    with runner, timed.runner, draft_beside(out / RESULTS) as draft:
        if isinstance(place, OnHub):
            begin("Running on AI Hub")
            setup |= place.prepare(
                runner,
                partial(scorer.rehearse, phrases),
                lambda requests: run_on_device(requests, device, timeout, fresh, target, version),
            )
        scores = list(_scores(scorer, dict(zip(wavs, phrases, strict=True)), draft, keep_stock))
        stages = stock.stages()
        files = check_replaceable(out, written)  # The user may have been at work meanwhile.
        evaluation = PackageEvaluation(
            package=str(package),
            recipe=name,
            on=on,
            heard_on=heard_on,
            npu_source=place.source,
            source=place.source if on in ("cpu", "npu") else "projection",
            voice=front.voice,
            speed=speed,
            folder=str(folder),
            min_snr_db=min_snr,
            most_mel_db=most_mel,
            phrases=scores,
            statistics=statistics_of(scores),
            failures=list(_failures(scores, stages, min_snr, most_mel, heard_on)),
            notes=[*_notes(scorer, heard_on), *place.notes(recipe.PUBLISHED), *tiling.notes()],
            setup=setup,
            stages=stages,
            projection=place.projection,
            files=files | {name: sha256_file(draft / name) for name in written},
        )
        evaluation.save(draft / RESULTS)
        publish(draft, out, written)
    return evaluation


def _check_flags(on: str, repeats: int, threads: int, timeout: float, min_snr: float) -> None:
    if on not in get_args(defaults.EvalPlace):
        raise BadInput(
            f"--on must be one of {', '.join(get_args(defaults.EvalPlace))}, not {on!r}."
        )
    if repeats < MIN_WARM_RUNS:
        raise BadInput(f"--repeats must be at least {MIN_WARM_RUNS}, not {repeats}.")
    if not 1 <= threads <= 256:
        raise BadInput(f"--threads must be from 1 to 256, not {threads}.")
    if not math.isfinite(min_snr):
        raise BadInput(f"--min-snr must be a number of decibels, not {min_snr}.")
    limits.check_seconds("--timeout", timeout)


def _place(
    path: StrPath, package: Package, on: defaults.EvalPlace, speed_up: float, share: float
) -> Measured:
    if Path(path).is_file() and on in ("hub", "projection"):
        raise BadInput(f"--on {on} takes a package. tilepass profile times a drop-in.")
    if on == "projection":
        if not (published := recipe_of(package, path).PUBLISHED):
            raise BadInput("Device times have been published only for Kokoro. Use --on estimate.")
        return Projected(published, speed_up, share, package.npu_steps)
    if (speed_up, share) != (defaults.SPEED_UP, 1.0):
        raise BadInput("--speed-up and --share scale published times. Add --on projection.")
    if on != "cpu" and not package.chips:
        raise BadInput(
            f"{path} was built with --chip none, so it has nothing for --on {on}. "
            "Use --on cpu, or build it again for a chip."
        )
    if on == "hub":
        return OnHub()
    if on in ("estimate", "emulator"):
        return Estimated()
    return Measured("device" if on == "npu" else "cpu")


def _phrases(corpus: StrPath | None, speaker: Speaker) -> list[Phrase]:
    """All are read once now, so that a bad one stops the run before any slow work."""
    phrases = read_corpus(corpus)
    if corpus is None:
        if not speaker.front.language.startswith("en"):
            log.warning("The built-in corpus is English, and this voice is not.")
        phrases = [phrase._replace(phonemes="") for phrase in phrases]  # Those are Kokoro's.
    for phrase in phrases:
        with blamed_on(phrase):
            list(speaker.utterances(*phrase.either))
    return phrases


def _scores(
    scorer: PhraseScorer, by_wav: dict[str, Phrase], folder: Path, keep_stock: bool
) -> Iterator[PhraseScore]:
    rate = scorer.speaker.front.sample_rate
    for wav, phrase in track("Speaking and timing the corpus", list(by_wav.items())):
        log.info("%s", phrase.text[:60])
        with blamed_on(phrase):
            score, own, stock = scorer.score(phrase, wav)
        write_wav(folder / wav, [own], rate)
        if keep_stock:
            write_wav(folder / STOCK / wav, [stock], rate)
        yield score


def _failures(
    scores: list[PhraseScore],
    stages: list[PointFigure],
    min_snr: float,
    most_mel: float | None,
    heard_on: str,
) -> Iterator[str]:
    for figure in stages:
        if not holds(figure):
            yield (
                f"The {figure.kind} stage is too far from the stock model's on the {heard_on}: "
                f"{describe(figure)}, at {figure.snr_db:.1f} dB."
            )
    for one in scores:
        for step in (step for step, is_exact in one.bit_exact.items() if not is_exact):
            yield f"On {one.text!r}, the tiled {step} differs from the untiled one."
        against = f"against the stock model on the {heard_on}."
        if most_mel is None and one.snr_db < min_snr:
            yield f"{one.text!r} is below {min_snr:g} dB {against}"
        if most_mel is not None and (one.mel_db or 0) > most_mel:
            yield f"{one.text!r} has a log-mel distance above {most_mel:g} dB {against}"
        for step in (step for step, kept in one.step_snr_db.items() if kept < min_snr):
            yield f"On {one.text!r}, step {step!r} is below {min_snr:g} dB {against}"


def _notes(scorer: PhraseScorer, heard_on: str) -> Iterator[str]:
    if scorer.speaker.runner.chip and heard_on == "cpu":
        yield "The audio is from the float graphs. --on emulator checks the NPU's own."
        if scorer.tiling.graphs and scorer.place.source == "cpu":
            yield "Tiles do not speed up a CPU. --on estimate times them beside the untiled graphs."
