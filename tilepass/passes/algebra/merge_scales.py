"""``(x / std) * gamma`` as ``x * (gamma / std)``: one pass over the data instead of two."""

from collections.abc import Container

from tilepass.model.builder import Builder
from tilepass.passes.algebra.operands import data_and_channel_operand


def merge_scales(builder: Builder, chosen: Container[str]) -> None:
    graph = builder.graph
    for node in graph.nodes:
        outer = node.op == "Mul" and node.output in chosen and data_and_channel_operand(node, graph)
        first = graph.producer.get(outer[0]) if outer else None
        inner = first and first.op in ("Mul", "Div") and data_and_channel_operand(first, graph)
        if outer and first and inner:
            scale = builder.op(first.op, [outer[1], inner[1]], f"{node.output}/scale")
            builder.clone(node, [inner[0], scale], node.output)
        else:
            builder.keep(node)
