"""The sizes of a step's static graphs, and the overlap of its windows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf, log2
from statistics import median_high

from tilepass.checks.samples import evenly
from tilepass.passes.through.fold import MOST_TENSOR_BYTES
from tilepass.runner.package import Overlap
from tilepass.support.errors import BadInput
from tilepass.support.limits import MAX_SIZE

# A fifth of each window is overlap, which makes a long input a quarter dearer than it need be.
_WINDOW_PER_OVERLAP = 5
_SMALLEST_WINDOW = 64
ROUND = 32  # So that the first layers fold without padding.
FINE = 8
_LEAST_WINDOW_PER_OVERLAP = 2
_WORTH_DOUBLING = 0.9  # A longer window also has more padding, and gives its first part later.
_FAR_SHORTER = 4  # As the few frames are that a streaming decoder gets at each call.
_LEAST_STEP = 1.25  # From one size to the next. Any nearer would not be worth its compile.
_MOST_RUNGS = 5
ROOM = 2.0  # For inputs longer than any that the build saw.

# From a size to the milliseconds of one call.
Timer = Callable[[int], float]


@dataclass(frozen=True)
class Sizing:
    """The sizes of a step, the overlap of its windows if it has any, and the reason for both.

    A drop-in runs as many windows as take ``longest`` frames.
    """

    sizes: list[int]
    overlap: Overlap | None
    why: str
    longest: int | None = None


def choose_sizes(
    receptive_field: tuple[int, int] | None,
    shortest: int,
    seen: Sequence[int],
    asked: Sequence[int],
    stride: int = 1,
    bytes_per_frame: float = 0,
    is_minor: bool = False,
    room: float = ROOM,
    timer: Timer | None = None,
) -> Sizing:
    """``seen`` are the inputs' lengths. Each window begins on a multiple of ``stride``.

    ``bytes_per_frame`` is of the largest tensor. A minor step is cheap to build, so it gets more
    sizes. Without windows, the largest is ``room`` times the longest input. ``timer`` chooses among
    shorter windows, where the usual one would outgrow the NPU's memory.
    """
    sizes = sorted(set(asked))
    if sizes and sizes[0] < shortest:
        raise BadInput(f"The model needs at least {shortest} frames. Raise --sizes to that.")
    if receptive_field is None:
        most = round_up(round(room * max(seen)) or 1, ROUND)
        usual = [median_high(seen), min(max(seen), most), most]
        wanted = _ladder(min(seen), most) if is_minor else usual
        why = "from --sizes" if sizes else f"from the inputs, up to {room:.2g} times the longest"
        sizes = sizes or sorted({min(round_up(frames, ROUND), MAX_SIZE) for frames in wanted})
        return Sizing(sizes, None, f"It looks at all of time, so it has no windows. Sizes {why}.")
    back, ahead = receptive_field
    # The last window is longer than the overlap, and must not be too short for the model.
    left = round_up(max(back, shortest - 1 - ahead), stride)
    least = left + ahead + stride - 1
    if sizes:
        why = "The window is the largest of --sizes."
    else:
        sizes, why = _window_sizes(least, shortest, max(seen), bytes_per_frame, timer)
        half = round_up(sizes[0] // 2, ROUND)
        if len(sizes) == 1 < len(set(seen)) and half >= max(_SMALLEST_WINDOW, shortest):
            sizes = _ladder(min(*seen, half), sizes[0]) if is_minor else [half, sizes[0]]
            why += " Inputs differ in length, so less serves a short one and the last window."
    if sizes[-1] <= least:
        raise BadInput(
            f"A window of {sizes[-1]} frames is all overlap: the model reaches {back} frames "
            f"back and {ahead} ahead. Leave out --sizes, or give at least {least + 1}."
        )
    reaches = f"It reaches {back} frames back and {ahead} ahead."
    return Sizing(sizes, Overlap(left, ahead + (sizes[-1] - ahead) % stride), f"{reaches} {why}")


def with_room(longest: int) -> int:
    return round_up(round(ROOM * longest), ROUND)


def _ladder(least: int, most: int) -> list[int]:
    """Sizes from ``least`` to ``most``, each about 1.6 times the last while they are few."""
    first = round_up(least, ROUND)
    between = [size for size in _rungs() if first * _LEAST_STEP < size <= most / _LEAST_STEP]
    return evenly([first, *between, most], _MOST_RUNGS) if first < most else [most]


def _rungs() -> Iterator[int]:
    size, following = ROUND, 2 * ROUND
    while size < MAX_SIZE:
        yield size
        size, following = following, size + following


def _window_sizes(
    overlap: int, shortest: int, longest: int, bytes_per_frame: float, timer: Timer | None
) -> tuple[list[int], str]:
    window = round_up(max(_WINDOW_PER_OVERLAP * overlap, _SMALLEST_WINDOW), ROUND)
    why = "The window is sized so that at most a fifth of it is overlap."
    if window * bytes_per_frame > MOST_TENSOR_BYTES:
        least = round_up(max(_LEAST_WINDOW_PER_OVERLAP * overlap, shortest, 1), FINE)
        doubled = [least * 2**n for n in range(int(log2(window / min(least, window))) + 1)]
        fitting = [size for size in doubled if size * bytes_per_frame <= MOST_TENSOR_BYTES]
        window, timed = _quickest(doubled, overlap, timer) if timer else (0, "")
        window = window or max(fitting, default=least)
        why = timed or "The window is kept short, or its tensors would outgrow the NPU's memory."
    short = round_up(max(longest, shortest), FINE)
    if short * _FAR_SHORTER <= window:
        return [short, window], f"{why} The inputs are far shorter, so one size fits them."
    return [window], why


def _quickest(sizes: Sequence[int], overlap: int, timer: Timer) -> tuple[int, str]:
    """The size with the least time for each new frame, and the figures. 0 if none has a time.

    A long window is slow to compile, so the first that gains little is the last that is tried.
    """
    best, times = 0, {0: inf}
    for size in sizes:
        times[size] = timer(size) / (size - overlap)
        if not times[size] < _WORTH_DOUBLING * times[best]:
            break
        best = size
    figures = ", ".join(f"{ms:.3g} at {size}" for size, ms in times.items() if ms < inf)
    return best, figures and f"The window is chosen by its estimated ms per frame: {figures}."


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
