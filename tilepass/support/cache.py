"""A cache that several runs can share. An entry carries its own checksum."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from tilepass.support.children import check_cancelled
from tilepass.support.files import write_bytes, write_failure

_DIGEST_LINE = 65


def cache_root() -> Path:
    return Path(os.environ.get("TILEPASS_CACHE") or user_cache_path("tilepass"))


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock that belongs to ``path``, so that two runs do not do the same work."""
    lock = FileLock(f"{path}.lock")
    while not lock.is_locked:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0.5)
        except Timeout:
            check_cancelled()
        except OSError as error:
            raise write_failure(f"{path.parent} (TILEPASS_CACHE moves the cache)", error) from error
    try:
        yield
    finally:
        lock.release()


class Entry:
    """One cached value. A damaged entry reads as absent, and so is rebuilt."""

    def __init__(self, kind: str, *key: Any) -> None:
        self.path = cache_root() / kind / key_of(*key)

    def read(self) -> bytes | None:
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        data = stored[_DIGEST_LINE:]
        return data if stored[:_DIGEST_LINE] == _digest_line(data) else None

    def write(self, data: bytes) -> None:
        write_bytes(self.path, _digest_line(data) + data)


def _digest_line(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode() + b"\n"
