"""Kokoro's pieces and buckets, each made once and kept in the cache."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import get_args

from tilepass import __version__
from tilepass.kokoro import assets
from tilepass.kokoro.assets import tuned_plan as tuned_plan
from tilepass.kokoro.pieces import cut_piece, make_bucket
from tilepass.model.load import Model, load
from tilepass.model.save import save
from tilepass.passes.plan import Plan, choice_of, inexact_in
from tilepass.pipeline.preparing import FOLD_CONVS, INT16
from tilepass.pipeline.rewrite import rewrite
from tilepass.support.cache import cache_root, key_of, locked
from tilepass.support.errors import BadInput, CheckFailed
from tilepass.support.files import StrPath, sha256_file, write_bytes
from tilepass.tuning.outcome import Precision

log = logging.getLogger(__name__)
_LARGEST_BUCKET = 4800  # Two minutes of speech.


def bucket_sizes(sizes: Iterable[int]) -> list[int]:
    ordered = sorted(set(sizes))
    if not ordered or not 1 <= ordered[0] <= ordered[-1] <= _LARGEST_BUCKET:
        raise BadInput(f"--buckets needs sizes from 1 to {_LARGEST_BUCKET} frames, as in 64,96.")
    return ordered


class Variant:
    """What is done to a bucket: a tile, or its stored plan in fp16 or in integers."""

    def __init__(
        self, tile: int | None, tuned: bool, buckets: Iterable[int], precision: Precision = "fp16"
    ) -> None:
        if tuned and tile is not None:
            raise BadInput("--tuned makes its own choice of tiles. Give --tile or --tuned.")
        if precision not in get_args(Precision):
            raise BadInput(f"--precision is fp16 or int16, not {precision!r}.")
        self.in_integers = precision == INT16
        if self.in_integers and not tuned:
            raise BadInput("Integers come from the stored plans. Add --tuned.")
        self._paths = {size: tuned_plan(size, precision) for size in buckets} if tuned else {}
        self._plans: dict[int, Plan] = {}
        self.tile = None if tuned else choice_of(tile).tile
        self.name = INT16 if self.in_integers else "tuned" if tuned else f"tile{self.tile}"

    def plan(self, frames: int) -> Plan | None:
        """Read when it is first needed, since a plan in integers is long."""
        if frames in self._paths and frames not in self._plans:
            self._plans[frames] = Plan.load(self._paths[frames])
        return self._plans.get(frames)

    @property
    def plans(self) -> dict[int, Plan]:
        return {size: plan for size in self._paths if (plan := self.plan(size))}

    @property
    def inexact(self) -> list[str]:
        if self.in_integers:
            return [FOLD_CONVS, INT16]
        return inexact_in(group.choice for plan in self.plans.values() for group in plan.groups)


class Store:
    """``model`` is a local copy of Kokoro, to use instead of a download."""

    def __init__(self, model: StrPath | None = None) -> None:
        self._local = None if model is None else assets.model_file(model)
        self.folder = cache_root() / "kokoro" / key_of(__version__, assets.manifest().sha256)
        self._sound: set[Path] = set()

    @cached_property
    def _kokoro(self) -> Model:
        return load(self._local or assets.model_file())

    def piece(self, name: str) -> Path:
        return self._file(f"{name}.onnx", lambda: cut_piece(self._kokoro, name))

    def bucket(self, frames: int) -> Path:
        return self._file(
            f"generator.c{frames}.onnx", lambda: make_bucket(load(self.piece("generator")), frames)
        )

    def rewritten(self, frames: int, variant: Variant) -> Path:
        plan = variant.plan(frames)

        def build() -> Model:
            done = rewrite(self.bucket(frames), variant.tile, plan=plan)
            if plan and done.summary.regions_rewritten < len(plan.choices):
                raise CheckFailed(f"The plan for {frames} frames fails its check here. Tune again.")
            return done.result

        return self._file(
            f"generator.c{frames}.{variant.name}.onnx", build, plan.to_json() if plan else None
        )

    def _file(self, name: str, build: Callable[[], Model], recipe: str | None = None) -> Path:
        """A file that is damaged, or was made from another ``recipe``, is made again."""
        path = self.folder / name
        if path in self._sound:
            return path
        seal = path.with_suffix(".seal")
        with locked(path):
            with suppress(OSError):
                if seal.read_bytes() == key_of(sha256_file(path), recipe).encode():
                    self._sound.add(path)
                    return path
            log.info("Making %s", name)
            save(Model(build().proto), path)
            write_bytes(seal, key_of(sha256_file(path), recipe).encode())
        self._sound.add(path)
        return path
