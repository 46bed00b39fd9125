"""A voice: one style vector for each number of phonemes."""

import io
import os
import pickletools
import re
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import ml_dtypes
import numpy as np

from tilepass.kokoro import assets
from tilepass.model.runtime import Array
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, read_bytes

_LARGEST_VALUE = 100  # Real voices stay below 3; other data read as floats does not.
_SUFFIXES = (".bin", ".npy", ".pt", ".npz")

WIDTH = 256
_ROWS = range(510, 513)
_MOST_BYTES = 8 * WIDTH * _ROWS[-1] + 4096  # One voice in float64, with a header.
_STORAGES = {
    "torch HalfStorage": np.float16,
    "torch BFloat16Storage": ml_dtypes.bfloat16,
    "torch DoubleStorage": np.float64,
}
_OLD_TORCH = b"\x80\x02\x8a\x0a"
# What numpy and zipfile raise for a damaged or an encrypted file.
_UNREADABLE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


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
        readers = _voices_in(path)
        if name is None and len(readers) == 1:
            (name,) = readers
        if name not in readers:
            lacking = f", but no {name!r}" if name else ""
            raise BadInput(
                f"{path} holds {len(readers)} voices{lacking}: {', '.join(readers)}. "
                f"Choose one, as in --voice {path}:{next(iter(readers))}"
            )
        return Voice(name, _as_table(readers[name]()))
    except _UNREADABLE as error:
        raise BadInput(
            f"{path} is not a Kokoro voice: {error}. Give a voices/NAME.bin of "
            f"{assets.manifest().repository}, which is {_ROWS[0]} rows of {WIDTH} float32, "
            "or the same as .npy, .npz or .pt."
        ) from error


def _as_table(array: Array) -> Array:
    table = np.squeeze(array)
    if table.dtype.kind != "f" or table.shape not in [(rows, WIDTH) for rows in _ROWS]:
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
        with suppress(*_UNREADABLE):
            if name in _voices_in(file):
                return file, name
    return None


# The containers that Kokoro's voices come in. They are told apart by content, not by name.


def _voices_in(path: Path) -> dict[str, Callable[[], Array]]:
    """A reader for each voice in the file, by name. A file of one voice gives it its own name."""
    data = read_bytes(path)
    if data.startswith(b"\x93NUMPY"):
        return {path.stem: partial(_from_npy, data)}
    if data.startswith(b"PK"):
        return _in_archive(zipfile.ZipFile(io.BytesIO(data)), path.stem)
    if data.startswith(_OLD_TORCH):
        raise ValueError("it is in the format of torch before 1.6, which only pickle can read")
    rows, rest = divmod(len(data), 4 * WIDTH)
    each = next((size for size in _ROWS if rows and not rest and rows % size == 0), None)
    if each is None:
        raise ValueError(f"it has {len(data):,} bytes")
    tables = np.frombuffer(data, "<f4").reshape(-1, each, WIDTH)
    names = [path.stem] if len(tables) == 1 else map(str, range(len(tables)))
    return {name: table.copy for name, table in zip(names, tables, strict=True)}


def _in_archive(archive: zipfile.ZipFile, stem: str) -> dict[str, Callable[[], Array]]:
    names = archive.namelist()
    if pickled := [name for name in names if name.endswith("/data.pkl")]:
        return {stem: partial(_from_torch, archive, pickled[0])}
    if not (arrays := [name for name in names if name.endswith(".npy")]):
        raise ValueError("it is an archive, but neither numpy's nor torch's")
    return {name.removesuffix(".npy"): partial(_from_npz, archive, name) for name in arrays}


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if (size := archive.getinfo(name).file_size) > _MOST_BYTES:
        raise ValueError(f"its {name} has {size:,} bytes")
    return archive.read(name)


def _from_npy(data: bytes) -> Array:
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)


def _from_npz(archive: zipfile.ZipFile, name: str) -> Array:
    return _from_npy(_member(archive, name))


def _from_torch(archive: zipfile.ZipFile, pickled: str) -> Array:
    """The one tensor's raw storage. The pickle is only searched for its type, and never run."""
    prefix = pickled.removesuffix(".pkl") + "/"
    storages = [name for name in archive.namelist() if name.startswith(prefix)]
    if len(storages) != 1:
        raise ValueError(f"it is a torch file of {len(storages)} tensors, not of one")
    words = (word for _, word, _ in pickletools.genops(_member(archive, pickled)))
    dtype = next((_STORAGES[word] for word in map(str, words) if word in _STORAGES), np.float32)
    values = np.frombuffer(_member(archive, storages[0]), dtype)
    return values.astype(np.float32).reshape((-1, WIDTH) if values.size % WIDTH == 0 else -1)
