"""``tilepass kokoro eval``."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from tilepass.checks.verification import MIN_SNR_DB
from tilepass.kokoro import defaults, generators
from tilepass.kokoro.audio import write_wav
from tilepass.kokoro.evaluation import Evaluation, PhraseResult, Statistics, Timing
from tilepass.kokoro.phonemes import checked
from tilepass.kokoro.scoring import score
from tilepass.kokoro.store import Variant
from tilepass.kokoro.synthesis import Synthesiser
from tilepass.model.runtime import digests
from tilepass.speech.corpus import Phrase, read_corpus
from tilepass.support import limits
from tilepass.support.cache import Entry
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, check_destination, safe_name, sha256_file
from tilepass.targets.host import host_setup
from tilepass.targets.hub.account import DEFAULT_DEVICE
from tilepass.targets.measurement import MIN_WARM_RUNS
from tilepass.tuning.outcome import Precision

log = logging.getLogger(__name__)
RESULTS_FILE = "results.json"


def evaluate(
    corpus: StrPath | None = None,
    *,
    folder: StrPath = "eval",
    voice: StrPath = defaults.VOICE,
    speed: float = 1.0,
    tile: int | None = None,
    tuned: bool = False,
    on: defaults.Target = "cpu",
    buckets: Iterable[int] = defaults.BUCKETS,
    repeats: int = defaults.REPEATS,
    min_snr: float = limits.MIN_EMULATED_SNR_DB,
    device: str = DEFAULT_DEVICE,
    timeout: float | None = None,
    fresh: bool = False,
    speed_up: float = defaults.PUBLISHED_SPEED_UP,
    share: float = 1.0,
    model: StrPath | None = None,
    qairt_version: str | None = None,
    precision: Precision = "fp16",
) -> Evaluation:
    """Run a corpus, and leave a WAV for each phrase and ``results.json`` in ``folder``.

    A run that was interrupted goes on from where it stopped, and AI Hub's earlier jobs are picked
    up, unless ``fresh``. ``min_snr`` is what the emulator's or the device's waveform must reach.
    """
    if repeats < MIN_WARM_RUNS:
        raise BadInput(f"--repeats must be at least {MIN_WARM_RUNS}, not {repeats}.")
    if timeout is not None:
        limits.check_seconds("--timeout", timeout)
    out = Path(folder)
    check_destination(out / RESULTS_FILE, [corpus])
    written = read_corpus(corpus)
    synthesiser = Synthesiser(voice, speed, tile, tuned, buckets, model, precision)
    if corpus is None and synthesiser.reader.language != "en-us":
        written = [phrase._replace(phonemes="") for phrase in written]  # Those are American.
    phrases = [_with_phonemes(phrase, synthesiser) for phrase in written]
    places: dict[str, Callable[[], generators.Place]] = {
        "cpu": lambda: generators.OnCpu(synthesiser, repeats),
        "estimate": lambda: generators.InSimulator(synthesiser, timeout or limits.COMPILE_SECONDS),
        "emulator": lambda: generators.InEmulator(synthesiser),
        "hub": lambda: generators.OnDevice(
            synthesiser, device, timeout or limits.HUB_SECONDS, fresh, qairt_version
        ),
        "projection": lambda: generators.Projected(synthesiser, speed_up, share),
    }
    if on not in places:
        raise BadInput(f"--on must be one of {', '.join(places)}, not {on!r}.")
    place, variant = places[on](), synthesiser.variant
    place.prepare([phrase.phonemes for phrase in phrases])
    run_key = [str(out.resolve()), synthesiser.store.folder.name, digests({"": synthesiser.voice})]
    settings = [
        on,
        variant.name,
        synthesiser.buckets,
        speed,
        repeats,
        device,
        timeout,
        speed_up,
        share,
        *filter(None, [qairt_version]),
    ]
    entries = [Entry("progress", run_key, settings, n, p[:2]) for n, p in enumerate(phrases)]
    if fresh:
        _forget(entries)
    results = []
    for number, (phrase, entry) in enumerate(zip(phrases, entries, strict=True), 1):
        log.info("Phrase %d of %d: %s", number, len(phrases), phrase.text[:60])
        wav = out / f"{number:03}-{safe_name(phrase.text)}.wav"
        results.append(_resumed(entry, wav, place) or _scored(phrase, entry, wav, place, repeats))
    evaluation = Evaluation(
        on=on,
        source=place.source,
        end_to_end_source=place.source and ("cpu" if on == "cpu" else "projection"),
        variant=variant.name,
        inexact=variant.inexact,
        voice=Path(voice).name,
        speed=speed,
        folder=str(folder),
        phrases=results,
        statistics={
            "untiled": _statistics([result.untiled for result in results]),
            "rewritten": _statistics([result.rewritten for result in results]),
        },
        failures=list(_failures(results, variant, min_snr)),
        notes=list(dict.fromkeys(place.notes)),
        setup=place.setup | host_setup() | {"sessions": "one thread, no graph optimisation"},
    )
    evaluation.save(out / RESULTS_FILE)
    _forget(entries)  # The next run measures afresh.
    return evaluation


def _forget(progress: list[Entry]) -> None:
    for entry in progress:
        entry.path.unlink(missing_ok=True)


def _with_phonemes(phrase: Phrase, synthesiser: Synthesiser) -> Phrase:
    try:
        given = phrase.phonemes
        phonemes = checked(given) if given else synthesiser.phonemize(phrase.text)
    except BadInput as error:
        raise BadInput(f"{phrase.place}: {error}") from error
    return phrase._replace(text=phrase.text or phonemes, phonemes=phonemes)


def _scored(
    phrase: Phrase, entry: Entry, wav: Path, place: generators.Place, repeats: int
) -> PhraseResult:
    result, waveform = score(phrase.text, phrase.phonemes, place, repeats)
    write_wav(wav, waveform)
    result = replace(result, wav=wav.name)
    entry.write(msgspec.json.encode((result, sha256_file(wav), place.notes)))
    return result


def _resumed(entry: Entry, wav: Path, place: generators.Place) -> PhraseResult | None:
    if not ((stored := entry.read()) and wav.is_file()):
        return None
    result, digest, notes = msgspec.json.decode(stored, type=tuple[PhraseResult, str, list[str]])
    place.notes += notes
    return result if digest == sha256_file(wav) else None


def _statistics(timings: list[Timing]) -> dict[str, Statistics]:
    figures = {
        "rtf": [t.rtf for t in timings if t.rtf is not None],
        "end_to_end_rtf": [t.end_to_end_rtf for t in timings if t.end_to_end_rtf is not None],
    }
    return {name: Statistics.of(values) for name, values in figures.items() if values}


def _failures(results: list[PhraseResult], variant: Variant, min_snr: float) -> Iterator[str]:
    # Integers round on a CPU too.
    on_cpu, precision = (min_snr, "int16") if variant.in_integers else (MIN_SNR_DB, "fp16")
    for result in results:
        if not (result.bit_exact or variant.inexact):
            yield f"{result.text!r} is not bit-exact against the untiled bucket."
        if result.snr_db < on_cpu:
            yield f"{result.text!r} is below {on_cpu:g} dB against the stock model."
        if result.target_snr_db is not None and not result.target_snr_db >= min_snr:
            yield f"{result.text!r} is below {min_snr:g} dB in {precision}. Try tilepass emulate."
