"""A cache that several runs can share. An entry carries its own checksum.

What can be made again lies under ``stages``, whose size is bounded. Nothing else is ever removed.
"""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from tilepass.support.children import check_cancelled
from tilepass.support.errors import BadInput
from tilepass.support.files import write_failure
from tilepass.support.temporary import temporary_folder

BOUNDED, LASTING = "stages", "lasting"
_DIGEST_LINE = 65
_DEFAULT_GB = 2
_SLACK = 0.05  # Of the limit. A look at every entry is too slow to follow each write.
_room: dict[Path, float] = {}  # What this run may write into a cache before it looks again.


def cache_root() -> Path:
    return Path(os.environ.get("TILEPASS_CACHE") or user_cache_path("tilepass"))


def size_limit() -> float:
    """In bytes."""
    given = os.environ.get("TILEPASS_CACHE_GB") or _DEFAULT_GB
    with suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given) * 1e9
    raise BadInput(f"TILEPASS_CACHE_GB is {given!r}. Set it to a number above 0, such as 10.")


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
            raise _cannot_write(path, error) from error
    try:
        yield
    finally:
        lock.release()


class Entry:
    """One cached value. A damaged entry reads as absent, and so is rebuilt."""

    def __init__(self, kind: str, key: str, area: str = BOUNDED) -> None:
        self.path = cache_root() / area / kind / key[:32]

    def read(self) -> bytes | None:
        try:
            with self.path.open("rb") as file:
                checksum, data = file.read(_DIGEST_LINE), file.read()
        except OSError:
            return None
        if checksum != _digest_line(data):
            return None
        with suppress(OSError):
            os.utime(self.path)
        return data

    def write(self, data: bytes) -> None:
        if len(data) > size_limit() / 2:  # It would push all else out.
            return
        try:
            _make_room(len(data))
            with temporary_folder(self.path.parents[1]) as folder:
                with (folder / "draft").open("wb") as file:
                    file.writelines([_digest_line(data), data])
                self.path.parent.mkdir(exist_ok=True)
                with suppress(PermissionError):  # On Windows, while another run reads its twin.
                    (folder / "draft").replace(self.path)
        except OSError as error:
            raise _cannot_write(self.path, error) from error


def _make_room(needed: int) -> None:
    """Removes the entries that were used longest ago. A run that misses one makes it again."""
    root, limit = cache_root() / BOUNDED, size_limit()
    if _room.get(root, 0) < needed:
        _room[root] = needed + _SLACK * limit
        total = _room[root]
        for _, size, path in sorted(_entries(root), reverse=True):
            total += size
            with suppress(OSError):
                if total > limit and _is_ours(path):
                    path.unlink()
                    path.with_suffix(".lock").unlink()
    _room[root] -= needed


def _entries(root: Path) -> Iterator[tuple[int, int, Path]]:
    for path in root.glob("[!.]*/" + "[0-9a-f]" * 32):  # Hidden folders are drafts, and vanish.
        with suppress(OSError):
            status = path.lstat()
            yield status.st_mtime_ns, status.st_size, path


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return re.fullmatch(rb"[0-9a-f]{64}\n", file.read(_DIGEST_LINE)) is not None


def _digest_line(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode() + b"\n"


def _cannot_write(path: Path, error: OSError) -> BadInput:
    return write_failure(f"{path.parent} (TILEPASS_CACHE moves the cache)", error)
