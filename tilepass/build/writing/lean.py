"""A host's model without the arithmetic on shapes and indices that it need not do in each run.

An export spends dozens of nodes on each ``x[..., 0] = y``, and on a short input their number
is the cost. No node that works on the signal changes, so the results keep every bit.
"""

from collections.abc import Hashable, Sequence
from itertools import count, zip_longest
from math import prod

import numpy as np
from onnx import (
    IR_VERSION,
    GraphProto,
    ModelProto,
    TensorProto,
    checker,
    helper,
    numpy_helper,
    shape_inference,
)

from tilepass.importing.observed import from_shapes_alone
from tilepass.model.builder import Builder
from tilepass.model.graph import RANDOM_OPS, Graph, Node
from tilepass.model.load import Model
from tilepass.model.runtime import Array
from tilepass.model.types import Dim, TensorType

_SHORT = 64
_WHOLE = (TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64)
# Each size that only a run can tell gets a number from here on, which stands for it in arrays.
_OPEN = 3 * 10**18
# For the ops that only move values, the inputs that are moved.
_MOVED = {
    **dict.fromkeys(("Gather", "Slice", "Squeeze", "Unsqueeze", "Reshape", "Transpose"), slice(1)),
    "Concat": slice(None),
    "Where": slice(1, None),
}
_EXACT = {*_MOVED, "ConstantOfShape", "Expand", "Range", "Cast", "Add", "Sub", "Mul", "Equal"}
Sizes = list[int]


def lean(model: Model) -> Model:
    graph = Graph(model)
    known, builder, of_shapes = _Known(graph), Builder(graph), from_shapes_alone(graph)
    first: dict[Hashable, str] = {}
    same: dict[str, str] = {}
    for old in graph.nodes:
        # Its readers may turn to another value, and then the builder leaves it out.
        inputs, name = [same.get(one, one) for one in old.inputs], old.output
        node = Node(old.index, builder.clone(old, inputs, name))
        known.follow(node)
        if name not in known.shapes or len(node.outputs) > 1 or node.op in RANDOM_OPS:
            continue
        if name not in of_shapes and known.dtypes[name] not in _WHOLE:
            continue
        if known.changes_nothing(node):
            same[name] = node.input(0)
            continue
        if (key := known.identity(node)) not in first:
            first[key] = name
            if node.op != "Constant" and known.is_fixed(name):
                first[key] = builder.constant(known.values[name], f"{name}/fixed")
                known.note(first[key], known.values[name])
        same[name] = first[key]
    return builder.finish()


