"""A norm that is spelled out in primitive ops, as one InstanceNormalization.

In a bucket the data is centred over its valid samples and is zero elsewhere. Dividing it by the
root of the valid share then gives the padded tensor the variance of the valid part.
"""

from collections.abc import Container
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.padding import Padding
from tilepass.passes.algebra.operands import data_and_channel_operand, data_and_small
from tilepass.passes.algebra.square import squared
from tilepass.passes.ops.table import Refusal, reduced_axes


class Norm(NamedTuple):
    """Under a mask, ``data`` is already centred."""

    data: str
    epsilon: float
    mask: str = ""
    share: str = ""


def native_norm(builder: Builder, chosen: Container[str]) -> None:
    graph = builder.graph
    padding = Padding.of(graph.model)
    masks = padding.masks if padding else {}

    @cache
    def weighted(mask: str, share: str) -> tuple[str, str]:
        root = builder.op("Sqrt", [share], f"{share}/root")
        return builder.op("Div", [mask, root], f"{mask}/weighted"), root

    for node in graph.nodes:
        norm = node.op == "Div" and node.output in chosen and _match(node, graph, masks)
        channels = graph.shape(node.output)[1] if norm else None
        if not norm or not isinstance(channels, int):
            builder.keep(node)
            continue
        ones = np.ones(channels, graph.type(node.output).numpy_dtype)
        affine = [
            builder.constant(ones * k, f"{node.output}/{n}") for k, n in ((1, "one"), (0, "zero"))
        ]
        data, stem = norm.data, f"{node.output}/norm"
        if not norm.mask:
            builder.op(
                "InstanceNormalization", [data, *affine], stem, node.output, epsilon=norm.epsilon
            )
            continue
        mask, root = weighted(norm.mask, norm.share)
        data = builder.op("Mul", [data, mask], f"{node.output}/weighted")
        data = builder.op("InstanceNormalization", [data, *affine], stem, epsilon=norm.epsilon)
        builder.clone(node, [data, root], node.output).op_type = "Mul"


def _match(node: Node, graph: Graph, masks: Container[str]) -> Norm | None:
    pair = data_and_channel_operand(node, graph)
    root = pair and graph.made_by(pair[1], "Sqrt")
    total = root and graph.made_by(root.input(0), "Add")
    if not (pair and total):
        return None
    centred = pair[0]
    variance, epsilon = sorted(total.inputs, key=lambda name: name in graph.weights)
    squares, share = _mean_of(variance, graph)
    size = graph.scalar(epsilon)
    if size is None or squared(graph.producer.get(squares), graph) != centred:
        return None
    mask = ""
    if share:
        centred, mask = data_and_small(graph.made_by(centred, "Mul"), graph) or ("", "")
        if mask not in masks or _mean_of(share, graph) != (mask, ""):
            return None
    difference = graph.made_by(centred, "Sub")
    if difference is None or _mean_of(difference.input(1), graph) != (difference.input(0), share):
        return None
    return Norm(centred, size, mask, share) if mask else Norm(difference.input(0), size)


def _mean_of(name: str, graph: Graph) -> tuple[str, str]:
    """What ``name`` is the mean of, over all positions, and the share that it is divided by."""
    name, share = ratio.inputs if (ratio := graph.made_by(name, "Div")) else (name, "")
    node = graph.made_by(name, "ReduceMean")
    if node is not None and node.attribute("keepdims", 1):
        with suppress(Refusal):
            if reduced_axes(node, graph) == list(range(2, len(graph.shape(name)))):
                return node.input(0), share
    return "", ""
