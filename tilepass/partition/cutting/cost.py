"""What a piece gains on the NPU. The rates are fixed, so that a model is always cut alike."""

from collections.abc import Collection
from math import prod

from tilepass.importing.observed import Observed
from tilepass.model.external import byte_count
from tilepass.model.graph import Graph, Node
from tilepass.partition.cutting.partitions import inputs_of, outputs_of
from tilepass.passes.analysis.flops import node_flops

# Round figures for one thread of a host, and for an untuned fp16 graph in the simulator.
_HOST_FLOPS_PER_MS = 40e6
_NPU_FLOPS_PER_MS = 400e6
# Assumed, not measured: a call; a copy of each float at 10 GB/s; and its padding or trimming.
MS_PER_CALL, NS_PER_COPY, _NS_ON_THE_HOST = 0.2, 0.4, 1.6


class Costs:
    """The work of each node, and the size of each value, in the longest of the runs."""

    def __init__(self, graph: Graph, seen: Observed) -> None:
        self.graph, self._seen = seen.typed(graph, run=-1), seen
        self.flops = {node: node_flops(node, self.graph) or 0 for node in graph.nodes}
        self._total = sum(self.flops.values()) or 1

    def share(self, nodes: Collection[Node]) -> float:
        """Of the whole model's FLOPs."""
        return sum(self.flops[node] for node in nodes) / self._total

    def gain_ms(self, nodes: Collection[Node]) -> float:
        """The host's time for ``nodes``, less the NPU's and that of the trip."""
        flops = sum(self.flops[node] for node in nodes)
        crossing = (*inputs_of(nodes, self.graph), *outputs_of(nodes, self.graph))
        elements = sum(prod(self._seen.shapes.get(name, [()])[-1]) for name in crossing)
        return host_ms(flops) - flops / _NPU_FLOPS_PER_MS - trip_ms(elements)


def host_ms(flops: int) -> float:
    return flops / _HOST_FLOPS_PER_MS


def reading_ms(graph: Graph) -> float:
    """Of every weight once, at the rate of a copy. A table that is only looked up is not read."""
    read = (
        byte_count(tensor)
        for name, tensor in graph.initializers.items()
        if not all(node.op.startswith("Gather") for node in graph.readers(name))
    )
    return sum(read) / 4 * NS_PER_COPY / 1e6


def transfer_ms(elements: int) -> float:
    """Of one call, for which so many numbers cross."""
    return MS_PER_CALL + elements * NS_PER_COPY / 1e6


def trip_ms(elements: int) -> float:
    """With the host's work on them, for where that is not measured."""
    return transfer_ms(elements) + elements * _NS_ON_THE_HOST / 1e6
