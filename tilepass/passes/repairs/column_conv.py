"""A padded 2-D Conv over one column, to one channel, gets a second channel of zeros."""

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.table import rule_of
from tilepass.passes.repairs.kernels import known_kernel


def is_column_to_one_channel(node: Node, graph: Graph) -> bool:
    if node.op != "Conv" or node.output in graph.weights:
        return False
    kernel, result = graph.shape(node.input(1)), graph.shape(node.output)
    if len(kernel) != 4 or kernel[0] != 1 or kernel[1] == 1 or kernel[2:] == (1, 1):
        return False
    is_padded = any(node.attribute("pads", ())) or b"SAME" in node.attribute("auto_pad", b"")
    is_column = result[3:] == (1,) and node.attribute("strides", [1])[0] == 1
    return is_column and (is_padded or _reads_a_pad(node, graph))


def _reads_a_pad(node: Node, graph: Graph) -> bool:
    """The compiler takes a Pad of zeros into the Conv after it."""
    source = graph.producer.get(node.input(0))
    while source is not None and source.op != "Pad" and rule_of(source.op).moves:
        source = graph.producer.get(source.input(0))
    if source is None or source.op != "Pad":
        return False
    return bool(source.attribute("mode", b"constant") == b"constant")


def add_a_channel(node: Node, builder: Builder) -> None:
    known = [known_kernel(name, builder.graph) for name in node.inputs[1:] if name]
    weights = [
        builder.constant(np.concatenate([w, np.zeros_like(w)]), f"{node.output}/two") for w in known
    ]
    both = builder.fresh(f"{node.output}/both")
    builder.clone(node, [node.input(0), *weights], both)
    bounds = map(builder.ints, ([0], [1], [1]))
    builder.op("Slice", [both, *bounds], f"{node.output}/first", node.output)
