"""Shape inference, on a copy of the graph without its weights."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import Any

import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper, shape_inference

from tilepass.model.load import Model
from tilepass.model.types import Dim, TensorType
from tilepass.model.weights import in_memory

_VALUES_MATTER_UP_TO = 64  # Axes, shapes, pads and scales are never longer.
_MAX_ROUNDS = 4
_TYPE_FROM = {"QuantizeLinear": (2, TensorProto.UINT8), "DequantizeLinear": (1, TensorProto.FLOAT)}
_CONVOLUTIONS = ("Conv", "ConvTranspose", "ConvInteger")

Ints = list[int | None]
_ARITHMETIC: dict[str, Callable[[int, int], int | None]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: a // b if a >= 0 and b > 0 else None,
}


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
            hints += _implied_types(nodes, skeleton.graph.initializer, types)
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


# Follows the integer arithmetic that exporters put before a Reshape or a Slice.
#
# onnx's inference gives up there, and with it on every channel count further on.


def _implied_types(
    nodes: Sequence[NodeProto], constants: Iterable[TensorProto], types: Mapping[str, TensorType]
) -> Iterator[tuple[str, TensorType]]:
    values: dict[str, Ints] = {
        tensor.name: numpy_helper.to_array(tensor).ravel().tolist()
        for tensor in constants
        if tensor.data_type == TensorProto.INT64
    }
    for node in nodes:
        if node.domain or not node.input or not node.output:
            continue
        if (value := _value(node, values, types)) is not None:
            values[node.output[0]] = value
        elif node.op_type in ("Reshape", "Slice") and node.input[0] in types:
            source = types[node.input[0]]
            operands = [values.get(name) for name in node.input[1:]]
            if shape := _result_shape(node.op_type, source, operands):
                yield node.output[0], TensorType(source.dtype, tuple(shape))


def _value(
    node: NodeProto, values: Mapping[str, Ints], types: Mapping[str, TensorType]
) -> Ints | None:
    """The elements of a scalar or a short vector, as far as they are known."""
    op = node.op_type
    if op == "Shape" and (shape := types.get(node.input[0], TensorType()).shape) is not None:
        bounds: dict[str, Any] = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        return _numbers(shape)[bounds.get("start") : bounds.get("end")]
    if op not in ("Unsqueeze", "Squeeze", "Concat", "Gather", *_ARITHMETIC):
        return None
    result = types.get(node.output[0], TensorType())
    if result.dtype != TensorProto.INT64 or not result.is_static or len(result.shape or ()) > 1:
        return None
    operands = [values.get(name) or _unknown(types.get(name)) for name in node.input]
    if op in ("Unsqueeze", "Squeeze"):
        return operands[0] or None
    if not all(operands):
        return None
    if op == "Concat":
        return [item for operand in operands for item in operand]
    first, second = operands
    if op == "Gather":
        return [
            first[i] if i is not None and -len(first) <= i < len(first) else None for i in second
        ]
    size = max(len(first), len(second))
    pairs = zip(first * (size // len(first)), second * (size // len(second)), strict=False)
    return [None if a is None or b is None else _ARITHMETIC[op](a, b) for a, b in pairs]


def _numbers(shape: Iterable[object]) -> Ints:
    return [dim if isinstance(dim, int) else None for dim in shape]


def _unknown(kind: TensorType | None) -> Ints:
    return [None] if kind and kind.shape in ((), (1,)) else []


def _result_shape(op: str, source: TensorType, operands: list[Ints | None]) -> Ints | None:
    if not operands or None in operands:
        return None
    if op == "Reshape":
        return [dim if dim and dim > 0 else None for dim in operands[0] or ()]
    shape = _numbers(source.shape or ())
    if len(operands) < 2:
        return None
    starts, ends, *rest = (operand or [] for operand in operands)
    axes = rest[0] if rest else range(len(starts))
    steps = rest[1] if len(rest) > 1 else [1] * len(starts)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=False):
        if axis is None or not -len(shape) <= axis < len(shape):
            return None
        length = shape[axis]
        known = length is not None and start is not None and end is not None and step == 1
        shape[axis] = len(range(length or 0)[start:end]) if known else None
    return shape
