"""Reading with clear errors, and writing whole or not at all."""

import errno
import hashlib
import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tilepass.support.errors import BadInput
from tilepass.support.interruption import check_interrupted

StrPath = str | os.PathLike[str]
_DRAFT = re.compile(r"\.tilepass-(\d+)-[0-9a-f]{8}\.part")
_STALE_AFTER_SECONDS = 3600


def read_bytes(path: StrPath) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise read_failure(path, error) from error


def sha256_file(path: StrPath) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_failure(path: StrPath, error: OSError) -> BadInput:
    return BadInput(f"Cannot read {path}: {error.strerror}. Check the path.")


def write_failure(path: StrPath, error: OSError) -> BadInput:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    way_out = "Free some space, or write elsewhere" if full else "Choose another place"
    return BadInput(f"Cannot write {path}: {error.strerror}. {way_out}; no file was changed.")


@contextmanager
def draft_beside(path: Path) -> Iterator[Path]:
    """A temporary name in the folder of ``path``, removed unless the caller renames it."""
    check_interrupted()
    draft = path.parent / f".tilepass-{os.getpid()}-{secrets.token_hex(4)}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _sweep_drafts(draft)
        yield draft
    except OSError as error:
        raise write_failure(path, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def durable(path: Path) -> Iterator[BinaryIO]:
    """A new file whose bytes are on the disk once the block ends."""
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_bytes(path: StrPath, data: bytes) -> None:
    write_pieces(path, [data])


def write_pieces(path: StrPath, pieces: Iterable[bytes]) -> None:
    target = Path(path)
    check_destination(target)
    with draft_beside(target) as draft:
        with durable(draft) as file:
            file.writelines(pieces)
        draft.replace(target)


def check_destination(output: StrPath, inputs: Iterable[StrPath | None] = ()) -> None:
    """Refuse a destination that is an input, under any name, or is not a plain file."""
    target = Path(output)
    if not target.exists():
        return
    if not target.is_file():
        raise BadInput(f"{target} is a folder or a device. Name a file to write.")
    for source in inputs:
        if source is not None and Path(source).exists() and target.samefile(source):
            raise BadInput(f"The output {target} is the input {source}. Choose another with -o.")


def safe_name(text: str, limit: int = 40) -> str:
    """A piece of a file name made from anyone's text."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:limit].strip("-") or "unnamed"


def _sweep_drafts(own: Path) -> None:
    """Remove what killed runs left. Age counts too: a shared folder may serve other hosts."""
    now = time.time()
    for draft in own.parent.glob(".tilepass-*.part"):
        match = _DRAFT.fullmatch(draft.name)
        with suppress(OSError):
            stale = now - draft.stat().st_mtime > _STALE_AFTER_SECONDS
            if match and stale and not _is_running(int(match[1])):
                draft.unlink()


def _is_running(pid: int) -> bool:
    import psutil  # Slow to import, and seldom needed.

    return bool(psutil.pid_exists(pid))
