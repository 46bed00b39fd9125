"""One phrase of a corpus through a package: its times, its audio, and the stock model's."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

import numpy as np

from tilepass.checks.compare import SNR_LIMIT_DB, is_informative, snr_db
from tilepass.model.runtime import Array, Feeds
from tilepass.runner import Call
from tilepass.speech.corpus import Phrase
from tilepass.speech.evaluation import PhraseScore
from tilepass.speech.places import Measured
from tilepass.speech.speaker import Chunk, Speaker
from tilepass.targets.measurement import Runs

_MOST_ROUNDS = 3


@dataclass(frozen=True)
class Take:
    """One timed run. The host's time is all the time that was not spent in an NPU graph."""

    host_ms: float
    npu_ms: float | None
    first_audio_ms: float | None


@dataclass(frozen=True)
class Scored:
    score: PhraseScore
    waveform: Array
    stock: Array


def score(
    phrase: Phrase, speaker: Speaker, place: Measured, stock: Callable[[Feeds], Array], repeats: int
) -> Scored:
    """One run to warm up, then ``repeats``; and while those are too scattered, some more."""
    place.next_phrase()
    first, chunks = _take(phrase, speaker, place)
    takes = [first]
    while len(takes) <= repeats * _MOST_ROUNDS:
        with _no_warnings():  # The first run gave them.
            takes.append(_take(phrase, speaker, place)[0])
        host = Runs.of([take.host_ms for take in takes])
        npu = Runs.of([take.npu_ms or 0.0 for take in takes]) if first.npu_ms else None
        if len(takes) > repeats and not (host.doubt or (npu and npu.doubt)):
            break
    parts = [chunk.phonemes for chunk in chunks if chunk.phonemes]
    waveform = np.concatenate([chunk.samples for chunk in chunks])
    expected = np.concatenate([stock(speaker.front.feeds(part)) for part in parts])
    is_comparable = expected.shape == waveform.shape and is_informative(expected)
    calls, seconds = _npu_calls(chunks), len(waveform) / speaker.front.sample_rate
    npu_ms = npu.ms if npu else None
    total = None if host.ms is None or npu_ms is None else host.ms + npu_ms
    reasons = [place.why_untimed(call) for call in calls if place.npu_ms(call) is None]
    reasons += [f"{n}: {r.doubt}" for n, r in (("host", host), ("NPU", npu)) if r and r.doubt]

    def rtf(ms: float | None) -> float | None:
        return ms and ms / 1000 / seconds

    result = PhraseScore(
        text=phrase.text or phrase.phonemes,
        phonemes=" ".join(parts),
        audio_seconds=seconds,
        sizes=[call.size for call in calls if call.size],
        snr_db=snr_db(expected, waveform) if is_comparable else -SNR_LIMIT_DB,
        host_ms=host.ms,
        host_spread=host.spread,
        npu_ms=npu_ms,
        first_audio_ms=total and median(take.first_audio_ms or 0.0 for take in takes[1:]),
        host_rtf=rtf(host.ms),
        npu_rtf=rtf(npu_ms),
        rtf=rtf(total),
        reason=next(iter(reasons), None),
    )
    return Scored(result, waveform, expected)


@contextmanager
def _no_warnings() -> Iterator[None]:
    logger = logging.getLogger("tilepass")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _take(phrase: Phrase, speaker: Speaker, place: Measured) -> tuple[Take, list[Chunk]]:
    start, chunks, ends = time.perf_counter(), [], []
    for chunk in speaker.chunks(speaker.utterances(*phrase.either)):
        chunks.append(chunk)
        ends.append(time.perf_counter())

    def until(count: int) -> tuple[float, float | None]:
        calls = _npu_calls(chunks[:count])
        host = 1000 * (ends[count - 1] - start - sum(call.seconds for call in calls))
        times = [place.npu_ms(call) for call in calls]
        return host, None if None in times else sum(filter(None, times))

    early_host, early_npu = until(1)
    return Take(*until(len(chunks)), early_npu and early_host + early_npu), chunks


def _npu_calls(chunks: Iterable[Chunk]) -> list[Call]:
    return [call for chunk in chunks for call in chunk.calls if call.on_npu]
