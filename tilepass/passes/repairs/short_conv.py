"""A Conv on a short row runs on a longer one, and its result is cut back.

The wrong lengths are multiples of 8 at which an eighth of the row is less than the kernel's
reach to one side. scripts/sweep_short_convs.py maps them.
"""

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.rule import Refusal, SlidingWindow
from tilepass.passes.ops.windows import convolution

_SOUND_FROM = 4  # Times the span between the kernel's first and last tap.


def _window(node: Node, graph: Graph) -> SlidingWindow | None:
    shape = graph.shape(node.input(0))
    is_one_row = len(shape) >= 3 and set(shape[2:-1]) <= {1}
    if node.op != "Conv" or not is_one_row or node.output in graph.weights:
        return None
    try:
        window = convolution(node, graph, len(shape) - 1)
    except Refusal:
        return None
    return window if window.stride == 1 and window.span > 1 else None


def _missing(node: Node, graph: Graph) -> int:
    """How many samples the Conv lacks to be safe."""
    window, length = _window(node, graph), graph.shape(node.input(0))[-1:]
    if window is None or not isinstance(length[0], int):
        return 0
    shrinks = max(window.span - 1 - window.begin - window.end, 0)
    return max(_SOUND_FROM * (window.span - 1) - (length[0] - shrinks), 0)


def is_short(node: Node, graph: Graph) -> bool:
    return _missing(node, graph) > 0 and not _is_integer(node, graph)


def may_be_short(node: Node, graph: Graph) -> bool:
    return _window(node, graph) is not None and not isinstance(graph.shape(node.input(0))[-1], int)


def _is_integer(node: Node, graph: Graph) -> bool:
    source = graph.producer.get(node.input(0))
    return source is not None and source.op.endswith("DequantizeLinear")


def lengthen(node: Node, builder: Builder) -> None:
    graph = builder.graph
    missing, rank = _missing(node, graph), len(graph.shape(node.input(0)))
    pads = builder.ints([0] * (2 * rank - 1) + [missing])
    longer = builder.op("Pad", [node.input(0), pads], f"{node.output}/longer")
    result = builder.clone(node, [longer, *node.inputs[1:]], builder.fresh(f"{node.output}/long"))
    bounds = map(builder.ints, ([0], [-missing], [rank - 1]))
    builder.op("Slice", [result.output[0], *bounds], f"{node.output}/shorter", node.output)
