"""Cross-attention against a memory of varying length, as one against a memory of fixed length.

The keys, the values and the model's own masks are padded, and a further mask takes the padding out
of the Softmax. Only the queries' length is then left, and a bucket can follow that.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.observed import Observed
from tilepass.model.symbolic.symbols import Symbol
from tilepass.passes.exports.attention import is_elementwise, nan_guard
from tilepass.passes.repairs.attention_mask import MASKED_OUT, floored, has_floor
from tilepass.passes.repairs.repair import repair


class CrossAttention(NamedTuple):
    """``nodes`` lie from the keys' product to the values'. ``memory`` is the keys' length."""

    softmax: Node
    nodes: list[Node]
    memory: Symbol


def cross_attentions(graph: Graph, seen: Observed) -> Iterator[CrossAttention]:
    for node in graph.nodes:
        dims = seen.dims(node.output) if node.op == "Softmax" else None
        if not dims or len(dims) < 2 or node.attribute("axis", -1) not in (-1, len(dims) - 1):
            continue
        queries, memory = (seen.symbol(node.output, axis) for axis in (-2, -1))
        is_cross = queries and memory and queries is not memory
        if is_cross and memory and (nodes := _between_products(node, graph, seen, memory)):
            yield CrossAttention(node, nodes, memory)


def with_finite_masks(graph: Graph, seen: Observed) -> Graph:
    """As a bucket has them. A further mask would hide these from the passes that do so."""
    builder = Builder(graph)
    for node in graph.nodes:
        if not (node.op == "Where" and nan_guard(node, builder, seen)):
            builder.keep(node)
    return Graph(repair(Graph(builder.finish()), only={"attention-mask"}).model)


def with_padded_memories(graph: Graph, seen: Observed, sizes: Mapping[Node, int]) -> Model:
    """``sizes`` are by each Softmax. The result is wrong for a memory that is longer."""
    builder = Builder(graph)
    chosen = [one for one in cross_attentions(graph, seen) if one.softmax in sizes]
    attention_of = {node: one for one in chosen for node in one.nodes}
    inside = {node.output for node in attention_of}
    for node in graph.nodes:
        if (own := attention_of.get(node)) is None:
            builder.keep(node)
            continue
        size, inputs = sizes[own.softmax], list(node.inputs)
        for position, name in enumerate(inputs):
            if name in inside:
                continue
            for axis in _axes(name, own.memory, seen):
                inputs[position] = _padded(name, axis, size, builder, seen)
        if node is own.softmax:
            mask = _mask(own.nodes[0].input(1), size, builder, seen)
            scores = inputs[0] if has_floor(inputs[0], graph) else floored(inputs[0], builder)
            inputs = [builder.op("Add", [scores, mask], f"{mask}/masked")]
        builder.clone(node, inputs, node.output)
    model = builder.finish()
    del model.proto.graph.value_info[:]
    return model


def _axes(name: str, memory: Symbol, seen: Observed) -> list[int]:
    return [axis for axis in range(len(seen.dims(name) or ())) if seen.symbol(name, axis) is memory]


def _between_products(softmax: Node, graph: Graph, seen: Observed, memory: Symbol) -> list[Node]:
    """Empty unless the scores pass only through elementwise ops, and only products read them."""
    before = graph.upstream(softmax.inputs, lambda node: node.reads if is_elementwise(node) else ())
    products = [
        node
        for name in before
        if (node := graph.made_by(name, "MatMul")) and _axes(node.input(1), memory, seen)
    ]
    if len(products) != 1:
        return []
    nodes, scores = products, {products[0].output}
    for node in graph.nodes:
        if scores.isdisjoint(node.reads):
            continue
        sums_memory = node.op == "MatMul" and node.input(1) not in scores
        if not (sums_memory or node is softmax or is_elementwise(node)):
            return []
        nodes.append(node)
        scores.update(() if sums_memory else node.outputs)
    ends = [node for node in nodes[1:] if node.op == "MatMul"]
    # What comes between the Softmax and a product must keep the zeros of the padding.
    after = (node for node in nodes if node.index > softmax.index and node not in ends)
    keeps_zeros = all(node.op in ("Mul", "Cast", "Identity", "Dropout") for node in after)
    is_whole = ends and all(end.index > softmax.index for end in ends)
    return nodes if is_whole and keeps_zeros and graph.outputs.isdisjoint(scores) else []


def _padded(name: str, axis: int, size: int, builder: Builder, seen: Observed) -> str:
    rank = len(seen.dims(name) or ())
    last = builder.ints([int(one == axis) for one in range(rank)])
    shape = builder.op("Shape", [name], f"{name}/shape")
    missing = builder.op("Sub", [builder.ints([size]), shape], f"{name}/missing")
    after = builder.op("Mul", [missing, last], f"{name}/after")
    pads = builder.op("Concat", [builder.ints([0] * rank), after], f"{name}/pads", axis=0)
    return builder.op("Pad", [name, pads], f"{name}/padded")


def _mask(keys: str, size: int, builder: Builder, seen: Observed) -> str:
    op = builder.under(f"{keys}/", "mask")
    length = op("Gather", op("Shape", keys), builder.ints([len(seen.dims(keys) or ()) - 1]))
    is_valid = op("Less", builder.constant(np.arange(size), f"{keys}/positions"), length)
    dtype = builder.graph.type(keys).numpy_dtype
    ends = (builder.constant(np.array(value, dtype), f"{keys}/bias") for value in (0, MASKED_OUT))
    return op("Where", is_valid, *ends)
