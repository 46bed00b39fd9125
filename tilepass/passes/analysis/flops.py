"""Floating-point operations, counted from shapes. Every verb's figures of work come from here."""

from math import log2, prod

from tilepass.model.graph import Graph, Node
from tilepass.model.types import FLOATS, known_size
from tilepass.model.walk import nested_graphs
from tilepass.passes.ops.table import RULES, rule_of

_FFT_FLOPS = 2.5  # For each number of the result, and each stage.
_MOST_TURNS = 1000  # A Loop that ends itself states a count that it never reaches.


def count_flops(graph: Graph) -> int | None:
    """Two for each multiply-add, one for any other result or reduced element, none for copies.

    None if a shape that matters is not static.
    """
    counts = [node_flops(node, graph) for node in graph.nodes]
    return None if None in counts else sum(filter(None, counts))


def node_flops(node: Node, graph: Graph) -> int | None:
    result = next((name for name in node.outputs if graph.type(name).is_static), node.output)
    dtype = graph.type(result).dtype
    is_free = not rule_of(node.op).flops or node.output in graph.weights
    if is_free or (dtype and dtype not in FLOATS and not multiplies(node, graph)):
        return 0
    is_static = all(graph.type(name).is_static for name in (result, *node.reads))
    return _flops(node, result, graph) if is_static else None


def multiplies(node: Node, graph: Graph) -> bool:
    """Whether it is a layer of any kind, one of attention's products, or a transform."""
    is_product = node.op.endswith(("Attention", "MatMul", "Einsum", "DFT", "STFT"))
    return is_product or rule_of(node.op).is_layer or bool(_matrices(node, graph))


def _flops(node: Node, result: str, graph: Graph) -> int:
    rule, data = rule_of(node.op), graph.shape(node.input(0))
    results = known_size(graph.shape(result))
    bias = results if node.input(2) else 0
    if rule.is_convolution:
        positions = results if node.op == "Conv" else known_size(data)
        return 2 * positions * known_size(graph.shape(node.input(1))[1:]) + bias
    if rule.is_layer or "MatMul" in node.op:
        depth = data[-2:-1] if node.attribute("transA") else data[-1:]
        return 2 * results * known_size(depth) + (bias if rule.is_layer else 0)
    if node.op.startswith(("Reduce", "Global")):
        return known_size(data)
    if node.op.endswith("Pool"):
        return results * known_size(node.attribute("kernel_shape", ()))
    if node.op in ("DFT", "STFT"):
        return round(_FFT_FLOPS * results * log2(2 * known_size(graph.shape(result)[-2:-1])))
    if node.op == "Einsum":
        return 2 * _einsum_steps(node, graph)
    steps = _by_weights(node, result, graph) + _attention_steps(node, graph)
    return 2 * steps or results * rule.flops


def _matrices(node: Node, graph: Graph) -> list[list[int]]:
    """The shapes of the weights of an op that the table does not follow, or of its bodies."""
    is_unknown = node.op not in RULES and not node.op.startswith(("Gather", "Scatter"))
    if node.op.endswith(("Embedding", "EmbedLayerNormalization", "GatherBlockQuantized")):
        return []  # These only look their tables up.
    if not (is_unknown or rule_of(node.op).has_weights):
        return []
    shapes = [graph.dims(name) for name in node.reads if name in graph.weights]
    shapes += [list(t.dims) for body in nested_graphs([node.proto]) for t in body.initializer]
    return [shape for shape in shapes if sum(size > 1 for size in shape) > 1]


def _by_weights(node: Node, result: str, graph: Graph) -> int:
    """An estimate: each weight is used once at each position, in each turn of a Loop."""
    matrices = _matrices(node, graph)
    widths = {size for shape in matrices for size in shape[:3] if size > 1}
    data = next((name for name in node.reads if name not in graph.weights), result)

    def positions(name: str) -> int:
        sizes = graph.dims(name)
        return prod(sizes) // max(widths.intersection(sizes), default=1)

    turns = (graph.scalar(node.input(0)) or 1) if node.op == "Loop" else 1
    count = min(positions(name) for name in (data, result) if name == result or graph.shape(name))
    return sum(map(prod, matrices)) * count * int(min(turns, _MOST_TURNS))


def _attention_steps(node: Node, graph: Graph) -> int:
    """Each query meets each key, and then each value. A cache among the results has them all."""
    if not node.op.endswith("Attention"):
        return 0
    keys = (n for n in (*node.outputs[1:2], *node.inputs[1::-1]) if len(graph.shape(n)) > 2)
    return 2 * known_size(graph.shape(node.output)) * known_size(graph.shape(next(keys, ""))[-2:-1])


def _einsum_steps(node: Node, graph: Graph) -> int:
    terms = node.attribute("equation").decode().replace(" ", "").split("->")[0].split(",")
    sizes: dict[str | int, int] = {}
    for term, name in zip(terms, node.inputs, strict=True):
        shape, (front, _, back) = graph.dims(name), term.partition("...")
        labels = [*front, *range(len(front + back) - len(shape), 0), *back]
        for label, dim in zip(labels, shape, strict=False):
            sizes[label] = max(sizes.get(label, 1), dim)
    return prod(sizes.values())
