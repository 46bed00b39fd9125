"""The op table. Every pass reads it, so a new op is one row.

An op without a row is a barrier to channels, and opaque to time.
"""

from dataclasses import replace
from typing import Any, NoReturn

from tilepass.model.graph import RANDOM_OPS, Node
from tilepass.passes.ops import attention, moves, positions, windows
from tilepass.passes.ops.channels import (
    along_axis,
    broadcasting,
    channel_norm,
    expand,
    pool,
    quantization,
    reduction,
    reshape,
    squeezing,
    unary,
)
from tilepass.passes.ops.rule import IntegerForm, Refusal, Rule, TimeRule, ValueRange

POINTWISE = TimeRule("pointwise", positions.elementwise, two_axes=True)
_KEEPS_ZERO = replace(POINTWISE, keeps_zero="first")
_SAFE_AT_0 = replace(POINTWISE, harmless=(0.0,))
_SAFE_AT_1 = replace(POINTWISE, harmless=(1.0,))
_SELECTS = replace(POINTWISE, follow=positions.selecting)
_DIVIDES = replace(POINTWISE, keeps_zero="first", harmless=(None, 1.0))
_SUMS = TimeRule("reduces", positions.summing)
_AVERAGES = replace(_SUMS, averages=True)
_ONLY_BESIDE_TIME = TimeRule("reduces", positions.reducing_beside_time)
_MIXES_BESIDE_TIME = TimeRule("pointwise", positions.mixing_beside_time)
_SOFTMAX = TimeRule("attends", attention.softmax, two_axes=True)
_PRODUCT = TimeRule("attends", attention.product, two_axes=True)
_BY_OFFSET = TimeRule("attends", attention.by_offset, two_axes=True)

_NEVER_NEGATIVE = ValueRange(never_negative=True)
_NO_LARGER = ValueRange(no_larger_than_input=True)
_WITHIN_INPUT = ValueRange(no_lower_than_input=True, no_larger_than_input=True)
_PERIODIC = ValueRange(periodic=True)

# Hexagon requires these of Tanh and Sigmoid. Other ops take them for their known range.
_MINUS_1_TO_1 = IntegerForm(output=(2.0**-15, 2**15))
_0_TO_1 = IntegerForm(output=(2.0**-16, 0))
_SINUSOID = _MINUS_1_TO_1._replace(timed_as="Tanh")  # The nearest op that has a price.
_SAME_INTEGERS = IntegerForm(output="inputs")
_SCALE_AND_BIAS = IntegerForm(operands=2, has_bias=True)


def _opaque(reason: str = "there is no masked form of this op") -> TimeRule:
    def refuse(*_: object) -> NoReturn:
        raise Refusal(reason)

    return TimeRule("opaque", refuse)


def _window(follow: windows.WindowReader) -> TimeRule:
    return TimeRule("window", windows.sliding(follow))


def _rearranges(follow: moves.Follow) -> TimeRule:
    return TimeRule("rearranges", follow, keeps_zero="first")


def _whole(family: str, time: TimeRule, **columns: Any) -> Rule:
    """An op that never runs tile by tile."""
    return Rule(family, None, time, folds=False, **columns)


def _each(ops: str, like: Rule, **columns: Any) -> dict[str, Rule]:
    """A row for each of ``ops``, which differs from ``like`` in these ``columns``."""
    return dict.fromkeys(ops.split(), replace(like, **columns))


_BETWEEN_INTEGERS = _opaque("a mask cannot go between integer ops; start from the float model")
_DEPENDS_ON_DATA = _opaque("its shape or its path depends on the data")
_CARRIES_STATE = _opaque("it carries a state from each sample to the next")
_MIXES = "it mixes channels"

_UNKNOWN = _whole("other", _opaque())
_ARITHMETIC = Rule("elementwise", broadcasting, POINTWISE)
_UNARY = Rule("elementwise", unary, POINTWISE)
_CURVE = replace(_UNARY, by_position=True)
_ACTIVATION = Rule("activation", unary, POINTWISE)
_REDUCTION = Rule("reduction over other axes", reduction, _ONLY_BESIDE_TIME)
_SUM = replace(_REDUCTION, by_position=True, time=_SUMS)
_NORM = Rule("normalisation", channel_norm, _opaque(), channels="first")
_FUSED_NORM = replace(_NORM, by_position=True, tiles_alone=True, flops=7)
_ALONG_AXIS = Rule(
    "normalisation over other axes", along_axis, _MIXES_BESIDE_TIME, folds=False, by_position=True
)
_POOL = Rule("pooling", pool, _window(windows.pooling), channels="first")
_CONV = _whole("convolution", _window(windows.convolution), why_whole=_MIXES, channels="first")
_LINEAR = _whole("linear layer", _PRODUCT, why_whole=_MIXES)
_INTEGER_LAYER = _whole("integer layer", _opaque(), why_whole=_MIXES, has_weights=True)
_COPY = _whole("shape change", _opaque(), moves="copies", flops=0, integers=_SAME_INTEGERS)
_NEW_LENGTH = replace(_COPY, family="change of length")
_RESHAPE = replace(_COPY, split=reshape, moves="in order", values=_WITHIN_INPUT)
_RANDOM = _whole(
    "random numbers",
    _opaque("it draws random numbers"),
    why_whole="every tile would draw its own random numbers",
)
_CONTROL_FLOW = _whole(
    "control flow", _DEPENDS_ON_DATA, why_whole="subgraphs are kept as they are", has_weights=True
)

