"""The sizes of a step's static graphs, and the overlap of its windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

from tilepass.build.request import MAX_SIZE
from tilepass.runner.package import Overlap
from tilepass.support.errors import BadInput

# A fifth of each window is overlap, which makes a long input a quarter dearer than it need be.
_WINDOW_PER_OVERLAP = 5
_SMALLEST_WINDOW = 64
_ROUND = 32  # So that the first layers fold without padding.
_ROOM = 2  # For inputs longer than any that the build saw.


@dataclass(frozen=True)
class Sizing:
    """The sizes of a step, the overlap of its windows if it has any, and the reason for both."""

    sizes: list[int]
    overlap: Overlap | None
    why: str


def choose_sizes(
    receptive_field: tuple[int, int] | None,
    shortest: int,
    seen: Sequence[int],
    asked: Sequence[int],
    stride: int = 1,
) -> Sizing:
    """``seen`` are the inputs' lengths. Each window begins on a multiple of ``stride``."""
    sizes = sorted(set(asked))
    if sizes and sizes[0] < shortest:
        raise BadInput(f"The model needs at least {shortest} frames. Raise --sizes to that.")
    if receptive_field is None:
        wanted = (median_high(seen), max(seen), _ROOM * max(seen))
        why = "from --sizes" if sizes else "for the inputs' median, their longest, and twice that"
        sizes = sizes or sorted({min(_up(frames, _ROUND), MAX_SIZE) for frames in wanted})
        return Sizing(sizes, None, f"It looks at all of time, so it has no windows. Sizes {why}.")
    back, ahead = receptive_field
    # The last window is longer than the overlap, and must not be too short for the model.
    left = _up(max(back, shortest - 1 - ahead), stride)
    least = left + ahead + stride - 1
    if sizes:
        why = "The window is the largest of --sizes."
    else:
        sizes = [_up(max(_WINDOW_PER_OVERLAP * least, _SMALLEST_WINDOW), _ROUND)]
        why = "The window is sized so that at most a fifth of it is overlap."
    if sizes[-1] <= least:
        raise BadInput(
            f"A window of {sizes[-1]} frames is all overlap: the model reaches {back} frames "
            f"back and {ahead} ahead. Leave out --sizes, or give at least {least + 1}."
        )
    reaches = f"It reaches {back} frames back and {ahead} ahead."
    return Sizing(sizes, Overlap(left, ahead + (sizes[-1] - ahead) % stride), f"{reaches} {why}")


def _up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
