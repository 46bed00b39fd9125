"""Gives the few loudest channels of a Snake a path of their own.

One range serves all channels of an angle, and a cosine passes on every error of it. Where a few
run to hundreds of radians, they are turned down so that the others get fine steps. A 1×1 Conv
picks them out and turns them up again, for a narrow Snake and Conv beside the wide ones.
"""

from typing import NamedTuple

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.passes.quantise.centres import by_channel
from tilepass.passes.quantise.gains import Gains
from tilepass.passes.rewriting import Replaces


class CosineSnake(NamedTuple):
    """What ``snakes_as_cosines`` wrote: the Mul by alpha, and the nodes from the Cos on."""

    scaling: Node
    cosine: Node
    padding: Node | None
    conv: Node


def cosine_snake(node: Node, graph: Graph, masks: frozenset[str]) -> CosineSnake | None:
    total = graph.sole_reader(node.output) if node.op == "Cos" else None
    if total is None or total.op != "Add" or total.input(0) != node.input(0):
        return None
    scaling, conv = graph.made_by(node.input(0), "Mul"), graph.sole_reader(total.output)
    if scaling and scaling.input(1) in masks:
        scaling = graph.made_by(scaling.input(0), "Mul")
    if padding := conv if conv and conv.op == "Pad" else None:
        conv = graph.sole_reader(padding.output)
    if not (scaling and conv and conv.op == "Conv" and conv.attribute("group", 1) == 1):
        return None
    is_constant = graph.constant(scaling.input(1)) and graph.constant(conv.input(1))
    is_ours = node.output.endswith("/cosine") and len(graph.shape(node.output)) == 3
    return CosineSnake(scaling, node, padding, conv) if is_constant and is_ours else None


def with_loud_angles_apart(
    node: Node,
    graph: Graph,
    builder: Builder,
    gains: Gains,
    masks: frozenset[str],
    origins: dict[str, str],
) -> Replaces:
    """``gains`` are by the output of each Cos. The channels with a gain below 1 go apart.

    ``origins`` gains, for the output of each new part of a Conv, that of the Conv.
    """
    if node.output not in gains or not (snake := cosine_snake(node, graph, masks)):
        return
    scaling, _, padding, conv = snake
    yield scaling
    gain = np.minimum(by_channel(node.output, gains, graph), 1)
    alpha = np.asarray(graph.array(scaling.input(1))) * gain[:, None]
    builder.clone(scaling, [scaling.input(0), builder.constant(alpha, f"{scaling.output}/quieter")])
    yield conv
    kernel, stem = np.asarray(graph.array(conv.input(1))), f"{conv.output}/loud"
    op, is_loud = builder.under(f"{stem}_"), gain < 1

    def convolved(value: str, weights: Array, role: str, *bias: str) -> str:
        name = builder.fresh(f"{conv.output}/{role}")
        builder.clone(conv, [value, builder.constant(weights, f"{name}/kernel"), *bias], name, name)
        origins[name] = conv.output
        return name

    picking = builder.constant(np.diag(1 / gain)[is_loud, :, None], f"{stem}_picking")
    angle = op("Conv", node.input(0), picking, role="angle")
    value = op("Add", angle, op("Cos", angle, role="cosine"), role="snake")
    if padding:
        value = op("Pad", value, *padding.inputs[1:], role="padded")
    quiet = convolved(conv.input(0), kernel * ~is_loud[:, None], "quiet", *conv.inputs[2:])
    builder.op("Add", [quiet, convolved(value, kernel[:, is_loud], "loud")], stem, conv.output)
