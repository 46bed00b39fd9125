"""Kokoro's audio format, and WAV files."""

import io
import wave

import numpy as np

from tilepass.model.runtime import Array
from tilepass.support.files import StrPath, write_bytes

SAMPLE_RATE = 24_000
SAMPLES_PER_FRAME = 600
MS_PER_FRAME = 1000 * SAMPLES_PER_FRAME / SAMPLE_RATE


def write_wav(path: StrPath, waveform: Array) -> None:
    """Mono 16-bit PCM, which every player reads."""
    samples = np.round(np.clip(np.nan_to_num(waveform), -1, 1) * 32767).astype("<i2")
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(SAMPLE_RATE)
        file.writeframes(samples.tobytes())
    write_bytes(path, buffer.getvalue())
