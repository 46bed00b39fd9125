"""Telling a binary op's data from the small operand that is broadcast over it."""

from tilepass.model.graph import Graph, Node
from tilepass.model.types import FLOATS
from tilepass.passes.analysis.layout import is_bulk


def data_and_small(node: Node | None, graph: Graph, *ops: str) -> tuple[str, str] | None:
    """Of one of ``ops``, if any are named. For Sub and Div, only where the data comes first."""
    if node is None or (ops and node.op not in ops) or len(node.inputs) != 2:
        return None
    if graph.type(node.output).dtype not in FLOATS:
        return None
    orders = (node.inputs, node.inputs[::-1]) if node.op in ("Add", "Mul") else (node.inputs,)
    for data, small in orders:
        shape = graph.type(small).shape
        if is_bulk(graph.shape(data)) and shape is not None and not is_bulk(shape):
            return data, small
    return None


def is_per_channel(name: str, data: str, graph: Graph) -> bool:
    """Whether ``name`` is the same at every position of the channels-first tensor ``data``."""
    return set(graph.shape(name)[2 - len(graph.shape(data)) :]) <= {1}


def data_and_channel_operand(node: Node | None, graph: Graph, *ops: str) -> tuple[str, str] | None:
    pair = data_and_small(node, graph, *ops)
    return pair if pair and is_per_channel(pair[1], pair[0], graph) else None
