"""One phrase of a corpus: its two verdicts, its times, and its audio."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from tilepass.checks.compare import compare, snr_db
from tilepass.kokoro.audio import MS_PER_FRAME
from tilepass.kokoro.evaluation import PhraseResult, Timing
from tilepass.kokoro.generators import Place, timed
from tilepass.model.runtime import Array

_HOST_STAGES = ("front", "source", "tail")


def score(text: str, phonemes: str, place: Place, repeats: int) -> tuple[PhraseResult, Array]:
    """The result, and the waveform from wherever the generator ran."""
    synthesiser = place.synthesiser
    parts = list(synthesiser.parts(phonemes))
    outcomes = [place.run(part) for part in parts]
    host: dict[str, list[Timing]] = {stage: [] for stage in _HOST_STAGES if place.source}
    exact, stock, on_cpu, heard = True, [], [], []
    for part, outcome in zip(parts, outcomes, strict=True):
        feeds = synthesiser.padded(part)
        expected = synthesiser.run(synthesiser.untiled(part), feeds)
        actual = synthesiser.run(synthesiser.rewritten(part), feeds)
        difference = compare(expected["spectrum"], actual["spectrum"])
        exact &= difference.equal and difference.informative
        stock.append(synthesiser.stock_waveform(part))
        on_cpu.append(synthesiser.waveform(part, actual))
        heard.append(synthesiser.waveform(part, outcome.outputs) if outcome.outputs else on_cpu[-1])
        inputs = {**part.feeds, "tail": synthesiser.trimmed(part, actual)}
        for stage, timings in host.items():
            action = partial(synthesiser.run, synthesiser.store.piece(stage), inputs[stage])
            timings.append(timed(action, repeats))
    frames, buckets = sum(part.frames for part in parts), [part.bucket for part in parts]
    host_ms = {stage: _total(t.ms for t in timings) for stage, timings in host.items()}
    reference, waveform = np.concatenate(stock), np.concatenate(heard)
    audio_ms, on_host = frames * MS_PER_FRAME, _total(host_ms.values())
    result = PhraseResult(
        text=text,
        phonemes=phonemes,
        frames=frames,
        buckets=buckets,
        padding_waste=1 - frames / sum(buckets),
        audio_seconds=audio_ms / 1000,
        host_ms=host_ms,
        untiled=_with_rtf([outcome.untiled for outcome in outcomes], on_host, audio_ms),
        rewritten=_with_rtf([outcome.rewritten for outcome in outcomes], on_host, audio_ms),
        bit_exact=exact,
        snr_db=snr_db(reference, np.concatenate(on_cpu)),
        target_snr_db=snr_db(reference, waveform) if outcomes[0].outputs else None,
    )
    return result, waveform


def _total(times: Iterable[float | None]) -> float | None:
    listed = list(times)
    return None if None in listed else sum(filter(None, listed))


def _with_rtf(parts: list[Timing], on_host: float | None, audio_ms: float) -> Timing:
    ms = _total(part.ms for part in parts)
    spread = max((part.spread for part in parts if part.spread is not None), default=None)
    if ms is None:
        return Timing(spread=spread, reason=next((p.reason for p in parts if p.reason), None))
    if on_host is None:
        return Timing(ms, spread, ms / audio_ms, reason="a host stage's runs were too scattered")
    return Timing(ms, spread, ms / audio_ms, (ms + on_host) / audio_ms)
