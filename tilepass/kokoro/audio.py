"""Kokoro's audio format."""

from tilepass.model.runtime import Array
from tilepass.speech.audio import write_parts
from tilepass.support.files import StrPath

SAMPLE_RATE = 24_000
SAMPLES_PER_FRAME = 600
MS_PER_FRAME = 1000 * SAMPLES_PER_FRAME / SAMPLE_RATE


def write_wav(path: StrPath, waveform: Array) -> None:
    write_parts(path, [waveform], SAMPLE_RATE)
