"""Follows the integer arithmetic that exporters put before a Reshape or a Slice.

onnx's inference gives up there, and with it on every channel count further on.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from onnx import NodeProto, TensorProto, helper, numpy_helper

from tilepass.model.types import TensorType

Ints = list[int | None]
_ARITHMETIC: dict[str, Callable[[int, int], int | None]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: a // b if a >= 0 and b > 0 else None,
}


def implied_types(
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
