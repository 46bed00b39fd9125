"""A model in pieces, with all that later stages need to know of those for the NPU."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from tilepass.build.framing import padding_of
from tilepass.build.pieces import Piece, Timing, bucket_of, timing_of
from tilepass.build.request import Stretch
from tilepass.build.sizing import Sizing, choose_sizes
from tilepass.build.stages import feeds_key, stage
from tilepass.checks.execute import CannotRun, run_on_cpu
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.runner.package import Length
from tilepass.support.errors import BadInput

Values = dict[str, Array]


@dataclass(frozen=True)
class NpuPart:
    """For each of the user's inputs, the piece reads ``samples``, of so many ``frames``."""

    piece: Piece
    stretch: Stretch
    timing: Timing
    samples: dict[str, Feeds]
    frames: dict[str, int]
    sizing: Sizing
    buckets: dict[int, Model]

    @property
    def name(self) -> str:
        return self.piece.name

    @property
    def lengths(self) -> dict[str, Length]:
        return self.timing.lengths


def outputs_of(model: Model, key: str, feeds: Sequence[Feeds], title: str = "") -> list[Values]:
    """In fp32, with random ops seeded. ``key`` stands for ``model``."""
    taken = {value.name for value in model.proto.graph.input}
    own = [{name: array for name, array in one.items() if name in taken} for one in feeds]

    def run() -> list[Values]:
        try:
            return run_on_cpu(model, own)
        except CannotRun as error:
            raise BadInput(f"{model.name} does not run: {error}. Correct --inputs.") from error

    return stage(title, ("outputs", key, feeds_key(*own)), list[Values], run)


def trace_values(pieces: Sequence[Piece], inputs: Mapping[str, Feeds]) -> dict[str, Values]:
    """For each input, every value that enters a piece, up to the last that is for the NPU."""
    values = {name: dict(feeds) for name, feeds in inputs.items()}
    for piece in pieces[: max(index for index, one in enumerate(pieces) if one.on_npu)]:
        title = f"Running {piece.name} on the inputs"
        made = outputs_of(piece.model, piece.key, list(values.values()), title)
        for known, outputs in zip(values.values(), made, strict=True):
            known |= outputs
    return values


def prepare(piece: Piece, stretch: Stretch, values: Mapping[str, Values]) -> NpuPart:
    samples: dict[str, Feeds] = {
        label: {name: known[name] for name in piece.inputs} for label, known in values.items()
    }
    timing = timing_of(piece, next(iter(samples.values())))
    frames = {label: _frames(sample, timing.lengths) for label, sample in samples.items()}
    seen = list(frames.values())
    sizing = choose_sizes(timing.reach, timing.shortest, timing.period, seen, stretch.sizes)
    make = partial(bucket_of, piece, next(iter(samples.values())))
    buckets = {size: make(size) for size in sizing.sizes}
    assert all(padding_of(bucket).size == size for size, bucket in buckets.items())
    return NpuPart(piece, stretch, timing, samples, frames, sizing, buckets)


def _frames(sample: Feeds, lengths: Mapping[str, Length]) -> int:
    timed = ((lengths[name], array) for name, array in sample.items() if name in lengths)
    return max((one.frames_in(array.shape[one.axis]) for one, array in timed), default=1)
