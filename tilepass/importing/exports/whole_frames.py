"""The Pad with which EnCodec's and Mimi's encoders fill the last frame of each strided Conv.

Its width is a remainder of the length. The widest one gives the same result at every length,
since the Conv drops what does not fill a frame.
"""

import numpy as np

from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of
from tilepass.passes.ops.windows import convolution

# With no choice among these, a width cannot change its ways at some length that no run reached.
_ARITHMETIC = ("Shape", "Add", "Sub", "Mul", "Div", "Mod", "Neg", "Ceil", "Floor", "Cast")
_MOST_STRIDE = 16  # A larger divisor is a threshold that the runs may not have crossed.


def with_constant_pads(graph: Graph, seen: Observed) -> Model | None:
    """None if ``graph`` has no such Pad."""
    builder, found = Builder(graph), False
    for node in graph.nodes:
        pad = graph.made_by(node.input(0), "Pad") if node.op == "Conv" else None
        widths = pad and _widest(pad, node, graph, seen)
        if pad is None or not widths:
            builder.keep(node)
            continue
        found, padded = True, builder.fresh(f"{pad.output}/widest")
        builder.clone(pad, [pad.input(0), builder.ints(widths), *pad.inputs[2:]], padded, padded)
        builder.clone(node, [padded, *node.inputs[1:]], node.output)
    return builder.finish() if found else None


def _widest(pad: Node, conv: Node, graph: Graph, seen: Observed) -> list[int] | None:
    runs, axis = seen.values.get(pad.input(1)), seen.time_axis(pad.input(0))
    if not runs or axis is None or pad.input(3) or seen.is_constant(pad.input(1)):
        return None
    try:
        window = convolution(conv, graph, axis)
    except Refusal:
        return None
    stride, lengths = window.stride, np.array(seen.lengths(pad.input(0), axis))
    widths, end = np.array(runs), len(runs[0]) // 2 + axis
    widths[:, end] -= -lengths % stride
    # Only these two remainders tell rounding up from every other way of rounding.
    if stride == 1 or not {0, 1} <= set(lengths % stride) or (widths != widths[0]).any():
        return None
    fixed: list[int] = widths[0].tolist()
    spare = fixed[axis] + fixed[end] + window.begin - window.span
    if window.end or spare % stride or min(fixed) < 0 or not _is_arithmetic(pad.input(1), graph):
        return None
    fixed[end] += stride - 1
    # A mirror needs as many samples as it is wide, so it must not grow wider than at the start.
    mode = pad.attribute("mode", b"constant")
    return fixed if mode in (b"constant", b"edge") or fixed[end] <= fixed[axis] else None


def _is_arithmetic(name: str, graph: Graph) -> bool:
    names = graph.upstream([name], lambda node: () if node.op == "Shape" else node.reads)
    for node in (graph.producer[one] for one in names - graph.weights if one in graph.producer):
        if node.op in ("Div", "Mod") and not 0 < (graph.scalar(node.input(1)) or 0) <= _MOST_STRIDE:
            return False
        if not (node.op in (*_ARITHMETIC, "ConstantOfShape") or rule_of(node.op).moves):
            return False
    return True
