"""``tilepass kokoro speak``."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tilepass.checks.compare import snr_db
from tilepass.kokoro.audio import SAMPLE_RATE, write_wav
from tilepass.kokoro.defaults import BUCKETS, VOICE
from tilepass.kokoro.phonemes import checked
from tilepass.kokoro.synthesis import Synthesiser
from tilepass.model.load import load
from tilepass.model.runtime import Array
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput
from tilepass.support.extras import require
from tilepass.support.files import StrPath, check_destination
from tilepass.targets.htp.emulator import run_emulated
from tilepass.tuning.outcome import Precision

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SpokenPart:
    phonemes: str
    frames: int
    bucket: int


@dataclass(frozen=True, kw_only=True)
class Speech(Document):
    """``snr_db`` compares the emulator's waveform with the stock model's in fp32."""

    FORMAT = "tilepass.speech"

    output: str | None
    on: str
    variant: str
    inexact: list[str]
    seconds: float
    parts: list[SpokenPart]
    snr_db: float | None


@dataclass(frozen=True)
class Spoken:
    waveform: Array
    summary: Speech


def speak(
    text: str | None = None,
    *,
    phonemes: str | None = None,
    output: StrPath | None = None,
    voice: StrPath = VOICE,
    speed: float = 1.0,
    tile: int | None = None,
    tuned: bool = False,
    on: Literal["cpu", "emulator"] = "cpu",
    buckets: Iterable[int] = BUCKETS,
    model: StrPath | None = None,
    precision: Precision = "fp16",
) -> Spoken:
    """Say ``text`` or ``phonemes`` through a rewritten bucket, at 24 kHz."""
    if (text is None) == (phonemes is None):
        raise BadInput("Give either a text or --phonemes.")
    if on not in ("cpu", "emulator"):
        raise BadInput(f"Speech runs on cpu or emulator, not on {on!r}.")
    if on == "emulator":
        require("qnn")
    if output is not None:
        check_destination(output, [voice, model])
    synthesiser = Synthesiser(voice, speed, tile, tuned, buckets, model, precision)
    symbols = checked(phonemes) if phonemes is not None else synthesiser.phonemize(text or "")
    parts, waves, stock = [], [], []
    for part in synthesiser.parts(symbols):
        generator, feeds = synthesiser.rewritten(part), synthesiser.padded(part)
        log.info("Speaking %d frames through %s", part.frames, generator.name)
        if on == "emulator":
            outputs = run_emulated(load(generator), feeds)
            stock.append(synthesiser.stock_waveform(part))
        else:
            outputs = synthesiser.run(generator, feeds)
        waves.append(synthesiser.waveform(part, outputs))
        parts.append(SpokenPart(part.phonemes, part.frames, part.bucket))
    waveform = np.concatenate(waves)
    if output is not None:
        write_wav(output, waveform)
    summary = Speech(
        output=None if output is None else str(output),
        on=on,
        variant=synthesiser.variant.name,
        inexact=synthesiser.variant.inexact,
        seconds=len(waveform) / SAMPLE_RATE,
        parts=parts,
        snr_db=snr_db(np.concatenate(stock), waveform) if stock else None,
    )
    return Spoken(waveform, summary)
