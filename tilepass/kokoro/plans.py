"""The generator's stored plans: one in fp16 for each of four sizes, and one in integers for all."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tilepass.kokoro.assets import data_folder
from tilepass.kokoro.defaults import BUCKETS
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.passes.binding import bind, renamed
from tilepass.passes.plan import Choice, Plan
from tilepass.support.errors import BadInput

FOLDED = Choice(rows=8)
# At these sizes no tensor needs more padding than at any other, so all have the same values.
INTEGER_MULTIPLE, LARGEST_IN_INTEGERS = 16, 400


def plan_file(frames: int, precision: str = "fp16") -> Path:
    if precision == "int16":
        if not takes_integers(frames):
            raise BadInput(
                f"The stored plan in integers is for multiples of {INTEGER_MULTIPLE} frames from "
                f"{BUCKETS[0]} to {LARGEST_IN_INTEGERS}, and not for {frames}. Choose such a size."
            )
        return data_folder() / "plans" / "generator.int16.plan.json"
    if frames not in BUCKETS:
        raise BadInput(
            f"No plan is stored for {frames} frames, only for {', '.join(map(str, BUCKETS))}. "
            f"Export that bucket, and run: tilepass tune generator.c{frames}.onnx"
        )
    return data_folder() / "plans" / f"generator.c{frames}.tuned.plan.json"


def takes_integers(frames: int) -> bool:
    return not frames % INTEGER_MULTIPLE and BUCKETS[0] <= frames <= LARGEST_IN_INTEGERS


def in_fp16(frames: int, bucket: Model) -> Plan:
    nearest = min(BUCKETS, key=lambda stored: abs(stored - frames))
    return bind(replace(Plan.load(plan_file(nearest)), default=FOLDED), Graph(bucket))


def in_integers(frames: int, bucket: Model, names: Mapping[str, str] = {}) -> Plan:
    """Its ranges come from many voices, so they are not measured again.

    ``names`` are the bucket's own for the inputs and the output of the exported generator.
    """
    masks = {stored: own for own, stored in _masks_by_rate(bucket).items()}
    return bind(Plan.load(plan_file(frames, "int16")), Graph(bucket), {**names, **masks})


def for_any_size(plan: Plan, bucket: Model) -> Plan:
    """``plan``, which was made for ``bucket``, as it is stored."""
    return replace(renamed(plan, _masks_by_rate(bucket)), fingerprint="", structure=None)


def _masks_by_rate(bucket: Model) -> dict[str, str]:
    """A bucket names a mask after its length."""
    padding = Padding.of(bucket)
    assert padding is not None
    return {name: f"mask_x{mask.valid.scale}" for name, mask in padding.masks.items()}
