"""Cross-attention against a memory of varying length, as one against a memory of fixed length.

The keys, the values and the model's own masks are padded, and a further mask takes the padding out
of the Softmax. Only the queries' length is then left, and a bucket can follow that.

A cache that grows is such a memory too. It is padded in front, before the step's own keys join it,
so that they keep one place and all the rest has fixed shapes.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tilepass.importing.exports.attention import is_elementwise, nan_guard
from tilepass.importing.exports.spelling import known, respelled
from tilepass.importing.observed import Observed
from tilepass.importing.symbolic.symbols import Symbol
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.passes.repairs.attention_mask import MASKED_OUT, floored, has_floor
from tilepass.passes.repairs.repair import repair

_KEEPS_EACH_KEY = ("Transpose", "Unsqueeze", "Squeeze", "Identity", "Cast", "Mul", "Div")
_TAKES_A_SHAPE = ("Reshape", "Expand")


class CrossAttention(NamedTuple):
    """``nodes`` lie from the keys' product to the values'. ``memory`` is the keys' length."""

    softmax: Node
    nodes: list[Node]
    memory: Symbol
    cache: str | None  # The input that has the earlier keys, if they grow.


def cross_attentions(graph: Graph, seen: Observed) -> list[CrossAttention]:
    """With fixed queries, a bucket can follow the memory itself, unless there is a cache too."""
    found = list(_over_another_length(graph, seen))
    grows = any(one.cache for one in found)
    return [one for one in found if grows or seen.symbol(one.softmax.output, -2)]


def _over_another_length(graph: Graph, seen: Observed) -> Iterator[CrossAttention]:
    for node in graph.nodes:
        dims = seen.dims(node.output) if node.op == "Softmax" else None
        if not dims or len(dims) < 2 or node.attribute("axis", -1) not in (-1, len(dims) - 1):
            continue
        queries, memory = (seen.symbol(node.output, axis) for axis in (-2, -1))
        if not memory or memory is queries:
            continue
        if nodes := _between_products(node, graph, seen, memory):
            way = [] if queries else _from_cache(nodes[0].input(1), memory, graph, seen)
            yield CrossAttention(node, nodes, memory, way[0].input(0) if way else None)


def with_finite_masks(graph: Graph, seen: Observed) -> Graph:
    """As a bucket has them. A further mask would hide these from the passes that do so."""
    return Graph(repair(respelled(graph, nan_guard, seen), only={"attention-mask"}).model)


def with_padded_memories(graph: Graph, seen: Observed, sizes: Mapping[Node, int]) -> Model:
    """``sizes`` are by each Softmax. The result is wrong for a memory that is longer."""
    chosen = [one for one in cross_attentions(graph, seen) if one.softmax in sizes]
    attention_of = {node: one for one in chosen for node in one.nodes}
    inside = {node.output for node in attention_of}

    def padding(node: Node, builder: Builder) -> None:
        own = known(attention_of.get(node))
        size, inputs = sizes[own.softmax], list(node.inputs)
        for position, name in enumerate(inputs):
            if name in inside:
                continue
            for axis in _axes(name, own.memory, seen):
                if own.cache and (way := _from_cache(name, own.memory, graph, seen)):
                    inputs[position] = _at_capacity(way, own.memory, size, builder, seen)
                else:
                    inputs[position] = _padded(name, axis, size, builder, seen, bool(own.cache))
        if node is own.softmax:
            mask = _mask(own, size, builder, seen)
            scores = inputs[0] if has_floor(inputs[0], graph) else floored(inputs[0], builder)
            inputs = [builder.op("Add", [scores, mask], f"{mask}/masked")]
        builder.clone(node, inputs, node.output)

    model = respelled(graph, padding).model
    del model.proto.graph.value_info[:]
    return model


def _axes(name: str, memory: Symbol, seen: Observed) -> list[int]:
    return [axis for axis in seen.open_axes(name) if seen.symbol(name, axis) is memory]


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


def _from_cache(name: str, memory: Symbol, graph: Graph, seen: Observed) -> list[Node]:
    """The nodes that make ``name``, from the Concat of an input and a fixed number of new keys."""
    way: list[Node] = []
    while (node := graph.producer.get(name)) and _axes(name, memory, seen):
        way.insert(0, node)
        name, *others = node.inputs
        if any(map(seen.open_axes, others)):
            break
        if node.op == "Concat" and name in graph.inputs and seen.time_axis(name) is not None:
            return way
        is_kept = node.op in (*_KEEPS_EACH_KEY, *_TAKES_A_SHAPE)
        if not is_kept or seen.time_lengths(name) != seen.time_lengths(node.output):
            break
    return []


def _at_capacity(
    way: list[Node], memory: Symbol, size: int, builder: Builder, seen: Observed
) -> str:
    """A copy of ``way`` for ``size`` keys. The longer cache itself may be an output."""
    cache = way[0].input(0)
    (axis,) = _axes(cache, memory, seen)
    new = seen.lengths(way[0].output, axis)[0] - seen.lengths(cache, axis)[0]
    value = _padded(cache, axis, size - new, builder, seen, in_front=True)
    for node in way:
        others = list(node.inputs[1:])
        if node.op in _TAKES_A_SHAPE:
            others = [builder.ints([dim or size for dim in seen.dims(node.output) or ()])]
        inputs, value = [value, *others], builder.fresh(f"{node.output}/at_capacity")
        builder.clone(node, inputs, value, name=value)
    return value


def _padded(
    name: str, axis: int, size: int, builder: Builder, seen: Observed, in_front: bool
) -> str:
    rank = seen.rank(name)
    last = builder.ints([int(one == axis) for one in range(rank)])
    shape = builder.op("Shape", [name], f"{name}/shape")
    missing = builder.op("Sub", [builder.ints([size]), shape], f"{name}/missing")
    after = builder.op("Mul", [missing, last], f"{name}/after")
    ends = [builder.ints([0] * rank), after]
    pads = builder.op("Concat", ends[::-1] if in_front else ends, f"{name}/pads", axis=0)
    return builder.op("Pad", [name, pads], f"{name}/padded")


def _mask(attention: CrossAttention, size: int, builder: Builder, seen: Observed) -> str:
    """A cache's is counted from the input, since the host has it before the step's own keys."""
    keys, positions = attention.nodes[0].input(1), np.arange(size)
    op, counted = builder.under(f"{keys}/", "mask"), attention.cache or keys
    axis = _axes(counted, attention.memory, seen)[-1]
    if attention.cache:
        positions = positions[::-1] - (seen.lengths(keys, -1)[0] - seen.lengths(counted, axis)[0])
    length = op("Gather", op("Shape", counted), builder.ints([axis]))
    is_valid = op("Less", builder.constant(positions, f"{keys}/positions"), length)
    dtype = builder.graph.type(keys).numpy_dtype
    ends = (builder.constant(np.array(value, dtype), f"{keys}/bias") for value in (0, MASKED_OUT))
    return op("Where", is_valid, *ends)
