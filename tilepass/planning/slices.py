"""Classes of regions, and for each a small model that stands for it."""

from collections import defaultdict, deque
from dataclasses import dataclass

from tilepass.model.cut import model_of
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.types import known_size
from tilepass.passes.analysis.layout import is_bulk
from tilepass.passes.analysis.regions import Analysis, Region

_REGIONS_IN_A_SLICE = 4
_WORTH_A_SEARCH = 0.01  # Of the elements that all regions write.


@dataclass(eq=False)
class RegionClass:
    """Regions on tensors of one type and shape. The compiler treats them alike."""

    name: str
    regions: list[Region]
    sample: Model


def classes_of(analysis: Analysis) -> list[RegionClass]:
    """The classes that matter, the busiest first."""
    graph = analysis.graph
    alike: dict[str, list[Region]] = defaultdict(list)
    work: dict[str, int] = defaultdict(int)
    for region in analysis.regions:
        name = str(region.largest(graph))
        alike[name].append(region)
        work[name] += sum(known_size(graph.shape(m.node.output)) for m in region.members)
    least = _WORTH_A_SEARCH * sum(work.values())
    return [
        RegionClass(name, alike[name], _extract(_sample(alike[name], graph), graph))
        for name in sorted(work, key=lambda name: -work[name])
        if work[name] >= least
    ]


def _sample(regions: list[Region], graph: Graph) -> set[Node]:
    """A few regions that follow one another, with the nodes that feed and read them."""
    region_of = {member.node: region for region in regions for member in region.members}
    by_size = sorted(regions, key=lambda region: len(region.members))
    typical = len(by_size[len(by_size) // 2].members)
    runs = (_run_from(r, region_of, graph) for r in regions[:64] if len(r.members) >= typical)
    chosen = max(runs, key=len, default=by_size[-1:])
    nodes = {member.node for region in chosen for member in region.members}
    around = {reader for node in nodes for reader in graph.readers(node.output)}
    around |= {graph.producer[n] for node in nodes for n in node.reads if n in graph.producer}
    return nodes | {node for node in around if node not in region_of and _is_static(node, graph)}


def _run_from(start: Region, region_of: dict[Node, Region], graph: Graph) -> list[Region]:
    run, pending = [start], deque([start])
    while pending:
        readers = [r for m in pending.popleft().members for r in graph.readers(m.node.output)]
        barriers = [node for node in readers if node not in region_of]
        for node in (reader for barrier in barriers for reader in graph.readers(barrier.output)):
            region = region_of.get(node)
            if region and region not in run and len(run) < _REGIONS_IN_A_SLICE:
                run.append(region)
                pending.append(region)
    return run


def _is_static(node: Node, graph: Graph) -> bool:
    return all(graph.type(name).is_static for name in (*node.reads, *filter(None, node.outputs)))


def _extract(chosen: set[Node], graph: Graph) -> Model:
    """``chosen`` as a model. Bulk data comes in as inputs; gammas and masks are still computed."""
    needed = {name for node in chosen for name in node.reads}
    nodes = []
    for node in reversed(graph.nodes):
        is_small = not any(is_bulk(graph.shape(n)) and n not in graph.weights for n in node.reads)
        if node in chosen or (is_small and not needed.isdisjoint(node.outputs)):
            nodes.append(node)
            needed.update(node.reads)
    nodes.reverse()
    made = [name for node in nodes for name in node.outputs if name]
    given = sorted(needed.difference(made))
    inputs = {name: graph.type(name) for name in given if name not in graph.initializers}
    outputs = {name: graph.type(name) for name in made if name not in needed}
    return model_of(graph, nodes, inputs, outputs, "slice")
