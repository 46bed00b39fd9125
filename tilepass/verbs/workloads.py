"""What ``estimate`` and ``profile`` share: static models in, a graded table out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

from onnx import ModelProto

from tilepass.model.dims import Shapes, pin, required_inputs, symbol_sizes
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.padding import Padding
from tilepass.passes.analysis.flops import count_flops
from tilepass.passes.marks import tile_width
from tilepass.support.errors import BadInput
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import CheckOutcome, Row, Table

Models = ModelSource | Sequence[ModelSource]


@dataclass(frozen=True)
class Entrant:
    """A model with static inputs, under a name that no other of the same call has."""

    name: str
    model: Model
    workload: str
    flops: int | None
    frames: int | None
    tile: int | None

    @classmethod
    def of(cls, name: str, model: Model) -> "Entrant":
        graph, padding = Graph(model), Padding.of(model)
        masks = padding.masks if padding else {}
        inputs = required_inputs(model.proto)
        workload = ", ".join(f"{n} {kind}" for n, kind in inputs.items() if n not in masks)
        flops = padding.flops if padding else count_flops(graph)
        frames = padding.size if padding and padding.symbol == "frames" else None
        return cls(name, model, workload or "no inputs", flops, frames, tile_width(graph))


def load_all(sources: Models) -> list[Model]:
    if isinstance(sources, str | PathLike | ModelProto | Model):
        return [load(sources)]
    if not sources:
        raise BadInput("Name at least one model.")
    return [load(source) for source in sources]


def candidates(sources: Models, shapes: Shapes | None = None) -> list[Entrant]:
    """Each model, pinned to those of ``shapes`` that name its inputs."""
    models = load_all(sources)
    shapes = shapes or {}
    inputs = [{value.name for value in model.proto.graph.input} for model in models]
    symbol_sizes(
        models[0].proto, {n: s for n, s in shapes.items() if not any(n in own for own in inputs)}
    )
    names = [model.name for model in models]
    return [
        Entrant.of(
            model.name if names.count(model.name) == 1 else f"{model.name} ({position})",
            pin(model, {name: shape for name, shape in shapes.items() if name in own}),
        )
        for position, (model, own) in enumerate(zip(models, inputs, strict=True), 1)
    ]


def tabulate(
    measured: Sequence[tuple[Entrant, Measurement]], check: CheckOutcome | None = None
) -> Table:
    """A row for each workload. Its last model is graded against the ones before it."""
    by_workload: dict[str, list[tuple[Entrant, Measurement]]] = {}
    for candidate, measurement in measured:
        labelled = replace(measurement, name=candidate.name, tile=candidate.tile)
        by_workload.setdefault(candidate.workload, []).append((candidate, labelled))
    rows = [
        Row(
            workload=workload,
            ours=pairs[-1][1],
            alternatives=[measurement for _, measurement in pairs[:-1]],
            # The least that any of them needs, so that added work earns nothing.
            flops=min((c.flops for c, _ in pairs if c.flops is not None), default=None),
            frames=pairs[-1][0].frames,
            check=check,
        )
        for workload, pairs in by_workload.items()
    ]
    return Table(", ".join(row.ours.name for row in rows), rows)
