"""Gives Kokoro's stored plans to the piece they were made for. The partitioner does the rest."""

from collections.abc import Sequence
from functools import partial

from tilepass.build.request import Settings
from tilepass.kokoro import plans
from tilepass.kokoro.fine import COARSE, FINE
from tilepass.kokoro.pieces import PIECES
from tilepass.passes.cutting.stretch import PlanSource, Stretch
from tilepass.passes.plan import Plan

# The generator as it is exported, on which the plans were tuned, renames its inputs and its output.
_INPUTS, _OUTPUTS = PIECES["generator"]
_EXPORTED = {port.name: value for value, port in _INPUTS.items()}
# The energy curve's last two Convs. They cost a host nothing, and in fp16 up to 14 dB of a phrase.
ENERGY = ("/encoder/N_proj/Conv_output_0", "/decoder/decoder/N_conv/Conv_output_0")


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
            plans=dict.fromkeys(sizes, Plan(default=plans.FOLDED)),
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


def _best_first(size: int, settings: Settings) -> list[PlanSource]:
    integers, floats = (
        partial(plans.in_integers, size, names=_EXPORTED),
        partial(plans.in_fp16, size),
    )
    if settings.precision == "int16":
        plans.plan_file(size, "int16")  # A size that has no plan is refused before any work.
        return [integers]
    return (
        [integers, floats] if wants_integers(settings) and plans.takes_integers(size) else [floats]
    )
