"""The stage that cuts a model, and the values that pass between its pieces."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from onnx import ModelProto

from tilepass.build.request import Stretch
from tilepass.checks.execute import CannotRun, run_on_cpu
from tilepass.checks.feeds import shapes_of
from tilepass.checks.samples import evenly
from tilepass.model.dims import clashing_axes, required_inputs
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.model.weights import fingerprint
from tilepass.passes.cutting.ordering import Wish
from tilepass.passes.cutting.streaming import Streaming
from tilepass.pipeline.partition import Placement, partition
from tilepass.stages import feeds_key, stage
from tilepass.support.errors import BadInput

Values = dict[str, Array]
_MORE_EXAMPLES = 3
_MINOR_SHARE = 1 / 3


@dataclass(frozen=True)
class Piece:
    """A model or a part of one. ``key`` is its fingerprint.

    Only a piece for the NPU has a ``placement``, and the nodes that it was ``exported`` with.
    One for the host may say ``why`` it is there. ``work_share`` is its part of the model's FLOPs.
    """

    name: str
    proto: ModelProto
    key: str
    placement: Placement | None = None
    exported: "Piece | None" = None
    work_share: float = 1.0
    why: str | None = None

    @property
    def on_npu(self) -> bool:
        return self.placement is not None

    @property
    def is_extra(self) -> bool:
        """Whether it is on the NPU only because it pays there, and may go back to the host."""
        return self.placement is not None and self.placement.is_extra

    @property
    def is_minor(self) -> bool:
        """An extra piece that is too small to be worth a search, or the noise of integers."""
        return self.is_extra and self.work_share < _MINOR_SHARE

    def on_host(self, why: str) -> "Piece":
        name = self.name.replace("npu", "host")
        return replace(self.original, name=name, work_share=self.work_share, why=why)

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
        try:
            return stage(title, _outputs, self.proto, list(map(self.read, values)))
        except CannotRun as error:
            raise BadInput(f"{self.name} does not run: {error}. Correct --inputs.") from error


def _outputs(proto: ModelProto, feeds: Sequence[Feeds]) -> list[Values]:
    return run_on_cpu(Model(proto), feeds)


def cut_pieces(
    original: Piece,
    stretches: Sequence[Stretch],
    inputs: Mapping[str, Feeds],
    min_snr: float | None,
) -> tuple[list[Piece], dict[str, Values]]:
    """The pieces in order and, for each input, the values up to the last piece for the NPU.

    A piece that no stretch asks for must leave the model's output ``min_snr``.
    """
    values = {label: dict(feeds) for label, feeds in inputs.items()}
    example = _example(original, values.values())
    others = [
        one for one in map(original.read, values.values()) if feeds_key(one) != feeds_key(example)
    ]
    examples = [example, *evenly(others, _MORE_EXAMPLES)]
    wishes = [
        Wish(one.name, [*one.start], [*one.end], one.with_others, [*one.on_host])
        for one in stretches
    ]
    pieces = stage(f"Cutting {original.name}", _cut, original, wishes, examples, min_snr)
    for piece in pieces[: max(index for index, piece in enumerate(pieces) if piece.on_npu)]:
        made = piece.original.run(list(values.values()), f"Running {piece.name} on the inputs")
        for known, outputs in zip(values.values(), made, strict=True):
            known |= outputs
    return pieces, values


def _example(piece: Piece, values: Iterable[Feeds]) -> Feeds:
    """The first input, unless another shows that two axes of one name can differ."""
    inputs = map(piece.read, values)
    return max(inputs, key=lambda feeds: len(clashing_axes(piece.proto, shapes_of(feeds))))


def _cut(
    whole: Piece, wishes: Sequence[Wish], examples: Sequence[Feeds], min_snr: float | None
) -> list[Piece]:
    return [
        replace(
            _piece(name, part.model),
            placement=part.placement,
            exported=_piece(name, part.original) if part.original else None,
            work_share=part.work_share,
            why=part.why,
        )
        for name, part in partition(whole.model, wishes, examples, min_snr).parts.items()
    ]


def _piece(name: str, model: Model) -> Piece:
    return Piece(name, model.proto, fingerprint(model))
