"""Several sets of feeds: a folder of ``.npz`` files, or a list of files, folders and mappings."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from tilepass.checks.feeds import FeedSource
from tilepass.support.errors import BadInput

Inputs = FeedSource | Sequence[FeedSource]


def sources_of(inputs: Inputs) -> list[FeedSource]:
    found: list[FeedSource] = []
    for source in [inputs] if isinstance(inputs, str | PathLike | Mapping) else inputs:
        if isinstance(source, Mapping) or not Path(source).is_dir():
            found.append(source)
            continue
        # macOS leaves a ._name beside each file that it copies.
        files = (path for path in Path(source).iterdir() if not path.name.startswith("."))
        if not (archives := sorted(path for path in files if path.suffix.lower() == ".npz")):
            raise BadInput(f"The folder {source} holds no .npz file. Save inputs with np.savez.")
        found += archives
    if not found:
        raise BadInput("At least one input is needed. Give --inputs.")
    return found
