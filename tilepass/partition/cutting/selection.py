"""Which nodes form one piece for the NPU: the costliest partition with a bucket, or the user's."""

from collections.abc import Collection, Container, Iterable, Mapping
from typing import NamedTuple

from tilepass.importing.observed import Observed
from tilepass.model.cut import model_of
from tilepass.model.graph import Graph, Node
from tilepass.model.types import TensorType
from tilepass.partition.cutting import partitions
from tilepass.partition.cutting.cost import Costs
from tilepass.partition.cutting.partitions import (
    Partition,
    ancestors,
    descendants,
    inputs_of,
    is_layer,
)
from tilepass.partition.cutting.ports import Clock, clock_for, port_type
from tilepass.passes.analysis.flops import multiplies
from tilepass.passes.analysis.reach import reach_of
from tilepass.passes.analysis.timeline import follow
from tilepass.passes.ops.table import rule_of
from tilepass.support.errors import BadInput

IN_ANOTHER_PIECE = "it is in another piece"
_MOST_WORK_LEFT = 1 / 3
_LEAST_TAIL = 1 / 3


class NothingFits(BadInput):
    """No layer can run on the NPU."""


class Selection(NamedTuple):
    """The nodes for the NPU. ``barriers`` are all the model's; any among them was overruled."""

    nodes: Partition
    inputs: dict[str, TensorType]
    clock: Clock | None
    barriers: dict[Node, str]
    work_share: float


