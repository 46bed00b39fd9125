"""A model laid out for onnxruntime in another process, without copying external weights."""

import os
from pathlib import Path

from tilepass.model.encoding import encode
from tilepass.model.external import embed, is_external, locate, point_to
from tilepass.model.load import Model
from tilepass.model.runtime import LaidOut
from tilepass.model.walk import all_tensors

_EMBED_BELOW = 1024  # onnxruntime cannot read axes and shapes from a side file.


def lay_out(model: Model, path: Path) -> LaidOut:
    side_files = model.side_files()
    root = None
    if side_files:
        root = Path(os.path.commonpath([file.parent for file in side_files]))
        model = model.copy()
        for tensor in filter(is_external, all_tensors(model.proto)):
            extent = locate(tensor, model.path)
            if extent.length < _EMBED_BELOW:
                embed(tensor, extent.read())
            else:
                location = extent.file.relative_to(root).as_posix()
                point_to(tensor, location, extent.offset, extent.length)
    with path.open("wb") as file:
        file.writelines(encode(model))
    return LaidOut(path, root)
