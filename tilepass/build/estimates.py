"""The simulator's time for each graph, against the same piece as it was exported."""

from collections.abc import Sequence
from concurrent.futures import Executor, Future, wait
from dataclasses import replace
from itertools import product

from tilepass.build.framing import padding_of
from tilepass.build.graphs import Shipped, untuned
from tilepass.build.guard.guard import tapped
from tilepass.build.pacing import why_it_loses
from tilepass.build.parts import NpuPart
from tilepass.checks.feeds import shapes_of
from tilepass.checks.samples import excerpt
from tilepass.chips import Chip
from tilepass.model.dims import pin
from tilepass.runner.package import NpuStep, Package
from tilepass.support import children
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import compiler_version, simulate
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results, Row, Table

# A piece as exported can take minutes to compile, and its time is only there to compare with.
_EXPORTED_SECONDS = 60.0
_MOST_WAIT_SECONDS = 5.0
_LEFT_OUT = (
    "The piece as exported takes too long to compile for a build to wait. "
    "tilepass cut and tilepass estimate give its time."
)
_Exported = dict[tuple[str, Chip], Future[Measurement]]


class Estimator:
    """Has a spare core time the pieces as exported, and then the graphs, while a build goes on."""

    def __init__(self, parts: Sequence[NpuPart], chips: Sequence[Chip], spare: Executor) -> None:
        self._chips, self._spare = chips, spare
        self._exported = {
            (_workload(part.name, part.sizing.sizes[0]), chip): spare.submit(
                _as_exported, part, chip
            )
            for chip, part in product(chips, parts)
            if chip.fp16
        }

    def start(self, graphs: Sequence[Shipped]) -> None:
        """The results wait in the cache."""
        for chip, graph in product(self._chips, graphs):
            self._spare.submit(_ours, graph, chip)

    def tables(self, graphs: Sequence[Shipped]) -> Results:
        """A table for each chip, with a row for each graph."""
        return _tables(self._chips, self._exported, graphs)


def losing(parts: Sequence[NpuPart], chip: Chip) -> dict[str, str]:
    """The minor steps that do not pay, each with why. No search will make them faster."""
    found = {}
    for part in (part for part in parts if part.piece.is_minor):
        graph = untuned(part, part.sizing.sizes[0])
        if why := why_it_loses(part.buckets[graph.size], _ours(graph, chip).ms):
            found[part.name] = why
    return found


def _tables(chips: Sequence[Chip], exported: _Exported, graphs: Sequence[Shipped]) -> Results:
    if not chips:
        return Results([])
    with children.pool(children.cores()) as pool:
        jobs = {chip: [pool.submit(_ours, graph, chip) for graph in graphs] for chip in chips}
        ours = {chip: [job.result() for job in jobs[chip]] for chip in chips}
    wait(exported.values(), _MOST_WAIT_SECONDS)
    in_time = {
        key: [job.result()]
        for key, job in exported.items()
        if job.done() and job.result().status != "timeout"
    }
    notes = list(dict.fromkeys(filter(None, (stand_ins.note(graph.model) for graph in graphs))))
    if len(in_time) < len(exported):
        notes.append(_LEFT_OUT)
    tables = []
    for chip in chips:
        rows = [
            _row(graph, one, in_time.get((_workload(graph.part.name, graph.size), chip), []))
            for graph, one in zip(graphs, ours[chip], strict=True)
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
        stand_ins.priceable(tapped(graph)), name, COMPILE_SECONDS, both_chips=False, chip=chip
    )


def _as_exported(part: NpuPart, chip: Chip) -> Measurement:
    """Only at the step's smallest size."""
    feeds = excerpt(next(iter(part.samples.values())), part.lengths, 0, part.sizing.sizes[0])
    static = pin(part.piece.model, shapes_of(feeds))
    return simulate(static, "as exported", _EXPORTED_SECONDS, both_chips=False, chip=chip)


def _row(graph: Shipped, ours: Measurement, alternatives: list[Measurement]) -> Row:
    return Row(
        workload=_workload(graph.part.name, graph.size),
        ours=ours,
        alternatives=alternatives,
        flops=padding_of(graph.float_model).flops,
        check="passed",
    )
