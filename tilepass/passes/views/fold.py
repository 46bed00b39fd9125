"""Folding: a chain runs on [N,C,rows,T/rows], which fills the rows of V73's memory blocks."""

from tilepass.model.graph import Graph, Node
from tilepass.model.types import Shape, known_size
from tilepass.passes.analysis.layout import is_bulk
from tilepass.passes.analysis.regions import Chain
from tilepass.passes.ops.channels import broadcasting, quantization, reduced_axes, reduction
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of

DEFAULT_ROWS = 8
TIME_AXIS = 2


def folded_shape(shape: Shape, rows: int) -> Shape:
    """A length that ``rows`` does not divide is padded."""
    length = known_size(shape[-1:])
    return (*shape[:-1], *((1, 1) if length == 1 else (rows, -(-length // rows))))


def padding_for(shape: Shape, rows: int) -> int:
    length = known_size(shape[-1:])
    return -length % rows if rows and length != 1 else 0


def folded_inputs(node: Node, graph: Graph) -> list[int]:
    """The positions of the inputs that gain an axis. Empty if the node runs as it is."""
    rule = rule_of(node.op)
    operands = node.inputs if rule.split is broadcasting else node.inputs[:1]
    shapes = [graph.shape(name) for name in operands]
    if not rule.folds or all(len(shape) != 3 for shape in shapes):
        return []
    return [i for i, shape in enumerate(shapes) if len(shape) == 3 or set(shape) - {1}]


def check_folding(chain: Chain, rows: int, graph: Graph, padded: bool = False) -> None:
    for member in chain.members:
        node = member.node
        for name, axis in member.tensors():
            shape = graph.shape(name)
            if len(shape) > 3:
                raise Refusal("its data has rows already; only [N,C,T] is folded")
            if is_bulk(shape) and axis != 1:
                raise Refusal("its channels are last; only [N,C,T] is folded")
            if is_bulk(shape) and not rule_of(node.op).folds:
                raise Refusal(f"{node.op} needs its time axis in one piece")
        positions = folded_inputs(node, graph)
        for position in positions:
            _check_length(graph.shape(node.inputs[position]), rows, padded)
        if positions and rule_of(node.op).split is quantization:
            per_axis = graph.shape(node.input(1)) not in ((), (1,))
            if per_axis and node.attribute("axis", 1) % 3 == TIME_AXIS:
                raise Refusal(f"the scales of {node.op} run along time")
        if positions and rule_of(node.op).split is reduction:
            axes = reduced_axes(node, graph)
            if axes not in ([], [TIME_AXIS]):
                raise Refusal(f"{node.op} reduces over the batch")


def _check_length(shape: Shape, rows: int, padded: bool) -> None:
    length = shape[-1]
    if not isinstance(length, int):
        raise Refusal("its length is not fixed; fold a bucket, or give --shape with --pin")
    if length == rows or (padded and 1 < length < rows):
        raise Refusal(f"its length {length} would fold to one column")
    if padding_for(shape, rows) and not padded:
        raise not_a_multiple(length, rows)


def not_a_multiple(length: int, rows: int) -> Refusal:
    way_out = "pad it, as a bucket does, or choose other --rows"
    return Refusal(f"its length {length} is not a multiple of {rows}; {way_out}")
