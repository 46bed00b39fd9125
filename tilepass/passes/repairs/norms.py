"""Norms over channels that are spelled out. Their square overflows fp16 from 256 on.

A native op holds, since it sums in more bits. It works on the last axis only.
"""

from collections.abc import Callable
from math import prod, sqrt
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.padding import masks_of
from tilepass.model.types import known_size
from tilepass.passes.algebra import formulas
from tilepass.passes.algebra.operands import data_and_channel_operand
from tilepass.passes.algebra.patterns import ANY, Match
from tilepass.passes.analysis.layout import is_bulk
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of

LAYER_NORM_OPSET = 17
_MOST_CHANNELS = 8192  # A longer axis is time.


class _Root(NamedTuple):
    """The root ``sqrt(weight * sum(data**2) + epsilon)``, of ``size`` values on ``axes``.

    If there is a ``mean``, it is taken off the data first.
    """

    data: str
    mean: str
    axes: list[int]
    size: int
    weight: float
    epsilon: float


class _LayerNorm(NamedTuple):
    """A norm that divides ``data`` by ``root``. If it does not centre it, an RMSNorm."""

    data: str
    centres: bool
    root: _Root


def _root(found: Match, graph: Graph) -> _Root | None:
    data, reduction, mean = found["x"], found["reduction"], found.get("mean", "")
    axes = formulas.axes_of(reduction, graph)
    dims = [graph.shape(data)[axis] for axis in axes]
    size = prod(dim if isinstance(dim, int) else 0 for dim in dims)
    if data in graph.weights or not 1 < size <= _MOST_CHANNELS:
        return None
    if mean and not (formulas.keeps_axes(mean, graph) and formulas.axes_of(mean, graph) == axes):
        return None
    times, over, epsilon = (
        graph.scalar(found[name]) if name in found else usual
        for name, usual in (("times", 1.0), ("over", 1.0), ("epsilon", 0.0))
    )
    if not times or not over or epsilon is None or min(times, over, epsilon) < 0:
        return None
    count = size if rule_of(graph.producer[reduction].op).time.averages else 1
    root = _Root(data, mean, axes, size, times / over / count, epsilon)
    return None if _is_instance_norm(root, reduction, graph) else root


def _is_instance_norm(root: _Root, reduction: str, graph: Graph) -> bool:
    """The last axis is time if a Conv made the data, or if the gain runs along axis 1."""
    if root.axes != list(range(2, len(graph.shape(root.data)))):
        return False

    def keeps_layout(node: Node) -> bool:
        rule = rule_of(node.op)
        return rule.split is not None and not rule.moves and not rule.channels

    made = graph.upstream([root.data], lambda node: node.reads if keeps_layout(node) else ())
    layouts = {rule_of(graph.producer[name].op).channels for name in made & graph.producer.keys()}
    if layouts - {None}:
        return "first" in layouts
    value = reduction
    while not is_bulk(graph.shape(value)) and graph.readers(value):
        value = graph.readers(value)[0].output
    return any(_is_gain_by_channel(reader, graph) for reader in graph.readers(value))


def _is_gain_by_channel(node: Node, graph: Graph) -> bool:
    pair = data_and_channel_operand(node, graph, "Mul")
    if pair is None or formulas.mean(ANY).match(pair[1], graph) is not None:
        return False
    return known_size(graph.shape(pair[1])) > 1


def _layer_norm(node: Node, graph: Graph) -> _LayerNorm | None:
    found = formulas.NORM.match(node.output, graph)
    root = found and _root(found, graph)
    if not (found and root and root.epsilon and formulas.keeps_axes(found["reduction"], graph)):
        return None
    if "fill" in found or len(graph.shape(node.output)) != len(graph.shape(root.data)):
        return None

    def before_centring(value: str) -> str | None:
        centred = formulas.CENTRED.match(value, graph)
        is_over_axes = centred and formulas.axes_of(centred["mean"], graph) == root.axes
        return centred["x"] if centred and is_over_axes else None

    source = root.data if root.mean else before_centring(root.data)
    if source and source == before_centring(found["numerator"]):
        return _LayerNorm(source, True, root)
    if found["numerator"] == root.data and not root.mean:
        return _LayerNorm(root.data, False, root)
    return None


def is_layer_norm(node: Node, graph: Graph) -> bool:
    return _layer_norm(node, graph) is not None


