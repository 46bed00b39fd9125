"""Means and norms over the valid samples only. Their input's padding holds zeros."""

import numpy as np

from tilepass.model.graph import Node
from tilepass.model.types import known_size
from tilepass.passes.buckets.masks import Masks


def masked_mean(node: Node, masks: Masks) -> None:
    builder, share = masks.builder, masks.share(node.input(0))
    if not node.attribute("keepdims", 1):
        share = builder.op("Reshape", [share, builder.ints([])], f"{share}/scalar")
    diluted = builder.fresh(f"{node.output}/diluted")
    builder.clone(node, node.inputs, diluted)
    builder.op("Div", [diluted, share], f"{node.output}/valid", node.output)


def masked_norm(node: Node, output: str, masks: Masks) -> None:
    """An InstanceNormalization that stays native, since spelled out its square overflows fp16.

    Centred and masked, the data has a mean of zero. Divided by the root of the valid share, it
    has the variance of its valid part.
    """
    builder, data = masks.builder, node.input(0)
    padded = masks.padded(data)

    def op(op_type: str, *inputs: str, out: str = "") -> str:
        return builder.op(op_type, inputs, f"{node.output}/{op_type}", out)

    share, root = masks.share(data), op("Sqrt", masks.share(data))
    mean = op("Div", builder.mean(data, range(2, padded.rank), f"{node.output}/diluted"), share)
    weighted = op("Mul", op("Sub", data, mean), op("Div", masks.mask(data), root))
    channels = known_size(builder.graph.shape(node.input(1)))
    plain = [builder.constant(np.full(channels, k, padded.dtype), "plain") for k in (1, 0)]
    normal = builder.clone(node, [weighted, *plain], builder.fresh(f"{node.output}/normal"))
    column = builder.ints([1, -1, *(1,) * (padded.rank - 2)])
    scale, bias = (op("Reshape", name, column) for name in node.inputs[1:])
    op("Add", op("Mul", normal.output[0], op("Mul", scale, root)), bias, out=output)
