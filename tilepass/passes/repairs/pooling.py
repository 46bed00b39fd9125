"""An AveragePool that counts its padding, as a depthwise Conv."""

from math import prod

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.rule import Refusal


def counts_padding(node: Node, graph: Graph) -> bool:
    is_padded = any(node.attribute("pads", ())) or b"SAME" in node.attribute("auto_pad", b"")
    return node.op == "AveragePool" and bool(node.attribute("count_include_pad")) and is_padded


def convolve(node: Node, builder: Builder) -> None:
    kind, taps = builder.graph.type(node.input(0)), node.attribute("kernel_shape")
    channels = kind.shape[1] if kind.shape else None
    if node.attribute("ceil_mode") or not isinstance(channels, int):
        raise Refusal("it rounds its length up, or its channel count is not fixed")
    kernel = np.full((channels, 1, *taps), 1 / prod(taps), kind.numpy_dtype)
    names = ("auto_pad", "dilations", "pads", "strides")
    settings = {name: value for name in names if (value := node.attribute(name))}
    inputs = [node.input(0), builder.constant(kernel, "mean")]
    builder.op("Conv", inputs, f"{node.output}/mean", node.output, group=channels, **settings)
