"""The one loop of every algebraic rewrite: match a pattern, check its conditions, rewrite it."""

from collections.abc import Callable, Container
from typing import NamedTuple, TypeVar

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.rule import Refusal

Match = TypeVar("Match")


class Outcome(NamedTuple):
    """The nodes where a rewrite acted, and why it left the others that have its pattern."""

    changed: list[Node]
    refused: dict[Node, str]


def rewrite_matches(
    builder: Builder,
    chosen: Container[str],
    match: Callable[[Node, Graph], Match | None],
    check: Callable[[Node, Match, Graph], None],
    rewrite: Callable[[Node, Match, Builder], None],
    replaces: Callable[[Node, Match], Node] = lambda node, _: node,
) -> Outcome:
    """Gives the builder every node, rewriting each chosen one that matches and passes the check.

    ``match`` gives None where the pattern is absent. It and ``check`` raise Refusal where the
    pattern is there but a condition fails. ``rewrite`` emits in place of the node ``replaces``.
    """
    graph = builder.graph
    found: dict[Node, tuple[Node, Match]] = {}
    refused: dict[Node, str] = {}
    for node in graph.nodes:
        try:
            if node.output in chosen and (matched := match(node, graph)) is not None:
                check(node, matched, graph)
                found[replaces(node, matched)] = node, matched
        except Refusal as refusal:
            refused[node] = str(refusal)
    for node in graph.nodes:
        if node in found:
            rewrite(*found[node], builder)
        else:
            builder.keep(node)
    return Outcome([node for node, _ in found.values()], refused)
