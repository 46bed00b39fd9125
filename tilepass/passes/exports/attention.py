"""What exporters put round attention's Softmax, said so that the op table can follow it."""

from math import inf

import numpy as np
from onnx import helper, inliner, shape_inference

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.observed import Observed
from tilepass.passes.algebra.patterns import ANY, Op
from tilepass.passes.exports.einsum import as_matmul
from tilepass.passes.exports.lengths import same
from tilepass.passes.ops.channels import broadcasting, unary
from tilepass.passes.ops.table import rule_of

_FUSED = ("Attention", "RotaryEmbedding")
_weights = (Op("Softmax") | Op("Cast", Op("Softmax"))).named("weights")
_is_empty = Op("IsNaN", _weights) | Op("Equal", Op("ReduceMax"), -inf)
_NAN_GUARD = Op("Where", _is_empty, 0, _weights)
_MASKED_SOFTMAX = Op("Softmax", ANY + Op("Where", ANY.named("keep"), 0, -inf))


def spelled_out(graph: Graph) -> Graph:
    """``graph`` with the fused ops of opset 23 as their definitions. The same object if none."""
    if all(node.op not in _FUSED for node in graph.nodes):
        return graph
    typed, ids = shape_inference.infer_shapes(graph.model.proto), [("", op) for op in _FUSED]
    proto = inliner.inline_selected_functions(typed, ids, inline_schema_functions=True)
    del proto.graph.value_info[:]
    graph = Graph(Model(proto, graph.model.path))
    builder = Builder(graph)
    for node in graph.nodes:
        source, wanted = (graph.type(node.input(position)).dtype for position in (0, 1))
        if node.op != "CastLike" or not wanted:
            builder.keep(node)
        elif source == wanted:
            same(node, builder)
        else:
            builder.op("Cast", node.inputs[:1], "cast", node.output, to=wanted)
    return Graph(builder.finish(in_place=True))


def respell(node: Node, builder: Builder, seen: Observed) -> bool:
    """Emits the node's replacement and gives True, or emits nothing and gives False."""
    spellings = {"Where": nan_guard, "Reshape": _reshape, "Expand": _expand, "Einsum": as_matmul}
    spelling = spellings.get(node.op)
    return spelling is not None and spelling(node, builder, seen)


def nan_guard(node: Node, builder: Builder, seen: Observed) -> bool:
    """The guard that turns a row of -inf into zeros. A bucket has no NaN, so it asks the mask."""
    found = _NAN_GUARD.match(node.output, builder.graph)
    if found is None:
        return False
    weights = found["weights"]
    masked = _MASKED_SOFTMAX.match(weights, builder.graph)
    if masked is None or _has_a_key_in_every_row(masked["keep"], seen):
        return same(node, builder, weights)
    dtype, stem = seen.facts.dtypes[weights], f"{node.output}/keys"
    keys = builder.op("Cast", [masked["keep"]], stem, to=dtype)
    count = builder.along("ReduceSum", keys, [-1], stem)
    one = builder.constant(np.ones((), helper.tensor_dtype_to_np_dtype(dtype)), stem)
    builder.op("Mul", [weights, builder.op("Min", [count, one], stem)], stem, node.output)
    return True


def _has_a_key_in_every_row(keep: str, seen: Observed) -> bool:
    """As a causal mask has. False if the mask depends on an input."""
    runs = seen.facts.values(keep)
    return runs is not None and all(np.atleast_1d(run).any(-1).all() for run in runs)


def _reshape(node: Node, builder: Builder, seen: Observed) -> bool:
    """With two time axes, only a Reshape that adds or drops leading axes of size 1."""
    source, target = seen.dims(node.input(0)), seen.dims(node.output)
    if source is None or target is None or target.count(None) != 2:
        return False
    pairs = zip(seen.shapes[node.input(0)], seen.shapes[node.output], strict=True)
    if any([n for n in old if n != 1] != [n for n in new if n != 1] for old, new in pairs):
        return False
    value = node.input(0)
    for op, dims in (("Squeeze", source), ("Unsqueeze", target)):
        if ones := [axis for axis, dim in enumerate(dims) if dim == 1]:
            value = builder.along(op, value, ones, f"{node.output}/{op}")
    return same(node, builder, value)


def _expand(node: Node, builder: Builder, seen: Observed) -> bool:
    """A mask that is spread over two time axes, for readers that would broadcast it anyway."""
    if node.output in seen.facts.runs:  # The host makes it, in the shape that the export has.
        return False
    has_two_axes = (seen.dims(node.output) or []).count(None) == 2
    return has_two_axes and _meets_scores(node.output, builder.graph, seen) and same(node, builder)


def _meets_scores(name: str, graph: Graph, seen: Observed) -> bool:
    """Whether only elementwise ops lie between ``name`` and full tensors that layers make."""

    def is_scores(other: str, reader: Node) -> bool:
        made = graph.upstream([other], lambda node: node.reads if is_elementwise(node) else ())
        layers = (n for n in made if n in graph.producer and rule_of(graph.producer[n].op).is_layer)
        return any(seen.shapes.get(layer) == seen.shapes.get(reader.output) for layer in layers)

    def broadcasts(reader: Node) -> bool:
        return is_elementwise(reader) and (
            any(is_scores(other, reader) for other in reader.reads)
            or _meets_scores(reader.output, graph, seen)
        )

    return name not in graph.outputs and all(map(broadcasts, graph.readers(name)))


def is_elementwise(node: Node) -> bool:
    return rule_of(node.op).split in (unary, broadcasting)
