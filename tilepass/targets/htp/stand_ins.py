"""Integer ops that the simulator has no price for, and what is timed in their place."""

from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.passes.ops.table import rule_of


def _unpriced(graph: Graph) -> list[Node]:
    return [
        node
        for node in graph.nodes
        if rule_of(node.op).integers.timed_as and graph.made_by(node.input(0), "DequantizeLinear")
    ]


def priceable(model: Model) -> Model:
    """A model to time in place of ``model``. It computes something else."""
    if not _unpriced(Graph(model)):
        return model
    copy = model.copy()
    for node in _unpriced(Graph(copy)):
        node.proto.op_type = rule_of(node.op).integers.timed_as or node.op
    return copy


def note(model: Model) -> str | None:
    """What must stand beside the time of ``priceable(model)``."""
    ops = [node.op for node in _unpriced(Graph(model))]
    if not ops:
        return None
    return (
        f"The simulator has no price for an integer {' or '.join(sorted(set(ops)))}, so a Tanh "
        f"was timed in place of each ({len(ops)} in all)."
    )
