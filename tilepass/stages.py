"""One cache for every stage. A result's key is made from its function and all that this is given.

    plan = stage("Calibrating", calibrate, bucket, schedule, samples)

So a stage must read nothing but its arguments: no clock, and no file that they do not name.
"""

import hashlib
import io
import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, Generic, ParamSpec, TypeVar, get_type_hints

import msgspec
import numpy as np
from onnx import ModelProto

from tilepass.model.encoding import encode
from tilepass.model.external import is_external, is_stored
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.walk import all_tensors
from tilepass.model.weights import fingerprint
from tilepass.support.cache import BOUNDED, LASTING, Entry, locked
from tilepass.support.files import sha256_file
from tilepass.support.source import revision

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
_LIBRARIES = ("numpy", "onnx", "onnx-graphsurgeon", "onnxruntime", "onnxruntime-qnn")
_SHARED_FROM = 2**15  # Bytes. Many stages hold the same weights, which are stored once.
_fresh: list[set[Path]] = []  # For each block of ``fresh``, what was written within it.


def stage(title: str, make: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """``make(*args, **kwargs)``, from the cache if it is there. ``make`` declares its result."""
    return slot_of(make, *args, **kwargs).get(title, partial(make, *args, **kwargs))


def slot_of(make: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> "Slot[T]":
    """Where ``stage`` keeps that call's result."""
    kind = get_type_hints(make)["return"]
    return Slot(make.__name__.strip("_"), kind, make, args, kwargs, _libraries())


@contextmanager
def fresh() -> Iterator[None]:
    """Nothing that was stored before the block is read. What the block makes, it makes once."""
    _fresh.append(set())
    try:
        yield
    finally:
        _fresh.pop()


class Slot(Generic[T]):
    """Where the cache keeps one result of a ``kind``, by the ``digest`` of its key.

    One that is ``lasting`` cannot be made again, and is never removed for its room.
    """

    def __init__(self, name: str, kind: type[T], *key: Any, lasting: bool = False) -> None:
        self._entry, self._kind = Entry(name, digest(key), LASTING if lasting else BOUNDED), kind

    def get(self, title: str, make: Callable[[], T]) -> T:
        """A stage with no ``title`` is part of another, and shows no progress."""
        level = logging.INFO if title else logging.DEBUG
        with self.locked():
            if (result := self.read()) is not None:
                log.log(level, "%s: cached", title)
                return result
            log.log(level, "%s", title)
            result = make()
            self.write(result)
            return result

    def locked(self) -> AbstractContextManager[None]:
        return locked(self._entry.path)

    def read(self) -> T | None:
        return None if _fresh and self._entry.path not in _fresh[-1] else self.stored()

    def stored(self) -> T | None:
        """What ``read`` gives outside ``fresh``, for a result that is added to."""
        with suppress(msgspec.DecodeError):  # It is absent, lacks a weight, or had other fields.
            data = self._entry.read() or b""
            return msgspec.msgpack.decode(data, type=self._kind, dec_hook=_unpack)
        return None

    def write(self, result: T) -> None:
        self._entry.write(msgspec.msgpack.encode(result, enc_hook=_pack))
        for written in _fresh:
            written.add(self._entry.path)


def digest(value: Any) -> str:
    """SHA-256 of a value's content, and of the source that its functions and classes can reach.

    An object that is more than data says what counts in it, with a method ``cache_key``.
    """
    total = hashlib.sha256()
    for part in _parts(value):
        data = part.encode(errors="backslashreplace") if isinstance(part, str) else part
        total.update(len(data).to_bytes(8, "little"))
        total.update(data)
    return total.hexdigest()


def feeds_key(feeds: Feeds) -> str:
    return digest(sorted(feeds.items()))


def _parts(value: Any) -> Iterator[str | bytes]:
    """What the cache may change in a result, such as a tuple into a list, does not count."""
    match value:
        case np.generic():
            yield from _parts(value.item())
        case None | int() | float() | str() | range():
            yield repr(value).removesuffix(".0")
        case bytes():
            yield from ("bytes", value)
        case np.ndarray():
            yield f"array {value.dtype} {value.shape}"
            yield repr(value.tolist()) if value.dtype.hasobject else value.tobytes()
        case ModelProto():
            pieces = encode(Model(value))
            yield f"model of {len(pieces)}"
            yield from pieces
        case list() | tuple():
            yield f"list of {len(value)}"
            for item in value:
                yield from _parts(item)
        case _:
            yield type(value).__name__
            yield from _parts(_content(value))


def _content(value: Any) -> Any:
    match value:
        case Mapping():
            return list(value.items())
        case Set():
            return sorted(map(digest, value))
        case Model():
            beside = (one for one in all_tensors(value.proto) if is_external(one))
            return value.name, value.proto, all(map(is_stored, beside)) or fingerprint(value)
        case Path():
            return value.name, sha256_file(value)
        case type():
            return [(one.__qualname__, revision(one.__module__)) for one in value.__mro__]
        case partial():
            return value.func, value.args, value.keywords
        case MethodType():
            return value.__self__, value.__func__
        case FunctionType():
            code, held = value.__code__, [cell.cell_contents for cell in value.__closure__ or ()]
            which = value.__qualname__, code.co_firstlineno, repr(list(code.co_positions()))
            return revision(value.__module__), which, held, value.__defaults__, value.__kwdefaults__
        case Enum():
            return type(value), value.name
        case _ if hasattr(value, "cache_key"):
            return type(value), value.cache_key()
        case _ if is_dataclass(value):
            return type(value), [getattr(value, one.name) for one in fields(value)]
        case _ if hasattr(value, "__wrapped__"):
            return value.__wrapped__
    raise TypeError(f"A stage cannot be keyed by a {type(value).__name__}.")


@cache
def _libraries() -> dict[str, str]:
    found = {"python": "{}.{}".format(*sys.version_info)}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def _pack(value: Any) -> Any:
    if isinstance(value, ModelProto):
        return [_shared(one) if len(one) >= _SHARED_FROM else one for one in encode(Model(value))]
    buffer = io.BytesIO()
    np.save(buffer, value, allow_pickle=False)
    return buffer.getvalue()


def _shared(piece: bytes) -> str:
    key = hashlib.sha256(piece).hexdigest()
    if (entry := Entry("weights", key)).read() is None:
        entry.write(piece)
    return key


def _unpack(kind: Any, data: Any) -> Any:
    if kind is not ModelProto:
        return np.load(io.BytesIO(data))
    pieces = (_weight(one) if isinstance(one, str) else one for one in data)
    return ModelProto.FromString(b"".join(pieces))


def _weight(key: str) -> bytes:
    if (piece := Entry("weights", key).read()) is None:
        raise msgspec.DecodeError("A weight has left the cache.")
    return piece
