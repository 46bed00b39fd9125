"""``tilepass kokoro export``."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import get_args

from onnx import ModelProto

from tilepass.kokoro import assets, plans
from tilepass.kokoro.defaults import BUCKETS
from tilepass.kokoro.fine import COARSE
from tilepass.kokoro.pieces import PIECES, cut_piece, make_bucket
from tilepass.model.encoding import encode
from tilepass.model.load import Model, load
from tilepass.model.save import save
from tilepass.passes.plan import Plan
from tilepass.planning.outcome import Precision
from tilepass.stages import stage
from tilepass.support.documents import Document
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.support.files import StrPath, check_folder, check_ours, sha256_file
from tilepass.support.progress import track
from tilepass.verbs.rewrite import rewrite

_LARGEST_BUCKET = 4800  # Two minutes of speech.
_ONE_OUTPUT = {COARSE: "spectrum"}


@dataclass(frozen=True)
class Export(Document):
    """The files of an export. ``inexact`` names the tuned buckets' rewrites that change bits."""

    FORMAT = "tilepass.export"

    files: list[str]
    inexact: list[str]


@dataclass(frozen=True)
class _Replay:
    """A bucket with its stored plan applied, and the plan's rewrites that change bits."""

    proto: ModelProto
    inexact: list[str]


class Parts:
    """Makes the models of an export. ``model`` is a local copy of Kokoro."""

    def __init__(self, model: StrPath | None = None) -> None:
        self._file = assets.model_file(model)
        self.inexact: list[str] = []

    @cached_property
    def _kokoro(self) -> Model:
        return load(self._file)

    @cached_property
    def _generator(self) -> Model:
        return Model(cut_piece(self._kokoro, "generator").proto)

    def piece(self, name: str) -> Model:
        return self._generator if name == "generator" else cut_piece(self._kokoro, name)

    def bucket(self, frames: int) -> Model:
        return make_bucket(self._generator, frames)

    def tuned(self, frames: int, precision: Precision = "fp16") -> Model:
        """The bucket with its stored plan. ``inexact`` gains what changed bits."""
        title = f"Replaying the plan for {frames} frames"
        replayed = stage(title, self._replay, plans.plan_file(frames, precision), frames, precision)
        self.inexact += [name for name in replayed.inexact if name not in self.inexact]
        return Model(replayed.proto)

    def cache_key(self) -> object:
        return assets.manifest().sha256

    def _replay(self, plan_file: Path, frames: int, precision: Precision) -> _Replay:
        bucket = self.bucket(frames)
        plan = (
            Plan.load(plan_file)
            if precision == "fp16"
            else plans.in_integers(frames, bucket, _ONE_OUTPUT)
        )
        done = rewrite(bucket, plan=plan)
        if done.summary.regions_rewritten < len(plan.choices):
            raise CheckFailed(f"The plan for {frames} frames fails its check here. Tune again.")
        return _Replay(done.model, done.summary.inexact)


def export(
    folder: StrPath = "models",
    *,
    buckets: Iterable[int] = (),
    tuned: bool = False,
    model: StrPath | None = None,
    precision: Precision = "fp16",
) -> Export:
    """Write the four pieces and the buckets. ``tuned`` alone means all four stored plans."""
    sizes = sorted(set(buckets)) or list(BUCKETS if tuned else ())
    _check_flags(sizes, tuned, precision)
    out = Path(folder)
    check_folder(out)
    parts = Parts(model)
    makers: dict[Path, Callable[[], Model]] = {}
    for name in PIECES:
        makers[out / f"{name}.onnx"] = partial(parts.piece, name)
    for size in sizes:
        makers[out / f"generator.c{size}.onnx"] = partial(parts.bucket, size)
    kind = "int16" if precision == "int16" else "tuned"
    if tuned:
        for size in sizes:
            makers[out / f"generator.c{size}.{kind}.onnx"] = partial(parts.tuned, size, precision)
    # An export always gives the same bytes, so a file with others is the user's. Those that exist
    # come first, so that a refusal leaves the folder as it was.
    for path in track("Exporting", sorted(makers, key=Path.exists, reverse=True)):
        made = Model(makers[path]().proto)
        check_ours(path, partial(_holds, made))
        save(made, path)
    return Export([str(path) for path in makers], parts.inexact)


def _check_flags(sizes: list[int], tuned: bool, precision: Precision) -> None:
    if not all(1 <= size <= _LARGEST_BUCKET for size in sizes):
        raise BadInput(f"--buckets needs sizes from 1 to {_LARGEST_BUCKET} frames, as in 64,96.")
    if precision not in get_args(Precision):
        raise BadInput(f"--precision is fp16 or int16, not {precision!r}.")
    if precision == "int16" and not tuned:
        raise BadInput("Integers come from the stored plans. Add --tuned.")
    if tuned:
        for size in sizes:
            plans.plan_file(size, precision)


def _holds(model: Model, path: Path) -> bool:
    return sha256_file(path) == hashlib.sha256(b"".join(encode(model))).hexdigest()