RULES: dict[str, Rule] = {
    # Elementwise
    **_each("Add Sub", _ARITHMETIC, time=replace(POINTWISE, keeps_zero="all"), affine=True),
    **_each("Mul", _ARITHMETIC, time=replace(POINTWISE, keeps_zero="any"), affine=True),
    **_each("Div", _ARITHMETIC, time=_DIVIDES, affine=True),
    **_each("Mod", _ARITHMETIC, time=_DIVIDES, compiles=False),
    **_each("Pow", _ARITHMETIC, time=replace(POINTWISE, harmless=(1.0, 1.0))),
    **_each("Sum Mean And Or Xor", _ARITHMETIC),
    **_each("Where", _ARITHMETIC, flops=0),
    **_each("Min Max Equal Less LessOrEqual Greater GreaterOrEqual", _ARITHMETIC, time=_SELECTS),
    **_each("Abs", _UNARY, time=_KEEPS_ZERO, values=_NO_LARGER._replace(never_negative=True)),
    **_each("Neg", _UNARY, time=_KEEPS_ZERO, values=_NO_LARGER),
    **_each("Cast", _UNARY, flops=0, values=_NO_LARGER),
    **_each("Sign Floor Ceil Round Not IsNaN", _UNARY),
    **_each("Sqrt Reciprocal", _UNARY, time=_SAFE_AT_1),
    **_each("Erf", _UNARY, time=_KEEPS_ZERO),  # The compiler takes it as a part of a GELU.
    **_each("IsInf", _UNARY, compiles=False),
    **_each("Sin", _CURVE, time=_KEEPS_ZERO, values=_PERIODIC, integers=_SINUSOID),
    **_each("Cos", _CURVE, values=_PERIODIC, integers=_SINUSOID),
    **_each("Tan", _CURVE, time=_SAFE_AT_0, values=_PERIODIC),
    **_each("Atan", _CURVE),
    **_each("Exp", _CURVE, time=_SAFE_AT_0, values=_NEVER_NEGATIVE),
    **_each("Log", _CURVE, time=_SAFE_AT_1),
    **_each("Asin Acos Sinh Cosh Asinh Atanh", _CURVE, time=_SAFE_AT_0, compiles=False),
    **_each("Acosh", _CURVE, time=_SAFE_AT_1, compiles=False),
    # Activations
    **_each(
        "Relu",
        _ACTIVATION,
        time=_KEEPS_ZERO,
        values=_NEVER_NEGATIVE,
        integers=IntegerForm(only_clips=True),
    ),
    **_each("Clip", _ACTIVATION, time=_SELECTS, integers=IntegerForm(operands=1, only_clips=True)),
    **_each("LeakyRelu Gelu", _ACTIVATION, time=_KEEPS_ZERO),
    **_each("Tanh", _ACTIVATION, time=_KEEPS_ZERO, integers=_MINUS_1_TO_1),
    **_each("Sigmoid", _ACTIVATION, values=_NEVER_NEGATIVE, integers=_0_TO_1),
    **_each("ThresholdedRelu HardSigmoid HardSwish Swish", _ACTIVATION),
    **_each("Softsign Shrink", _ACTIVATION, compiles=False),
    **_each("Elu Selu", _ACTIVATION, by_position=True, time=_KEEPS_ZERO),
    **_each("Softplus", _ACTIVATION, by_position=True, values=_NEVER_NEGATIVE),
    **_each("Mish", _ACTIVATION, by_position=True),
    **_each("Celu", _ACTIVATION, by_position=True, compiles=False),
    **_each("PRelu", _ACTIVATION, split=broadcasting, time=_KEEPS_ZERO),
    # Reductions and pools
    **_each("ReduceMax ReduceMin", _REDUCTION, values=_WITHIN_INPUT),
    **_each("ReduceMean", _SUM, time=_AVERAGES, values=_WITHIN_INPUT),
    **_each("ReduceSum", _SUM),
    **_each("ReduceL2", _SUM, values=_NEVER_NEGATIVE),
    **_each("ReduceSumSquare ReduceL1", _SUM, values=_NEVER_NEGATIVE, compiles=False),
    **_each("ReduceLogSumExp", _SUM, time=_ONLY_BESIDE_TIME),
    **_each(
        "ReduceProd ReduceLogSum",
        _SUM,
        time=replace(_ONLY_BESIDE_TIME, harmless=(1.0,)),
        compiles=False,
    ),
    **_each("GlobalAveragePool", _POOL, time=_AVERAGES, values=_WITHIN_INPUT),
    **_each("GlobalMaxPool", _POOL, time=_ONLY_BESIDE_TIME, values=_WITHIN_INPUT),
    **_each("AveragePool MaxPool", _POOL, folds=False),
    # Norms
    **_each(
        "BatchNormalization",
        _NORM,
        time=TimeRule("pointwise", positions.batch_norm),
        affine=True,
        flops=2,
    ),
    **_each(
        "InstanceNormalization",
        _FUSED_NORM,
        time=TimeRule("reduces", positions.norm_over_time),
        integers=_SCALE_AND_BIAS,
    ),
    **_each("GroupNormalization", _FUSED_NORM, folds=False),
    **_each("LayerNormalization", _ALONG_AXIS, flops=7, integers=_SCALE_AND_BIAS),
    **_each("Softmax", _ALONG_AXIS, time=_SOFTMAX, flops=3, integers=_0_TO_1),
    **_each("LogSoftmax", _ALONG_AXIS, time=_SOFTMAX),
    **_each("LpNormalization RMSNormalization", _ALONG_AXIS),
    # Layers
    **_each("Conv", _CONV),
    **_each("ConvTranspose", _CONV, time=_window(windows.transposed_convolution)),
    **_each("MatMul", _LINEAR, channels="last"),
    **_each("Gemm", _LINEAR),
    # Ops that only move data
    **_each("Identity", _RESHAPE, split=unary, time=_KEEPS_ZERO, folds=True),
    **_each("Reshape", _RESHAPE, time=_rearranges(moves.reshaping)),
    **_each("Squeeze Unsqueeze", _RESHAPE, split=squeezing, time=_rearranges(moves.squeezing)),
    **_each("Expand", _RESHAPE, split=expand, time=_rearranges(moves.expanding), moves="copies"),
    **_each("Transpose", _COPY, time=_rearranges(moves.transposing), values=_WITHIN_INPUT),
    **_each("Tile", _COPY, time=_rearranges(moves.tiling)),
    **_each("Split", _COPY, time=_rearranges(moves.splitting)),
    **_each("Concat", _COPY, time=TimeRule("rearranges", moves.joining, keeps_zero="all")),
    **_each("Gather", _COPY, family="look-up", time=TimeRule("rearranges", moves.gathering)),
    **_each("GatherElements", _UNKNOWN, family="look-up", time=_BY_OFFSET, flops=0),
    **_each("Slice", _NEW_LENGTH, time=TimeRule("window", windows.slicing)),
    **_each(
        "Pad",
        _NEW_LENGTH,
        time=_window(windows.padding),
        integers=IntegerForm("inputs", operands=1),
    ),
    # Stored plans hold a range for the results of these four.
    **_each("Flatten", _COPY, moves="in order", integers=IntegerForm()),
    **_each("SpaceToDepth", _COPY, integers=IntegerForm()),
    **_each("DepthToSpace", _NEW_LENGTH, time=_window(windows.unpacking), integers=IntegerForm()),
    **_each(
        "Resize",
        _NEW_LENGTH,
        time=_window(windows.resizing),
        moves=None,
        integers=IntegerForm(operands=1),
    ),
    # Quantised models
    **_each(
        "QuantizeLinear DequantizeLinear", Rule("quantization", quantization, _BETWEEN_INTEGERS)
    ),
    **_each(
        "com.microsoft.QuantizeLinear com.microsoft.DequantizeLinear",
        _UNKNOWN,
        time=_BETWEEN_INTEGERS,
    ),
    **_each(
        "DynamicQuantizeLinear",
        _UNKNOWN,
        time=_BETWEEN_INTEGERS,
        why_whole="its scale depends on every channel",
    ),
    **_each("ConvInteger QLinearConv", _INTEGER_LAYER, channels="first"),
    **_each("MatMulInteger", _INTEGER_LAYER, channels="last"),
    **_each("QLinearMatMul", _INTEGER_LAYER),
    # Ops that stay on the host
    **_each("LSTM GRU RNN", _UNKNOWN, time=_CARRIES_STATE, why_whole=_MIXES, has_weights=True),
    **_each("CumSum", _UNKNOWN, time=_CARRIES_STATE),
    **_each("NonZero Compress Unique", _UNKNOWN, time=_DEPENDS_ON_DATA),
    **_each("If", _CONTROL_FLOW),
    **_each("Loop", _CONTROL_FLOW, time=_opaque("its count is not fixed, or is above 64")),
    **_each("Scan", _CONTROL_FLOW, time=_CARRIES_STATE),
    **_each(
        "Shape Size",
        _whole("size", _opaque("the result depends on the length, which padding changes")),
    ),
    **_each("Constant ConstantOfShape", _UNKNOWN, flops=0),
    **dict.fromkeys(RANDOM_OPS - {"Dropout"}, _RANDOM),
    **_each("Dropout", _RANDOM, flops=0),
}


def rule_of(op: str) -> Rule:
    return RULES.get(op, _UNKNOWN)


def values_read(node: Node) -> tuple[str, ...]:
    """What ``node`` reads for more than its shape."""
    return () if rule_of(node.op).reads_only_shape else node.reads


def values_read_outside_layers(node: Node) -> tuple[str, ...]:
    """For a walk upstream that ends at each layer."""
    return () if rule_of(node.op).is_layer else values_read(node)
