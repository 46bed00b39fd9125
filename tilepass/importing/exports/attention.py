"""What exporters put round attention's Softmax, said so that the op table can follow it."""

from math import inf

import numpy as np
from onnx import helper

from tilepass.importing.exports.spelling import known, need, same
from tilepass.importing.observed import Observed, element_types
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import FLOATS
from tilepass.passes.algebra.patterns import ANY, Op
from tilepass.passes.ops.channels import broadcasting, unary
from tilepass.passes.ops.table import rule_of
from tilepass.passes.repairs.attention_mask import ALL_OUT, sources

_weights = (Op("Softmax") | Op("Cast", Op("Softmax"))).named("weights")
_is_empty = Op("IsNaN", _weights) | Op("Equal", Op("ReduceMax"), -inf)
_NAN_GUARD = Op("Where", _is_empty, 0, _weights)
_MASKED_SOFTMAX = Op("Softmax", ANY + Op("Where", ANY.named("keep"), 0, -inf))
_bias = ANY.where(lambda name, graph: all(n.op != "MatMul" for n in sources(name, graph)))
_biased = ANY + _bias.named("bias")
_softmax = Op("Softmax", _biased | Op("Identity", _biased) | Op("Cast", _biased))
_BIASED_SOFTMAX = _softmax | Op("Cast", _softmax)

# Labels that no equation has: for the axes of an ellipsis, and for those that a factor lacks.
_ELLIPSIS, _NO_ROWS, _NO_COLUMNS, _NO_DEPTH = "0123456789", "^", ">", "+"


def nan_guard(node: Node, builder: Builder, seen: Observed) -> None:
    """The guard that turns a row of -inf into zeros. A bucket has no NaN, so it asks the mask."""
    graph = builder.graph
    weights = known(_NAN_GUARD.match(node.output, graph))["weights"]
    dtype, keep = seen.dtypes[weights], ""
    if masked := _MASKED_SOFTMAX.match(weights, graph):
        keep = "" if _has_a_key_in_every_row(seen.each_run(masked["keep"])) else masked["keep"]
    elif (biased := _BIASED_SOFTMAX.match(weights, graph)) and _can_empty(biased["bias"], seen):
        keep = _above(biased["bias"], ALL_OUT, dtype, builder)  # Its -inf is about to be clamped.
    if keep:
        _zero_empty_rows(node, weights, keep, dtype, builder)
    else:
        same(node, builder, weights)


def guard_of_given_mask(node: Node, builder: Builder) -> None:
    """As ``nan_guard``, for a mask that is an input. Only the host can tell its -inf.

    So this comes before a model is cut.
    """
    weights = known(_NAN_GUARD.match(node.output, builder.graph))["weights"]
    bias = known(_BIASED_SOFTMAX.match(weights, builder.graph))["bias"]
    need(_is_given(bias, builder.graph))
    dtype = element_types(builder.graph)[weights]
    _zero_empty_rows(node, weights, _above(bias, -inf, dtype, builder), dtype, builder)


def _is_given(bias: str, graph: Graph) -> bool:
    """An input as it is, or added to something. Its numbers are known only when the model runs."""

    def operands(node: Node) -> tuple[str, ...]:
        return node.reads if node.op in ("Add", "Cast") or rule_of(node.op).moves else ()

    passed = graph.upstream([bias], operands)
    return any(graph.type(name).dtype in FLOATS for name in passed & graph.inputs)


def _can_empty(bias: str, seen: Observed) -> bool:
    runs = seen.each_run(bias)
    read = {bias, *(name for node in sources(bias, seen.graph) for name in node.reads)}
    has_infinity = any(one is not None and np.isinf(one).any() for one in map(seen.constant, read))
    return has_infinity and not _has_a_key_in_every_row(runs and [run > -inf for run in runs])


def _above(bias: str, limit: float, dtype: int, builder: Builder) -> str:
    number = np.array(limit, helper.tensor_dtype_to_np_dtype(dtype))
    return builder.op("Greater", [bias, builder.constant(number, "limit")], f"{bias}/kept")


