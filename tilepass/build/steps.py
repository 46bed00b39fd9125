"""The stages that find a piece's time, choose its sizes, and make a bucket of each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial

from onnx import ModelProto

from tilepass.build.choosing.pacing import window_ms
from tilepass.build.drop_in import sizing as drop_in
from tilepass.build.sizing import ROOM, Sizing, choose_sizes
from tilepass.build.trace import Trace, Values
from tilepass.build.writing.framing import padding_of
from tilepass.checks.execute import CannotRun, try_on_cpu
from tilepass.chips import Chip
from tilepass.model.dims import required_inputs
from tilepass.model.external import byte_count
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import Shape, known_size
from tilepass.partition.bucketing import BucketMaker
from tilepass.partition.cutting.stretch import Stretch
from tilepass.partition.piece import Piece
from tilepass.passes.analysis.timeline import trace as follow_time
from tilepass.passes.lower import lower
from tilepass.passes.plan import PLAIN
from tilepass.runner.lengths import Time
from tilepass.stages import stage
from tilepass.support.errors import BadInput
from tilepass.support.limits import MAX_TENSOR_BYTES

_SHORTEST_TRIED_UP_TO = 64
_LONG_SENTENCE = 1024  # In frames. A model that needs more for ten seconds is no vocoder.
_SPREAD_OF_RATES = 1.25  # Quick speech has more tokens for its frames.
_CHANNEL_BLOCK, _BYTES_OF_16_BITS = 32, 2


@dataclass(frozen=True)
class Timing:
    """How a piece treats time.

    ``lengths`` are of its inputs and outputs, and ``shortest`` is the fewest frames that it takes.
    ``reach`` is its receptive field in frames, back and ahead, if that has a bound.
    """

    lengths: dict[str, Time]
    reach: tuple[int, int] | None
    shortest: int
    stride: int = 1  # A window begins on a multiple of this.
    bytes_per_frame: float = 0  # Of its largest tensor, as the NPU holds it.


@dataclass(frozen=True)
class Step:
    """A piece for the NPU, with its sizes. ``bucket`` gives its static graph at one of them.

    For each of the user's inputs, it reads ``samples``.
    """

    piece: Piece
    stretch: Stretch
    timing: Timing
    samples: dict[str, Feeds]
    sizing: Sizing
    bucket: Callable[[int], Model]

    @property
    def name(self) -> str:
        return self.piece.name

    @property
    def lengths(self) -> dict[str, Time]:
        return self.timing.lengths

    @property
    def sizes(self) -> list[int]:
        return self.sizing.sizes

    @cached_property
    def frames(self) -> dict[str, int]:
        return {label: self.frames_of(sample) for label, sample in self.samples.items()}

    def frames_of(self, feeds: Feeds) -> int:
        return _frames(feeds, self.lengths)

    def size_for(self, frames: int) -> int:
        return next((size for size in self.sizes if size >= frames), self.sizes[-1])

    def flops(self, size: int) -> int:
        """Of one run of that graph."""
        assert self.piece.placement is not None
        return padding_of(self.bucket(size)).flops or self.piece.placement.flops or 1

    def takes(self, values: Feeds) -> bool:
        """Whether its graphs can run on ``values``, whole or in parts."""
        feeds = self.piece.read(values)
        return _misfit(self.piece, feeds) is None and self.frames_of(feeds) >= self.timing.shortest


def make_steps(
    trace: Trace, stretches: Sequence[Stretch], drop_in_room: float | None, chip: Chip | None
) -> tuple[Trace, list[Step]]:
    """A step for each piece for the NPU. An extra piece that has no bucket goes to the host.

    A drop-in has one size for each, which takes ``drop_in_room`` times the longest input.
    Windows are timed for ``chip``.
    """
    by_name, room = {piece.name: piece for piece in trace.pieces}, drop_in_room or ROOM
    is_whole = drop_in_room is not None
    make = partial(make_step, values=trace.values, room=room, is_whole=is_whole, chip=chip)
    steps = {one.name: make(by_name[one.name], one) for one in stretches}
    for piece in (piece for piece in by_name.values() if piece.is_extra):
        try:
            steps[piece.name] = make(piece, Stretch(piece.name), main=steps[stretches[-1].name])
        except BadInput as error:
            trace = trace.with_on_host(piece.name, f"It has no bucket. {error}")
    return trace, [steps[name] for name in by_name if name in steps]


def _room_beside(main: Step, frames: Mapping[str, int]) -> float:
    """How many times the longest of ``frames`` a step must take, to keep up with ``main``."""
    room = (main.sizing.longest or main.sizing.sizes[-1]) / max(main.frames.values())
    return room if frames == main.frames else _SPREAD_OF_RATES * room


def make_step(
    piece: Piece,
    stretch: Stretch,
    values: Mapping[str, Values],
    room: float = ROOM,
    is_whole: bool = False,
    main: Step | None = None,
    chip: Chip | None = None,
) -> Step:
    """With ``is_whole`` it is for a drop-in, and has one size. An extra piece follows ``main``."""
    samples: dict[str, Feeds] = {label: piece.read(known) for label, known in values.items()}
    symbol = piece.placement.symbol if piece.placement else None
    if symbol is None:
        return _fixed(piece, stretch, samples)
    example = next(iter(samples.values()))
    maker = cache(partial(BucketMaker, piece.model, symbol, None, example, is_canonical=True))
    timing = stage(f"Following time through {piece.name}", _timing, piece, maker)
    _check_shapes(piece, samples)
    frames = {label: _frames(sample, timing.lengths) for label, sample in samples.items()}
    windows = piece.streaming or timing  # A host that streams may add to the receptive field.
    seen = list(frames.values())
    if main and main.lengths and (is_whole or (main.stretch.sizes and not main.sizing.overlap)):
        room = _room_beside(main, frames)
    elif is_whole:
        room = min(room, max(_LONG_SENTENCE / max(seen), ROOM))

    @lru_cache(maxsize=1)  # All sizes together would take gigabytes, and the cache has them.
    def bucket(size: int) -> Model:
        title = f"Making a bucket of {piece.name} for {size} frames"
        return Model(stage(title, _bucket, maker, size))

    def sized(asked: Sequence[int]) -> Sizing:
        reach, stride, bulk = windows.reach, windows.stride, timing.bytes_per_frame
        timer = (lambda size: window_ms(bucket(size), chip)) if chip and chip.fp16 else None
        return choose_sizes(
            reach, timing.shortest, seen, asked, stride, bulk, piece.is_minor, room, timer
        )

    sizing = sized(() if is_whole else stretch.sizes)
    if is_whole:
        size = drop_in.size_for(timing.shortest, max(seen), stretch.sizes, room)
        weights = sum(map(byte_count, piece.proto.graph.initializer))
        window = drop_in.window_for(sizing, size, timing.bytes_per_frame, weights)
        all_join = all(value.name in timing.lengths for value in piece.proto.graph.output)
        why = f"The drop-in takes up to {size} frames here."
        if window and all_join and not stretch.plans:
            why += " They run in windows, since they would outgrow the NPU's own memory."
            sizing = Sizing([window], sized([window]).overlap, why, size)
        else:
            sizing = Sizing([size], None, why, size)
    if (most := int(MAX_TENSOR_BYTES / (timing.bytes_per_frame or 1))) < sizing.sizes[-1]:
        raise BadInput(
            f"At {sizing.sizes[-1]:,} frames, one tensor of {piece.name} passes the limit of "
            f"{MAX_TENSOR_BYTES / 1e9:.0f} GB. Give --sizes of at most {most:,}."
        )
    for size in sizing.sizes:
        bucket(size)
    maker.cache_clear()
    return Step(piece, stretch, timing, samples, sizing, bucket)


def _bucket(maker: Callable[[], BucketMaker], size: int) -> ModelProto:
    return maker().make(size).model.proto


def _timing(piece: Piece, maker: Callable[[], BucketMaker]) -> Timing:
    graph = maker().graph
    times = follow_time(graph, maker().symbol)
    ports = {*required_inputs(piece.proto), *graph.outputs}
    lengths = {name: time for name, time in times.items() if name in ports}
    least = max(1, *(time.length.inverse.at(1) for time in times.values()))
    tried = range(least, least + _SHORTEST_TRIED_UP_TO)
    runs = try_on_cpu(piece.original.model, [maker().feeds(n) for n in tried], enough=1)
    if isinstance(runs[-1], CannotRun):
        raise BadInput(f"{piece.name} runs at no length up to {tried[-1]}: {runs[-1]}.")
    largest = max(_bytes_per_frame(graph.shape(name), time) for name, time in times.items())
    shortest = tried[len(runs) - 1]
    return Timing(lengths, maker().receptive_field, shortest, maker().stride, largest)


def _bytes_per_frame(shape: Shape, time: Time) -> float:
    """The NPU stores channels in blocks, so a tensor with few takes as much room as a full one."""
    channels = known_size(dim for axis, dim in enumerate(shape) if axis != time.axis)
    return max(channels, _CHANNEL_BLOCK) * _BYTES_OF_16_BITS * float(time.length.rate)


def _fixed(piece: Piece, stretch: Stretch, samples: dict[str, Feeds]) -> Step:
    """A piece with no time dimension counts as one frame."""
    if stretch.sizes:
        raise BadInput(
            "The NPU's piece has fixed shapes, so --sizes cannot apply. Leave it out, or export "
            "the model with a dynamic time axis."
        )
    sizing = Sizing([1], None, "Its shapes are fixed, so the whole input counts as one frame.")
    repaired = lower(Graph(piece.model), PLAIN).model
    return Step(piece, stretch, Timing({}, None, 1), samples, sizing, lambda _: repaired)


def _check_shapes(piece: Piece, samples: Mapping[str, Feeds]) -> None:
    for label, sample in samples.items():
        if name := _misfit(piece, sample):
            raise BadInput(
                f"With {label}, {name!r} has the shape {list(sample[name].shape)}, and the NPU's "
                f"piece takes {required_inputs(piece.proto)[name]}. Give inputs that differ only "
                "in their length."
            )


def _misfit(piece: Piece, feeds: Feeds) -> str | None:
    for name, kind in required_inputs(piece.proto).items():
        sizes = zip(kind.shape or (), feeds[name].shape, strict=False)
        if any(isinstance(dim, int) and dim != size for dim, size in sizes):
            return name
    return None


def _frames(sample: Feeds, lengths: Mapping[str, Time]) -> int:
    timed = ((lengths[name], array) for name, array in sample.items() if name in lengths)
    return max((one.frames_in(array.shape) for one, array in timed), default=1)
