"""The graphs that ship: a bucket, lowered as a plan says."""

from dataclasses import dataclass, replace

from onnx import ModelProto

from tilepass.build.parts import NpuPart
from tilepass.checks.samples import Samples
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.passes.analysis.regions import analyse
from tilepass.passes.binding import made_for
from tilepass.passes.decide import as_asked
from tilepass.passes.lower import lower
from tilepass.passes.plan import PLAIN, Plan, asked_by
from tilepass.pipeline.proof import prove
from tilepass.stages import stage
from tilepass.targets.htp.precision import is_quantised


@dataclass(frozen=True)
class Shipped:
    """One size of one step. ``model`` is what gets compiled, and ``plan``, in JSON, makes it.

    ``untiled`` has the same bits as ``model``, where that is only tiled.
    """

    part: NpuPart
    size: int
    model: Model
    plan: str
    why: str
    out_of_time: bool = False
    untiled: Model | None = None

    @property
    def stem(self) -> str:
        return f"{self.part.name}.{self.size}"

    @property
    def is_integer(self) -> bool:
        return is_quantised(self.model)

    @property
    def float_model(self) -> Model:
        return self.part.buckets[self.size] if self.is_integer else self.model


def lowered(part: NpuPart, size: int, plan: Plan, why: str) -> Shipped:
    """Raises Refusal if ``plan`` does not fit. Nothing is checked: the package's checks follow."""
    proto = stage(f"Lowering {part.name} at {size} frames", _lower, part.buckets[size], plan)
    return Shipped(part, size, Model(proto), plan.to_json(), why)


def _lower(bucket: Model, plan: Plan) -> ModelProto:
    return lower(Graph(bucket), plan).model.proto


def untuned(part: NpuPart, size: int) -> Shipped:
    return lowered(part, size, made_for(PLAIN, Graph(part.buckets[size])), "Not tuned.")


def tiled(part: NpuPart, size: int, tile: int) -> Shipped:
    """Every bit stays as it is in the untuned graph: a chain that would change one stays whole."""
    plain = untuned(part, size)
    feeds = Samples.fitted(list(part.samples.values()), plain.model, halve=False).feeds[0]
    title = f"Tiling {part.name} at {size} frames"
    plan = stage(title, _tile, part.buckets[size], plain.model, tile, feeds)
    why = f"{len(plan.choices)} regions are tiled by {tile} channels, and no bit has changed."
    return replace(lowered(part, size, plan, why), untiled=plain.model)


def _tile(bucket: Model, plain: Model, tile: int, feeds: Feeds) -> Plan:
    analysis = analyse(Graph(plain))
    decisions = as_asked(analysis, asked_by(tile))
    kept = prove(analysis, decisions, {}, feeds).decisions
    plan = PLAIN.with_choices({region.name: one.choice for region, one in kept.items()})
    return made_for(plan, Graph(bucket))
