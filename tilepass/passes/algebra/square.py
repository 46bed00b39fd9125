"""The two spellings of a square."""

from tilepass.model.graph import Graph, Node
from tilepass.model.types import FLOATS


def squared(node: Node | None, graph: Graph) -> str | None:
    """The value that ``node`` squares, in either spelling."""
    if node is None or len(node.inputs) != 2:
        return None
    base, other = node.inputs
    if node.op == "Mul":
        return base if base == other else None
    is_square = (
        node.op == "Pow"
        and graph.scalar(other) == 2
        and graph.type(base).dtype in FLOATS
        and len(graph.shape(other)) <= len(graph.shape(base))
    )
    return base if is_square else None


def as_product(node: Node, graph: Graph) -> str | None:
    """The base of a Pow that a Mul can replace. On a last axis of 1 onnxruntime calls pow()."""
    is_row = graph.shape(node.output)[-1:] != (1,)
    return squared(node, graph) if node.op == "Pow" and is_row else None
