"""Workarounds for the kinds of Conv that go wrong, and for the pool that becomes a Conv."""

from math import prod

import numpy as np

from tilepass.model.builder import Builder, set_attribute
from tilepass.model.constants import value_of
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.passes.analysis.quantised import is_dequantiser
from tilepass.passes.ops.rule import Refusal, SlidingWindow
from tilepass.passes.ops.table import rule_of
from tilepass.passes.ops.windows import convolution

_BLOCK = 32
_STRAY = (1, 2)
_SOUND_FROM = 4  # Times the span between the kernel's first and last tap.


def known_kernel(name: str, graph: Graph) -> Array:
    if (weights := value_of(name, graph)) is None:
        raise Refusal("its kernel is known only when the model runs; tilepass bucket may fix it")
    return weights


def _is_padded(node: Node) -> bool:
    return any(node.attribute("pads", ())) or b"SAME" in node.attribute("auto_pad", b"")


def is_column_to_one_channel(node: Node, graph: Graph) -> bool:
    if node.op != "Conv" or node.output in graph.weights:
        return False
    kernel, result = graph.shape(node.input(1)), graph.shape(node.output)
    if len(kernel) != 4 or kernel[0] != 1 or kernel[1] == 1 or kernel[2:] == (1, 1):
        return False
    is_column = result[3:] == (1,) and node.attribute("strides", [1])[0] == 1
    return is_column and (_is_padded(node) or _reads_a_pad(node, graph))


def _reads_a_pad(node: Node, graph: Graph) -> bool:
    """The compiler takes a Pad of zeros into the Conv after it."""
    source = graph.producer.get(node.input(0))
    while source is not None and source.op != "Pad" and rule_of(source.op).moves:
        source = graph.producer.get(source.input(0))
    mode = source.attribute("mode", b"constant") if source and source.op == "Pad" else None
    return mode == b"constant"


def add_a_channel(node: Node, builder: Builder) -> None:
    """A second channel, of zeros."""
    known = [known_kernel(name, builder.graph) for name in node.reads[1:]]
    weights = [
        builder.constant(np.concatenate([w, np.zeros_like(w)]), f"{node.output}/two") for w in known
    ]
    both = builder.fresh(f"{node.output}/both")
    builder.clone(node, [node.input(0), *weights], both)
    builder.op("Slice", [both, [0], [1], [1]], f"{node.output}/first", node.output)


def has_stray_channels(node: Node, graph: Graph) -> bool:
    """Only large tensors go wrong, but where that begins is the compiler's choice."""
    if node.op != "Conv":
        return False
    group = node.attribute("group", 1)
    is_stray = group > _BLOCK and group % _BLOCK in _STRAY
    return is_stray and tuple(graph.shape(node.input(1))[:2]) == (group, 1)


def fill_the_block(node: Node, builder: Builder) -> None:
    channels = node.attribute("group", 1)
    extra = -channels % _BLOCK
    known = [known_kernel(name, builder.graph) for name in node.reads[1:]]
    weights = [
        builder.constant(np.pad(w, [(0, extra)] + [(0, 0)] * (w.ndim - 1)), f"{node.output}/filled")
        for w in known
    ]
    stem = f"{node.output}/more_channels"
    data = builder.lengthened(node.input(0), known[0].ndim, 1, extra, stem)
    wide = builder.fresh(f"{node.output}/wide")
    set_attribute(builder.clone(node, [data, *weights], wide), "group", channels + extra)
    builder.op("Slice", [wide, [0], [channels], [1]], f"{node.output}/channels", node.output)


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
    """How many samples the Conv lacks to be safe.

    The wrong lengths are multiples of 8 at which an eighth of the row is less than the kernel's
    reach to one side. scripts/sweep_short_convs.py maps them.
    """
    window, length = _window(node, graph), graph.shape(node.input(0))[-1:]
    if window is None or not isinstance(length[0], int):
        return 0
    shrinks = max(window.span - 1 - window.begin - window.end, 0)
    return max(_SOUND_FROM * (window.span - 1) - (length[0] - shrinks), 0)


def is_short(node: Node, graph: Graph) -> bool:
    source = graph.producer.get(node.input(0))
    return _missing(node, graph) > 0 and not (source and is_dequantiser(source))


def may_be_short(node: Node, graph: Graph) -> bool:
    return _window(node, graph) is not None and not isinstance(graph.shape(node.input(0))[-1], int)


def lengthen(node: Node, builder: Builder) -> None:
    """The Conv runs on a longer row, and its result is cut back."""
    graph = builder.graph
    missing, rank = _missing(node, graph), len(graph.shape(node.input(0)))
    longer = builder.lengthened(node.input(0), rank, rank - 1, missing, f"{node.output}/longer")
    result = builder.clone(node, [longer, *node.inputs[1:]], builder.fresh(f"{node.output}/long"))
    bounds = [0], [-missing], [rank - 1]
    builder.op("Slice", [result.output[0], *bounds], f"{node.output}/shorter", node.output)


def counts_padding(node: Node, graph: Graph) -> bool:
    return bool(
        node.op == "AveragePool" and node.attribute("count_include_pad") and _is_padded(node)
    )


def convolve(node: Node, builder: Builder) -> None:
    """The pool as a depthwise Conv."""
    kind, taps = builder.graph.type(node.input(0)), node.attribute("kernel_shape")
    channels = kind.shape[1] if kind.shape else None
    if node.attribute("ceil_mode") or not isinstance(channels, int):
        raise Refusal("it rounds its length up, or its channel count is not fixed")
    kernel = np.full((channels, 1, *taps), 1 / prod(taps), kind.numpy_dtype)
    names = ("auto_pad", "dilations", "pads", "strides")
    settings = {name: value for name in names if (value := node.attribute(name))}
    inputs = [node.input(0), builder.constant(kernel, "mean")]
    builder.op("Conv", inputs, f"{node.output}/mean", node.output, group=channels, **settings)
