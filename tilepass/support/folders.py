"""Writing into a folder that may hold the user's own files."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from tilepass.support.errors import BadInput


def check_folder(folder: Path) -> None:
    """Refuse a name at which no folder can be, or one that cannot be written into."""
    if str(folder) == "-":
        raise BadInput(
            "This writes a folder, which cannot go to standard output. Name one with -o."
        )
    nearest = next(
        place for place in (folder, *folder.absolute().parents) if os.path.lexists(place)
    )
    if not nearest.is_dir():
        raise BadInput(f"{nearest} is a file, and a folder is needed. Choose another with -o.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise BadInput(f"Cannot write into {nearest}. Choose another folder with -o.")


def check_no_loss(paths: Iterable[Path], is_ours: Callable[[Path], bool]) -> None:
    """Refuse to replace a file, unless it is empty or the verb can show that it wrote it."""
    for path in paths:
        check_folder(path.parent)
        if not os.path.lexists(path):
            continue
        if not path.is_file() or (path.stat().st_size and not is_ours(path)):
            raise BadInput(
                f"{path} is not as this command wrote it, and would be lost. "
                "Move it, or choose another folder with -o."
            )
