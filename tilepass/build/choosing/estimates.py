"""The simulator's time for each graph, against the same piece as it was exported."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tilepass.build.choosing.graphs import SizedGraph
from tilepass.build.steps import Step
from tilepass.build.writing.framing import padding_of
from tilepass.checks.feeds import shapes_of
from tilepass.checks.samples import excerpt
from tilepass.chips import Chip
from tilepass.model.dims import pin
from tilepass.support import children
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import compiler_version, simulate
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results, Row, Table

# A piece as exported can take minutes to compile, and its time is only there to compare with.
_EXPORTED_SECONDS = 60.0
_LEFT_OUT = "A piece as exported is left out where it takes too long to compile for a build."


def timed(graphs: Sequence[SizedGraph], chips: Sequence[Chip]) -> list[SizedGraph]:
    """``graphs`` with their estimates. Those that have one keep it."""

    def with_estimates(graph: SizedGraph) -> SizedGraph:
        missing = [chip for chip in chips if chip.name not in graph.estimates]
        found = {chip.name: estimate(graph, chip) for chip in missing}
        return replace(graph, estimates={**graph.estimates, **found})

    with children.pool(children.cores()) as pool:
        return list(pool.map(with_estimates, graphs))


def estimate(graph: SizedGraph, chip: Chip, both_chips: bool = False) -> Measurement:
    name = f"{graph.stem} in {'int16' if graph.is_integer else 'fp16'}"
    return simulate(stand_ins.priceable(graph.model), name, COMPILE_SECONDS, both_chips, chip)


def as_exported(step: Step, chip: Chip) -> Measurement | None:
    """At the step's smallest size. None if it has no time, or a recipe gives the plans."""
    if step.piece.is_minor or step.stretch.plans or not chip.fp16:
        return None
    feeds = excerpt(next(iter(step.samples.values())), step.lengths, 0, step.sizes[0])
    static = pin(step.piece.model, shapes_of(feeds))
    found = simulate(static, "as exported", _EXPORTED_SECONDS, both_chips=False, chip=chip)
    return None if found.status == "timeout" else found


def tables(
    steps: Sequence[Step], graphs: Mapping[str, Sequence[SizedGraph]], chips: Sequence[Chip]
) -> Results:
    """A table for each chip, with a row for each graph."""
    if not chips:
        return Results([])
    every = [graph for step in steps for graph in graphs[step.name]]
    notes = list(dict.fromkeys(filter(None, (stand_ins.note(graph.model) for graph in every))))
    found = []
    for chip in chips:
        exported = {step.name: as_exported(step, chip) for step in steps if not step.piece.is_minor}
        rows = [
            Row(
                workload=f"{step.name}, {graph.size} frames",
                ours=graph.estimates[chip.name],
                alternatives=[one] if place == 0 and (one := exported.get(step.name)) else [],
                flops=padding_of(graph.model).flops,
                check="passed",
            )
            for step in steps
            for place, graph in enumerate(graphs[step.name])
        ]
        left_out = [_LEFT_OUT] if chip.fp16 and None in exported.values() else []
        found.append(Table(str(chip), rows, [f"The time is {chip.whose_time}.", *notes, *left_out]))
    return Results(found, {"compiler": compiler_version()})
