"""A Mul by one constant for each channel, as a 1×1 Conv.

A constant operand has one scale for all of its values, which loses the small ones. A Conv has a
step for each channel, so it is exact, and it runs on the matrix unit.
"""

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.passes.algebra.loop import Outcome, rewrite_matches
from tilepass.passes.algebra.operands import data_and_channel_operand

_WIDEST = 512  # The work grows with the square of the channels.


def scalings_as_convs(builder: Builder, keep_gains: bool) -> Outcome:
    """The matrix unit drops low bits, which a gain ahead of a LeakyRelu is there to keep."""
    graph = builder.graph
    gains = {node.input(0) for node in graph.nodes if keep_gains and node.op == "LeakyRelu"}
    return rewrite_matches(
        builder, graph.producer.keys() - gains, _match, lambda *_: None, _rewrite
    )


def _match(node: Node, graph: Graph) -> tuple[str, Array] | None:
    pair = data_and_channel_operand(node, graph) if node.op == "Mul" else None
    factors = graph.array(pair[1]) if pair else None
    if pair is None or factors is None or not 1 < factors.size <= _WIDEST:
        return None
    shape = graph.shape(pair[0])
    fits = len(shape) == 4 and factors.shape == (1, shape[1], 1, 1)
    return (pair[0], factors.ravel()) if fits else None


def _rewrite(node: Node, found: tuple[str, Array], builder: Builder) -> None:
    data, factors = found
    kernel = builder.constant(np.diag(factors)[:, :, None, None], f"{node.output}/diagonal")
    builder.clone(node, [data, kernel], node.output).op_type = "Conv"
