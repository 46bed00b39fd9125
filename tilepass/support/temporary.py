"""Temporary folders that do not outlive a killed run for long: the next run removes them.

A folder's name says which process made it, and among which processes that id means something.
"""

import hashlib
import os
import platform
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from tilepass.support.interruption import uninterrupted

_NAME = re.compile(r"\.tilepass-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{8}\.part")
# A shared folder may serve other hosts, whose processes cannot be seen from here.
_FOREIGN_SECONDS = 24 * 3600


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    """A new, empty folder in ``parent``. It is removed with all that is left in it."""
    folder = parent / f".tilepass-{_host()}-{os.getpid()}-{secrets.token_hex(4)}.part"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        sweep(parent)
        # On Windows, a private folder's permissions would stay with what is moved out of it.
        folder.mkdir(mode=0o700 if os.name == "posix" else 0o777)
        yield folder
    finally:
        with uninterrupted():
            shutil.rmtree(folder, ignore_errors=True)


def sweep(parent: Path) -> None:
    """Remove the temporary folders that killed runs left in ``parent``."""
    for folder in parent.glob(".tilepass-*.part"):
        with suppress(OSError):
            if _is_abandoned(folder):
                shutil.rmtree(folder)


def _is_abandoned(folder: Path) -> bool:
    name = _NAME.fullmatch(folder.name)
    if name is None:
        return False
    if name["host"] != _host():
        return time.time() - folder.stat().st_mtime > _FOREIGN_SECONDS
    return int(name["pid"]) != os.getpid() and not _is_running(int(name["pid"]))


def _is_running(pid: int) -> bool:
    import psutil  # Slow to import, and seldom needed.

    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


@cache
def _host() -> str:
    """Containers can share a host's name and folders, and not its process ids."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return hashlib.sha256(f"{platform.node()} {namespace}".encode()).hexdigest()[:8]
