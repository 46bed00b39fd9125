"""The generator's stored plans: one in fp16 for each of four sizes, and one in integers for all.

A build gives them to the piece that they were made for. The partitioner does the rest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tilepass.build.request import Settings
from tilepass.kokoro.assets import data_folder
from tilepass.kokoro.defaults import BUCKETS
from tilepass.kokoro.fine import COARSE, FINE
from tilepass.kokoro.pieces import PIECES
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.partition.cutting.stretch import PlanSource, Stretch
from tilepass.passes.binding import bind, renamed
from tilepass.passes.plan import Choice, Plan
from tilepass.planning.floats import FOLDED_THROUGH
from tilepass.support.errors import BadInput

FOLDED = Choice(rows=8)
# At these sizes no tensor needs more padding than at any other, so all have the same values.
INTEGER_MULTIPLE, LARGEST_IN_INTEGERS = 16, 400
# The generator as it is exported, on which the plans were tuned, renames its inputs and its output.
_INPUTS, _OUTPUTS = PIECES["generator"]
_EXPORTED = {port.name: value for value, port in _INPUTS.items()}
# The energy curve's last two Convs. They cost a host nothing, and in fp16 up to 14 dB of a phrase.
ENERGY = ("/encoder/N_proj/Conv_output_0", "/decoder/decoder/N_conv/Conv_output_0")
_LONGEST_ON_ONE_ROW = 160  # In frames. Past it, the decoder's Convs spill unless they are folded.


def wants_integers(settings: Settings) -> bool:
    return settings.precision == "int16" or (settings.may_quantise and not settings.tile)


def stretches(sizes: Sequence[int], settings: Settings) -> list[Stretch]:
    """The decoder is whatever makes the generator's features. It is small, and stays in fp16."""
    # The pieces ahead of F0 cost it its last bits, which only a faster graph is worth.
    is_for_speed = bool(settings.chips) and not settings.tile
    return [
        Stretch(
            "decoder",
            end=(_EXPORTED["features"],),
            plans={size: _for_the_decoder(size, settings) for size in sizes},
            with_others=is_for_speed,
            on_host=ENERGY if is_for_speed else (),
        ),
        Stretch(
            "generator",
            start=tuple(_INPUTS),
            end=(COARSE, FINE) if wants_integers(settings) else tuple(_OUTPUTS),
            plans={size: _best_first(size, settings) for size in sizes},
        ),
    ]


def _for_the_decoder(size: int, settings: Settings) -> list[PlanSource]:
    chains = Plan(default=FOLDED)
    return [FOLDED_THROUGH, chains] if size > _LONGEST_ON_ONE_ROW and settings.chips else [chains]


def _best_first(size: int, settings: Settings) -> list[PlanSource]:
    integers, floats = partial(in_integers, size, names=_EXPORTED), partial(in_fp16, size)
    if settings.precision == "int16":
        plan_file(size, "int16")  # A size that has no plan is refused before any work.
        return [integers]
    return [integers, floats] if wants_integers(settings) and takes_integers(size) else [floats]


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
