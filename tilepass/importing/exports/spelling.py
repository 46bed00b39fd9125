"""The simplest kind of rewrite, which replaces only the node that it looks at.

A spelling emits what takes the place of a node. To leave the node as it is, it emits nothing, or
raises Refusal, as ``need`` and ``known`` do.
"""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.rewriting import Replaces, rewritten

T = TypeVar("T")
Context = TypeVarTuple("Context")
Spelling = Callable[[Node, Builder, *Context], object]


def respelled(graph: Graph, spelling: Spelling[*Context], *context: *Context) -> Graph:
    """The same object if every node stays."""

    def rewrite(node: Node, _: Graph, builder: Builder) -> Replaces:
        yield node
        need(spells(spelling, node, builder, *context))

    return rewritten(graph, rewrite).graph


def spells(spelling: Spelling[*Context], node: Node, builder: Builder, *context: *Context) -> bool:
    """Whether it replaced ``node``. If not, it has left nothing behind."""
    before = len(builder.nodes)
    try:
        spelling(node, builder, *context)
    except Refusal:
        del builder.nodes[before:]
    return len(builder.nodes) > before


def need(condition: object) -> None:
    if not condition:
        raise Refusal


def known(value: T | None) -> T:
    if value is None:
        raise Refusal
    return value


def same(node: Node, builder: Builder, value: str = "") -> None:
    """``node`` gives ``value``, or else its first input."""
    builder.op("Identity", [value or node.input(0)], "same", node.output)
