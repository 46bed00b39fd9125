"""WAV files: mono 16-bit PCM, which every player reads."""

import wave
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tilepass.model.runtime import Array
from tilepass.support.files import StrPath, check_destination, draft_beside, durable


def write_parts(path: StrPath, parts: Iterable[Array], sample_rate: int) -> None:
    """Each part goes to the disk as it comes. The file takes its name once it is whole."""
    target = Path(path)
    check_destination(target)
    with draft_beside(target) as draft:
        with durable(draft) as file, wave.open(file, "wb") as wav:
            wav.setnchannels(1)
            wav.setsampwidth(2)
            wav.setframerate(sample_rate)
            for part in parts:
                samples = np.round(np.clip(np.nan_to_num(part), -1, 1) * 32767)
                wav.writeframes(samples.astype(np.int16).tobytes())
        draft.replace(target)
