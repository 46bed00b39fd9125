"""The stage that turns each bucket into the graph that ships."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from onnx import ModelProto

from tilepass.build.framing import padding_of
from tilepass.build.parts import NpuPart
from tilepass.build.request import Calibrated, Settings
from tilepass.build.samples import excerpt
from tilepass.build.stages import stage
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.weights import fingerprint
from tilepass.passes.plan import Plan
from tilepass.pipeline.rewrite import rewrite
from tilepass.targets.htp.compiler import compiler_version
from tilepass.targets.htp.precision import is_quantised
from tilepass.tuning.tune import tune

Effort = Literal["int16", "fp16", "untuned"]
FEW_INPUTS = 4
_MOST_WINDOWS = 16
_FEWEST_WINDOWS = 3


@dataclass(frozen=True)
class Tuned:
    """``plan`` is JSON. It makes ``proto`` from the bucket."""

    proto: ModelProto
    plan: str | None
    why: str


@dataclass(frozen=True)
class Shipped:
    """One size of one step. ``model`` is what gets compiled."""

    part: NpuPart
    size: int
    model: Model
    plan: str | None
    why: str

    @property
    def stem(self) -> str:
        return f"{self.part.name}.{self.size}"

    @property
    def is_integer(self) -> bool:
        return is_quantised(self.model)

    @property
    def float_model(self) -> Model:
        return self.part.buckets[self.size] if self.is_integer else self.model


def searched_sizes(parts: Sequence[NpuPart]) -> int:
    return sum(size not in part.stretch.plans for part in parts for size in part.buckets)


def make_graphs(
    parts: Sequence[NpuPart], effort: Effort, settings: Settings, held_out: str
) -> list[Shipped]:
    """The budget is divided among the sizes that have no stored plan."""
    budget = settings.budget / max(searched_sizes(parts), 1)
    graphs = []
    for part in parts:
        for size, bucket in part.buckets.items():
            if size in part.stretch.plans:
                tuned = _replayed(part, size, held_out)
            elif effort == "untuned":
                tuned = Tuned(bucket.proto, None, "Not tuned.")
            else:
                tuned = _searched(part, size, effort, settings, budget, held_out)
            graphs.append(Shipped(part, size, Model(tuned.proto), tuned.plan, tuned.why))
    return graphs


def _replayed(part: NpuPart, size: int, held_out: str) -> Tuned:
    bucket, source = part.buckets[size], part.stretch.plans[size]
    if isinstance(source, Calibrated):
        source = source.plan_for(bucket, _calibration(part, held_out))
    elif callable(source):
        source = source(bucket)
    # replace() fills in the fields that a file of an earlier version lacks.
    plan = source if isinstance(source, Plan) else replace(Plan.load(source))

    def replay() -> Tuned:
        done = rewrite(bucket, plan=source, verify=False)  # The package's checks follow.
        return Tuned(done.model, plan.to_json(), "From a stored plan.")

    key = ("replay", fingerprint(bucket), plan.to_json())
    return stage(f"Replaying the plan of {part.name} at {size} frames", key, Tuned, replay)


def _searched(
    part: NpuPart, size: int, effort: Effort, settings: Settings, budget: float, held_out: str
) -> Tuned:
    bucket, chip = part.buckets[size], settings.tightest
    windows = _windows(part, size, held_out)

    def search() -> Tuned:
        done = tune(
            bucket,
            inputs=windows[0],
            budget=budget,
            inexact=True,
            chip=chip,
            min_snr=settings.min_snr,
            emulate=settings.emulate,
        )
        return Tuned(done.model, done.plan.to_json(), done.summary.why)

    # Chips that are timed alike and hold as much get the same plan.
    kind_of_chip = (chip.timed_arch, chip.vtcm_mb, chip.fp16)
    key = (
        "tune",
        fingerprint(bucket),
        effort,
        kind_of_chip,
        budget,
        settings.min_snr,
        compiler_version(),
    )
    return stage(f"Tuning {part.name} at {size} frames in {effort}", key, Tuned, search)


def _calibration(part: NpuPart, held_out: str) -> list[Feeds]:
    """Few inputs are all needed, and ``tune`` then holds out a part of them."""
    spare = held_out if len(part.samples) >= FEW_INPUTS else None
    return [sample for label, sample in part.samples.items() if label != spare]


def _windows(part: NpuPart, size: int, held_out: str) -> list[Feeds]:
    """Stretches of the inputs, as the bucket takes them. One input is split, to give several."""
    labels = [label for label in part.samples if label != held_out]
    labels = labels if len(labels) >= _FEWEST_WINDOWS else list(part.samples)
    pieces = -(-_FEWEST_WINDOWS // len(labels))
    places = []
    for label in labels:
        total = part.frames[label]
        frames = min(max(total // pieces, part.timing.shortest), size)
        places += [(label, start, frames) for start in range(0, total - frames + 1, frames)]
    chosen = np.linspace(0, len(places) - 1, min(len(places), _MOST_WINDOWS)).round().astype(int)
    padding = padding_of(part.buckets[size])
    return [
        padding.feeds(excerpt(part.samples[label], part.lengths, start, frames), frames)
        for label, start, frames in (places[index] for index in chosen)
    ]
