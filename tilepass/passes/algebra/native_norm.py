"""A norm that is spelled out in primitive ops, as one InstanceNormalization.

In a bucket the data is centred over its valid samples and is zero elsewhere. Dividing it by the
root of the valid share then gives the padded tensor the variance of the valid part.
"""

from collections.abc import Container
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.padding import Padding
from tilepass.passes.algebra.loop import Outcome, rewrite_matches
from tilepass.passes.algebra.operands import data_and_channel_operand, data_and_small
from tilepass.passes.algebra.square import squared
from tilepass.passes.analysis.regions import extent
from tilepass.passes.ops.channels import reduced_axes
from tilepass.passes.ops.rule import Refusal


class Norm(NamedTuple):
    """Under a mask, ``data`` is already centred."""

    data: str
    epsilon: float
    mask: str = ""
    share: str = ""


def native_norm(builder: Builder, chosen: Container[str]) -> Outcome:
    padding = Padding.of(builder.graph.model)
    masks = padding.masks if padding else {}

    @cache
    def weighted(mask: str, share: str) -> tuple[str, str]:
        root = builder.op("Sqrt", [share], f"{share}/root")
        return builder.op("Div", [mask, root], f"{mask}/weighted"), root

    def rewrite(node: Node, norm: Norm, builder: Builder) -> None:
        kind = builder.graph.type(node.output)
        ones = np.ones(extent(node.output, 1, builder.graph), kind.numpy_dtype)
        affine = [
            builder.constant(ones * k, f"{node.output}/{n}") for k, n in ((1, "one"), (0, "zero"))
        ]
        data, stem = norm.data, f"{node.output}/norm"
        if not norm.mask:
            builder.op(
                "InstanceNormalization", [data, *affine], stem, node.output, epsilon=norm.epsilon
            )
            return
        mask, root = weighted(norm.mask, norm.share)
        data = builder.op("Mul", [data, mask], f"{node.output}/weighted")
        data = builder.op("InstanceNormalization", [data, *affine], stem, epsilon=norm.epsilon)
        builder.clone(node, [data, root], node.output).op_type = "Mul"

    return rewrite_matches(builder, chosen, partial(_match, masks=masks), _check, rewrite)


def _check(node: Node, norm: Norm, graph: Graph) -> None:
    kind, shape = graph.type(node.output), graph.shape(node.output)
    if kind.dtype not in (TensorProto.FLOAT, TensorProto.FLOAT16):
        raise Refusal(f"runtimes have no InstanceNormalization for {kind.numpy_dtype.name}")
    if len(shape) != len(graph.shape(norm.data)):
        raise Refusal("its epsilon has more axes than its data, and so changes the shape")
    if not isinstance(shape[1], int):
        raise Refusal("the size of its axis 1 is not fixed; give --shape with --pin")


def _match(node: Node, graph: Graph, masks: Container[str]) -> Norm | None:
    pair = data_and_channel_operand(node, graph) if node.op == "Div" else None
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