class _Known:
    """What holds in every run: types, shapes, and the values of short arrays."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._open = graph, count(_OPEN)
        self.dtypes: dict[str, int] = {}
        self.shapes: dict[str, Sizes] = {}
        self.values: dict[str, Array] = {}
        for name in graph.initializers.keys() - graph.inputs:
            self._note_stored(name)
        for value in graph.model.proto.graph.input:
            dtype, shape = TensorType.of(value)
            if shape is not None:  # Exports give one name to sizes that can differ.
                sizes = [dim if isinstance(dim, int) else next(self._open) for dim in shape]
                self.dtypes[value.name], self.shapes[value.name] = dtype, sizes

    def note(self, name: str, value: Array) -> None:
        self.dtypes[name] = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.shapes[name], self.values[name] = list(value.shape), value

    def is_fixed(self, name: str) -> bool:
        value = self.values.get(name)
        return value is not None and not (
            value.dtype == np.int64 and any(map(_is_open, value.flat))
        )

    def identity(self, node: Node) -> Hashable:
        """Nodes that have the same give the same."""
        if node.output in self.values or node.op == "Constant":
            return self._content(node.output)
        attributes = tuple(one.SerializeToString() for one in node.proto.attribute)
        return node.op, attributes, tuple(map(self._content, node.inputs))

    def changes_nothing(self, node: Node) -> bool:
        data, result = node.input(0), node.output
        is_alike = all(facts.get(data) == facts[result] for facts in (self.dtypes, self.shapes))
        return is_alike and node.op in ("Identity", "Cast", "Expand", "Reshape")

    def follow(self, node: Node) -> None:
        """Of what comes out of a custom op or a body, nothing is known."""
        has_body = any(one.HasField("g") for one in node.proto.attribute)
        if node.op == "Constant":
            self._note_stored(node.output)
        elif not has_body and all(name in self.shapes for name in node.reads):
            for name, kind in self._inferred(node).items():
                shape = kind.shape if kind.is_static else self._shape(node) or kind.shape
                if kind.dtype and shape is not None:
                    self.dtypes[name], self.shapes[name] = kind.dtype, self._sizes(shape)
            if self.dtypes.get(node.output) in _WHOLE and (value := self._value(node)) is not None:
                self.note(node.output, value)

    def _note_stored(self, name: str) -> None:
        if (tensor := self._graph.constant(name)) is not None:
            self.dtypes[name], self.shapes[name] = tensor.data_type, list(tensor.dims)
            if prod(tensor.dims) <= _SHORT and tensor.data_type != TensorProto.STRING:
                self.values[name] = np.asarray(self._graph.array(name))

    def _content(self, name: str) -> Hashable:
        value = self.values.get(name)
        return name if value is None else (value.dtype, value.shape, value.tobytes())

    def _sizes(self, dims: Sequence[Dim]) -> Sizes:
        return [int(dim) if dim.isdecimal() else next(self._open) for dim in map(str, dims)]

    def _inferred(self, node: Node) -> dict[str, TensorType]:
        """To onnx an open size is a dimension that is named by its number."""
        alone = GraphProto(node=[node.proto])
        for name in dict.fromkeys(node.reads):
            if self.is_fixed(name):
                alone.initializer.append(numpy_helper.from_array(self.values[name], name))
            else:
                dims = tuple(str(size) if _is_open(size) else size for size in self.shapes[name])
                alone.input.append(TensorType(self.dtypes[name], dims).declare(name))
        opsets = self._graph.model.proto.opset_import
        try:
            model = ModelProto(ir_version=IR_VERSION, opset_import=opsets, graph=alone)
            made = shape_inference.infer_shapes(model).graph.value_info
        except (shape_inference.InferenceError, checker.ValidationError, ValueError):
            return {}
        return {value.name: TensorType.of(value) for value in made}

    def _shape(self, node: Node) -> Sequence[Dim] | None:
        """Where the values of an input decide it, since onnx is not told the open ones."""
        given = [self.values[n].tolist() if n in self.values else None for n in node.inputs]
        match node.op, given:
            case "ConstantOfShape", [list(sizes)]:
                return sizes
            case "Range", [0, int(size), 1] if size >= 0:
                return [size]
            case "Expand", [_, list(sizes)]:
                pairs = zip_longest(self.shapes[node.input(0)][::-1], sizes[::-1], fillvalue=1)
                return [b if a == 1 else a if b in (1, a) else None for a, b in pairs][::-1]
            case "Reshape", [_, list(sizes)] if 0 not in sizes:
                return _reshaped(self.shapes[node.input(0)], sizes)
        return None

    def _value(self, node: Node) -> Array | None:
        if node.op == "Shape":
            start, end = node.attribute("start"), node.attribute("end")
            return np.array(self.shapes[node.input(0)][start:end], np.int64)
        if node.op not in _EXACT or not all(name in self.values for name in node.reads):
            return None
        moved = range(len(node.inputs))[_MOVED.get(node.op, slice(0))]
        others = [name for at, name in enumerate(node.inputs) if name and at not in moved]
        if node.op == "Equal" and (self.values[node.input(1)] < 0).all():  # No size is negative.
            others = []
        if prod(self.shapes[node.output]) > _SHORT or not all(map(self.is_fixed, others)):
            return None
        from onnx.reference import ReferenceEvaluator  # Slow to import.

        alone = helper.make_graph([node.proto], "alone", [], [])
        feeds = {name: self.values[name] for name in node.reads}
        (value,) = ReferenceEvaluator(alone, {"": self._graph.opset}).run([node.output], feeds)
        return np.asarray(value)


def _is_open(size: int) -> bool:
    return _OPEN <= size < _OPEN + 2**32


def _reshaped(before: Sizes, sizes: Sizes) -> list[Dim]:
    """An open size may be 0, which asks for the size that its axis had."""
    left = [size for size in before if size != 1]
    rest = left[0] if len(left) == 1 and prod(sizes) == -1 else None
    unsure = [
        axis
        for axis, (old, new) in enumerate(zip(before, sizes, strict=False))
        if _is_open(new) and new != old
    ]
    return [None if axis in unsure else rest if n == -1 else n for axis, n in enumerate(sizes)]
