"""What is legal: for each op, how a split of its output carries back to its inputs.

A rule takes the output's channel axis and gives, for each input, the axis to split or None to
share it. It raises Refusal where no split is right. An op without a rule is a barrier.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tilepass.model.graph import RANDOM_OPS, Graph, Node

Axes = tuple[int | None, ...]


class Refusal(Exception):
    """Why something stays as it is."""


@dataclass(frozen=True)
class Rule:
    family: str
    split: Callable[[Node, Graph, int], Axes]
    folds: bool = True
    # onnxruntime's last bits depend on where an element lies within 16 bytes.
    by_position: bool = False
    # Only rearranges, so it is worth tiling only between two nodes that compute.
    glue: bool = False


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


def along_axis(node: Node, graph: Graph, axis: int) -> Axes:
    """Ops that mix one axis, or (LayerNormalization and the old Softmax) all from it onwards."""
    rank = len(graph.shape(node.output))
    old_softmax = node.op != "LpNormalization" and graph.opset < 13
    first = node.attribute("axis", 1 if old_softmax else -1) % rank
    onwards = old_softmax or node.op in ("LayerNormalization", "RMSNormalization")
    if axis == first or (onwards and axis > first):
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


def _each(ops: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(ops.split(), rule)


_ARITHMETIC = Rule("elementwise", broadcasting)
_UNARY = Rule("elementwise", unary)
_ACTIVATION = Rule("activation", unary)
_REDUCTION = Rule("reduction over other axes", reduction)
_NORM = Rule("normalisation", channel_norm)
_POOL = Rule("pooling", pool, folds=False)
_GLUE = Rule("shape change, between other nodes", reshape, folds=False, glue=True)

RULES: dict[str, Rule] = {
    **_each("Add Sub Mul Div Pow Mod Min Max Sum Mean Where And Or Xor", _ARITHMETIC),
    **_each("Equal Less LessOrEqual Greater GreaterOrEqual", _ARITHMETIC),
    **_each("Abs Neg Sign Floor Ceil Round Sqrt Reciprocal Erf Cast Not IsNaN IsInf", _UNARY),
    **_each(
        "Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh",
        replace(_UNARY, by_position=True),
    ),
    **_each("Relu LeakyRelu ThresholdedRelu Clip Sigmoid HardSigmoid HardSwish Tanh", _ACTIVATION),
    **_each("Softsign Shrink Gelu Swish", _ACTIVATION),
    **_each("Elu Selu Celu Softplus Mish", replace(_ACTIVATION, by_position=True)),
    "PRelu": replace(_ACTIVATION, split=broadcasting),
    **_each("ReduceMax ReduceMin", _REDUCTION),
    **_each(
        "ReduceMean ReduceSum ReduceSumSquare ReduceL1 ReduceL2 ReduceProd ReduceLogSum "
        "ReduceLogSumExp",
        replace(_REDUCTION, by_position=True),
    ),
    "BatchNormalization": _NORM,
    "InstanceNormalization": replace(_NORM, by_position=True),
    "GroupNormalization": replace(_NORM, by_position=True, folds=False),
    **_each(
        "Softmax LogSoftmax LpNormalization LayerNormalization RMSNormalization",
        Rule("normalisation over other axes", along_axis, folds=False, by_position=True),
    ),
    **_each("GlobalAveragePool GlobalMaxPool", replace(_POOL, folds=True)),
    **_each("AveragePool MaxPool", _POOL),
    **_each("QuantizeLinear DequantizeLinear", Rule("quantization", quantization)),
    "Reshape": _GLUE,
    "Expand": replace(_GLUE, split=expand),
    **_each("Squeeze Unsqueeze", replace(_GLUE, split=squeezing)),
    "Identity": replace(_GLUE, split=unary, folds=True),
}


def why_no_rule(op: str) -> str:
    if op.startswith(("Conv", "QLinearConv", "MatMul", "QLinearMatMul", "Gemm", "LSTM", "GRU")):
        return "it mixes channels"
    if op in RANDOM_OPS:
        return "every tile would draw its own random numbers"
    if op in ("If", "Loop", "Scan"):
        return "subgraphs are kept as they are"
    if op == "DynamicQuantizeLinear":
        return "its scale depends on every channel"
    return "no rule covers this op"
