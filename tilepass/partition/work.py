"""Where a model's arithmetic lies, at the lengths that its user cares about."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from tilepass.checks.execute import CannotRun
from tilepass.checks.feeds import make_feeds
from tilepass.importing.canonical import flattened
from tilepass.importing.lengths import probed_lengths
from tilepass.importing.probe import measure
from tilepass.importing.time_dimension import any_length
from tilepass.model.dims import NOMINAL_SIZE, Shapes, resolve
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Feeds
from tilepass.model.types import known_size
from tilepass.partition.cutting.cost import Costs
from tilepass.passes.analysis.flops import multiplies, node_flops
from tilepass.support.errors import BadInput, CheckFailed

_CHANNELS_OF_KERNEL = {"Conv": 0, "ConvTranspose": 1, "MatMul": -1, "Gemm": -1}


@dataclass(frozen=True)
class Work:
    """The layers of one op and width, and their part of all layers' FLOPs.

    ``channels`` is 0 for those that have no plain weights, such as attention's products.
    """

    op: str
    channels: int
    layers: int
    share: float
    such_as: str

    @property
    def title(self) -> str:
        return f"{self.op} to {self.channels}" if self.channels else self.op


def costs_at(graph: Graph, examples: Sequence[Feeds]) -> Costs | None:
    """For the largest of ``examples``, since attention's share grows with the length."""
    largest = sorted(examples, key=lambda feeds: sum(array.size for array in feeds.values()))[-1:]
    with suppress(CannotRun):
        return Costs(graph, measure(graph, largest)) if largest else None
    return None


def work_by_layer(graph: Graph, shapes: Shapes) -> list[Work]:
    """Empty if neither inference nor a run tells the sizes."""
    try:
        graph, flops = _layers(flattened(graph.model), shapes)
    except (BadInput, CheckFailed, CannotRun):
        return []
    groups: dict[tuple[str, int], list[Node]] = defaultdict(list)
    for node in filter(flops.get, flops):
        groups[_kind(node, graph)].append(node)
    total = sum(flops.values())
    found = (
        Work(*kind, len(nodes), sum(flops[node] for node in nodes) / total, nodes[0].label)
        for kind, nodes in groups.items()
    )
    return sorted(found, key=lambda work: -work.share)


def _layers(graph: Graph, shapes: Shapes) -> tuple[Graph, dict[Node, int]]:
    """The FLOPs of each. The model runs only if inference leaves one without a size."""
    sized = graph.with_shapes(resolve(graph.model.proto, shapes, (1, NOMINAL_SIZE)))
    counts = {node: node_flops(node, sized) for node in graph.nodes if multiplies(node, sized)}
    if all(count is not None and count >= 0 for count in counts.values()):
        return sized, {node: count or 0 for node, count in counts.items()}
    whole = any_length(graph.model, make_feeds(graph, shapes, (1, 1), 0) if shapes else None)
    feeds = [whole.example] if whole.example else whole.feeds(probed_lengths(whole.graph))
    costs = Costs(whole.graph, measure(whole.graph, feeds))
    return costs.graph, {n: count for n, count in costs.flops.items() if multiplies(n, costs.graph)}


def _kind(node: Node, graph: Graph) -> tuple[str, int]:
    if node.op == "MatMul" and graph.weights.isdisjoint(node.inputs):
        return "MatMul of attention", 0
    kernel = graph.shape(node.input(1)) if node.input(1) in graph.weights else ()
    axis = 0 if node.attribute("transB") else _CHANNELS_OF_KERNEL.get(node.op)
    return node.op, 0 if axis is None or len(kernel) < 2 else known_size([kernel[axis]])
