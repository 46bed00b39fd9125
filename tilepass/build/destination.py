"""A package's folder appears whole or not at all, and replaces nothing but a package."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tilepass.build.script.outcome import ScriptBuild
from tilepass.chips import CHIPS
from tilepass.runner.package import FORMAT, MANIFEST
from tilepass.support.errors import BadInput
from tilepass.support.files import check_folder, draft_beside
from tilepass.support.interruption import uninterrupted

REPORT, SCRIPT_RESULT = "report.html", "tilepass.json"
_OURS = {MANIFEST, REPORT, "host", "npu", "data", *CHIPS}
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_replaceable(output: Path, inputs: Iterable[Path] = ()) -> None:
    check_folder(output)
    if not output.exists():
        return
    for path in (Path.cwd(), *inputs):
        if path.resolve().is_relative_to(output.resolve()):
            raise BadInput(f"A package at {output} would replace {path}. Choose another with -o.")
    for stray in _strays(output):
        raise BadInput(
            f"{output} holds {stray}, which is no part of a package and would be lost. "
            "Move it, or choose another folder with -o."
        )


@contextmanager
def drafting(output: Path) -> Iterator[Path]:
    """An empty folder beside ``output``, which is removed unless it is published."""
    with draft_beside(output.resolve()) as draft:
        draft.mkdir()
        yield draft


def publish(draft: Path, output: Path) -> None:
    check_replaceable(output)
    target, old = output.resolve(), draft.with_suffix(".old")
    with uninterrupted():
        if target.exists():
            target.rename(old)
        try:
            draft.rename(target)
        except OSError:
            if old.exists():
                old.rename(target)
            raise


def _strays(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if not path.is_dir() and path.name not in _LITTER)
    names = sorted(path.relative_to(folder).as_posix() for path in files)
    try:
        index = SCRIPT_RESULT if SCRIPT_RESULT in names else MANIFEST
        fields = json.loads((folder / index).read_bytes())
        is_ours = fields["format"] in (FORMAT, ScriptBuild.FORMAT)
        listed = {index, REPORT, *fields["files"]} if is_ours else set()
    except (OSError, ValueError, LookupError, TypeError):
        # A package whose manifest is damaged is known by its folders.
        is_package = any(folder.glob("host/*.trim.onnx"))
        listed = {name for name in names if is_package and name.partition("/")[0] in _OURS}
    return [name for name in names if name not in listed]
