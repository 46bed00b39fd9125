"""Applies the rules to each node: can it run on a slice of the channels, and along which axes?"""

from collections.abc import Iterator
from typing import NamedTuple

from onnx import TensorProto

from tilepass.model.graph import Graph, Node
from tilepass.model.types import FLOATS
from tilepass.passes.analysis.layout import channels_last_tensors, is_bulk
from tilepass.passes.analysis.quantised import WHY_LEFT, quantised_nodes
from tilepass.passes.marks import role_of
from tilepass.passes.ops.rule import Axes, Refusal
from tilepass.passes.ops.table import rule_of

OLDEST_OPSET = 11  # From here on, Slice and Pad take their lists as inputs.
_SPLITTABLE = FLOATS | {
    getattr(TensorProto, name) for name in ("BOOL", "INT8", "UINT8", "INT32", "INT64")
}


class Member(NamedTuple):
    """A node that can run tile by tile, with the channel axis of its output and of each input."""

    node: Node
    axis: int
    input_axes: Axes

    def split_inputs(self) -> Iterator[tuple[str, int]]:
        pairs = zip(self.node.inputs, self.input_axes, strict=True)
        return ((name, axis) for name, axis in pairs if axis is not None)

    def tensors(self) -> Iterator[tuple[str, int]]:
        """Each tensor that gets split, with its channel axis."""
        yield from self.split_inputs()
        yield self.node.output, self.axis


Members = dict[str, Member]  # By output name, in topological order.


def tiled_sources(member: Member, members: Members) -> Iterator[str]:
    """The inputs that another member can hand over tile by tile."""
    return (n for n, axis in member.split_inputs() if n in members and members[n].axis == axis)


def find_members(graph: Graph) -> tuple[Members, dict[Node, str]]:
    """The members, and the reason for each other node that handles bulk data."""
    last = channels_last_tensors(graph)
    quantised = quantised_nodes(graph)
    members: Members = {}
    refusals: dict[Node, str] = {}
    for node in graph.nodes:
        if node.output in graph.weights or rule_of(node.op).reads_only_shape:
            continue
        types = [graph.type(name) for name in (*node.reads, node.output)]
        bulk = any(kind.shape is None or is_bulk(kind.shape) for kind in types)
        if not bulk and not any(name in members for name in node.inputs):
            continue
        try:
            if node in quantised:
                raise Refusal(WHY_LEFT)
            members[node.output] = _admit(node, graph, members, last)
        except Refusal as refusal:
            if bulk:
                refusals[node] = str(refusal)
    for member in _loose_moves(members):
        refusals[member.node] = "it only rearranges data, at the edge of a chain"
    return members, refusals


def _admit(node: Node, graph: Graph, members: Members, last: set[str]) -> Member:
    if role_of(node):
        raise Refusal("it comes from an earlier rewrite; start from the original model")
    rule = rule_of(node.op)
    if rule.split is None:
        raise Refusal(rule.why_whole)
    if graph.opset < OLDEST_OPSET:
        raise Refusal(
            f"opset {graph.opset} is too old; convert the model to {OLDEST_OPSET} or later"
        )
    if len(node.outputs) != 1:
        raise Refusal("it has several outputs")
    shape = graph.type(node.output).shape
    if shape is None or graph.type(node.input(0)).shape is None:
        raise Refusal("its shape is not known; declare it in the model, or give --shape with --pin")

    def usual_axis(name: str) -> int:
        rank = len(graph.shape(name))
        return rank - 1 if name in last else min(1, rank - 1)

    def fits(name: str, axis: int) -> bool:
        if name in members and members[name].axis == axis:
            return True
        is_data = is_bulk(graph.shape(name)) and name not in graph.weights
        return is_data and axis == usual_axis(name)

    # The output's usual axis comes first. Another is right after a reduction drops an axis.
    usual = usual_axis(node.output)
    reason = ""
    for axis in sorted(range(len(shape)), key=lambda axis: axis != usual):
        try:
            member = Member(node, axis, rule.split(node, graph, axis))
        except Refusal as refusal:
            reason = reason or str(refusal)
            continue
        grows_bulk = axis == usual and is_bulk(shape) and any(member.split_inputs())
        continues = any(fits(name, own) for name, own in member.split_inputs())
        if is_bulk(shape) and not rule.moves and len(shape) >= len(graph.shape(node.input(0))):
            continues = grows_bulk
        if continues:
            _check_tensors(member, graph)
            return member
    raise Refusal(reason or "it works across channels")


def _check_tensors(member: Member, graph: Graph) -> None:
    for name, axis in member.tensors():
        dtype, shape = graph.type(name)
        if dtype not in _SPLITTABLE:
            raise Refusal("runtimes cannot split its element type")
        if shape is None or axis >= len(shape) or not isinstance(shape[axis], int):
            raise Refusal("its channel count is not fixed; give --shape with --pin")
        if shape[axis] == 1 or 0 in shape:
            raise Refusal("it has one channel, or no elements")


def _loose_moves(members: Members) -> list[Member]:
    """Remove and return the shape changes that do not lie between two members."""
    loose = []
    for name, member in list(members.items()):
        if rule_of(member.node.op).moves and not any(tiled_sources(member, members)):
            loose.append(members.pop(name))
    read: set[str] = set()
    for name, member in reversed(list(members.items())):
        if rule_of(member.node.op).moves and name not in read:
            loose.append(members.pop(name))
        else:
            read.update(tiled_sources(member, members))
    return loose
