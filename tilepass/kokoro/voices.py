"""A voice: one style vector for each number of phonemes."""

import os
import re
from pathlib import Path

import numpy as np

from tilepass.kokoro import assets
from tilepass.model.runtime import Array
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, read_bytes

_WIDTH = 256
_ROWS = range(510, 513)
_LARGEST_VALUE = 100  # Real voices stay below 3; other data read as floats does not.


def load_voice(voice: StrPath) -> Array:
    """From a file; or by name, from the folder in TILEPASS_VOICES or else from the hub."""
    path = _locate(voice)
    data = read_bytes(path)
    rows, rest = divmod(len(data), 4 * _WIDTH)
    if rest or rows not in _ROWS:
        fault = f"it has {len(data):,} bytes"
    else:
        table = np.frombuffer(data, "<f4").reshape(rows, _WIDTH)
        if table.any() and (np.abs(table) < _LARGEST_VALUE).all():
            return table
        fault = "its numbers are zero, huge or NaN"
    raise BadInput(
        f"{path} is not a Kokoro voice: {fault}. Give a voices/NAME.bin of "
        f"{assets.manifest().repository}, which is {_ROWS[0]} rows of {_WIDTH} float32."
    )


def _locate(voice: StrPath) -> Path:
    if Path(voice).is_file() or not re.fullmatch(r"[A-Za-z0-9_-]+", str(voice)):
        return Path(voice)
    folder = os.environ.get("TILEPASS_VOICES")
    if folder and (local := Path(folder) / f"{voice}.bin").is_file():
        return local
    searched = f" ({folder} has no {voice}.bin)" if folder else ""
    return assets.download(
        f"voices/{voice}.bin",
        f"Check the name, give --voice a file, or set TILEPASS_VOICES to a folder{searched}.",
    )
