"""A model, or the part of one that runs in one place. Partitioning makes each once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from onnx import ModelProto

from tilepass.checks.execute import CannotRun, Outputs, run_on_cpu
from tilepass.model.dims import required_inputs
from tilepass.model.findings import Finding
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.partition.cutting.streaming import Streaming
from tilepass.stages import stage
from tilepass.support.errors import BadInput

_MINOR_SHARE = 1 / 3


@dataclass(frozen=True)
class Border:
    """A value that enters or leaves a piece for the NPU, and why the piece begins or ends there."""

    value: str
    side: Literal["in", "out"]
    type: str
    why: str


@dataclass(frozen=True)
class Placement:
    """Where a piece for the NPU lies in its model.

    ``symbol`` is its time dimension, and ``overruled`` are nodes that the user put in it although
    they cannot run there. If its result comes in windows, ``streaming`` says which of the model's
    outputs can then come in parts. One that no stretch asked for ``is_extra``. ``flops`` is its
    arithmetic, if its shapes are fixed.
    """

    borders: list[Border]
    symbol: str | None
    overruled: list[Finding]
    streaming: Streaming | None
    is_extra: bool
    flops: int


@dataclass(frozen=True)
class Piece:
    """``work_share`` is its part of the model's FLOPs.

    A piece for the NPU is canonical, and has a ``placement`` and the nodes that it was ``exported``
    with. A piece for the host says ``why`` its heaviest layer stays there, if it has one.
    """

    name: str
    proto: ModelProto
    work_share: float = 1.0
    placement: Placement | None = None
    exported: "Piece | None" = None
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

    @property
    def inputs(self) -> list[str]:
        return list(required_inputs(self.proto))

    @property
    def outputs(self) -> list[str]:
        return [value.name for value in self.proto.graph.output]

    def read(self, values: Feeds) -> dict[str, Array]:
        return {name: values[name] for name in self.inputs}

    def run(self, values: Sequence[Feeds], title: str = "") -> list[Outputs]:
        """In fp32, with random ops seeded."""
        try:
            return stage(title, _outputs, self.proto, list(map(self.read, values)))
        except CannotRun as error:
            raise BadInput(f"{self.name} does not run: {error}. Correct --inputs.") from error


def _outputs(proto: ModelProto, feeds: Sequence[Feeds]) -> list[dict[str, Array]]:
    return run_on_cpu(Model(proto), feeds)
