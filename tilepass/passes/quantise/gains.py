"""A gain for each channel ahead of a LeakyRelu with a small slope, which the next Conv undoes.

Such an activation leaves its negative side a few steps of a range that one loud channel sets. A
vocoder has it before its last Conv, where it can make more noise than all other values together.
"""

from collections.abc import Mapping

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.passes.algebra.loop import Outcome
from tilepass.passes.quantise.centres import by_channel

Gains = Mapping[str, list[float]]
_SMALL_SLOPE = 0.05


def convs_behind(node: Node, graph: Graph, masks: frozenset[str]) -> list[Node]:
    """If ``node`` is such an activation, and only Convs read it, those Convs."""
    if node.op != "LeakyRelu" or not 0 < node.attribute("alpha", 0.01) <= _SMALL_SLOPE:
        return []
    name, reader = node.output, graph.sole_reader(node.output)
    if reader and reader.op == "Mul" and reader.input(1) in masks:
        name = reader.output
    convs = list(graph.readers(name))
    fits = all(
        conv.op == "Conv" and conv.attribute("group", 1) == 1 and graph.constant(conv.input(1))
        for conv in convs
    )
    return convs if fits and name not in graph.outputs else []


def with_gains(builder: Builder, gains: Gains, masks: frozenset[str]) -> Outcome:
    """``gains`` are by the output of each activation."""
    graph, undone = builder.graph, dict[Node, Array]()
    for node in graph.nodes:
        if node.output in gains and (convs := convs_behind(node, graph, masks)):
            gain = by_channel(node.output, gains, graph)
            gain = gain.reshape(1, -1, *(1 for _ in graph.shape(node.output)[2:]))
            undone |= dict.fromkeys(convs, gain)
            factor = builder.constant(gain, f"{node.output}/gain")
            louder = builder.op("Mul", [node.input(0), factor], f"{node.output}/louder")
            builder.clone(node, [louder], node.output)
        elif node in undone:
            kernel = np.asarray(graph.array(node.input(1))) / undone[node]
            weights = builder.constant(kernel, f"{node.output}/quieter")
            builder.clone(node, [node.input(0), weights, *node.inputs[2:]], node.output)
        else:
            builder.keep(node)
    return Outcome(list(undone), {})
