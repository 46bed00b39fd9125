"""A mask that takes keys out of a Softmax with -inf, or with a number far beyond fp16."""

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import FLOATS, FP16_MAX
from tilepass.passes.algebra.patterns import ANY, Op
from tilepass.passes.ops.table import rule_of

# Two masks add up within fp16. A score that one has taken out then lies below the floor.
MASKED_OUT = -3e4
SCORE_FLOOR = -2e4
ALL_OUT = -2.5e4  # A mask below this has absorbed the scores.
_USUAL = -1e4
_ABSORBS_SCORES = 4e6  # From here on, float32 has steps of 1/4.
_APPLIES_A_MASK = ("Add", "Sub", "Mul", "Where", "Cast")
_COUNTS_KEYS = Op("Greater", ANY, ALL_OUT)


def _passes_mask_on(node: Node) -> bool:
    return node.op in _APPLIES_A_MASK or rule_of(node.op).moves is not None


def _only_feeds_softmax(name: str, graph: Graph) -> bool:
    readers = [node for node in graph.readers(name) if not rule_of(node.op).reads_only_shape]
    readers = [node for node in readers if _COUNTS_KEYS.match(node.output, graph) is None]
    return name not in graph.outputs and all(
        node.op == "Softmax"
        or (_passes_mask_on(node) and all(_only_feeds_softmax(n, graph) for n in node.outputs))
        for node in readers
    )


def _huge(name: str, graph: Graph) -> Array | None:
    array = graph.array(name) if graph.type(name).dtype in FLOATS else None
    return array if array is not None and np.abs(array).max(initial=0) > FP16_MAX else None


def sources(name: str, graph: Graph) -> list[Node]:
    names = graph.upstream([name], lambda node: node.reads if _passes_mask_on(node) else ())
    return [graph.producer[name] for name in names if name in graph.producer]


def _holds_a_mask(node: Node, graph: Graph) -> bool:
    """A large factor of the scores themselves is no mask."""
    if node.op not in _APPLIES_A_MASK or all(_huge(name, graph) is None for name in node.reads):
        return False
    if node.op == "Mul" and any(rule_of(n.op).is_layer for n in sources(node.output, graph)):
        return False
    return _only_feeds_softmax(node.output, graph)


def is_beyond_fp16(node: Node, graph: Graph) -> bool:
    """The node that holds such a mask, and the Softmax that it reaches."""
    if node.op == "Softmax":
        return any(_holds_a_mask(source, graph) for source in sources(node.input(0), graph))
    return _holds_a_mask(node, graph)


def clamp(node: Node, builder: Builder) -> None:
    def clamped(name: str) -> str:
        array = _huge(name, builder.graph)
        if array is None:
            return name
        return builder.constant(array.clip(MASKED_OUT, -MASKED_OUT), f"{name}/clamped")

    is_softmax = node.op == "Softmax"
    inputs = [floored(node.input(0), builder)] if is_softmax else [*map(clamped, node.inputs)]
    builder.clone(node, inputs)


def _is_deep(name: str, graph: Graph) -> bool:
    """Too low for the floor, but not so low that the original loses its scores in it."""
    size = abs(graph.scalar(name) or 0) if graph.type(name).dtype in FLOATS else 0
    return -ALL_OUT <= size < _ABSORBS_SCORES and size != -MASKED_OUT


def holds_a_deep_mask(node: Node, graph: Graph) -> bool:
    if node.op not in ("Mul", "Where") or not any(_is_deep(name, graph) for name in node.reads):
        return False
    made = sources(node.output, graph)
    return not any(rule_of(n.op).is_layer for n in made) and _only_feeds_softmax(node.output, graph)


def make_shallow(node: Node, builder: Builder) -> None:
    def shallow(name: str) -> str:
        array = builder.graph.array(name)
        if array is None or not _is_deep(name, builder.graph):
            return name
        return builder.constant(np.asarray(array.clip(_USUAL, -_USUAL)), f"{name}/shallow")

    builder.clone(node, [*map(shallow, node.inputs)])


def has_floor(scores: str, graph: Graph) -> bool:
    return Op("Max", ANY, SCORE_FLOOR).match(scores, graph) is not None


def floored(scores: str, builder: Builder) -> str:
    """Scores that are all masked out become equal, as rounding makes them in float32."""
    floor = np.array(SCORE_FLOOR, builder.graph.type(scores).numpy_dtype)
    return builder.op("Max", [scores, builder.constant(floor, "floor")], f"{scores}/floored")
