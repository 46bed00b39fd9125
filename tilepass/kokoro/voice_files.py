"""The containers that Kokoro's voices come in. They are told apart by content, not by name."""

import io
import pickletools
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

from tilepass.model.runtime import Array
from tilepass.support.files import read_bytes

WIDTH = 256
ROWS = range(510, 513)
_MOST_BYTES = 8 * WIDTH * ROWS[-1] + 4096  # One voice in float64, with a header.
_STORAGES = {
    "torch HalfStorage": np.float16,
    "torch BFloat16Storage": ml_dtypes.bfloat16,
    "torch DoubleStorage": np.float64,
}
_OLD_TORCH = b"\x80\x02\x8a\x0a"
# What numpy and zipfile raise for a damaged or an encrypted file.
UNREADABLE = (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def voices_in(path: Path) -> dict[str, Callable[[], Array]]:
    """A reader for each voice in the file, by name. A file of one voice gives it its own name."""
    data = read_bytes(path)
    if data.startswith(b"\x93NUMPY"):
        return {path.stem: partial(_from_npy, data)}
    if data.startswith(b"PK"):
        return _in_archive(zipfile.ZipFile(io.BytesIO(data)), path.stem)
    if data.startswith(_OLD_TORCH):
        raise ValueError("it is in the format of torch before 1.6, which only pickle can read")
    rows, rest = divmod(len(data), 4 * WIDTH)
    each = next((size for size in ROWS if rows and not rest and rows % size == 0), None)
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
