"""Means and norms over the valid samples only. Their input's padding holds zeros."""

import numpy as np

from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import known_size
from tilepass.passes.buckets.masks import Masks


def masked_mean(node: Node, masks: Masks) -> None:
    builder, share = masks.builder, masks.share(node.input(0))
    if not node.attribute("keepdims", 1):
        share = builder.op("Reshape", [share, []], f"{share}/scalar")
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
    op = builder.under(f"{node.output}/")
    share, root = masks.share(data), op("Sqrt", masks.share(data))
    mean = op("Div", builder.mean(data, range(2, padded.rank), f"{node.output}/diluted"), share)
    weighted = op("Mul", op("Sub", data, mean), op("Div", masks.mask(data), root))
    channels = builder.graph.extent(node.input(1), 0)
    plain = [builder.constant(np.full(channels, k, padded.dtype), "plain") for k in (1, 0)]
    normal = builder.clone(node, [weighted, *plain], builder.fresh(f"{node.output}/normal"))
    column = [1, -1, *(1,) * (padded.rank - 2)]
    scale, bias = (op("Reshape", name, column) for name in node.inputs[1:])
    op("Add", op("Mul", normal.output[0], op("Mul", scale, root)), bias, out=output)


def before_groups(norm: Node, graph: Graph) -> str | None:
    """The [1, C, T] value that a GroupNorm splits into groups, if ``norm`` is that of one."""
    split = graph.made_by(norm.input(0), "Reshape")
    if split is None or norm.op != "InstanceNormalization":
        return None
    source, grouped = graph.shape(split.input(0)), graph.shape(split.output)
    is_plain = all(graph.array(name) is not None for name in norm.inputs[1:])
    if not (is_plain and len(source) == 3 and len(grouped) == 4 and source[0] == grouped[0] == 1):
        return None
    is_fixed = all(isinstance(dim, int) for dim in (source[1], *grouped[1:3]))
    return split.input(0) if is_fixed and source[1] == known_size(grouped[1:3]) else None


def masked_group_norm(node: Node, data: str, output: str, masks: Masks) -> None:
    """As ``masked_norm``, but centred and scaled while ``data`` still has its channels.

    The NPU works on 32 channels at once, so arithmetic on a few groups takes several times as long.
    """
    builder, dtype = masks.builder, masks.padded(data).dtype
    groups, members = builder.graph.dims(node.input(0))[1:3]
    op = builder.under(f"{node.output}/")

    def constant(values: Array) -> str:
        return builder.constant(values.astype(dtype), f"{node.output}/constant")

    share, root = masks.share(data), op("Sqrt", masks.share(data))
    belongs = np.eye(groups).repeat(members, 1)
    by_channel = builder.mean(data, [2], f"{node.output}/diluted")
    by_group = op("Conv", by_channel, constant(belongs[..., None] / members))
    mean = op("Div", op("Conv", by_group, constant(belongs.T[..., None])), share)
    weighted = op("Mul", op("Sub", data, mean), op("Div", masks.mask(data), root))
    merged = op("Reshape", weighted, [1, groups, -1])
    plain = [constant(np.full(groups, k)) for k in (1, 0)]
    normal = builder.clone(node, [merged, *plain], builder.fresh(f"{node.output}/normal"))
    result = op("Reshape", normal.output[0], [1, groups * members, -1])
    scale, bias = (np.repeat(np.asarray(builder.graph.array(n)), members) for n in node.inputs[1:])
    result = op("Mul", result, op("Mul", constant(scale[None, :, None]), root))
    if bias.any():
        result = op("Add", result, constant(bias[None, :, None]))
    op("Reshape", result, [1, groups, members, -1], out=output)
