"""One factor for each channel: those that a calibration brings in, and the model's own."""

from collections.abc import Mapping

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.algebra.operands import data_and_channel_operand
from tilepass.passes.quantise.centres import by_channel
from tilepass.passes.quantise.masks import masked_reader
from tilepass.passes.rewriting import Replaces

Gains = Mapping[str, list[float]]
_SMALL_SLOPE = 0.05
_WIDEST_SCALING = 512  # The work grows with the square of the channels.


def convs_behind(node: Node, graph: Graph, masks: frozenset[str]) -> list[Node]:
    """If ``node`` is a LeakyRelu with a small slope, and only Convs read it, those Convs."""
    if node.op != "LeakyRelu" or not 0 < node.attribute("alpha", 0.01) <= _SMALL_SLOPE:
        return []
    name = (masked_reader(node, graph, masks) or node).output
    convs = list(graph.readers(name))
    fits = all(
        conv.op == "Conv" and conv.attribute("group", 1) == 1 and graph.constant(conv.input(1))
        for conv in convs
    )
    return convs if fits and name not in graph.outputs else []


def with_gains(
    node: Node, graph: Graph, builder: Builder, gains: Gains, masks: frozenset[str]
) -> Replaces:
    """A gain ahead of such an activation, which the next Convs undo. ``gains`` are by its output.

    It leaves its negative side a few steps of a range that one loud channel sets. A vocoder has it
    before its last Conv, where it can make more noise than all other values together.
    """
    if node.output not in gains or not (convs := convs_behind(node, graph, masks)):
        return
    yield node
    gain = by_channel(node.output, gains, graph)
    gain = gain.reshape(1, -1, *(1 for _ in graph.shape(node.output)[2:]))
    factor = builder.constant(gain, f"{node.output}/gain")
    builder.clone(node, [builder.op("Mul", [node.input(0), factor], f"{node.output}/louder")])
    for conv in convs:
        yield conv
        kernel = np.asarray(graph.array(conv.input(1))) / gain
        weights = builder.constant(kernel, f"{conv.output}/quieter")
        builder.clone(conv, [conv.input(0), weights, *conv.inputs[2:]])


def scalings_as_convs(node: Node, graph: Graph, builder: Builder, keep_gains: bool) -> Replaces:
    """A Mul by one constant for each channel, as a 1×1 Conv.

    A constant operand has one scale for all of its values, which loses the small ones. A Conv has
    a step for each channel, so it is exact, and it runs on the matrix unit. That unit drops low
    bits, though, which a gain ahead of a LeakyRelu is there to keep.
    """
    pair = data_and_channel_operand(node, graph, "Mul")
    factors = graph.array(pair[1]) if pair else None
    if pair is None or factors is None or not 1 < factors.size <= _WIDEST_SCALING:
        return
    shape = graph.shape(pair[0])
    is_gain = keep_gains and any(one.op == "LeakyRelu" for one in graph.readers(node.output))
    if len(shape) == 4 and factors.shape == (1, shape[1], 1, 1) and not is_gain:
        yield node
        kernel = np.diag(factors.ravel())[:, :, None, None]
        weights = builder.constant(kernel, f"{node.output}/diagonal")
        builder.clone(node, [pair[0], weights]).op_type = "Conv"
