"""The graphs of a step: its buckets, lowered as a candidate says, each with its guard."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnx import ModelProto

from tilepass.build.choosing.candidates import Candidate
from tilepass.build.guard.guard import Guard, tested
from tilepass.build.request import Settings
from tilepass.build.steps import Step
from tilepass.build.trace import Trace
from tilepass.build.writing.framing import with_window_names
from tilepass.build.writing.weights import save_sharing
from tilepass.model.graph import Graph
from tilepass.model.load import Model, load
from tilepass.passes.lower import lower
from tilepass.passes.plan import Plan
from tilepass.stages import stage
from tilepass.targets.htp.precision import is_quantised
from tilepass.targets.measurement import Measurement


@dataclass(frozen=True)
class SizedGraph:
    """One size of a step. ``model`` is what gets compiled: under window names, and with its taps.

    ``estimates`` are by chip.
    """

    stem: str
    size: int
    candidate: Candidate
    model: Model
    guard: ModelProto | None = None
    estimates: Mapping[str, Measurement] = field(default_factory=dict)

    @property
    def is_integer(self) -> bool:
        return is_quantised(self.model)


def lowered(step: Step, size: int, plan: Plan) -> Model:
    """Raises Refusal if ``plan`` does not fit."""
    return Model(stage(f"Lowering {step.name} at {size} frames", _lower, step.bucket(size), plan))


def _lower(bucket: Model, plan: Plan) -> ModelProto:
    return lower(Graph(bucket), plan).model.proto


def on_disk(graphs: Sequence[SizedGraph], folder: Path) -> list[SizedGraph]:
    """The same graphs with their weights in ``folder``, once for all sizes, and not in memory."""
    paths = [folder / f"{graph.stem}.onnx" for graph in graphs]
    models = zip(paths, (graph.model for graph in graphs), strict=True)
    save_sharing(models, paths[0].with_suffix(".data"))
    return [replace(graph, model=load(path)) for graph, path in zip(graphs, paths, strict=True)]


def graphs_of(
    step: Step,
    chosen: Mapping[int, Candidate],
    trace: Trace,
    settings: Settings,
    any_level: Container[str] = (),
) -> tuple[list[SizedGraph], list[Guard]]:
    """With the guards that were tested. One serves each larger size that has its sensors.

    The outputs in ``any_level`` cannot be too quiet.
    """
    graphs, guards = [], dict[bool, list[Guard]]()
    for size, candidate in chosen.items():
        static, stem = lowered(step, size, candidate.plan), f"{step.name}.{size}"
        if not settings.chips:
            graphs.append(SizedGraph(stem, size, candidate, with_window_names(static)))
            continue
        known = guards.setdefault(is_quantised(static), [])
        if not (made := known and known[-1].apply(static, any_level)):
            chip = settings.chips[0] if settings.emulate else None
            known.append(tested(step, size, static, trace, settings.min_snr, chip))
            made = known[-1].apply(static, any_level)
        assert made
        graphs.append(SizedGraph(stem, size, candidate, *made))
    return graphs, [guard for known in guards.values() for guard in known]
