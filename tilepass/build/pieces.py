"""The stage that cuts a model, and the values that pass between its pieces."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from onnx import ModelProto

from tilepass.build.request import Stretch
from tilepass.checks.execute import CannotRun, run_on_cpu
from tilepass.checks.feeds import shapes_of
from tilepass.model.dims import clashing_axes, required_inputs
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.model.weights import fingerprint
from tilepass.passes.cutting.streaming import Streaming
from tilepass.pipeline.partition import Placement, partition
from tilepass.stages import feeds_key, stage
from tilepass.support.errors import BadInput

Values = dict[str, Array]


@dataclass(frozen=True)
class Piece:
    """A model or a part of one. ``key`` is its fingerprint.

    Only a piece for the NPU has a ``placement``, and the nodes that it was ``exported`` with.
    """

    name: str
    proto: ModelProto
    key: str
    placement: Placement | None = None
    exported: "Piece | None" = None

    @property
    def on_npu(self) -> bool:
        return self.placement is not None

    @property
    def cutting(self) -> Placement | None:
        return self.placement

    @property
    def streaming(self) -> Streaming | None:
        return self.placement.streaming if self.placement else None

    @property
    def original(self) -> "Piece":
        """What a check compares with: the user's own nodes, with the same inputs and outputs."""
        return self.exported or self

    @property
    def model(self) -> Model:
        return Model(self.proto)

    def read(self, values: Feeds) -> Values:
        return {name: values[name] for name in required_inputs(self.proto)}

    def run(self, values: Sequence[Feeds], title: str = "") -> list[Values]:
        """In fp32, with random ops seeded."""
        feeds = list(map(self.read, values))

        def run() -> list[Values]:
            try:
                return run_on_cpu(self.model, feeds)
            except CannotRun as error:
                raise BadInput(f"{self.name} does not run: {error}. Correct --inputs.") from error

        return stage(title, ("outputs", self.key, feeds_key(*feeds)), list[Values], run)


def cut_pieces(
    original: Piece, stretches: Sequence[Stretch], inputs: Mapping[str, Feeds]
) -> tuple[list[Piece], dict[str, Values]]:
    """The pieces in order and, for each input, the values up to the last piece for the NPU."""
    values = {label: dict(feeds) for label, feeds in inputs.items()}
    pieces, after = [original], "after"
    # From the last backwards: what is left then always takes the model's own inputs.
    for stretch in reversed(stretches):
        rest = pieces.pop(0)
        if rest.on_npu:
            raise BadInput(f"Nothing is left for step {stretch.name!r}. Give steps in their order.")
        example = _example(rest, values.values())
        borders = (stretch.name, list(stretch.start), list(stretch.end))
        key = ("partition", rest.key, borders, after, feeds_key(example))
        make = partial(_cut, rest, stretch, example, after)
        pieces[:0] = stage(f"Cutting {rest.name}", key, list[Piece], make)
        after = f"before_{stretch.name}"
    for piece in pieces[: max(index for index, piece in enumerate(pieces) if piece.on_npu)]:
        made = piece.run(list(values.values()), f"Running {piece.name} on the inputs")
        for known, outputs in zip(values.values(), made, strict=True):
            known |= outputs
    return pieces, values


def _example(piece: Piece, values: Iterable[Feeds]) -> Feeds:
    """The first input, unless another shows that two axes of one name can differ."""
    inputs = map(piece.read, values)
    return max(inputs, key=lambda feeds: len(clashing_axes(piece.proto, shapes_of(feeds))))


def _cut(whole: Piece, stretch: Stretch, example: Feeds, after: str) -> list[Piece]:
    done = partition(whole.model, stretch.start, stretch.end, example)
    names = {"before": "before", "npu": stretch.name, "after": after}
    pieces = {part: _piece(names[part], model) for part, model in done.pieces.items()}
    exported = _piece(stretch.name, done.original)
    pieces["npu"] = replace(pieces["npu"], placement=done.placement, exported=exported)
    return list(pieces.values())


def _piece(name: str, model: Model) -> Piece:
    return Piece(name, model.proto, fingerprint(model))
