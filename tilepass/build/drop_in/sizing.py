"""How long an input a drop-in takes on the NPU, and in which windows."""

from collections.abc import Mapping, Sequence
from math import inf

from tilepass.build.sizing import FINE, ROUND, Sizing, round_up
from tilepass.model.runtime import Feeds
from tilepass.partition.piece import Piece
from tilepass.passes.through.fold import MOST_TENSOR_BYTES
from tilepass.support.errors import BadInput
from tilepass.support.limits import MAX_SIZE

_LONG_SENTENCE = 240_000  # Samples: ten seconds at 24 kHz.
_FEWEST_WINDOWS = 2
_MOST_COPIES, _MOST_COPIED_BYTES = 12, 400_000_000  # As float32, which a binary halves.


def room_for(original: Piece, inputs: Mapping[str, Feeds]) -> float:
    """So many times the longest input make a long sentence, if the model gives a waveform.

    Otherwise nothing tells the rate, and only the limit in frames holds.
    """
    longest = max(inputs.values(), key=lambda feeds: sum(array.size for array in feeds.values()))
    (outputs,) = original.run([longest])
    largest = max(outputs.values(), key=lambda array: array.size)
    is_waveform = largest.size == max(largest.shape, default=0) > 1
    return max(_LONG_SENTENCE / largest.size, 1) if is_waveform else inf


def size_for(shortest: int, longest: int, asked: Sequence[int], room: float) -> int:
    """The most frames that a step of a drop-in takes."""
    size = max(asked, default=min(round_up(max(round(room * longest), shortest), ROUND), MAX_SIZE))
    if size < shortest:
        raise BadInput(f"The model needs at least {shortest} frames. Raise --sizes to that.")
    return size


def window_for(natural: Sizing, size: int, bytes_per_frame: float, weights: int) -> int | None:
    """None where one graph does as well. Each window has its own copy of the ``weights`` bytes."""
    most = min(_MOST_COPIES, _MOST_COPIED_BYTES // max(weights, 1))
    if natural.overlap is None or most < 2 or size * bytes_per_frame <= MOST_TENSOR_BYTES:
        return None
    overlap = natural.overlap.left + natural.overlap.right
    window = max(natural.sizes[-1], round_up(-(-size // most) + overlap, FINE))
    return window if window * _FEWEST_WINDOWS <= size else None
