"""Groups members into regions and chains.

A chain is everything that tiles can flow through without a Concat. A region is the part of a
chain that needs nothing from outside once it has started, so it can run tile after tile.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from math import gcd

from tilepass.model.graph import Graph, Node
from tilepass.model.types import TensorType, known_size
from tilepass.passes.analysis.members import Member, Members, find_members, tiled_sources
from tilepass.passes.ops.table import rule_of
from tilepass.support.sets import DisjointSets


@dataclass(eq=False)
class Chain:
    """The nodes that tiles can flow through.

    ``granule`` is the fewest channels a tile can hold: one, or one group of a group norm.
    """

    members: list[Member]
    channels: int
    granule: int


@dataclass(eq=False)
class Region:
    """A part of a chain that can run tile after tile."""

    chain: Chain
    members: list[Member] = field(default_factory=list)

    @property
    def name(self) -> str:
        """Its first value, which is unique even where nodes have no names."""
        return self.members[0].node.output

    def largest(self, graph: Graph) -> TensorType:
        types = dict.fromkeys(graph.type(n) for member in self.members for n, _ in member.tensors())
        return max(types, key=lambda kind: (not kind.is_static, known_size(kind.shape or ())))


@dataclass(frozen=True)
class Analysis:
    """The regions of a graph, and why each other node on bulk data is in none."""

    graph: Graph
    regions: list[Region]
    refusals: dict[Node, str]


def analyse(graph: Graph) -> Analysis:
    members, refusals = find_members(graph)
    levels = _levels(graph, members)
    same_chain: DisjointSets[str] = DisjointSets()
    same_region: DisjointSets[str] = DisjointSets()
    for name, member in members.items():
        for source in tiled_sources(member, members):
            same_chain.join(name, source)
            if levels[source] == levels[name]:
                same_region.join(name, source)
    linked: dict[str, list[Member]] = defaultdict(list)
    for name, member in members.items():
        linked[same_chain.find(name)].append(member)
    regions: dict[str, Region] = {}
    for group in linked.values():
        if len(group) == 1 and not rule_of(group[0].node.op).tiles_alone:
            refusals[group[0].node] = "a lone node is no chain"
            continue
        chain = _chain(group, graph)
        for member in group:
            root = same_region.find(member.node.output)
            regions.setdefault(root, Region(chain)).members.append(member)
    ordered = sorted(regions.values(), key=lambda region: region.members[0].node.index)
    return Analysis(graph, ordered, refusals)


def _levels(graph: Graph, members: Members) -> dict[str, int]:
    """A level rises at every edge that tiles cannot cross, so merging within one makes no cycle."""
    levels: dict[str, int] = {}
    for node in graph.nodes:
        steps = dict.fromkeys(node.reads, 1)
        if member := members.get(node.output):
            pairs = list(zip(node.inputs, member.input_axes, strict=True))
            for source in tiled_sources(member, members):
                if all(axis == members[source].axis for name, axis in pairs if name == source):
                    steps[source] = 0
        level = max((levels[n] + step for n, step in steps.items() if n in levels), default=0)
        levels.update(dict.fromkeys(node.outputs, level))
    return levels


def _chain(members: list[Member], graph: Graph) -> Chain:
    extents = {graph.extent(name, axis) for member in members for name, axis in member.tensors()}
    extents |= {
        m.node.attribute("num_groups") for m in members if m.node.op == "GroupNormalization"
    }
    return Chain(members, max(extents), max(extents) // gcd(*extents))
