"""The stage that cuts a model, and the values that pass between its pieces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from onnx import ModelProto

from tilepass.build.request import Stretch
from tilepass.checks.execute import CannotRun, run_on_cpu
from tilepass.model.dims import required_inputs
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.model.weights import fingerprint
from tilepass.pipeline.cut import Cutting, cut
from tilepass.stages import feeds_key, stage
from tilepass.support.errors import BadInput

Values = dict[str, Array]


@dataclass(frozen=True)
class Piece:
    """``key`` is the model's fingerprint. Only a piece for the NPU has a ``cutting``."""

    name: str
    proto: ModelProto
    key: str
    cutting: Cutting | None = None

    @property
    def on_npu(self) -> bool:
        return self.cutting is not None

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
        example = rest.read(next(iter(values.values())))
        borders = (stretch.name, list(stretch.start), list(stretch.end))
        key = ("cut", rest.key, borders, after, feeds_key(example))
        make = partial(_cut, rest, stretch, example, after)
        pieces[:0] = stage(f"Cutting {rest.name}", key, list[Piece], make)
        after = f"before_{stretch.name}"
    for piece in pieces[: max(index for index, piece in enumerate(pieces) if piece.on_npu)]:
        made = piece.run(list(values.values()), f"Running {piece.name} on the inputs")
        for known, outputs in zip(values.values(), made, strict=True):
            known |= outputs
    return pieces, values


def _cut(whole: Piece, stretch: Stretch, example: Feeds, after: str) -> list[Piece]:
    done = cut(whole.model, start=stretch.start, end=stretch.end, inputs=example)
    names = {"before": "before", "npu": stretch.name, "after": after}
    return [
        Piece(names[part], model.proto, fingerprint(model), done.summary if part == "npu" else None)
        for part, model in done.pieces.items()
    ]
