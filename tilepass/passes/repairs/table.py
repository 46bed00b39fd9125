"""What is right on a CPU and wrong on Hexagon. docs/hexagon.md gives the evidence.

``inspect``, ``--repair``, ``tune`` and the cause that ``emulate`` names all read this table.
"""

from collections.abc import Callable
from typing import NamedTuple

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.repairs import (
    attention_mask,
    convs,
    elementwise,
    exponentials,
    masked_row,
    moves,
    norms,
    upsampling,
)
from tilepass.stored.plans import FIRST_HAZARDS


class Hazard(NamedTuple):
    """A kind of node that goes wrong, and its workaround.

    ``workaround`` emits what replaces the node, or raises Refusal before it emits anything.
    A model is first converted to ``opset``, if its own is older. One that is ``slow`` is made only
    by a plan that names it.
    """

    name: str
    fault: str
    applies: Callable[[Node, Graph], bool]
    workaround: Callable[[Node, Builder], None]
    opset: int = 0
    only_in_fp16: bool = False
    slow: bool = False


# A workaround may bring in a later hazard, so they are applied in this order.
HAZARDS = (
    Hazard(
        "layer-norm",
        "a LayerNorm or RMSNorm that is spelled out overflows fp16 once a value passes 256",
        norms.is_layer_norm,
        norms.make_native,
        opset=norms.LAYER_NORM_OPSET,
    ),
    Hazard(
        "root-of-squares",
        "the root of a sum of squares over channels overflows fp16 once a value passes 256",
        norms.is_root_of_squares,
        norms.project,
        only_in_fp16=True,
    ),
    Hazard(
        "exp",
        "a Softplus, Softmax or other formula that is spelled out with Exp overflows fp16 past 11",
        exponentials.can_overflow,
        exponentials.in_logarithms,
    ),
    Hazard(
        "deep-mask",
        "a mask such as -100,000 leaves the scores of a row in float32, and none in fp16",
        attention_mask.holds_a_deep_mask,
        attention_mask.make_shallow,
    ),
    Hazard(
        "attention-mask",
        "a Softmax's mask is beyond the range of fp16",
        attention_mask.is_beyond_fp16,
        attention_mask.clamp,
    ),
    Hazard(
        "masked-row",
        "a row that a mask such as -10,000 takes out whole has its scores rounded away in fp16",
        masked_row.can_lose_a_row,
        masked_row.level,
        only_in_fp16=True,
    ),
    Hazard(
        "wide-transpose",
        "a Transpose of five axes behind a linear layer does not compile if some have size 1",
        moves.has_idle_axes,
        moves.without_idle_axes,
    ),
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
        moves.repeats_edge,
        moves.join_edges,
    ),
    Hazard(
        "average-pool",
        "an AveragePool that counts its padding can give noise",
        convs.counts_padding,
        convs.convolve,
    ),
    Hazard(
        "depthwise",
        "a depthwise Conv with one or two channels past a multiple of 32 can get those wrong",
        convs.has_stray_channels,
        convs.fill_the_block,
    ),
    Hazard(
        "tanh-gelu",
        "a GELU that is spelled out with Tanh loses its negative side in 1 + tanh",
        elementwise.is_tanh_gelu,
        elementwise.gate_by_sigmoid,
        only_in_fp16=True,
    ),
    Hazard(
        "gelu",
        "a GELU keeps only about 50 dB where most of its input is negative",
        elementwise.is_gelu,
        elementwise.subtract_tail,
        only_in_fp16=True,
        slow=True,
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
        convs.is_short,
        convs.lengthen,
        only_in_fp16=True,
    ),
    Hazard(
        "column-conv",
        "a padded 2-D Conv over one column, to one channel, gives noise",
        convs.is_column_to_one_channel,
        convs.add_a_channel,
    ),
    Hazard(
        "narrow-product",
        "a MatMul of two values with few columns gives noise between two Reshapes",
        moves.is_narrow_between_reshapes,
        moves.widen,
        only_in_fp16=True,
    ),
    Hazard(
        "conv-tanh",
        "a Tanh that is fused with the Conv before it keeps about 29 dB of a quiet signal",
        elementwise.fuses_with_conv,
        elementwise.keep_apart,
        only_in_fp16=True,
    ),
)
EVERY_HAZARD = tuple(hazard.name for hazard in HAZARDS)
USUAL_HAZARDS = tuple(hazard.name for hazard in HAZARDS if not hazard.slow)
ONLY_IN_FP16 = frozenset(hazard.name for hazard in HAZARDS if hazard.only_in_fp16)
# Stored plans name the bytes of a bucket. So a bucket's file leaves norms to its plan, and takes
# a new workaround only where its result was noise.
IN_BUCKETS = (*FIRST_HAZARDS, "column-conv")


def hazard_at(node: Node, graph: Graph) -> Hazard | None:
    return next((one for one in HAZARDS if not one.slow and one.applies(node, graph)), None)
