"""For each kind of op, how a split of its output's channels carries back to its inputs."""

from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.rule import Axes, Refusal


def _first_only(node: Node, axis: int) -> Axes:
    return (axis, *(None,) * (len(node.inputs) - 1))


def _broadcast_axis(name: str, graph: Graph, rank: int, axis: int) -> int | None:
    shape = graph.type(name).shape
    if shape is None:
        raise Refusal("the shape of an operand is not known; declare it in the model")
    own = axis - rank + len(shape)
    if own < 0 or shape[own] == 1:
        return None
    if not isinstance(shape[own], int):
        raise Refusal("an operand's channel count is not fixed; give --shape with --pin")
    return own


def broadcasting(node: Node, graph: Graph, axis: int) -> Axes:
    rank = len(graph.shape(node.output))
    return tuple(_broadcast_axis(name, graph, rank, axis) for name in node.inputs)


def unary(node: Node, graph: Graph, axis: int) -> Axes:
    return _first_only(node, axis)


def reduced_axes(node: Node, graph: Graph) -> list[int]:
    rank = len(graph.shape(node.input(0)))
    if node.op.startswith("Global"):
        return list(range(2, rank))
    axes = graph.ints(node, "axes", 1)
    if axes is None or not rank:
        raise Refusal("its axes are not known before the model runs")
    if not axes and not node.attribute("noop_with_empty_axes"):
        return list(range(rank))
    return sorted({axis % rank for axis in axes})


def reduction(node: Node, graph: Graph, axis: int) -> Axes:
    reduced = reduced_axes(node, graph)
    if not node.attribute("keepdims", 1):
        axis = [a for a in range(len(graph.shape(node.input(0)))) if a not in reduced][axis]
    if axis in reduced:
        raise Refusal("it reduces across channels")
    return _first_only(node, axis)


def _channels_first(axis: int) -> None:
    if axis != 1:
        raise Refusal("it works on axis 1, which is not the channel axis here")


def pool(node: Node, graph: Graph, axis: int) -> Axes:
    _channels_first(axis)
    return (1,)


def channel_norm(node: Node, graph: Graph, axis: int) -> Axes:
    _channels_first(axis)
    if node.attribute("training_mode"):
        raise Refusal("it is in training mode; export the model for inference")
    if node.attribute("num_groups") == 1:
        raise Refusal("its one group spans all channels")
    return (1, *(0,) * (len(node.inputs) - 1))


def mixed_axes(node: Node, graph: Graph) -> range:
    """One axis, or (for LayerNormalization and the old Softmax) all from it onwards."""
    rank = len(graph.shape(node.output))
    old_softmax = node.op != "LpNormalization" and graph.opset < 13
    first = node.attribute("axis", 1 if old_softmax else -1) % max(rank, 1)
    onwards = old_softmax or node.op in ("LayerNormalization", "RMSNormalization")
    return range(first, rank if onwards else first + 1)


def along_axis(node: Node, graph: Graph, axis: int) -> Axes:
    if axis in mixed_axes(node, graph):
        raise Refusal("it normalises across channels")
    return broadcasting(node, graph, axis)


def quantization(node: Node, graph: Graph, axis: int) -> Axes:
    scale = graph.type(node.input(1)).shape
    if scale is None or len(scale) > 1 or node.attribute("block_size"):
        raise Refusal("its scales are neither per tensor nor per axis")
    rank = len(graph.shape(node.output))
    per_channel = scale not in ((), (1,)) and node.attribute("axis", 1) % rank == axis
    return (axis, *(0 if per_channel and name else None for name in node.inputs[1:]))


def reshape(node: Node, graph: Graph, axis: int) -> Axes:
    """A reshape may regroup the channels, as an exported GroupNorm does, but not move them."""
    source, target = graph.shape(node.input(0)), graph.shape(node.output)
    if axis < len(source) and source[:axis] == target[:axis] and None not in source[:axis]:
        before, after = source[axis], target[axis]
        if isinstance(before, int) and isinstance(after, int) and before > 1 and after > 1:
            ungroups = graph.made_by(node.input(0), "InstanceNormalization") and not after % before
            if ungroups or not before % after:
                return (axis, None)
    raise Refusal("it moves the channels")


def expand(node: Node, graph: Graph, axis: int) -> Axes:
    if not graph.type(node.input(1)).is_static:
        raise Refusal("the rank of its result is not known")
    return (_broadcast_axis(node.input(0), graph, len(graph.shape(node.output)), axis), None)


def squeezing(node: Node, graph: Graph, axis: int) -> Axes:
    axes = graph.ints(node, "axes", 1)
    rank = max(len(graph.shape(name)) for name in (node.input(0), node.output))
    if not axes or min(a % rank for a in axes) <= axis:
        raise Refusal("it moves the channels")
    return _first_only(node, axis)
