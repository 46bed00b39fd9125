"""Conv tiles: a convolution reads its whole input, and writes each tile of its output apart."""

from tilepass.model.graph import Graph
from tilepass.passes.analysis.members import Member
from tilepass.passes.analysis.quantised import is_dequantiser
from tilepass.passes.marks import role_of
from tilepass.passes.ops.table import rule_of


def conv_member(name: str, sizes: tuple[int, ...], graph: Graph) -> Member | None:
    """The convolution that makes ``name``, as a node that runs once for each of ``sizes``."""
    node = graph.producer.get(name)
    if node is None or not rule_of(node.op).is_convolution or role_of(node):
        return None
    # With one output channel onnxruntime takes another kernel, which sums in another order.
    if node.attribute("group", 1) != 1 or min(sizes) == 1:
        return None
    if not all(graph.type(weight).is_static for weight in node.reads[1:]):
        return None
    # A Split after a DequantizeLinear would make the kernel a run-time value.
    if any(is_dequantiser(graph.producer[n]) for n in node.reads[1:] if n in graph.producer):
        return None
    axes = (None, 0 if node.op == "Conv" else 1, 0 if node.input(2) else None)
    return Member(node, 1, axes[: len(node.inputs)])
