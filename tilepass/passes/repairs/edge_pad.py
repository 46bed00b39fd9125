"""A Pad that repeats the edge, as Slice and Concat."""

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.windows import TO_THE_END


def repeats_edge(node: Node, graph: Graph) -> bool:
    return node.op == "Pad" and node.attribute("mode") == b"edge"


def join_edges(node: Node, builder: Builder) -> None:
    pads = builder.graph.ints(node, "pads", 1)
    if not pads or min(pads) < 0 or node.input(3):
        raise Refusal("its pads are not constants for every axis; tilepass bucket makes them so")
    value, stem, rank = node.input(0), f"{node.output}/edge", len(pads) // 2
    for axis, (begin, end) in enumerate(zip(pads[:rank], pads[rank:], strict=True)):
        if begin or end:
            first, last = (
                builder.op("Slice", [value, *map(builder.ints, ([start], [stop], [axis]))], stem)
                for start, stop in ((0, 1), (-1, TO_THE_END))
            )
            value = builder.op("Concat", [first] * begin + [value] + [last] * end, stem, axis=axis)
    builder.op("Identity", [value], stem, node.output)
