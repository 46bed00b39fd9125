"""Nodes that Hexagon gets wrong, or compiles badly. docs/hexagon.md gives the sources."""

import numpy as np

from tilepass.model.graph import Graph, Node
from tilepass.model.types import FLOATS, FP16_MAX, known_size
from tilepass.passes.repairs.table import hazard_at

FP16_SMALLEST_NORMAL = 2.0**-14
_LONG = 16_000


def wrong_result(node: Node, graph: Graph) -> str | None:
    """Why this node may compute something else on the NPU."""
    found = hazard_at(node, graph)
    return found and f"{found.fault}; rewrite --repair replaces it"


def hazard(node: Node, graph: Graph) -> str | None:
    """``wrong_result``, or else what fp16 or the compiler may make of this node."""
    if fault := wrong_result(node, graph):
        return fault
    shape = graph.shape(node.output)
    length = known_size(shape[2:3])
    if node.op in ("Add", "Mul", "Div", "Sub", "Max"):
        for name in node.inputs:
            value = graph.scalar(name) if graph.type(name).dtype in FLOATS else None
            if value and np.isfinite(value) and abs(value) > FP16_MAX:
                return "a constant overflows fp16"
            if value and abs(value) < FP16_SMALLEST_NORMAL:
                return "a constant, such as a norm's epsilon, is subnormal in fp16"
    if node.op == "Pad" and len(shape) == 3 and length > _LONG:
        return "a Pad this long can need more than all of VTCM; pad on the host"
    if node.op == "Conv" and len(shape) == 3 and length > _LONG and length % 8:
        return "a long odd length, such as 19,201, can fail to compile; pad it, as a bucket does"
    if node.op == "Reshape" and len(shape) == 4 and shape[3] == 1 and length > 1000:
        return "time on the rows of [N,C,T,1] can take the compiler many minutes"
    return None
