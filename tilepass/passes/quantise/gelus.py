"""A GELU that is spelled out with Erf, as one Gelu. Hexagon has no integer Erf."""

from math import isclose, sqrt

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.algebra.loop import Outcome, rewrite_matches


def native_gelus(builder: Builder) -> Outcome:
    def rewrite(node: Node, data: str, builder: Builder) -> None:
        builder.op("Gelu", [data], f"{node.output}/gelu", node.output)

    return rewrite_matches(builder, builder.graph.producer, _match, lambda *_: None, rewrite)


def _match(node: Node, graph: Graph) -> str | None:
    """The x of ``0.5 * x * (1 + erf(x / sqrt(2)))``, with its factors in any order."""
    factors = list(node.inputs) if node.op == "Mul" else []
    for index, name in enumerate(factors):
        if inner := graph.made_by(name, "Mul"):
            three = [*inner.inputs, factors[1 - index]]
            data = next(filter(None, (_gated(gate, graph) for gate in three)), None)
            if data in three and any(graph.scalar(factor) == 0.5 for factor in three):
                return data
    return None


def _gated(name: str, graph: Graph) -> str | None:
    """The x of ``1 + erf(x / sqrt(2))``."""
    erf = graph.made_by(_beside(name, "Add", 1, graph), "Erf")
    if erf is None:
        return None
    scaled = erf.input(0)
    return (
        _beside(scaled, "Div", sqrt(2), graph) or _beside(scaled, "Mul", sqrt(0.5), graph) or None
    )


def _beside(name: str, op: str, constant: float, graph: Graph) -> str:
    """The other operand, if ``name`` is made by ``op`` with that constant."""
    node = graph.made_by(name, op)
    orders = (
        [] if node is None else [node.inputs] if op == "Div" else [node.inputs, node.inputs[::-1]]
    )
    found = (x for x, other in orders if isclose(graph.scalar(other) or 0, constant, rel_tol=1e-6))
    return next(found, "")
