"""The stage that turns each bucket into the graph that ships."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from onnx import ModelProto

from tilepass.build.parts import NpuPart
from tilepass.build.request import Calibrated, Precision, Settings
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.weights import fingerprint
from tilepass.passes.plan import Plan
from tilepass.pipeline.rewrite import rewrite
from tilepass.stages import feeds_key, stage
from tilepass.targets.htp.compiler import compiler_version
from tilepass.targets.htp.precision import is_quantised
from tilepass.tuning.tune import tune

Effort = Literal["int16", "fp16", "untuned"]
_FEW_INPUTS = 4
_MARGIN_DB, _MARGIN_OF_FEW_DB, _MARGIN_IF_ASKED_DB = 6.0, 10.0, 2.0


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
    plan = source if isinstance(source, Plan) else Plan.load(source)

    def replay() -> Tuned:
        done = rewrite(bucket, plan=source, verify=False)  # The package's checks follow.
        return Tuned(done.model, plan.to_json(), "From a stored plan.")

    key = ("replay", fingerprint(bucket), plan.to_json())
    return stage(f"Replaying the plan of {part.name} at {size} frames", key, Tuned, replay)


def _searched(
    part: NpuPart, size: int, precision: Precision, settings: Settings, budget: float, held_out: str
) -> Tuned:
    bucket, chip, inputs = part.buckets[size], settings.tightest, _calibration(part, held_out)
    in_integers = precision == "int16"
    min_snr = settings.min_snr + (_margin(part, settings) if in_integers else 0)

    def search() -> Tuned:
        done = tune(
            bucket,
            precision=precision,
            inputs=inputs,
            budget=budget,
            inexact=True,
            chip=chip,
            min_snr=min_snr,
            emulate=settings.emulate,
        )
        return Tuned(done.model, done.plan.to_json(), done.summary.why)

    # Chips that are timed alike and hold as much get the same plan.
    setting = (precision, min_snr, budget, chip.timed_arch, chip.vtcm_mb, chip.fp16)
    calibration = feeds_key(*inputs) if in_integers else None
    key = ("tune", fingerprint(bucket), setting, calibration, compiler_version())
    return stage(f"Tuning {part.name} at {size} frames in {precision}", key, Tuned, search)


def _margin(part: NpuPart, settings: Settings) -> float:
    """The error of integers does not fall with the signal, so a quieter input loses SNR."""
    if settings.insists_on_integers:
        return _MARGIN_IF_ASKED_DB
    return _MARGIN_DB if len(part.samples) >= _FEW_INPUTS else _MARGIN_OF_FEW_DB


def _calibration(part: NpuPart, held_out: str) -> list[Feeds]:
    """Few inputs are all needed, and ``tune`` then holds out a part of them."""
    spare = held_out if len(part.samples) >= _FEW_INPUTS else None
    return [sample for label, sample in part.samples.items() if label != spare]
