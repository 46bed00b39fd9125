"""Shape inference, on a copy of the graph without its weights."""

from collections.abc import Mapping, Sequence
from math import prod

import onnx
from onnx import ModelProto, NodeProto, TensorProto, shape_inference

from tilepass.model.load import Model
from tilepass.model.shape_arithmetic import implied_types
from tilepass.model.types import Dim, TensorType
from tilepass.model.weights import in_memory

_VALUES_MATTER_UP_TO = 64  # Axes, shapes, pads and scales are never longer.
_MAX_ROUNDS = 4
_TYPE_FROM = {"QuantizeLinear": (2, TensorProto.UINT8), "DequantizeLinear": (1, TensorProto.FLOAT)}
_CONVOLUTIONS = ("Conv", "ConvTranspose", "ConvInteger")


def infer_types(
    model: Model, nodes: Sequence[NodeProto], shapes: Mapping[str, Sequence[int]]
) -> dict[str, TensorType]:
    """The type of each value in the main graph, with the inputs in ``shapes`` pinned.

    Shapes stored in a file may be stale, so they only fill what inference leaves open.
    """
    graph = model.proto.graph
    skeleton, given = _skeleton(model, nodes, shapes)
    static = all(given[value.name].is_static for value in graph.input)
    stored = {value.name: TensorType.of(value) for value in (*graph.value_info, *graph.output)}
    # A static shape in a dynamic model is what an edit of the inputs leaves behind.
    stored = {n: t for n, t in stored.items() if static or not t.is_static or t.shape == ()}
    propagate_values = any(node.op_type == "Shape" for node in nodes)
    seeds = _convolution_outputs(nodes, given)
    types = given
    for _ in range(_MAX_ROUNDS):
        del skeleton.graph.value_info[:]
        skeleton.graph.value_info.extend(kind.declare(name) for name, kind in seeds.items())
        try:
            inferred = shape_inference.infer_shapes(skeleton, data_prop=propagate_values)
        except (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            break
        types = {value.name: TensorType.of(value) for value in inferred.graph.value_info} | given
        hints = list(stored.items())
        if propagate_values:
            hints += implied_types(nodes, skeleton.graph.initializer, types)
        filled = {
            name: better
            for name, kind in hints
            if name not in given and (better := _fill(types.get(name), kind))
        }
        if all(seeds.get(name) == kind for name, kind in filled.items()):
            break
        seeds |= filled
    return types


def _skeleton(
    model: Model, nodes: Sequence[NodeProto], shapes: Mapping[str, Sequence[int]]
) -> tuple[ModelProto, dict[str, TensorType]]:
    proto = model.proto
    skeleton = ModelProto(
        ir_version=max(proto.ir_version, 4),
        opset_import=proto.opset_import,
        functions=proto.functions,
    )
    graph = skeleton.graph
    given: dict[str, TensorType] = {}
    for value in proto.graph.input:
        given[value.name] = kind = TensorType.of(value)
        if value.name in shapes:
            given[value.name] = kind = TensorType(kind.dtype, tuple(shapes[value.name]))
        graph.input.append(kind.declare(value.name) if kind.dtype else value)

    def add_constant(name: str, tensor: TensorProto) -> None:
        given[name] = TensorType(tensor.data_type, tuple(tensor.dims))
        if len(tensor.dims) <= 1 and prod(tensor.dims) <= _VALUES_MATTER_UP_TO:
            graph.initializer.append(in_memory(tensor, model))
            graph.initializer[-1].name = name
        else:
            graph.input.append(given[name].declare(name))

    for tensor in proto.graph.initializer:
        if tensor.name not in given:  # A default's value may be overridden, so it is unknown.
            add_constant(tensor.name, tensor)
    for node in nodes:
        if node.op_type == "Constant" and node.attribute and node.attribute[0].name == "value":
            add_constant(node.output[0], node.attribute[0].t)
        else:
            graph.node.append(_as_standard(node, given))
    return skeleton, given


def _as_standard(node: NodeProto, given: Mapping[str, TensorType]) -> NodeProto:
    """onnx does not know onnxruntime's own Q and DQ. To shapes and types they are a Cast."""
    if node.domain != "com.microsoft" or node.op_type not in _TYPE_FROM:
        return node
    position, usual = _TYPE_FROM[node.op_type]
    like = given.get(node.input[position]) if position < len(node.input) else None
    return onnx.helper.make_node(
        "Cast", node.input[:1], node.output, to=like.dtype if like else usual
    )


def _convolution_outputs(
    nodes: Sequence[NodeProto], given: Mapping[str, TensorType]
) -> dict[str, TensorType]:
    """A kernel gives its output's rank and channels, even past an op that stops inference."""
    seeds = {}
    for node in nodes:
        if node.op_type not in _CONVOLUTIONS or node.domain or len(node.input) < 2:
            continue
        kernel = given.get(node.input[1], TensorType())
        if kernel.shape is None or len(kernel.shape) < 3:
            continue
        channels = kernel.shape[1 if node.op_type == "ConvTranspose" else 0]
        if isinstance(channels, int):
            if node.op_type == "ConvTranspose":
                channels *= next((a.i for a in node.attribute if a.name == "group"), 1)
            spatial = (None,) * (len(kernel.shape) - 2)
            dtype = TensorProto.INT32 if node.op_type == "ConvInteger" else kernel.dtype
            seeds[node.output[0]] = TensorType(dtype, (None, channels, *spatial))
    return seeds


def _fill(inferred: TensorType | None, stored: TensorType) -> TensorType | None:
    """``inferred`` with what ``stored`` adds to it, or None if it adds no rank or number."""
    if not stored.dtype:
        return None
    if inferred is None or not inferred.dtype:
        return stored
    if stored.shape is None:
        return None
    if inferred.shape is None:
        return TensorType(inferred.dtype, stored.shape)
    if len(inferred.shape) != len(stored.shape):
        return None
    merged: list[Dim] = [
        theirs if isinstance(theirs, int) and not isinstance(ours, int) else ours
        for ours, theirs in zip(inferred.shape, stored.shape, strict=True)
    ]
    return None if tuple(merged) == inferred.shape else TensorType(inferred.dtype, tuple(merged))
