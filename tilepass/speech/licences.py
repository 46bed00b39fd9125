"""A voice's licence or model card, which travels with what is built from it."""

import logging
from collections.abc import Iterable
from pathlib import Path

from tilepass.build.drop_in.manifest import LICENCES
from tilepass.speech.hub import download
from tilepass.support.errors import OutsideFailure
from tilepass.support.files import read_bytes

log = logging.getLogger(__name__)
_NAMES = [
    stem + end for stem in ("MODEL_CARD", "LICENSE", "LICENCE") for end in ("", ".md", ".txt")
]


def beside(model: Path) -> dict[str, bytes]:
    """As a recipe's files."""
    return _read(path for name in _NAMES if (path := model.with_name(name)).is_file())


def from_hub(repository: str, name: str, revision: str | None = None) -> dict[str, bytes]:
    way_out = "The build goes on without it: find the voice's licence before you ship it."
    try:
        return _read([download(repository, name, way_out, revision)])
    except OutsideFailure as failure:
        log.warning("%s", failure)
        return {}


def _read(paths: Iterable[Path]) -> dict[str, bytes]:
    return {LICENCES + path.name: read_bytes(path) for path in paths}
