"""Workarounds for ops that only move data, and for a product between them."""

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of
from tilepass.passes.ops.windows import TO_THE_END, pads_of
from tilepass.passes.repairs.elementwise import fused_layer

_SOUND_COLUMNS = 32


def repeats_edge(node: Node, graph: Graph) -> bool:
    return node.op == "Pad" and node.attribute("mode") == b"edge"


def join_edges(node: Node, builder: Builder) -> None:
    if not (pads := pads_of(node, builder.graph)):
        raise Refusal("its pads are not constants for every axis; tilepass bucket makes them so")
    value, stem, rank = node.input(0), f"{node.output}/edge", len(pads) // 2
    for axis, (begin, end) in enumerate(zip(pads[:rank], pads[rank:], strict=True)):
        if begin or end:
            first = builder.op("Slice", [value, [0], [1], [axis]], stem)
            last = builder.op("Slice", [value, [-1], [TO_THE_END], [axis]], stem)
            value = builder.op("Concat", [first] * begin + [value] + [last] * end, stem, axis=axis)
    builder.op("Identity", [value], stem, node.output)


def has_idle_axes(node: Node, graph: Graph) -> bool:
    """A Transpose of five axes behind a linear layer, as PyTorch's MultiheadAttention has."""
    shape = graph.shape(node.input(0))
    if node.op != "Transpose" or len(shape) < 5 or 1 not in shape or set(shape) == {1}:
        return False
    layer = fused_layer(node, graph)
    return layer is not None and rule_of(layer.op).family == "linear layer"


def without_idle_axes(node: Node, builder: Builder) -> None:
    shape, stem = builder.graph.shape(node.input(0)), f"{node.output}/narrow"
    perm = node.attribute("perm") or range(len(shape))[::-1]
    kept = [axis for axis, dim in enumerate(shape) if dim != 1]
    before = [axis for axis in range(len(shape)) if axis not in kept]
    after = [place for place, axis in enumerate(perm) if axis not in kept]
    value = builder.along("Squeeze", node.input(0), before, stem)
    value = builder.op("Transpose", [value], stem, perm=[kept.index(a) for a in perm if a in kept])
    builder.along("Unsqueeze", value, after, stem, out=node.output)


def is_narrow_between_reshapes(node: Node, graph: Graph) -> bool:
    """A product of two values, as where a bucket picks the last sample of a folded one."""
    before = graph.made_by(node.input(0), "Reshape") if node.op == "MatMul" else None
    if before is None or node.input(1) in graph.weights or len(graph.shape(node.input(1))) < 2:
        return False
    columns, merged = graph.shape(node.output)[-1], graph.shape(node.input(0))[-1:]
    is_narrow = isinstance(columns, int) and columns < _SOUND_COLUMNS
    is_reshaped = any(one.op in ("Reshape", "Unsqueeze") for one in graph.readers(node.output))
    return is_narrow and is_reshaped and graph.shape(before.input(0))[-1:] != merged


def widen(node: Node, builder: Builder) -> None:
    graph, stem = builder.graph, f"{node.output}/wide"
    rank, columns = len(graph.shape(node.input(1))), graph.extent(node.output, -1)
    operand = builder.lengthened(node.input(1), rank, rank - 1, _SOUND_COLUMNS - columns, stem)
    product = builder.op("MatMul", [node.input(0), operand], stem)
    builder.op("Slice", [product, [0], [columns], [-1]], stem, node.output)
