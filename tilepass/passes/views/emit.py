"""Emits each chosen region on its view, tile by tile, and everything else as it was."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.ordering import stable_order
from tilepass.passes.analysis.members import Member
from tilepass.passes.analysis.quantised import is_dequantiser
from tilepass.passes.analysis.regions import Region
from tilepass.passes.marks import role_of
from tilepass.passes.ops.table import rule_of
from tilepass.passes.plan import Choice
from tilepass.passes.views.clones import cloner
from tilepass.passes.views.forms import Forms
from tilepass.passes.views.padding import padded_part
from tilepass.passes.views.tile import scaled, tile_sizes
from tilepass.support.errors import BadInput
from tilepass.support.limits import MAX_NODES


class RegionRun(NamedTuple):
    """Members that are emitted together, once for each tile."""

    members: list[Member]
    sizes: tuple[int, ...]
    rows: int
    also_whole: frozenset[str] = frozenset()  # The outputs of the members that stay in place too.


def emit(graph: Graph, choices: Mapping[Region, Choice], in_place: bool = False) -> Model:
    runs = _runs(graph, choices)
    if not runs:
        return graph.model
    count = len(graph.nodes) + sum(len(run.members) * max(len(run.sizes) - 1, 0) for run in runs)
    if count > MAX_NODES:
        raise BadInput(
            f"The result would have {count:,} nodes, and the limit is {MAX_NODES:,}. "
            "Use a wider --tile, or fewer regions with --only or --min-bytes."
        )
    builder = Builder(graph)
    forms = Forms(builder)
    for step in _schedule(graph, runs):
        if isinstance(step, Node):
            for name in step.reads:
                forms.get(name)
            builder.keep(step)
            continue
        clones = [
            cloner(m, step.sizes, step.rows, forms, m.node.output in step.also_whole)
            for m in step.members
        ]
        for tile in range(max(len(step.sizes), 1)):
            for clone in clones:
                clone(tile)
        for member in step.members:
            name = member.node.output
            if name in graph.outputs or not graph.readers(name):
                forms.get(name)
    return builder.finish(in_place)


def _runs(graph: Graph, choices: Mapping[Region, Choice]) -> list[RegionRun]:
    runs: list[RegionRun] = []
    wanted_in_tiles: list[str] = []
    for region, choice in choices.items():
        sizes = tile_sizes(region.chain, choice.tile) if choice.tile else ()
        run = RegionRun(region.members, sizes, choice.rows or 0)
        if choice.padded:
            members, also_whole = padded_part(region.members, graph)
            run = run._replace(members=members, also_whole=also_whole)
        if run.members and (sizes or choice.rows):
            runs.append(run)
        if choice.conv_tiles:
            wanted_in_tiles += _tiled_inputs(run)
    return [*runs, *_conv_runs(graph, runs, wanted_in_tiles)] if wanted_in_tiles else runs


def _conv_runs(graph: Graph, readers: list[RegionRun], names: list[str]) -> Iterator[RegionRun]:
    """Conv tiles: a run for each Conv that can write one of ``names`` as its readers cut it."""
    cuts: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    for run in readers:
        for name in _tiled_inputs(run):
            cuts[name].add(scaled(run.sizes, graph.extent(name, 1)))
    for name in dict.fromkeys(names):
        # Readers that cut it differently would need a Concat, only to split it again.
        sizes, *others = cuts[name]
        if not others and (convolution := _conv_member(name, sizes, graph)):
            yield RegionRun([convolution], sizes, 0)


def _conv_member(name: str, sizes: tuple[int, ...], graph: Graph) -> Member | None:
    """The convolution that makes ``name``, as a node that runs once for each of ``sizes``."""
    node = graph.producer.get(name)
    if node is None or not rule_of(node.op).is_convolution or role_of(node):
        return None
    # With one output channel onnxruntime takes another kernel, which sums in another order.
    if node.attribute("group", 1) != 1 or min(sizes) == 1:
        return None
    if not all(graph.type(weight).is_static for weight in node.reads[1:]):
        return None
    # A Split after a DequantizeLinear would make the kernel a run-time value.
    if any(is_dequantiser(graph.producer[n]) for n in node.reads[1:] if n in graph.producer):
        return None
    axes = (None, 0 if node.op == "Conv" else 1, 0 if node.input(2) else None)
    return Member(node, 1, axes[: len(node.inputs)])


def _tiled_inputs(run: RegionRun) -> list[str]:
    """What ``run`` reads in tiles of axis 1, where a Conv writes its channels."""
    inputs = (pair for member in run.members for pair in member.split_inputs())
    return [name for name, axis in inputs if axis == 1] if run.sizes else []


def _schedule(graph: Graph, runs: list[RegionRun]) -> list[Node | RegionRun]:
    """The original order, except that each run is one step, placed at its last node."""
    steps: list[Node | RegionRun | None] = list(graph.nodes)
    place = list(range(len(steps)))
    for run in runs:
        last = run.members[-1].node.index
        for member in run.members:
            if member.node.output not in run.also_whole:
                place[member.node.index], steps[member.node.index] = last, None
        steps[last] = run
    needs: list[set[int]] = [set() for _ in steps]
    for node in graph.nodes:
        own = place[node.index]
        needs[own].update(place[graph.producer[n].index] for n in node.reads if n in graph.producer)
        needs[own].discard(own)
    order = stable_order(needs)
    assert len(order) == len(steps), "regions form a cycle"
    return [step for index in order if (step := steps[index]) is not None]
