"""Floating-point operations, counted from shapes."""

from tilepass.model.graph import Graph, Node
from tilepass.model.types import FLOATS, known_size
from tilepass.passes.ops.table import rule_of


def count_flops(graph: Graph) -> int | None:
    """Two for each multiply-add, one for any other result or reduced element, none for copies.

    None if a shape that matters is not static.
    """
    counts = [node_flops(node, graph) for node in graph.nodes]
    return None if None in counts else sum(filter(None, counts))


def node_flops(node: Node, graph: Graph) -> int | None:
    dtype = graph.type(node.output).dtype
    is_free = not rule_of(node.op).flops or node.output in graph.weights
    if is_free or (dtype and dtype not in FLOATS):
        return 0
    is_static = all(graph.type(name).is_static for name in (node.output, *node.reads))
    return _flops(node, graph) if is_static else None


def _flops(node: Node, graph: Graph) -> int:
    rule, data = rule_of(node.op), graph.shape(node.input(0))
    results = known_size(graph.shape(node.output))
    bias = results if node.input(2) else 0
    if rule.is_convolution:
        positions = results if node.op == "Conv" else known_size(data)
        return 2 * positions * known_size(graph.shape(node.input(1))[1:]) + bias
    if rule.is_layer:
        depth = data[:1] if node.attribute("transA") else data[-1:]
        return 2 * results * known_size(depth) + bias
    if node.op.startswith(("Reduce", "Global")):
        return known_size(data)
    if node.op.endswith("Pool"):
        return results * known_size(node.attribute("kernel_shape"))
    return results * rule.flops
