"""Writing a model. One rename publishes it, side file and all."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tilepass.model.encoding import encode
from tilepass.model.external import Extent, is_external, locate, point_to
from tilepass.model.load import Model
from tilepass.model.walk import all_tensors
from tilepass.support.errors import BadInput
from tilepass.support.files import StrPath, check_destination, draft_beside, durable, write_pieces

_PAGE = 4096


def save(model: Model, path: StrPath) -> Model:
    """Write ``model`` and return it as it now lies at ``path``.

    A side file is named after its own contents, so it never replaces the one that an earlier
    output at ``path`` still needs.
    """
    target = Path(path)
    sources = model.side_files()
    check_destination(target, [model.path, *sources])
    earlier = _side_files_of(target)
    side_file = None
    try:
        if sources:
            model = model.copy()
            side_file = _write_side_file(model, target)
        write_pieces(target, encode(model))
    except (BadInput, KeyboardInterrupt):
        if side_file and side_file not in earlier and not _names(target, side_file):
            side_file.unlink(missing_ok=True)
        raise
    for stale in earlier - {side_file}:
        if stale.resolve() not in sources:
            with suppress(OSError):
                stale.unlink()
    return Model(model.proto, target)


def check_output(path: StrPath, source: Model, other_inputs: Iterable[StrPath] = ()) -> None:
    check_destination(path, [source.path, *source.side_files(), *other_inputs])


def _names(target: Path, side_file: Path) -> bool:
    """Whether the model at ``target`` was published just before an interruption."""
    return target.is_file() and side_file.name.encode() in target.read_bytes()


def _side_files_of(target: Path) -> set[Path]:
    ours = re.compile(re.escape(target.name) + r"\.[0-9a-f]{12}\.data")
    return {file for file in target.parent.glob("*.data") if ours.fullmatch(file.name)}


def _write_side_file(model: Model, target: Path) -> Path:
    digest = hashlib.sha256()
    tensors = [(t, locate(t, model.path)) for t in all_tensors(model.proto) if is_external(t)]
    offsets: dict[Extent, int] = {}
    with draft_beside(target) as draft:
        with durable(draft) as file:
            for _, extent in tensors:
                if extent in offsets:
                    continue
                alignment = _PAGE if extent.length >= _PAGE else 64  # Lets a runtime map it.
                file.write(bytes(-file.tell() % alignment))
                offsets[extent] = file.tell()
                digest.update(repr((file.tell(), extent.length)).encode())
                for chunk in extent.chunks():
                    digest.update(chunk)
                    file.write(chunk)
        side_file = target.with_name(f"{target.name}.{digest.hexdigest()[:12]}.data")
        draft.replace(side_file)
    for tensor, extent in tensors:
        point_to(tensor, side_file.name, offsets[extent], extent.length)
    return side_file
