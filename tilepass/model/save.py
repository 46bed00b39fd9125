"""Writing a model. One rename publishes it, side file and all."""

import hashlib
import mmap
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

    A side file is named after its own contents, so it never replaces another. That of the model
    being replaced is removed, unless another model in the folder names it too.
    """
    target = Path(path)
    sources = model.side_files()
    check_destination(target, [model.path, *sources])
    earlier = _side_files_of(target)
    replaced: set[Path] = set()
    with suppress(OSError):
        replaced = {file for file in earlier if _names(target, file)}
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
    for stale in replaced - {side_file}:
        with suppress(OSError):  # What cannot be read may need it.
            if stale.resolve() not in sources and not _is_needed(stale):
                stale.unlink()
    return Model(model.proto, target)


def check_output(path: StrPath, source: Model, other_inputs: Iterable[StrPath] = ()) -> None:
    check_destination(path, [source.path, *source.side_files(), *other_inputs])


def _is_needed(side_file: Path) -> bool:
    """A model that was renamed or copied still names its side file."""
    neighbours = (file for file in side_file.parent.iterdir() if file.suffix != ".data")
    return any(_names(file, side_file) for file in neighbours)


def _names(path: Path, side_file: Path) -> bool:
    """Whether ``path`` is a model, under whatever name, that needs ``side_file``."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if file.read(1) != b"\x08":  # Every ONNX file opens with its IR version.
            return False
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return data.find(side_file.name.encode()) >= 0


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
