"""A norm that is spelled out in primitive ops, as one InstanceNormalization.

In a bucket the data is centred over its valid samples and is zero elsewhere. Dividing it by the
root of the valid share then gives the padded tensor the variance of the valid part.
"""

from collections.abc import Container
from functools import cache, partial

import numpy as np
from onnx import TensorProto

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.padding import Padding
from tilepass.passes.algebra.formulas import TimeNorm, time_norm
from tilepass.passes.algebra.loop import Outcome, rewrite_matches
from tilepass.passes.algebra.operands import data_and_channel_operand
from tilepass.passes.analysis.regions import extent
from tilepass.passes.ops.rule import Refusal


def native_norm(builder: Builder, chosen: Container[str]) -> Outcome:
    padding = Padding.of(builder.graph.model)
    masks = padding.masks if padding else {}

    @cache
    def weighted(mask: str, share: str) -> tuple[str, str]:
        root = builder.op("Sqrt", [share], f"{share}/root")
        return builder.op("Div", [mask, root], f"{mask}/weighted"), root

    def rewrite(node: Node, norm: TimeNorm, builder: Builder) -> None:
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
        data = builder.op("Mul", [norm.centred, mask], f"{node.output}/weighted")
        data = builder.op("InstanceNormalization", [data, *affine], stem, epsilon=norm.epsilon)
        builder.clone(node, [data, root], node.output).op_type = "Mul"

    return rewrite_matches(builder, chosen, partial(_match, masks=masks), _check, rewrite)


def _check(node: Node, norm: TimeNorm, graph: Graph) -> None:
    kind, shape = graph.type(node.output), graph.shape(node.output)
    if kind.dtype not in (TensorProto.FLOAT, TensorProto.FLOAT16):
        raise Refusal(f"runtimes have no InstanceNormalization for {kind.numpy_dtype.name}")
    if len(shape) != len(graph.shape(norm.data)):
        raise Refusal("its epsilon has more axes than its data, and so changes the shape")
    if not isinstance(shape[1], int):
        raise Refusal("the size of its axis 1 is not fixed; give --shape with --pin")


def _match(node: Node, graph: Graph, masks: Container[str]) -> TimeNorm | None:
    return time_norm(node.output, graph, masks) if data_and_channel_operand(node, graph) else None
