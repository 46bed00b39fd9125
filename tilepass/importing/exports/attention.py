"""What exporters put round attention's Softmax, said so that the op table can follow it."""

from math import inf

import numpy as np
from onnx import helper

from tilepass.importing.exports.lengths import same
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


def respell(node: Node, builder: Builder, seen: Observed) -> bool:
    """Emits the node's replacement and gives True, or emits nothing and gives False."""
    spellings = {"Where": nan_guard, "Reshape": _reshape, "Expand": _expand, "Einsum": _as_matmul}
    spelling = spellings.get(node.op)
    return spelling is not None and spelling(node, builder, seen)


def nan_guard(node: Node, builder: Builder, seen: Observed) -> bool:
    """The guard that turns a row of -inf into zeros. A bucket has no NaN, so it asks the mask."""
    graph = builder.graph
    found = _NAN_GUARD.match(node.output, graph)
    if found is None:
        return False
    weights = found["weights"]
    dtype = seen.facts.dtypes[weights]
    if masked := _MASKED_SOFTMAX.match(weights, graph):
        if not _has_a_key_in_every_row(seen.facts.values(masked["keep"])):
            return _zero_empty_rows(node, weights, masked["keep"], dtype, builder)
    elif (biased := _BIASED_SOFTMAX.match(weights, graph)) and _can_empty(biased["bias"], seen):
        keep = _above(biased["bias"], ALL_OUT, dtype, builder)  # Its -inf is about to be clamped.
        return _zero_empty_rows(node, weights, keep, dtype, builder)
    return same(node, builder, weights)


def with_guards_on_given_masks(graph: Graph) -> Graph:
    """As ``nan_guard``, for a mask that is an input. Only the host can tell its -inf.

    So this comes before a model is cut. The same object if there is no such guard.
    """
    guards = {}
    for node in graph.nodes:
        found = _NAN_GUARD.match(node.output, graph)
        biased = found and _BIASED_SOFTMAX.match(found["weights"], graph)
        if found and biased and _is_given(biased["bias"], graph):
            guards[node] = found["weights"], biased["bias"]
    if not guards:
        return graph
    builder, dtypes = Builder(graph), element_types(graph)
    for node in graph.nodes:
        if node not in guards:
            builder.keep(node)
            continue
        weights, bias = guards[node]
        keep = _above(bias, -inf, dtypes[weights], builder)
        _zero_empty_rows(node, weights, keep, dtypes[weights], builder)
    return Graph(builder.finish())


def _is_given(bias: str, graph: Graph) -> bool:
    """An input as it is, or added to something. Its numbers are known only when the model runs."""

    def operands(node: Node) -> tuple[str, ...]:
        return node.reads if node.op in ("Add", "Cast") or rule_of(node.op).moves else ()

    passed = graph.upstream([bias], operands)
    return any(graph.type(name).dtype in FLOATS for name in passed & graph.inputs)


def _can_empty(bias: str, seen: Observed) -> bool:
    graph, runs = seen.facts.graph, seen.facts.values(bias)
    read = {bias, *(name for node in sources(bias, graph) for name in node.reads)}
    constants = (seen.constant(n) if n in seen.values else graph.array(n) for n in read)
    has_infinity = any(one is not None and np.isinf(one).any() for one in constants)
    return has_infinity and not _has_a_key_in_every_row(runs and [run > -inf for run in runs])


def _above(bias: str, limit: float, dtype: int, builder: Builder) -> str:
    number = np.array(limit, helper.tensor_dtype_to_np_dtype(dtype))
    return builder.op("Greater", [bias, builder.constant(number, "limit")], f"{bias}/kept")


def _zero_empty_rows(guard: Node, weights: str, keep: str, dtype: int, builder: Builder) -> bool:
    stem = f"{guard.output}/keys"
    count = builder.along("ReduceSum", builder.op("Cast", [keep], stem, to=dtype), [-1], stem)
    one = builder.constant(np.ones((), helper.tensor_dtype_to_np_dtype(dtype)), stem)
    builder.op("Mul", [weights, builder.op("Min", [count, one], stem)], stem, guard.output)
    return True


def _has_a_key_in_every_row(keep: list[Array] | None) -> bool:
    """As a causal mask has in every run. ``keep`` is None if the mask depends on an input."""
    return keep is not None and all(np.atleast_1d(run).any(-1).all() for run in keep)


def _reshape(node: Node, builder: Builder, seen: Observed) -> bool:
    """With two time axes, only a Reshape that adds or drops leading axes of size 1."""
    source, target = seen.dims(node.input(0)), seen.dims(node.output)
    if source is None or target is None or not source.count(None) == target.count(None) == 2:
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


# An Einsum that is a matrix product, as attention often has it, as a MatMul.


def _as_matmul(node: Node, builder: Builder, seen: Observed) -> bool:
    """Emits the node's replacement and gives True, or emits nothing and gives False."""
    if not (labels := _labels(node, seen)) or not seen.facts.axis_symbols(node.inputs):
        return False
    left, right, result = labels
    summed = {*left, *right} - {*result}
    if len(summed) > 1 or not summed <= {*left} & {*right}:
        return False
    depth = next(iter(summed), _NO_DEPTH)
    if summed and seen.lengths(node.input(0), left.index(depth)) != seen.lengths(
        node.input(1), right.index(depth)
    ):
        return False  # An Einsum broadcasts even the axis that it sums.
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
    builder.op("Identity", [arranged(product, batch + rows + columns, result)], "same", node.output)
    return True


def _labels(node: Node, seen: Observed) -> list[str] | None:
    """One for each axis of two factors and of the result. None for any other Einsum."""
    terms = node.attribute("equation").decode().replace(" ", "").replace("->", ",").split(",")
    if len(node.inputs) != 2 or len(terms) != 3:
        return None
    labels = []
    for term, name in zip(terms, (*node.inputs, node.output), strict=True):
        if (dims := seen.dims(name)) is None:
            return None
        hidden = len(dims) - len(term.replace("...", ""))
        labels.append(term.replace("...", _ELLIPSIS[:hidden][::-1]))
    return labels if all(len({*one}) == len(one) for one in labels) else None
