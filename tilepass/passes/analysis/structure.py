"""A graph's structure: its layers and how they are joined, without weights, names or lengths."""

from collections import Counter
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from tilepass.model.graph import Graph, Node
from tilepass.passes.analysis.layout import is_bulk
from tilepass.passes.analysis.regions import Region
from tilepass.passes.marks import TABLE
from tilepass.passes.ops.table import RULES, rule_of

# Masks and repairs add nodes of the other families, and which they add depends on the size.
_TELLING = ("activation", "normalisation", "normalisation over other axes", "pooling")
_OF_A_LAYER = {"strides": 1, "dilations": 1, "group": 1}


class _Mark(NamedTuple):
    """Stands for a node and all that leads to it. ``depth`` counts the marked nodes on the way."""

    depth: int
    digest: str


class Skeleton:
    """Two graphs with one ``key`` have the same layers at the same places."""

    def __init__(self, graph: Graph) -> None:
        self._nearest: dict[str, frozenset[_Mark]] = {}
        marks: dict[Node, _Mark] = {}
        aside: list[tuple[str, str]] = []
        for node in graph.nodes:
            before = frozenset().union(*(self._nearest.get(name, ()) for name in node.reads))
            what = _what(node, graph)
            if what and not any(is_bulk(graph.shape(n)) for n in (node.input(0), node.output)):
                # A speaker's or a style's layers cost nothing, so voices that lack them match too.
                aside += [(node.output, f"aside {_digest(what)[:8]}")] * rule_of(node.op).is_layer
            elif what:
                depth = 1 + max((mark.depth for mark in before), default=0)
                marks[node] = _Mark(depth, _digest(what, sorted(before)))
                before = frozenset([marks[node]])
            self._nearest.update(dict.fromkeys(node.outputs, before))
        self.key = _digest(sorted(marks.values()) or sorted(place for _, place in aside))
        self._numbers = {mark: n for n, mark in enumerate(sorted(set(marks.values())), 1)}
        layers = {node.output: mark for node, mark in marks.items() if rule_of(node.op).is_layer}
        numbered = ((name, str(self._numbers[mark])) for name, mark in layers.items())
        self.layers = _told_apart([*numbered, *aside])

    def regions(self, regions: Iterable[Region]) -> dict[str, str]:
        """By name, each region's place: the marked node before it, and its channels."""
        return _told_apart(
            (region.name, f"{self._last_before(region.name)}x{region.chain.channels}")
            for region in regions
        )

    def _last_before(self, name: str) -> int:
        return max((self._numbers[mark] for mark in self._nearest[name]), default=0)


def first_of_its_kind(place: str) -> str:
    """Where a graph of another size has more regions than a plan, they are like the first."""
    return place.partition("+")[0]


def _what(node: Node, graph: Graph) -> object:
    if node.output in graph.weights:
        return None
    if rule_of(node.op).is_layer:
        kernel = graph.shape(node.input(1)) if _is_learnt(node.input(1), graph) else ()
        # An exporter may leave a default out.
        given = {name: node.attribute(name, usual) for name, usual in _OF_A_LAYER.items()}
        return node.op, kernel, {name: v for name, v in given.items() if v not in (1, [1], [1, 1])}
    rule = RULES.get(node.op)
    return node.op if rule is None or rule.by_position or rule.family in _TELLING else None


def _is_learnt(name: str, graph: Graph) -> bool:
    """A table of positions is constant too, but its shape follows the size."""
    return name in graph.weights and not any(TABLE in one for one in graph.upstream([name]))


def _told_apart(places: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Twins are counted in the graph's order."""
    seen: Counter[str] = Counter()
    distinct = {}
    for name, place in places:
        distinct[name] = f"{place}+{seen[place]}" if seen[place] else place
        seen[place] += 1
    return distinct


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:32]