class Selector:
    """Chooses the NPU's nodes. A border can lie at the values ``shared`` with the original."""

    def __init__(self, graph: Graph, seen: Observed, shared: Container[str]) -> None:
        self.graph, self.seen, self.shared = graph, seen, shared
        self.costs = Costs(graph, seen)

    def select(
        self, barriers: Mapping[Node, str], start: Collection[str], end: Collection[str]
    ) -> Selection:
        graph = self.graph
        found = dict(barriers)
        if end:
            found |= dict.fromkeys(set(graph.nodes) - ancestors(graph, end), "--to leaves it out")
        found |= dict.fromkeys(ancestors(graph, start), "--from leaves it out")
        chosen = self._settled(found, start, end)
        return chosen if start else self._narrowed(self._past_attention(chosen, end), end)

    def _past_attention(self, chosen: Selection, end: Collection[str]) -> Selection:
        """A long tail of Convs runs in windows, and streams, once it is apart from attention."""
        graph, nodes = self.graph, chosen.nodes
        attends = [node.output for node in nodes if len(self.seen.open_axes(node.output)) > 1]
        if not attends or not self._upsamples(chosen):
            return chosen
        behind = nodes - ancestors(graph, attends)
        for neck in partitions.necks(behind, graph, self._is_timed):
            tail = descendants(graph, [neck]) & nodes
            if self.costs.share(tail) < chosen.work_share * _LEAST_TAIL:
                break
            if neck in self.shared and self._leads_to_a_conv(neck):
                why = "it is part of a piece with attention, which cannot run in windows"
                found = chosen.barriers | dict.fromkeys(nodes - tail - self._beside(tail), why)
                later = self._settled(found, [neck], end)
                return chosen if self._overlap(later) is None else later
        return chosen

    def _upsamples(self, chosen: Selection) -> bool:
        def longest(names: Iterable[str]) -> int:
            return max((max(self.seen.time_lengths(name) or [0]) for name in names), default=0)

        return longest(partitions.outputs_of(chosen.nodes, self.graph)) > 2 * longest(chosen.inputs)

    def _beside(self, tail: Partition) -> Partition:
        """The nodes without time that lead to ``tail``, such as those of a style."""
        timeless = (name for name in inputs_of(tail, self.graph) if not self._is_timed(name))
        leading = ancestors(self.graph, timeless)
        return {node for node in leading if not any(map(self._is_timed, node.reads))}

    def _leads_to_a_conv(self, name: str) -> bool:
        """The linear layers behind the last attention are still part of its block."""
        layers = filter(is_layer, descendants(self.graph, [name]))
        first = min(layers, key=lambda node: node.index, default=None)
        return first is not None and rule_of(first.op).time.kind == "window"

    def _is_timed(self, name: str) -> bool:
        return bool(self.seen.open_axes(name))

    def _narrowed(self, chosen: Selection, end: Collection[str]) -> Selection:
        """Where the host hands over several signals, it may do better to go on to where they join.

        That pays if the layers in between would mostly add overlap to the windows.
        """
        graph, timed = self.graph, self._is_timed
        signals = [name for name in chosen.inputs if timed(name)]
        if len(signals) < 2 or graph.inputs.issuperset(signals):
            return chosen
        neck = next(partitions.necks(chosen.nodes, graph, timed), None)
        rest = descendants(graph, [neck]) & chosen.nodes if neck else set()
        if neck is None or neck not in self.shared or not any(map(is_layer, rest)):
            return chosen
        lead = ancestors(graph, [neck]) & chosen.nodes
        later = self._settled(chosen.barriers | dict.fromkeys(lead, ""), [neck], end)
        wide, narrow = self._overlap(chosen), self._overlap(later)
        lost = 1 - later.work_share / chosen.work_share
        if wide is None or narrow is None or wide <= 2 * narrow or lost > _MOST_WORK_LEFT:
            return chosen
        why = (
            f"it and the layers before it are {lost:.0%} of the work, but would raise the overlap "
            f"of windows from {narrow} to {wide}"
        )
        return later._replace(barriers=chosen.barriers | dict.fromkeys(lead, why))

    def _overlap(self, chosen: Selection) -> int | None:
        if chosen.clock is None or not chosen.nodes.isdisjoint(chosen.barriers):
            return None
        reach = reach_of(self._piece(chosen.nodes, chosen.inputs), chosen.clock.symbol)
        return None if reach is None else sum(reach)

    def _piece(self, nodes: Partition, inputs: Mapping[str, TensorType]) -> Graph:
        ordered = [node for node in self.graph.nodes if node in nodes]
        outputs = dict.fromkeys(partitions.outputs_of(nodes, self.graph), TensorType())
        return Graph(model_of(self.graph, ordered, inputs, outputs, "npu"))

    def _settled(
        self, found: dict[Node, str], start: Collection[str], end: Collection[str]
    ) -> Selection:
        graph = self.graph
        while True:
            nodes, forced = self._partition(found, start, end)
            names = inputs_of(nodes, graph)
            clock = self._clock(nodes, names)
            inputs = {name: port_type(name, graph, self.seen, clock) for name in names}
            faults = self._faults(nodes, inputs, clock)
            new = {node: why for node, why in faults.items() if node not in found}
            found |= new
            if forced.issuperset(new):
                return Selection(nodes, inputs, clock, found, self.costs.share(nodes))

    def _partition(
        self, barriers: Mapping[Node, str], start: Collection[str], end: Collection[str]
    ) -> tuple[Partition, Partition]:
        """The nodes, and those of them that the user's borders force in."""
        graph = self.graph

        def admits(nodes: Partition) -> bool:
            starts = all(not nodes.isdisjoint(graph.readers(name)) for name in start)
            ends = all(graph.producer.get(name) in nodes for name in end)
            return starts and ends and any(map(is_layer, nodes))

        if not (start and end):
            if best := partitions.costliest(graph, barriers, self.costs.flops, admits):
                others = (node for node, why in barriers.items() if why == IN_ANOTHER_PIECE)
                handed_on = {name for node in others for name in node.reads} - graph.weights
                return partitions.trimmed(best, graph, {*start, *end, *handed_on}), set()
            if not (start or end):
                raise NothingFits(_nothing_fits(graph, barriers))
        between = descendants(graph, start or graph.inputs) & ancestors(graph, end or graph.outputs)
        forced = between - ancestors(graph, start)
        if not forced:
            raise BadInput("No node lies between --from and --to. Check the names and their order.")
        return partitions.grown(forced, graph, barriers), forced

    def _clock(self, nodes: Partition, inputs: list[str]) -> Clock | None:
        """The clock of the input that leads to the most work."""

        def work(name: str) -> float:
            return self.costs.share(descendants(self.graph, [name]) & nodes)

        timed = [name for name in inputs if self.seen.time_lengths(name)]
        return clock_for(max(timed, key=work), timed, self.graph, self.seen) if timed else None

    def _faults(
        self, nodes: Partition, inputs: Mapping[str, TensorType], clock: Clock | None
    ) -> dict[Node, str]:
        """What only the piece as a whole shows."""
        graph = self.graph
        faults: dict[Node, str] = {}
        for name, kind in inputs.items():
            if name not in self.shared or None in (kind.shape or ()):
                why = "its length does not follow the length of the rest"
                faults |= dict.fromkeys(nodes.intersection(graph.readers(name)), why)
        if faults or clock is None:
            return faults
        ordered = [node for node in graph.nodes if node in nodes]
        refusals = follow(self._piece(nodes, inputs), clock.symbol).refusals
        return {ordered[node.index]: why for node, why in refusals.items()}


def _nothing_fits(graph: Graph, barriers: Mapping[Node, str]) -> str:
    stuck = [(node, why) for node, why in barriers.items() if multiplies(node, graph)]
    layers = (f"{node.op} node {node.label!r}: {why}" for node, why in stuck)
    cause = next(layers, "it has no Conv and no MatMul")
    return (
        f"No part of {graph.model.name} is worth a trip to the NPU ({cause}). "
        "To cut it anyway, name the borders with --from and --to."
    )
