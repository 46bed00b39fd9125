"""A depthwise Conv with one or two channels past a multiple of 32 can get those wrong."""

import numpy as np

from tilepass.model.builder import Builder, set_attribute
from tilepass.model.graph import Graph, Node
from tilepass.passes.repairs.kernels import known_kernel

_BLOCK = 32
_STRAY = (1, 2)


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
    known = [known_kernel(name, builder.graph) for name in node.inputs[1:] if name]
    weights = [
        builder.constant(np.pad(w, [(0, extra)] + [(0, 0)] * (w.ndim - 1)), f"{node.output}/filled")
        for w in known
    ]
    rank = known[0].ndim
    pads = builder.ints([0] * rank + [0, extra] + [0] * (rank - 2))
    data = builder.op("Pad", [node.input(0), pads], f"{node.output}/more_channels")
    wide = builder.fresh(f"{node.output}/wide")
    set_attribute(builder.clone(node, [data, *weights], wide), "group", channels + extra)
    bounds = map(builder.ints, ([0], [channels], [1]))
    builder.op("Slice", [wide, *bounds], f"{node.output}/channels", node.output)
