"""One cache for every stage. A stage's key is its settings, the chip and its input's key."""

import hashlib
import io
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from onnx import ModelProto

from tilepass.model.encoding import encode
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds, digests
from tilepass.support.cache import Entry, key_of, locked

log = logging.getLogger(__name__)
T = TypeVar("T")
_SOURCE = Path(__file__).parent
_LIBRARIES = ("numpy", "onnx", "onnxruntime")


def stage(
    title: str, key: Sequence[Any], kind: type[T], make: Callable[[], T], code: str = "."
) -> T:
    """What ``make`` gives, from the cache if it is there. ``key`` opens with the stage's name.

    A result that other code made is made again, in the same place. ``code`` narrows that to one
    folder, for a stage whose key holds all else that it reads. A stage with no ``title`` is part
    of another, and shows no progress.
    """
    level = logging.INFO if title else logging.DEBUG
    entry, current = Entry(f"stages/{key[0]}", *key), revision(code).encode()
    with locked(entry.path):
        made_by, _, data = (entry.read() or b"").partition(b"\n")
        if made_by == current:
            with suppress(msgspec.DecodeError):  # The result had other fields then.
                result = msgspec.msgpack.decode(data, type=kind, dec_hook=_unpack)
                log.log(level, "%s: cached", title)
                return result
        log.log(level, "%s", title)
        result = make()
        entry.write(current + b"\n" + msgspec.msgpack.encode(result, enc_hook=_pack))
        return result


@cache
def revision(folder: str = ".") -> str:
    """Of the source in ``folder``, and the libraries. Installs from git share a version number."""
    digest = hashlib.sha256(repr([version(name) for name in _LIBRARIES]).encode())
    for file in sorted((_SOURCE / folder).rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def feeds_key(*feeds: Feeds) -> str:
    kinds = [{name: (a.dtype.str, a.shape) for name, a in one.items()} for one in feeds]
    return key_of(kinds, [digests(one) for one in feeds])


def _pack(value: Any) -> bytes:
    if isinstance(value, ModelProto):
        return b"".join(encode(Model(value)))
    buffer = io.BytesIO()
    np.save(buffer, value, allow_pickle=False)
    return buffer.getvalue()


def _unpack(kind: Any, data: bytes) -> Any:
    return ModelProto.FromString(data) if kind is ModelProto else np.load(io.BytesIO(data))
