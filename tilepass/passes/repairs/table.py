"""What is right on a CPU and wrong on Hexagon. docs/hexagon.md gives the evidence.

``inspect``, ``--repair``, ``tune`` and the cause that ``emulate`` names all read this table.
"""

from collections.abc import Callable
from typing import NamedTuple

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.repairs import (
    depthwise,
    edge_pad,
    elementwise,
    pooling,
    short_conv,
    upsampling,
)


class Hazard(NamedTuple):
    """``cure`` emits what replaces the node, or raises Refusal before it emits anything."""

    name: str
    fault: str
    applies: Callable[[Node, Graph], bool]
    cure: Callable[[Node, Builder], None]


# A cure may bring in a later hazard, so they are applied in this order.
HAZARDS = (
    Hazard(
        "resize",
        "Resize has been reported to give wrong results on devices",
        upsampling.is_resize,
        upsampling.replace_resize,
    ),
    Hazard(
        "conv-transpose",
        "a depthwise ConvTranspose has been reported wrong on devices, and a dilated one does "
        "not compile",
        upsampling.is_grouped_or_dilated,
        upsampling.replace_transposed,
    ),
    Hazard(
        "edge-pad",
        "a Pad that repeats the edge can give garbage",
        edge_pad.repeats_edge,
        edge_pad.join_edges,
    ),
    Hazard(
        "average-pool",
        "an AveragePool that counts its padding can give noise",
        pooling.counts_padding,
        pooling.convolve,
    ),
    Hazard(
        "depthwise",
        "a depthwise Conv with one or two channels past a multiple of 32 can get those wrong",
        depthwise.has_stray_channels,
        depthwise.fill_the_block,
    ),
    Hazard(
        "pow",
        "Pow(x, 2) can give noise",
        elementwise.is_square_by_pow,
        elementwise.multiply,
    ),
    Hazard(
        "softplus",
        "Softplus, and so Mish, keeps only about 40 dB",
        elementwise.has_softplus,
        elementwise.spell_softplus,
    ),
    Hazard(
        "short-conv",
        "an fp16 Conv is miscompiled at many lengths below 4 × (kernel − 1) × dilation",
        short_conv.is_short,
        short_conv.lengthen,
    ),
    Hazard(
        "conv-tanh",
        "a Tanh that is fused with the Conv before it keeps about 29 dB of a quiet signal",
        elementwise.fuses_with_conv,
        elementwise.keep_apart,
    ),
)
EVERY_HAZARD = tuple(hazard.name for hazard in HAZARDS)
# What a plan repairs if it names no hazards, as those before version 3 do not. It never grows.
FIRST_HAZARDS = (
    "resize",
    "conv-transpose",
    "edge-pad",
    "average-pool",
    "depthwise",
    "pow",
    "softplus",
    "short-conv",
    "conv-tanh",
)


def hazard_at(node: Node, graph: Graph) -> Hazard | None:
    return next((hazard for hazard in HAZARDS if hazard.applies(node, graph)), None)
