"""How long an input a drop-in takes on the NPU, unless --sizes says."""

from collections.abc import Mapping

from tilepass.build.pieces import Piece
from tilepass.build.sizing import ROOM
from tilepass.model.runtime import Feeds

_LONG_SENTENCE = 240_000  # Samples: ten seconds at 24 kHz.


def room_for(original: Piece, inputs: Mapping[str, Feeds]) -> float:
    """So many times the longest input make a long sentence, if the model gives a waveform."""
    longest = max(inputs.values(), key=lambda feeds: sum(array.size for array in feeds.values()))
    (outputs,) = original.run([longest])
    largest = max(outputs.values(), key=lambda array: array.size)
    is_waveform = largest.size == max(largest.shape, default=0) > 1
    return max(_LONG_SENTENCE / largest.size, 1) if is_waveform else ROOM
