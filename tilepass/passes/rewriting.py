"""The one loop of every rewrite that works node by node.

A rewrite is a generator. It looks at a node, and returns if its pattern is absent, or raises
Refusal if the pattern is there but a condition fails. Otherwise it yields the node to replace, and
goes on when that node's turn comes, to emit what takes its place. It may then yield a later one.
"""

from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.rule import Refusal

Replaces = Iterator[Node]
Rewrite = Callable[[Node, Graph, Builder], Replaces]


class Rewritten(NamedTuple):
    """The result, the nodes where a rewrite acted, and why it left others that have its pattern."""

    graph: Graph
    changed: list[Node]
    refused: dict[Node, str]


def rewritten(
    graph: Graph, rewrite: Rewrite, only: Container[str] | None = None, in_place: bool = False
) -> Rewritten:
    """Tries ``rewrite`` on each node, or on those that make ``only``.

    The graph is the same object if nothing changed. Otherwise ``in_place`` spends the given one.
    """
    builder, changed, refused = Builder(graph), dict[Node, None](), dict[Node, str]()
    waiting: dict[Node, tuple[Node, Replaces]] = {}

    def advance(node: Node, steps: Replaces) -> bool:
        try:
            if replaced := next(steps, None):
                waiting[replaced] = node, steps
        except Refusal as refusal:
            refused[node] = str(refusal)
        return node not in refused

    for node in graph.nodes:
        if only is None or node.output in only:
            advance(node, rewrite(node, graph, builder))
    for node in graph.nodes:
        if node in waiting and advance(*waiting[node]):
            changed[waiting[node][0]] = None
        else:
            builder.keep(node)
    return Rewritten(Graph(builder.finish(in_place)) if changed else graph, [*changed], refused)


def after(graph: Graph, *rewrites: Rewrite, in_place: bool = False) -> Graph:
    """The graph after each of ``rewrites`` in turn. Its model is copied once at most."""
    result = graph
    for rewrite in rewrites:
        result = rewritten(result, rewrite, in_place=in_place or result is not graph).graph
    return result
