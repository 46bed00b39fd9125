"""A drop-in, and the files beside it, replace nothing but what an earlier build wrote."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from tilepass.build.drop_in.manifest import DropIn
from tilepass.model.load import load
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, check_destination, check_ours, sha256_file, write_bytes
from tilepass.support.interruption import uninterrupted


def names_a_drop_in(output: StrPath) -> bool:
    return Path(output).suffix.lower() == ".onnx" and not Path(output).is_dir()


def check_replaceable(
    output: Path, inputs: Iterable[Path] = (), beside: Mapping[str, bytes] = {}
) -> None:
    """``beside`` are files by what their names add to that of ``output``."""
    check_destination(output, inputs)
    earlier = _manifest_in(output)
    check_ours(output, lambda _: earlier is not None)
    for suffix, content in beside.items():
        ours = {
            hashlib.sha256(content).hexdigest(),
            earlier.beside.get(suffix) if earlier else None,
        }
        check_ours(f"{output}{suffix}", partial(_is_among, ours))


def publish(draft: Path, output: Path, beside: Mapping[str, bytes]) -> None:
    check_replaceable(output, beside=beside)
    with uninterrupted():
        for suffix, content in beside.items():
            write_bytes(f"{output}{suffix}", content)
        draft.replace(output.resolve())


def _manifest_in(path: Path) -> DropIn | None:
    try:
        return DropIn.of(load(path, compiled=True)) if path.is_file() else None
    except BadInput:
        return None


def _is_among(digests: set[str | None], path: Path) -> bool:
    return sha256_file(path) in digests
