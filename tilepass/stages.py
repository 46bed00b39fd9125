"""One cache for every stage. A stage's key is its settings, the chip and its input's key."""

import hashlib
import io
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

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


class Slot(Generic[T]):
    """Where the cache keeps one result of a ``kind``. ``key`` opens with its stage's name.

    What other code stored there counts as absent. ``code`` narrows that to one folder, for a
    stage whose key holds all else that it reads.
    """

    def __init__(self, key: Sequence[Any], kind: type[T], code: str = ".") -> None:
        self._entry, self._kind = Entry(f"stages/{key[0]}", *key), kind
        self._revision = revision(code).encode()

    def locked(self) -> AbstractContextManager[None]:
        return locked(self._entry.path)

    def read(self) -> T | None:
        made_by, _, data = (self._entry.read() or b"").partition(b"\n")
        if made_by == self._revision:
            with suppress(msgspec.DecodeError):  # The result had other fields then.
                return msgspec.msgpack.decode(data, type=self._kind, dec_hook=_unpack)
        return None

    def write(self, result: T) -> None:
        self._entry.write(self._revision + b"\n" + msgspec.msgpack.encode(result, enc_hook=_pack))


def stage(
    title: str, key: Sequence[Any], kind: type[T], make: Callable[[], T], code: str = "."
) -> T:
    """What ``make`` gives, from its ``Slot`` if it is there.

    A stage with no ``title`` is part of another, and shows no progress.
    """
    level, slot = logging.INFO if title else logging.DEBUG, Slot(key, kind, code)
    with slot.locked():
        if (result := slot.read()) is not None:
            log.log(level, "%s: cached", title)
            return result
        log.log(level, "%s", title)
        result = make()
        slot.write(result)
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
