"""One phrase of a corpus through a package: its times, its audio, and the stock model's."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np

from tilepass.checks.judge import Blind, Gate, judge, recorded
from tilepass.checks.spectrum import log_mel_distance
from tilepass.model.runtime import Array
from tilepass.runner import Call
from tilepass.speech.corpus import Phrase
from tilepass.speech.evaluation import PhraseScore
from tilepass.speech.frontend import Utterance
from tilepass.speech.places import Measured
from tilepass.speech.speaker import Chunk, Speaker
from tilepass.speech.stock import Paired, Stock
from tilepass.speech.tiling import Tiling
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.targets.measurement import Runs

_MOST_ROUNDS = 3


class Take(NamedTuple):
    """One timed run, in ms. The host's time is all that was not the NPU's, as float windows are."""

    host: float
    NPU: float | None
    stock: float | None
    first_audio: float | None


@dataclass(frozen=True)
class PhraseScorer:
    """Times phrases through ``timed``, and compares ``speaker``'s audio with the stock model's.

    The two are mostly one and the same.
    """

    speaker: Speaker
    timed: Speaker
    place: Measured
    tiling: Tiling
    stock: Stock
    repeats: int

    def rehearse(self, phrases: Iterable[Phrase]) -> None:
        """Gives the NPU's graphs every window that ``score`` will."""
        for phrase in phrases:
            with blamed_on(phrase):
                self._beside(_say(self.speaker, phrase))
        self.stock.seen.clear()

    def score(self, phrase: Phrase, wav: str) -> tuple[PhraseScore, Array, Array]:
        """With the package's own audio, and the stock model's."""
        self.place.next_phrase()
        self.tiling.next_phrase()
        first, chunks = self._take(phrase)
        takes, runs = self._repeated(phrase, first)
        heard = chunks if self.timed is self.speaker else list(_say(self.speaker, phrase))
        waveform = np.concatenate([chunk.samples for chunk in heard])
        stock, own, step_snr_db = self._beside(heard)
        judgement = judge(
            recorded([{"audio": stock}]), recorded([{"audio": own}]), [phrase], Gate()
        )
        calls, seconds = self._npu_calls(chunks), len(waveform) / self.speaker.front.sample_rate
        host_ms = runs["host"].ms
        npu_ms = runs["NPU"].ms if "NPU" in runs else first.NPU
        stock_ms = runs["stock"].ms if "stock" in runs else None
        total = None if host_ms is None or npu_ms is None else host_ms + npu_ms
        untiled_ms = self.tiling.untiled_ms(calls) if self.place.source == "estimate" else None
        reasons = [self.place.why_untimed(c) for c in calls if self.place.npu_ms(c) is None]
        reasons += [f"{name}: {one.doubt}" for name, one in runs.items() if one.doubt]

        def rtf(ms: float | None) -> float | None:
            return ms and ms / 1000 / seconds

        result = PhraseScore(
            text=phrase.text or phrase.phonemes,
            phonemes=" ".join(chunk.phonemes for chunk in heard if chunk.phonemes),
            audio_seconds=seconds,
            sizes=[size for chunk in chunks for size in chunk.sizes],
            float_windows=sum(chunk.float_windows for chunk in chunks),
            snr_db=judgement.snr_db,
            mel_db=log_mel_distance(stock, own),
            step_snr_db=step_snr_db,
            bit_exact=self.tiling.bit_exact(),
            host_ms=host_ms,
            host_spread=runs["host"].spread,
            npu_ms=npu_ms,
            first_audio_ms=total and median(take.first_audio or 0.0 for take in takes),
            host_rtf=rtf(host_ms),
            npu_rtf=rtf(npu_ms),
            rtf=rtf(total),
            untiled_npu_rtf=rtf(untiled_ms),
            untiled_rtf=rtf(host_ms and untiled_ms and host_ms + untiled_ms),
            stock_ms=stock_ms,
            stock_rtf=rtf(stock_ms),
            host_share=host_ms / stock_ms if host_ms and stock_ms else None,
            reason=next(iter(reasons), None),
            wav=wav,
        )
        return result, waveform, stock

    def _repeated(self, phrase: Phrase, first: Take) -> tuple[list[Take], dict[str, Runs]]:
        """The warm runs: ``repeats`` of them and, while those are too scattered, some more."""
        takes: list[Take] = []
        for _ in range(self.repeats * _MOST_ROUNDS):
            with _no_warnings():  # The first run gave them.
                takes.append(self._take(phrase)[0])
            runs = {
                name: Runs.of([getattr(take, name) or 0.0 for take in (first, *takes)])
                for name in ("host", "NPU", "stock")
                if name == "host" or getattr(first, name)
            }
            if len(takes) >= self.repeats and not any(one.doubt for one in runs.values()):
                break
        return takes, runs

    def _take(self, phrase: Phrase) -> tuple[Take, list[Chunk]]:
        start, chunks, ends = time.perf_counter(), [], []
        for chunk in _say(self.timed, phrase):
            chunks.append(chunk)
            ends.append(time.perf_counter())

        def until(count: int) -> tuple[float, float | None]:
            calls = self._npu_calls(chunks[:count])
            host = 1000 * (ends[count - 1] - start - sum(call.seconds for call in calls))
            times = [self.place.npu_ms(call) for call in calls]
            return host, None if None in times else sum(filter(None, times))

        early_host, early_npu = until(1)
        first_audio = None if early_npu is None else early_host + early_npu
        return Take(*until(len(chunks)), self._stock_ms(phrase), first_audio), chunks

    def _stock_ms(self, phrase: Phrase) -> float | None:
        if not self.speaker.runner.chip:  # Such a package makes no claim to spare the CPU.
            return None
        rival, start = self.stock.as_in_an_app, time.perf_counter()
        with _no_warnings():
            for part in self.speaker.runs(_spoken(self.speaker, phrase)):
                rival(self.speaker.front.feeds(part.phonemes))
        return 1000 * (time.perf_counter() - start)

    def _npu_calls(self, chunks: Iterable[Chunk]) -> list[Call]:
        return [c for chunk in chunks for c in chunk.calls if c.on_npu and self.place.has(c.step)]

    def _beside(self, chunks: Iterable[Chunk]) -> Paired:
        feeds = [self.speaker.front.feeds(chunk.phonemes) for chunk in chunks if chunk.phonemes]
        return self.stock.beside(self.speaker.runner, feeds)


def _say(speaker: Speaker, phrase: Phrase) -> Iterator[Chunk]:
    return speaker.chunks(_spoken(speaker, phrase))


def _spoken(speaker: Speaker, phrase: Phrase) -> Iterator[Utterance]:
    """Without its pauses, which take no time to make and would flatter the real-time factor."""
    return (one for one in speaker.utterances(*phrase.either) if one.phonemes)


@contextmanager
def blamed_on(phrase: Phrase) -> Iterator[None]:
    try:
        yield
    except Blind as error:
        raise CheckFailed(
            f"{phrase.place}: the model gives only silence or NaN, so no check could fail. "
            "Check the voice and the phrase."
        ) from error
    except BadInput as error:
        raise BadInput(f"{phrase.place}: {error}") from error


@contextmanager
def _no_warnings() -> Iterator[None]:
    logger = logging.getLogger("tilepass")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
