"""The Pad with which EnCodec's and Mimi's encoders fill the last frame of each strided Conv.

Its width is a remainder of the length. The widest one gives the same result at every length,
since the Conv drops what does not fill a frame.
"""

import numpy as np

from tilepass.importing.exports.spelling import known, need
from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.table import rule_of
from tilepass.passes.ops.windows import convolution

# With no choice among these, a width cannot change its ways at some length that no run reached.
_ARITHMETIC = ("Shape", "Add", "Sub", "Mul", "Div", "Mod", "Neg", "Ceil", "Floor", "Cast")
_MOST_STRIDE = 16  # A larger divisor is a threshold that the runs may not have crossed.


def with_widest_pad(conv: Node, builder: Builder, seen: Observed) -> None:
    need(conv.op == "Conv")
    pad = known(seen.graph.made_by(conv.input(0), "Pad"))
    runs, axis = known(seen.values.get(pad.input(1))), known(seen.time_axis(pad.input(0)))
    need(not pad.input(3) and not seen.is_constant(pad.input(1)))
    window = convolution(conv, seen.graph, axis)
    stride, lengths = window.stride, np.array(seen.lengths(pad.input(0), axis))
    widths, end = np.array(runs), len(runs[0]) // 2 + axis
    widths[:, end] -= -lengths % stride
    # Only these two remainders tell rounding up from every other way of rounding.
    need({0, 1} <= set(lengths % stride) and (widths == widths[0]).all())
    fixed: list[int] = widths[0].tolist()
    spare = fixed[axis] + fixed[end] + window.begin - window.span
    need(not window.end and spare % stride == 0 and min(fixed) >= 0)
    need(_is_arithmetic(pad.input(1), seen.graph))
    fixed[end] += stride - 1
    # A mirror needs as many samples as it is wide, so it must not grow wider than at the start.
    need(pad.attribute("mode", b"constant") in (b"constant", b"edge") or fixed[end] <= fixed[axis])
    padded = builder.fresh(f"{pad.output}/widest")
    builder.clone(pad, [pad.input(0), builder.ints(fixed), *pad.inputs[2:]], padded, padded)
    builder.clone(conv, [padded, *conv.inputs[1:]], conv.output)


def _is_arithmetic(name: str, graph: Graph) -> bool:
    names = graph.upstream([name], lambda node: () if node.op == "Shape" else node.reads)
    for node in (graph.producer[one] for one in names - graph.weights if one in graph.producer):
        if node.op in ("Div", "Mod") and not 0 < (graph.scalar(node.input(1)) or 0) <= _MOST_STRIDE:
            return False
        if not (node.op in (*_ARITHMETIC, "ConstantOfShape") or rule_of(node.op).moves):
            return False
    return True
