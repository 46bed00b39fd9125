"""The parts of a graph that an NPU runs in integers.

A compiler turns DequantizeLinear, an op and QuantizeLinear into one integer op, and only while
nothing stands between them. So no pass may put a node there.
"""

from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.table import rule_of

WHY_LEFT = (
    "it is quantised, and must stay next to its QuantizeLinear and DequantizeLinear; "
    "rewrite the float model, and quantise the result"
)


def is_quantiser(node: Node) -> bool:
    """In any domain: com.microsoft has the 16-bit forms for opsets before 21."""
    return bool(node.proto.op_type == "QuantizeLinear")


def is_dequantiser(node: Node) -> bool:
    return bool(node.proto.op_type == "DequantizeLinear")


def quantised_nodes(graph: Graph) -> set[Node]:
    """Each op that runs in integers, with the nodes that quantise and dequantise for it."""
    found = {node for node in graph.nodes if node.proto.op_type.startswith(("QLinear", "QGemm"))}
    for node in graph.nodes:
        if is_dequantiser(node) or is_quantiser(node):
            found.update([node] if node.op != node.proto.op_type else ())
            continue
        sources = (graph.producer.get(name) for name in node.inputs)
        before = [source for source in sources if source and is_dequantiser(source)]
        if before and (after := _quantisers_after(node, graph)):
            found.update(before, [node], after)
    # Between two integer ops lie only integers, so a pair is kept together as well.
    for node in graph.nodes:
        source = graph.producer.get(node.input(0)) if is_dequantiser(node) else None
        if source and is_quantiser(source) and (node in found or source in found):
            found.update((source, node))
    return found


def _quantisers_after(node: Node, graph: Graph) -> list[Node]:
    found = []
    for reader in (reader for name in node.outputs for reader in graph.readers(name)):
        if is_quantiser(reader):
            found.append(reader)
        elif rule_of(reader.op).integers.only_clips:
            last = list(filter(is_quantiser, graph.readers(reader.output)))
            found += [reader, *last] if last else []
    return found
