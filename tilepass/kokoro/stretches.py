"""Gives Kokoro's stored plans to the piece they were made for. The partitioner does the rest."""

from collections.abc import Sequence
from functools import partial

from tilepass.build.request import Settings
from tilepass.kokoro import plans
from tilepass.kokoro.fine import COARSE, FINE
from tilepass.kokoro.pieces import PIECES
from tilepass.partition.cutting.stretch import PlanSource, Stretch
from tilepass.passes.plan import Plan
from tilepass.planning.floats import FOLDED_THROUGH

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
    chains = Plan(default=plans.FOLDED)
    return [FOLDED_THROUGH, chains] if size > _LONGEST_ON_ONE_ROW and settings.chips else [chains]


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
