"""Puts the operands of Add, Sub and Mul in the order that V73's compiler runs fastest."""

from collections.abc import Container

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.algebra.loop import Outcome, rewrite_matches
from tilepass.passes.algebra.operands import data_and_small, is_per_channel


def reorder(builder: Builder, chosen: Container[str]) -> Outcome:
    return rewrite_matches(builder, chosen, _better_order, lambda *_: None, _rewrite)


def _better_order(node: Node, graph: Graph) -> tuple[str, str] | None:
    pair = data_and_small(node, graph) if node.op in ("Add", "Sub", "Mul") else None
    if pair is None:
        return None
    data, small = pair
    computed = node.op == "Mul" and small not in graph.weights
    order = pair if computed and is_per_channel(small, data, graph) else (small, data)
    return None if order == node.inputs else order


def _rewrite(node: Node, order: tuple[str, str], builder: Builder) -> None:
    if node.op == "Sub":
        negated = builder.op("Neg", [order[0]], f"{node.output}/negated")
        builder.clone(node, [negated, order[1]], node.output).op_type = "Add"
    else:
        builder.clone(node, order, node.output)
