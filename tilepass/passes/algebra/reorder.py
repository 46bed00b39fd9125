"""Puts the operands of Add, Sub and Mul in the order that V73's compiler runs fastest."""

from collections.abc import Container

from tilepass.model.builder import Builder
from tilepass.passes.algebra.operands import data_and_small, is_per_channel


def reorder(builder: Builder, chosen: Container[str]) -> None:
    graph = builder.graph
    for node in graph.nodes:
        wanted = node.op in ("Add", "Sub", "Mul") and node.output in chosen
        pair = data_and_small(node, graph) if wanted else None
        if pair is None:
            builder.keep(node)
            continue
        data, small = pair
        if node.op == "Sub":
            negated = builder.op("Neg", [small], f"{node.output}/negated")
            builder.clone(node, [negated, data], node.output).op_type = "Add"
        elif node.op == "Mul" and small not in graph.weights and is_per_channel(small, data, graph):
            builder.clone(node, [data, small], node.output)
        else:
            builder.clone(node, [small, data], node.output)
