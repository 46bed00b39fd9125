"""The stage that cuts a model, and the values that pass between its pieces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from onnx import ModelProto

from tilepass.build.request import Stretch
from tilepass.build.stages import feeds_key, passes_revision, stage
from tilepass.checks.execute import CannotRun, run_on_cpu
from tilepass.model.dims import required_inputs
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.model.weights import fingerprint
from tilepass.pipeline.cut import Cutting, cut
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
    pieces, traced = [original], 0

    def trace_up_to(end: int) -> int:
        for piece in pieces[traced:end]:
            made = piece.run(list(values.values()), f"Running {piece.name} on the inputs")
            for known, outputs in zip(values.values(), made, strict=True):
                known |= outputs
        return end

    for stretch in stretches:
        if pieces[-1].on_npu:
            raise BadInput(f"Nothing is left for step {stretch.name!r}. Give steps in their order.")
        traced = trace_up_to(len(pieces) - 1)
        rest = pieces.pop()
        example = rest.read(next(iter(values.values())))
        borders = (stretch.name, list(stretch.start), list(stretch.end))
        key = ("cut", rest.key, borders, bool(pieces), feeds_key(example))
        make = partial(
            _cut, rest, stretch, example, f"before_{stretch.name}" if pieces else "before"
        )
        pieces += stage(f"Cutting {rest.name}", key, list[Piece], make, passes_revision())
    trace_up_to(max(index for index, piece in enumerate(pieces) if piece.on_npu))
    return pieces, values


def _cut(whole: Piece, stretch: Stretch, example: Feeds, before: str) -> list[Piece]:
    done = cut(whole.model, start=stretch.start, end=stretch.end, inputs=example)
    names = {"before": before, "npu": stretch.name, "after": "after"}
    return [
        Piece(names[part], model.proto, fingerprint(model), done.summary if part == "npu" else None)
        for part, model in done.pieces.items()
    ]
