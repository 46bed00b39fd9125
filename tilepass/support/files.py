"""Reading with clear errors, and writing whole or not at all."""

import errno
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tilepass.support.errors import BadInput
from tilepass.support.interruption import check_interrupted
from tilepass.support.temporary import temporary_folder

StrPath = str | os.PathLike[str]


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
    """A name for a file or a folder, which is removed unless the caller renames it to ``path``."""
    check_interrupted()
    try:
        with temporary_folder(path.parent) as folder:
            yield folder / "draft"
    except OSError as error:
        raise write_failure(path, error) from error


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
    _check_name(target)
    if not target.exists():
        return
    if not target.is_file():
        raise BadInput(f"{target} is a folder or a device. Name a file to write.")
    for source in inputs:
        if source is not None and Path(source).exists() and target.samefile(source):
            raise BadInput(f"The output {target} is the input {source}. Choose another with -o.")


def check_suffix(path: StrPath, *suffixes: str) -> None:
    """Refuse a name that promises another format. A name may promise none, as mktemp's do."""
    suffix = Path(path).suffix.lower()
    if re.fullmatch(r"\.[a-z][a-z0-9]{0,4}", suffix) and suffix not in suffixes:
        raise BadInput(
            f"{path} would not hold what its name says. End it in {' or '.join(suffixes)}."
        )


def check_folder(output: StrPath) -> None:
    """Refuse a name at which no folder can be, or one that cannot be written into."""
    target = Path(output)
    _check_name(target)
    nearest = next(one for one in (target, *target.absolute().parents) if os.path.lexists(one))
    if not nearest.is_dir():
        raise BadInput(f"{nearest} is a file, and a folder is needed. Choose another with -o.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise BadInput(f"Cannot write into {nearest}. Choose another folder with -o.")


def check_ours(path: StrPath, is_ours: Callable[[Path], bool]) -> None:
    """For a file whose name tilepass chose: it replaces nothing but what ``is_ours`` knows."""
    target = Path(path)
    check_folder(target.parent)
    check_destination(target)
    if not os.path.lexists(target):
        return
    if not target.is_file() or (target.stat().st_size and not is_ours(target)):
        raise BadInput(
            f"{target} is in the way: it is not what an earlier run wrote there, and it would be "
            "lost. Move it, or write elsewhere with -o."
        )


def _check_name(target: Path) -> None:
    if target.parts[:1] == ("-",):
        raise BadInput("This output cannot go to stdout. Give -o a name in place of '-'.")


def safe_name(text: str, limit: int = 40) -> str:
    """A piece of a file name made from anyone's text."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:limit].strip("-") or "unnamed"
