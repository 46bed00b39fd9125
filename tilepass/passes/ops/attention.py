"""Time through the ops of attention, which relate every position to every other."""

from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.channels import mixed_axes
from tilepass.passes.ops.positions import data_time
from tilepass.passes.ops.rule import Refusal, Step, Times, joined
from tilepass.runner.lengths import Time

OFFSETS = "relative/tp.offsets"  # Begins the name of a table of key less query.


def softmax(node: Node, graph: Graph, times: Times) -> Step:
    time, mixed = data_time(node, times), mixed_axes(node, graph)
    if all(one.axis not in mixed for one in time.axes):
        return Step("pointwise", time)
    if len(mixed) > 1:
        raise Refusal("it merges time with other axes; export with opset 13 or later")
    return Step("attends", time)


def product(node: Node, graph: Graph, times: Times) -> Step:
    """A matrix product. The axis that it sums must be time in both factors, or in neither."""
    ranks = [len(graph.shape(name)) for name in node.inputs[:2]]
    if min(ranks) < 2 or node.input(2) in times:
        raise Refusal("a factor of it is a vector, or its bias changes with the length")
    rank, kept = max(ranks), set()
    for side, name in enumerate(node.inputs[:2]):
        if name not in times:
            continue
        for one in times[name].axes:
            if one.axis == summed_axis(node, side, graph):
                continue
            is_batch = one.axis < ranks[side] - 2
            axis = one.axis + rank - ranks[side] if is_batch else rank - 2 + side
            kept.add(Time(axis, one.length))
            if is_batch:
                _check_batch(node.inputs[1 - side], rank - axis, graph, times)
    left, right = (summed_time(node, side, graph, times) for side in (0, 1))
    if (left and left.length) != (right and right.length):
        raise Refusal("it sums along time, against a factor of another length")
    time = joined(kept) if kept else None
    return Step("attends" if left or (time and time.also) else "pointwise", time)


def by_offset(node: Node, graph: Graph, times: Times) -> Step:
    """The GatherElements that tilepass writes for relative positions."""
    if not node.input(1).startswith(OFFSETS) or node.input(1) not in times:
        raise Refusal("there is no masked form of this op")
    return Step("attends", times[node.input(1)])


def summed_axis(node: Node, side: int, graph: Graph) -> int:
    """The axis that a product sums, in its left factor (``side`` 0) or its right one."""
    is_turned = bool(node.attribute("transB" if side else "transA"))
    return len(graph.shape(node.inputs[side])) - (1 if bool(side) == is_turned else 2)


def summed_time(node: Node, side: int, graph: Graph, times: Times) -> Time | None:
    time = times.get(node.inputs[side])
    return time.on(summed_axis(node, side, graph)) if time else None


def _check_batch(other: str, from_end: int, graph: Graph, times: Times) -> None:
    axis = len(graph.shape(other)) - from_end
    is_timed = other in times and times[other].on(axis)
    if axis >= 0 and not is_timed and graph.shape(other)[axis] != 1:
        raise Refusal("an operand of fixed length runs along time")
