"""One phrase of a corpus through a package: its times, its audio, and the stock model's."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

import numpy as np

from tilepass.checks.judge import Gate, judge, recorded
from tilepass.checks.spectrum import log_mel_distance
from tilepass.model.runtime import Array
from tilepass.runner import Call
from tilepass.speech.corpus import Phrase
from tilepass.speech.evaluation import PhraseScore
from tilepass.speech.frontend import Utterance
from tilepass.speech.places import Measured
from tilepass.speech.speaker import Chunk, Speaker
from tilepass.speech.stock import PairedRun, PointValues, Stock
from tilepass.speech.tiling import TilingCheck, UntiledTimes
from tilepass.targets.measurement import Runs

_MOST_ROUNDS = 3


@dataclass(frozen=True)
class Take:
    """One timed run. The host's time is all that was not the NPU's, so float windows count."""

    host_ms: float
    npu_ms: float | None
    first_audio_ms: float | None
    stock_ms: float | None


@dataclass(frozen=True)
class Scored:
    """A phrase's figures, with the package's own audio, the stock model's, and their values."""

    score: PhraseScore
    waveform: Array
    stock: Array
    values: list[PointValues]


class PhraseScorer:
    """Times phrases through ``timed``, and compares ``speaker``'s audio with the stock model's.

    The two are mostly one and the same.
    """

    def __init__(
        self,
        speaker: Speaker,
        timed: Speaker,
        place: Measured,
        tiling: TilingCheck,
        stock: Stock,
        repeats: int,
        untiled: UntiledTimes | None,
    ) -> None:
        self.speaker, self._timed, self._place, self._tiling = speaker, timed, place, tiling
        self._stock, self._repeats, self._untiled = stock, repeats, untiled

    def rehearse(self, phrase: Phrase) -> None:
        """Gives the NPU's graphs every window that ``score`` will."""
        self._paired(_say(self.speaker, phrase))

    def score(self, phrase: Phrase) -> Scored:
        self._place.next_phrase()
        self._tiling.next_phrase()
        first, chunks = self._take(phrase)
        takes, runs = self._repeated(phrase, first)
        heard = chunks if self._timed is self.speaker else list(_say(self.speaker, phrase))
        waveform = np.concatenate([chunk.samples for chunk in heard])
        paired = self._paired(heard)
        stock = np.concatenate([one.stock_audio for one in paired])
        own = np.concatenate([one.own_audio for one in paired])
        judgement = judge(
            recorded([{"audio": stock}]), recorded([{"audio": own}]), [phrase], Gate()
        )
        calls, seconds = self._npu_calls(chunks), len(waveform) / self.speaker.front.sample_rate
        host_ms = runs["host"].ms
        npu_ms = runs["NPU"].ms if "NPU" in runs else first.npu_ms
        stock_ms = runs["stock"].ms if "stock" in runs else None
        total = None if host_ms is None or npu_ms is None else host_ms + npu_ms
        untiled_ms = self._untiled.npu_ms(calls) if self._untiled else None
        reasons = [self._place.why_untimed(c) for c in calls if self._place.npu_ms(c) is None]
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
            step_snr_db={
                step: min(one.step_snr_db[step] for one in paired) for step in paired[0].step_snr_db
            },
            bit_exact=self._tiling.bit_exact(self.speaker.runner),
            host_ms=host_ms,
            host_spread=runs["host"].spread,
            npu_ms=npu_ms,
            first_audio_ms=total and median(take.first_audio_ms or 0.0 for take in takes),
            host_rtf=rtf(host_ms),
            npu_rtf=rtf(npu_ms),
            rtf=rtf(total),
            untiled_npu_rtf=rtf(untiled_ms),
            untiled_rtf=rtf(host_ms and untiled_ms and host_ms + untiled_ms),
            stock_ms=stock_ms,
            stock_rtf=rtf(stock_ms),
            host_share=host_ms / stock_ms if host_ms and stock_ms else None,
            reason=next(iter(reasons), None),
        )
        return Scored(result, waveform, stock, [one.values for one in paired])

    def _repeated(self, phrase: Phrase, first: Take) -> tuple[list[Take], dict[str, Runs]]:
        """The warm runs: ``repeats`` of them and, while those are too scattered, some more."""
        takes: list[Take] = []
        for _ in range(self._repeats * _MOST_ROUNDS):
            with _no_warnings():  # The first run gave them.
                takes.append(self._take(phrase)[0])
            runs = {"host": Runs.of([take.host_ms for take in (first, *takes)])}
            if first.npu_ms:
                runs["NPU"] = Runs.of([take.npu_ms or 0.0 for take in (first, *takes)])
            if first.stock_ms:
                runs["stock"] = Runs.of([take.stock_ms or 0.0 for take in (first, *takes)])
            if len(takes) >= self._repeats and not any(one.doubt for one in runs.values()):
                break
        return takes, runs

    def _take(self, phrase: Phrase) -> tuple[Take, list[Chunk]]:
        start, chunks, ends = time.perf_counter(), [], []
        for chunk in _say(self._timed, phrase):
            chunks.append(chunk)
            ends.append(time.perf_counter())

        def until(count: int) -> tuple[float, float | None]:
            calls = self._npu_calls(chunks[:count])
            host = 1000 * (ends[count - 1] - start - sum(call.seconds for call in calls))
            times = [self._place.npu_ms(call) for call in calls]
            return host, None if None in times else sum(filter(None, times))

        early_host, early_npu = until(1)
        first_audio = None if early_npu is None else early_host + early_npu
        return Take(*until(len(chunks)), first_audio, self._stock_ms(phrase)), chunks

    def _stock_ms(self, phrase: Phrase) -> float | None:
        if not self.speaker.runner.chip:  # Such a package makes no claim to spare the CPU.
            return None
        rival, start = self._stock.as_in_an_app, time.perf_counter()
        with _no_warnings():
            for part in self.speaker.runs(_spoken(self.speaker, phrase)):
                rival(self.speaker.front.feeds(part.phonemes))
        return 1000 * (time.perf_counter() - start)

    def _npu_calls(self, chunks: Iterable[Chunk]) -> list[Call]:
        return [call for chunk in chunks for call in chunk.calls if self._place.on_npu(call)]

    def _paired(self, chunks: Iterable[Chunk]) -> list[PairedRun]:
        feeds = [self.speaker.front.feeds(chunk.phonemes) for chunk in chunks if chunk.phonemes]
        return [self._stock.beside(self.speaker.runner, one) for one in feeds]


def _say(speaker: Speaker, phrase: Phrase) -> Iterator[Chunk]:
    return speaker.chunks(_spoken(speaker, phrase))


def _spoken(speaker: Speaker, phrase: Phrase) -> Iterator[Utterance]:
    """Without its pauses, which take no time to make and would flatter the real-time factor."""
    return (one for one in speaker.utterances(*phrase.either) if one.phonemes)


@contextmanager
def _no_warnings() -> Iterator[None]:
    logger = logging.getLogger("tilepass")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