def _zero_empty_rows(guard: Node, weights: str, keep: str, dtype: int, builder: Builder) -> None:
    stem = f"{guard.output}/keys"
    count = builder.along("ReduceSum", builder.op("Cast", [keep], stem, to=dtype), [-1], stem)
    one = builder.constant(np.ones((), helper.tensor_dtype_to_np_dtype(dtype)), stem)
    builder.op("Mul", [weights, builder.op("Min", [count, one], stem)], stem, guard.output)


def _has_a_key_in_every_row(keep: list[Array] | None) -> bool:
    """As a causal mask has in every run. ``keep`` is None if the mask depends on an input."""
    return keep is not None and all(np.atleast_1d(run).any(-1).all() for run in keep)


def reshape(node: Node, builder: Builder, seen: Observed) -> None:
    """With two time axes, only a Reshape that adds or drops leading axes of size 1."""
    source, target = known(seen.dims(node.input(0))), known(seen.dims(node.output))
    need(source.count(None) == target.count(None) == 2)
    pairs = zip(seen.shapes[node.input(0)], seen.shapes[node.output], strict=True)
    need(all([n for n in old if n != 1] == [n for n in new if n != 1] for old, new in pairs))
    value = node.input(0)
    for op, dims in (("Squeeze", source), ("Unsqueeze", target)):
        if ones := [axis for axis, dim in enumerate(dims) if dim == 1]:
            value = builder.along(op, value, ones, f"{node.output}/{op}")
    same(node, builder, value)


def expand(node: Node, builder: Builder, seen: Observed) -> None:
    """A mask that is spread over two time axes, for readers that would broadcast it anyway."""
    need(node.output not in seen.runs)  # The host makes those, in the shape that the export has.
    need(len(seen.open_axes(node.output)) == 2 and _meets_scores(node.output, seen.graph, seen))
    same(node, builder)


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


def einsum(node: Node, builder: Builder, seen: Observed) -> None:
    """One that is a matrix product, as attention often has it, as a MatMul."""
    left, right, result = _labels(node, seen)
    summed = {*left, *right} - {*result}
    need(seen.axis_symbols(node.inputs) and len(summed) <= 1 and summed <= {*left} & {*right})
    depth = next(iter(summed), _NO_DEPTH)
    if summed:  # An Einsum broadcasts even the axis that it sums.
        first, second = map(seen.lengths, node.inputs, (left.index(depth), right.index(depth)))
        need(first == second)
    rows = next((one for one in reversed(result) if one not in right), _NO_ROWS)
    columns = next((one for one in reversed(result) if one not in left), _NO_COLUMNS)
    batch = "".join(one for one in result if one not in (rows, columns))

    def arranged(value: str, has: str, wanted: str) -> str:
        if idle := [axis for axis, one in enumerate(has) if one not in wanted]:
            value = builder.along("Squeeze", value, idle, f"{node.output}/Squeeze")
        kept = [one for one in has if one in wanted]
        if (perm := [kept.index(one) for one in wanted if one in kept]) != sorted(perm):
            value = builder.op("Transpose", [value], f"{node.output}/Transpose", perm=perm)
        new = [axis for axis, one in enumerate(wanted) if one not in has]
        return builder.along("Unsqueeze", value, new, f"{node.output}/Unsqueeze") if new else value

    factors = [
        arranged(node.input(0), left, batch + rows + depth),
        arranged(node.input(1), right, batch + depth + columns),
    ]
    product = builder.op("MatMul", factors, f"{node.output}/product")
    same(node, builder, arranged(product, batch + rows + columns, result))


def _labels(node: Node, seen: Observed) -> list[str]:
    """One for each axis of two factors and of the result."""
    terms = node.attribute("equation").decode().replace(" ", "").replace("->", ",").split(",")
    need(len(node.inputs) == 2 and len(terms) == 3)
    labels = []
    for term, name in zip(terms, (*node.inputs, node.output), strict=True):
        hidden = len(known(seen.dims(name))) - len(term.replace("...", ""))
        labels.append(term.replace("...", _ELLIPSIS[:hidden][::-1]))
    need(all(len({*one}) == len(one) for one in labels))
    return labels
