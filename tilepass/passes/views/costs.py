"""Where a view pays, told from shapes alone. The thresholds are from the V73 simulator."""

from collections.abc import Sequence

from tilepass.model.graph import Graph, Node
from tilepass.passes.analysis.layout import is_bulk
from tilepass.passes.analysis.members import Member
from tilepass.passes.analysis.regions import Chain, Region
from tilepass.passes.ops.table import rule_of
from tilepass.passes.views.padding import padded_part

GOOD_ROWS = (8, 7, 6, 5, 4)  # The fastest first.
# Below these lengths, copying the data in and out of a region costs more than its rows save.
_LONG_FOR_MUCH_WORK, _LONG_FOR_LITTLE_WORK = 4096, 12_000
_MUCH_WORK = 4  # Passes over the data.
_PASSES_FOR_A_PAD = 3
# From this length on, tiles on one row take two to ten times as long as the whole chain.
LONG_FOR_ONE_ROW = 512


def length_of(part: Region | Chain, graph: Graph) -> int:
    """The longest last axis of its data, or 0 if that is not known."""
    shapes = (graph.shape(name) for member in part.members for name, _ in member.tensors())
    return max((s[-1] for s in shapes if is_bulk(s) and isinstance(s[-1], int)), default=0)


def passes(members: Sequence[Member], graph: Graph) -> int:
    """How often they read bulk data. A native norm does so several times."""
    nodes = (m.node for m in members if any(is_bulk(graph.shape(n)) for n in m.node.reads))
    return sum(_MUCH_WORK if rule_of(node.op).tiles_alone else 1 for node in nodes)


def is_long_enough(region: Region, graph: Graph) -> bool:
    """For folding to pay."""
    least = _LONG_FOR_MUCH_WORK if does_much(region, graph) else _LONG_FOR_LITTLE_WORK
    return length_of(region, graph) >= least


def does_much(region: Region, graph: Graph) -> bool:
    # What a Conv would have taken in saves nothing, and is now a pass of its own.
    work = passes(region.members, graph) - 2 * len(fusable(region, graph))
    return work >= _MUCH_WORK and work > _copies(region.members, graph)


def fusable(region: Region, graph: Graph) -> list[Node]:
    """The constant scales and shifts that a compiler merges into the Conv before them."""
    found: list[Node] = []
    for node in (member.node for member in region.members):
        data = [name for name in node.reads if name not in graph.weights]
        if rule_of(node.op).affine and len(data) == 1 and graph.sole_reader(data[0]):
            source = graph.producer.get(data[0])
            if source and (source in found or rule_of(source.op).is_convolution):
                found.append(node)
    return found


def lies_between_convs(region: Region, graph: Graph) -> bool:
    """Only there is a fold nearly free. Beside a Pad, a Slice or a Concat it can be a copy."""
    nodes = [member.node for member in region.members]
    data = (n for node in nodes for n in node.reads if is_bulk(graph.shape(n)))
    sources = {graph.producer[name] for name in data if name in graph.producer}
    readers = {reader for node in nodes for reader in graph.readers(node.output)}
    return all(
        rule_of(node.op).split or rule_of(node.op).is_convolution for node in sources | readers
    )


def is_worth_padding(regions: Sequence[Region], graph: Graph) -> bool:
    """Each Pad and each Slice is itself a pass over one long row."""
    parts = [padded_part(region.members, graph).members for region in regions]
    work = sum(passes(members, graph) for members in parts)
    return work > _PASSES_FOR_A_PAD * sum(_copies(members, graph) for members in parts)


def _copies(members: Sequence[Member], graph: Graph) -> int:
    """The bulk tensors that enter or leave ``members``."""
    made = {member.node.output for member in members}
    inputs = {name for member in members for name in member.node.reads} - made
    results = {
        name
        for name in made
        if name in graph.outputs
        or {reader.output for reader in graph.readers(name)}.isdisjoint(made)
    }
    return sum(is_bulk(graph.shape(name)) for name in inputs | results)
