"""``tilepass eval``."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import get_args

from tilepass.chips import Chip, find_chip
from tilepass.model.runtime import Array, Feeds, Staged, cpu_session, run
from tilepass.speech import defaults
from tilepass.speech.audio import write_parts
from tilepass.speech.corpus import Phrase, read_corpus
from tilepass.speech.evaluation import PackageEvaluation, PhraseScore, Statistics
from tilepass.speech.places import Estimated, Measured, OnHub, Send
from tilepass.speech.recipes import recipe_of
from tilepass.speech.scoring import score
from tilepass.speech.speaker import Speaker
from tilepass.support import limits
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, check_destination, safe_name
from tilepass.targets.host import host_setup
from tilepass.targets.hub.device import check_target, run_on_device
from tilepass.targets.measurement import MIN_WARM_RUNS

log = logging.getLogger(__name__)
RESULTS_FILE = "results.json"
STOCK_FOLDER = "stock"
_FIGURES = ("rtf", "host_rtf", "npu_rtf", "first_audio_ms", "snr_db")


def evaluate(
    package: StrPath,
    corpus: StrPath | None = None,
    *,
    folder: StrPath = "eval",
    voice: StrPath | None = None,
    speed: float = 1.0,
    on: defaults.Target = "cpu",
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
) -> PackageEvaluation:
    """Run a corpus, and leave a WAV for each phrase and ``results.json`` in ``folder``.

    A model's own noise is turned off, so that it can be compared. ``model`` is a local copy of
    the stock model, and ``keep_stock`` writes its audio too.
    """
    _check_flags(on, repeats, threads, timeout)
    out = Path(folder)
    check_destination(out / RESULTS_FILE, [corpus])
    place = _open(package, on, chip, threads)
    recipe = recipe_of(place)
    name = None if voice is None else str(voice)
    speaker = Speaker(place, recipe.front_end(place, name, speed, noise=0))
    phrases = _phrases(corpus, speaker)
    stock = _stock(recipe.stock_model(place, model))
    setup = host_setup() | {"host threads": str(threads), "chip": place.chip}
    notes = []
    if isinstance(place, OnHub):
        send = _to_hub(find_chip(place.chip), device, qairt_version, timeout, fresh)
        setup |= place.prepare(lambda: _run_through(phrases, speaker), send)
        off_npu = (one for one in place.measurements if one.off_npu_layers)
        notes += [
            f"⚠ {one.name}: {len(one.off_npu_layers)} layers LEFT THE NPU." for one in off_npu
        ]
    elif isinstance(place, Estimated):
        setup["simulated"] = place.package.chips[place.chip].timed_on
    heard_on = {"estimate": "cpu", "hub": "device"}.get(on, on)
    if heard_on == "cpu":
        notes.append("The audio is from the float graphs. --on emulator checks the NPU's own.")
    if min_snr is None:
        min_snr = defaults.MIN_CPU_SNR_DB if heard_on == "cpu" else limits.MIN_EMULATED_SNR_DB
    scores = []
    for number, phrase in enumerate(phrases, 1):
        log.info("Phrase %d of %d: %s", number, len(phrases), phrase.text[:60])
        with _blamed_on(phrase):
            scored = score(phrase, speaker, place, stock, repeats)
        wav = f"{number:03}-{safe_name(phrase.text)}.wav"
        write_parts(out / wav, [scored.waveform], speaker.front.sample_rate)
        if keep_stock:
            write_parts(out / STOCK_FOLDER / wav, [scored.stock], speaker.front.sample_rate)
        scores.append(replace(scored.score, wav=wav))
    assert place.package.recipe
    evaluation = PackageEvaluation(
        package=str(package),
        recipe=place.package.recipe.name,
        on=on,
        heard_on=heard_on,
        npu_source=place.source,
        source=place.source if on in ("cpu", "npu") else "projection",
        voice=speaker.front.voice,
        speed=speed,
        folder=str(folder),
        min_snr_db=min_snr,
        phrases=scores,
        statistics=_statistics(scores),
        failures=[
            f"{one.text!r} is below {min_snr:g} dB against the stock model on the {heard_on}."
            for one in scores
            if not one.snr_db >= min_snr
        ],
        notes=notes,
        setup=setup,
    )
    evaluation.save(out / RESULTS_FILE)
    return evaluation


def _check_flags(on: str, repeats: int, threads: int, timeout: float) -> None:
    if on not in get_args(defaults.Target):
        raise BadInput(f"--on must be one of {', '.join(get_args(defaults.Target))}, not {on!r}.")
    if repeats < MIN_WARM_RUNS:
        raise BadInput(f"--repeats must be at least {MIN_WARM_RUNS}, not {repeats}.")
    if not 1 <= threads <= 256:
        raise BadInput(f"--threads must be from 1 to 256, not {threads}.")
    limits.check_seconds("--timeout", timeout)


def _open(package: StrPath, on: defaults.Target, chip: str | None, threads: int) -> Measured:
    kind = {"estimate": Estimated, "emulator": Estimated, "hub": OnHub}.get(on, Measured)
    name = chip and find_chip(chip).name
    return kind(package, "cpu" if on == "estimate" or on == "hub" else on, name, threads)


def _to_hub(chip: Chip, device: str | None, qairt: str | None, seconds: float, fresh: bool) -> Send:
    check_target(device, chip, qairt)
    return lambda requests: run_on_device(
        requests, device, seconds, fresh, chip, qairt, linked=len(requests) > 1
    )


def _phrases(corpus: StrPath | None, speaker: Speaker) -> list[Phrase]:
    """All are read once now, so that a bad one stops the run before any slow work."""
    phrases = read_corpus(corpus)
    if corpus is None:
        if not speaker.front.language.startswith("en"):
            log.warning("The built-in corpus is English, and this voice is not.")
        phrases = [phrase._replace(phonemes="") for phrase in phrases]  # Those are Kokoro's.
    for phrase in phrases:
        with _blamed_on(phrase):
            list(speaker.utterances(*phrase.either))
    return phrases


@contextmanager
def _blamed_on(phrase: Phrase) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{phrase.place}: {error}") from error


def _run_through(phrases: list[Phrase], speaker: Speaker) -> None:
    for phrase in phrases:
        with _blamed_on(phrase):
            deque(speaker.chunks(speaker.utterances(*phrase.either)), maxlen=0)


def _stock(model: Path) -> Callable[[Feeds], Array]:
    session = cpu_session(Staged(model))
    return lambda feeds: next(iter(run(session, feeds).values())).ravel()


def _statistics(scores: list[PhraseScore]) -> dict[str, Statistics]:
    figures = {name: [getattr(one, name) for one in scores] for name in _FIGURES}
    recorded = {name: [x for x in values if x is not None] for name, values in figures.items()}
    return {name: Statistics.of(values) for name, values in recorded.items() if values}
