"""WAV files: mono 16-bit PCM, which every player reads."""

import shutil
import sys
import wave
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from tilepass.model.runtime import Array
from tilepass.speech.defaults import STDOUT
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, check_destination, check_suffix, draft_beside, durable


def check_output(output: StrPath, inputs: Iterable[StrPath | None] = ()) -> None:
    if output != STDOUT:
        check_destination(output, inputs)
        check_suffix(output, ".wav", ".wave")
    elif sys.stdout.isatty():
        raise BadInput("-o - would print a WAV on this terminal. Pipe it on, or name a file.")


def write_wav(output: StrPath, parts: Iterable[Array], sample_rate: int) -> None:
    """Each part goes to the disk as it comes. The WAV reaches ``output`` once it is whole."""
    if output == STDOUT:
        with TemporaryFile() as spool:  # The header holds the length, and a pipe cannot seek.
            encode_wav(spool, parts, sample_rate)
            spool.seek(0)
            shutil.copyfileobj(spool, sys.stdout.buffer)
        return
    with draft_beside(Path(output)) as draft:
        with durable(draft) as file:
            encode_wav(file, parts, sample_rate)
        draft.replace(output)


def encode_wav(file: IO[bytes], parts: Iterable[Array], sample_rate: int) -> None:
    with wave.open(file, "wb") as wav:
        wav.setnchannels(1)
        wav.setsampwidth(2)
        wav.setframerate(sample_rate)
        for part in parts:
            samples = np.round(np.clip(part, -1, 1) * 32767)
            wav.writeframes(samples.astype(np.int16).tobytes())
