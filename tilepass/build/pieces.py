"""The stages that cut a model and make buckets of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import lcm

from onnx import ModelProto

from tilepass.build.framing import padding_of
from tilepass.build.request import Stretch
from tilepass.build.stages import passes_revision, stage
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.passes.analysis.reach import reach_of
from tilepass.passes.buckets.bucket import bucket
from tilepass.runner.package import Length


@dataclass(frozen=True)
class Piece:
    """``key`` is the model's fingerprint, and ``why`` the reasons for its borders."""

    name: str
    on_npu: bool
    proto: ModelProto
    key: str
    why: list[str]

    @property
    def model(self) -> Model:
        return Model(self.proto)

    @property
    def inputs(self) -> list[str]:
        return list(required_inputs(self.proto))


@dataclass(frozen=True)
class Timing:
    """``reach`` is in frames, back and ahead. Shifting by ``period`` frames changes nothing."""

    lengths: dict[str, Length]
    reach: tuple[int, int] | None
    shortest: int
    period: int


def cut_pieces(
    model: Model, key: str, stretches: Sequence[Stretch], inputs: Mapping[str, Feeds]
) -> list[Piece]:
    return [Piece("npu", True, model.proto, key, [])]


def timing_of(piece: Piece, sample: Feeds) -> Timing:
    padding = padding_of(bucket_of(piece, sample, 32))
    lengths = {
        name: Length(one.axis, one.valid.scale, one.valid.offset, one.valid.divisor)
        for name, one in (padding.inputs | padding.outputs).items()
    }
    period = lcm(*(one.valid.divisor for one in padding.masks.values()))
    return Timing(lengths, reach_of(Graph(piece.model), "frames"), 1, period)


def bucket_of(piece: Piece, sample: Feeds, size: int) -> Model:
    def make() -> ModelProto:
        return bucket(piece.model, "frames", size)

    title = f"Making a bucket of {piece.name} for {size} frames"
    return Model(stage(title, ("bucket", piece.key, size), ModelProto, make, passes_revision()))
