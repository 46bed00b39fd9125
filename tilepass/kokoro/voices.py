"""A voice: one style vector for each number of phonemes."""

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from tilepass.kokoro import assets
from tilepass.kokoro.voice_files import ROWS, UNREADABLE, WIDTH, voices_in
from tilepass.model.runtime import Array
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath

_LARGEST_VALUE = 100  # Real voices stay below 3; other data read as floats does not.
_SUFFIXES = (".bin", ".npy", ".pt", ".npz")


class Voice:
    """A named table of style vectors. Without a ``table``, it is fetched when first needed."""

    def __init__(self, name: str, table: Array | None = None) -> None:
        self.name, self._given = name, table

    @cached_property
    def table(self) -> Array:
        return _read(_download(self.name)).table if self._given is None else self._given


def find_voice(voice: StrPath) -> Voice:
    """From FILE or FILE:NAME; or by name, from TILEPASS_VOICES or else from the hub."""
    found = _locate(str(voice))
    return _read(*found) if found else Voice(str(voice))


def _read(path: Path, name: str | None = None) -> Voice:
    try:
        readers = voices_in(path)
        if name is None and len(readers) == 1:
            (name,) = readers
        if name not in readers:
            lacking = f", but no {name!r}" if name else ""
            raise BadInput(
                f"{path} holds {len(readers)} voices{lacking}: {', '.join(readers)}. "
                f"Choose one, as in --voice {path}:{next(iter(readers))}"
            )
        return Voice(name, _as_table(readers[name]()))
    except UNREADABLE as error:
        raise BadInput(
            f"{path} is not a Kokoro voice: {error}. Give a voices/NAME.bin of "
            f"{assets.manifest().repository}, which is {ROWS[0]} rows of {WIDTH} float32, "
            "or the same as .npy, .npz or .pt."
        ) from error


def _as_table(array: Array) -> Array:
    table = np.squeeze(array)
    if table.dtype.kind != "f" or table.shape not in [(rows, WIDTH) for rows in ROWS]:
        raise ValueError(f"it holds {array.dtype} of shape {list(array.shape)}")
    if not (table.any() and (np.abs(table) < _LARGEST_VALUE).all()):
        raise ValueError("its numbers are zero, huge or NaN")
    return np.ascontiguousarray(table, np.float32)


def _locate(voice: str) -> tuple[Path, str | None] | None:
    """The file, and the name within it. None for a name that only the hub can have."""
    if Path(voice).is_file():
        return Path(voice), None
    file, _, name = voice.rpartition(":")
    if Path(file).is_file():
        return Path(file), name
    if not re.fullmatch(r"[A-Za-z0-9_-]+", voice):
        return Path(voice), None
    home = os.environ.get("TILEPASS_VOICES")
    return _search(Path(home), voice) if home else None


def _download(name: str) -> Path:
    home = os.environ.get("TILEPASS_VOICES")
    searched = f" ({home} has no {name}.bin)" if home else ""
    way_out = f"Check the name, give --voice a file, or set TILEPASS_VOICES to a folder{searched}."
    return assets.download(f"voices/{name}.bin", way_out)


def _search(home: Path, name: str) -> tuple[Path, str | None] | None:
    """A file of that name in the folder; else a collection in it, or ``home`` itself if a file."""
    for suffix in _SUFFIXES:
        if (own := home / f"{name}{suffix}").is_file():
            return own, None
    for file in filter(Path.is_file, [home, *sorted({*home.glob("voices*"), *home.glob("*.npz")})]):
        with suppress(*UNREADABLE):
            if name in voices_in(file):
                return file, name
    return None
