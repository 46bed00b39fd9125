"""``tilepass kokoro export``."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tilepass.kokoro.defaults import BUCKETS
from tilepass.kokoro.pieces import PIECES
from tilepass.kokoro.store import Store, Variant, bucket_sizes
from tilepass.support.documents import Document
from tilepass.support.files import StrPath, check_destination, read_bytes, write_bytes
from tilepass.tuning.outcome import Precision


@dataclass(frozen=True)
class Export(Document):
    """``inexact`` names the rewrites in the tuned buckets that change bits."""

    FORMAT = "tilepass.export"

    files: list[str]
    inexact: list[str]


def export(
    folder: StrPath = "models",
    *,
    buckets: Iterable[int] = (),
    tuned: bool = False,
    model: StrPath | None = None,
    precision: Precision = "fp16",
) -> Export:
    """Write the four pieces and the buckets. ``tuned`` alone means all four stored plans."""
    sizes = list(buckets) or list(BUCKETS if tuned else ())
    sizes = sizes and bucket_sizes(sizes)
    variant = Variant(None, tuned, sizes, precision)
    store = Store(model)
    made = [store.piece(name) for name in PIECES] + [store.bucket(size) for size in sizes]
    made += [store.rewritten(size, variant) for size in variant.plans]
    targets = {Path(folder) / path.name: path for path in made}
    for target in targets:
        check_destination(target, [model])
    for target, path in targets.items():
        write_bytes(target, read_bytes(path))
    return Export([str(target) for target in targets], variant.inexact)
