"""A GELU that is spelled out with Erf, as one Gelu. Hexagon has no integer Erf."""

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.algebra.formulas import GELU
from tilepass.passes.algebra.loop import Outcome, rewrite_matches


def native_gelus(builder: Builder) -> Outcome:
    def rewrite(node: Node, data: str, builder: Builder) -> None:
        builder.op("Gelu", [data], f"{node.output}/gelu", node.output)

    return rewrite_matches(builder, builder.graph.producer, _match, lambda *_: None, rewrite)


def _match(node: Node, graph: Graph) -> str | None:
    found = GELU.match(node.output, graph)
    return found["x"] if found else None