def make_native(node: Node, builder: Builder) -> None:
    """Beside its own negative, the data of an RMSNorm has a mean of zero."""
    norm = _layer_norm(node, builder.graph)
    assert norm is not None
    _check_float32(norm.data, builder.graph)
    root, stem = norm.root, f"{node.output}/native"
    correction = root.weight * root.size  # Such as n / (n - 1), for an unbiased variance.

    def native(value: str, size: int) -> str:
        gain, bias = (_constant(np.full(size, k), stem, builder) for k in (correction**-0.5, 0))
        epsilon = root.epsilon / correction
        return builder.op("LayerNormalization", [value, gain, bias], stem, epsilon=epsilon)

    def normalise(rows: str, last: int) -> str:
        if norm.centres:
            return native(rows, root.size)
        negative = builder.op("Mul", [rows, _constant(-1, stem, builder)], stem)
        both = native(builder.op("Concat", [rows, negative], stem, axis=last), 2 * root.size)
        return builder.op("Slice", [both, [0], [root.size], [last]], stem)

    sizes = [builder.graph.extent(norm.data, axis) for axis in root.axes]
    result = _on_last_axis(norm.data, root, normalise, sizes, stem, builder)
    builder.op("Identity", [result], stem, node.output)


def _lone_root(node: Node, graph: Graph) -> tuple[_Root, Match] | None:
    found = (formulas.ROOT | formulas.POWER_OF_MINUS_HALF).match(node.output, graph)
    root = found and _root(found, graph)
    if not (found and root):
        return None
    if len(graph.shape(node.output)) != len(graph.shape(found["reduction"])):
        return None
    if "mask" in found and found["mask"] not in masks_of(graph.model):
        return None
    return root, found


def is_root_of_squares(node: Node, graph: Graph) -> bool:
    return _lone_root(node, graph) is not None


def project(node: Node, builder: Builder) -> None:
    """A vector's length is its product with its own direction. One more element adds epsilon."""
    graph, stem = builder.graph, f"{node.output}/length"
    matched = _lone_root(node, graph)
    assert matched is not None
    root, found = matched
    _check_float32(root.data, graph)
    keeps_axes = formulas.keeps_axes(found["reduction"], graph)
    op = builder.under(f"{node.output}/", "length")

    def length(rows: str, last: int) -> str:
        if root.epsilon:
            extra = _constant(sqrt(root.epsilon / root.weight), stem, builder)
            rows = op("Pad", rows, [0] * (2 * last + 1) + [1], extra)
        products = op("Mul", rows, op("LpNormalization", rows, axis=last))
        return builder.along("ReduceSum", products, [last], stem, keepdims=int(keeps_axes))

    data = op("Sub", root.data, root.mean) if root.mean else root.data
    sizes = [1] * len(root.axes) if keeps_axes else None
    value = _on_last_axis(data, root, length, sizes, stem, builder)
    if root.weight != 1:
        value = op("Mul", value, _constant(sqrt(root.weight), stem, builder))
    if "mask" in found:
        value = op("Add", op("Mul", value, found["mask"]), found["fill"])
    is_inverse = formulas.POWER_OF_MINUS_HALF.match(node.output, graph)
    builder.op("Reciprocal" if is_inverse else "Identity", [value], stem, node.output)


def _on_last_axis(
    value: str,
    root: _Root,
    work: Callable[[str, int], str],
    sizes: list[int] | None,
    stem: str,
    builder: Builder,
) -> str:
    """``work`` on ``value``, with the root's axes merged into a last one, whose index it gets.

    Those axes then go back to their places with these ``sizes``, unless ``work`` drops them.
    """
    rank = len(builder.graph.shape(root.data))
    order = [axis for axis in range(rank) if axis not in root.axes] + root.axes
    last = rank - len(root.axes)

    def transposed(value: str, perm: list[int]) -> str:
        return value if perm == sorted(perm) else builder.op("Transpose", [value], stem, perm=perm)

    def reshaped(value: str, ends: list[int]) -> str:
        if len(root.axes) == 1:
            return value
        return builder.op("Reshape", [value, [0] * last + ends], stem)

    result = work(reshaped(transposed(value, order), [root.size]), last)
    if sizes is None:
        return result
    return transposed(reshaped(result, sizes), [order.index(axis) for axis in range(rank)])


def _constant(value: object, stem: str, builder: Builder) -> str:
    return builder.constant(np.asarray(value, np.float32), stem)


def _check_float32(data: str, graph: Graph) -> None:
    """In a model that rounds to fp16 on the CPU too, no check could tell this from a fault."""
    dtypes = {kind.dtype for kind in graph.types.values()}
    if graph.type(data).dtype != TensorProto.FLOAT or TensorProto.FLOAT16 in dtypes:
        raise Refusal("the model does not compute in float32; export it so")
