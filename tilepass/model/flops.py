"""Floating-point operations, counted from shapes."""

from tilepass.model.graph import Graph, Node
from tilepass.model.types import FLOATS, known_size

_COPIES = frozenset(
    {"Cast", "Concat", "Constant", "ConstantOfShape", "DepthToSpace", "Dropout", "Expand"}
    | {"Flatten", "Gather", "Identity", "Pad", "Reshape", "Resize", "Slice", "SpaceToDepth"}
    | {"Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"}
)
# The primitive ops that each fused op stands for, per element.
_FUSED = {
    "BatchNormalization": 2,
    "GroupNormalization": 7,
    "InstanceNormalization": 7,
    "LayerNormalization": 7,
    "Softmax": 3,
}


def count_flops(graph: Graph) -> int | None:
    """Two for each multiply-add, one for any other result or reduced element, none for copies.

    None if a shape that matters is not static.
    """
    counts = [node_flops(node, graph) for node in graph.nodes]
    return None if None in counts else sum(filter(None, counts))


def node_flops(node: Node, graph: Graph) -> int | None:
    dtype = graph.type(node.output).dtype
    if node.op in _COPIES or node.output in graph.weights or (dtype and dtype not in FLOATS):
        return 0
    is_static = all(graph.type(name).is_static for name in (node.output, *node.reads))
    return _flops(node, graph) if is_static else None


def _flops(node: Node, graph: Graph) -> int:
    results = known_size(graph.shape(node.output))
    data = graph.shape(node.input(0))
    bias = results if node.input(2) else 0
    if node.op in ("Conv", "ConvTranspose"):
        positions = results if node.op == "Conv" else known_size(data)
        return 2 * positions * known_size(graph.shape(node.input(1))[1:]) + bias
    if node.op in ("MatMul", "Gemm"):
        depth = data[:1] if node.attribute("transA") else data[-1:]
        return 2 * results * known_size(depth) + bias
    if node.op.startswith(("Reduce", "Global")):
        return known_size(data)
    if node.op.endswith("Pool"):
        return results * known_size(node.attribute("kernel_shape"))
    return results * _FUSED.get(node.op, 1)
