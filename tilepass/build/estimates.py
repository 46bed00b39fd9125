"""The simulator's time for each graph, against the same piece as it was exported."""

from collections.abc import Sequence
from dataclasses import replace

from tilepass.build.framing import padding_of
from tilepass.build.graphs import Shipped
from tilepass.build.samples import excerpt
from tilepass.checks.feeds import shapes_of
from tilepass.chips import Chip
from tilepass.model.dims import pin
from tilepass.runner.package import NpuStep, Package
from tilepass.support import children
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import compiler_version, simulate
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results, Row, Table

_LEAST_SECONDS = 120.0


def estimate_graphs(graphs: Sequence[Shipped], chips: Sequence[Chip], budget: float) -> Results:
    """A table for each chip, with a row for each of ``graphs``."""
    notes = dict.fromkeys(filter(None, (stand_ins.note(graph.model) for graph in graphs)))
    with children.pool(children.cores()) as pool:
        jobs = [
            [
                (pool.submit(_ours, graph, chip), pool.submit(_exported, graph, chip, budget))
                for graph in graphs
            ]
            for chip in chips
        ]
        tables = []
        for chip, pairs in zip(chips, jobs, strict=True):
            rows = [
                _row(graph, ours.result(), exported.result())
                for graph, (ours, exported) in zip(graphs, pairs, strict=True)
            ]
            tables.append(Table(str(chip), rows, [f"The time is {chip.whose_time}.", *notes]))
    return Results(tables, {"compiler": compiler_version()})


def with_estimates(package: Package, estimates: Results) -> Package:
    times = {
        (row.workload, chip): row.ours.ms
        for chip, table in zip(package.chips, estimates.tables, strict=True)
        for row in table.rows
    }

    def timed(step: NpuStep) -> NpuStep:
        graphs = []
        for graph in step.graphs:
            known = {chip: times[_workload(step.name, graph.size), chip] for chip in package.chips}
            graphs.append(replace(graph, estimated_ms={c: ms for c, ms in known.items() if ms}))
        return replace(step, graphs=graphs)

    steps = [timed(step) if isinstance(step, NpuStep) else step for step in package.steps]
    return replace(package, steps=steps)


def _workload(step: str, size: int) -> str:
    return f"{step}, {size} frames"


def _ours(graph: Shipped, chip: Chip) -> Measurement:
    name = f"{graph.stem} in {'int16' if graph.is_integer else 'fp16'}"
    return simulate(
        stand_ins.priceable(graph.model), name, COMPILE_SECONDS, both_chips=False, chip=chip
    )


def _exported(graph: Shipped, chip: Chip, budget: float) -> list[Measurement]:
    """Only at a step's smallest size, since an untuned graph can take minutes to compile."""
    part = graph.part
    if not chip.fp16 or graph.size != part.sizing.sizes[0]:
        return []
    feeds = excerpt(next(iter(part.samples.values())), part.lengths, 0, graph.size)
    static, seconds = pin(part.piece.model, shapes_of(feeds)), max(budget / 2, _LEAST_SECONDS)
    return [simulate(static, "as exported", seconds, both_chips=False, chip=chip)]


def _row(graph: Shipped, ours: Measurement, alternatives: list[Measurement]) -> Row:
    return Row(
        workload=_workload(graph.part.name, graph.size),
        ours=ours,
        alternatives=alternatives,
        flops=padding_of(graph.float_model).flops,
        check="passed",
    )
