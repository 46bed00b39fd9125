"""The op table. Tiling, folding, masks, cuts and windows all read it, so a new op is one row.

An op without a row is a barrier to channels, and opaque to time.
"""

from dataclasses import replace

from tilepass.model.graph import RANDOM_OPS
from tilepass.passes.ops import moves, positions, windows
from tilepass.passes.ops.channels import (
    along_axis,
    broadcasting,
    channel_norm,
    expand,
    pool,
    quantization,
    reduced_axes,
    reduction,
    reshape,
    squeezing,
    unary,
)
from tilepass.passes.ops.rule import Axes, Refusal, Rule, TimeRule, Window

__all__ = [
    "OPAQUE",
    "POINTWISE",
    "RULES",
    "Axes",
    "Refusal",
    "Rule",
    "TimeRule",
    "Window",
    "along_axis",
    "broadcasting",
    "channel_norm",
    "channel_rule",
    "expand",
    "pool",
    "quantization",
    "reduced_axes",
    "reduction",
    "reshape",
    "squeezing",
    "time_rule",
    "unary",
    "why_no_rule",
]

POINTWISE = TimeRule("pointwise", positions.elementwise)
OPAQUE = TimeRule("opaque", positions.opaque)
_KEEPS_ZERO = replace(POINTWISE, keeps_zero="first")
_SAFE_AT_0 = replace(POINTWISE, harmless=(0.0,))
_SAFE_AT_1 = replace(POINTWISE, harmless=(1.0,))
_SELECTS = replace(POINTWISE, follow=positions.selecting)
_DIVIDES = replace(POINTWISE, keeps_zero="first", harmless=(None, 1.0))
_SUMS = TimeRule("reduces", positions.summing)
_ONLY_BESIDE_TIME = TimeRule("reduces", positions.reducing_beside_time)

_ARITHMETIC = Rule("elementwise", broadcasting, time=POINTWISE)
_UNARY = Rule("elementwise", unary, time=POINTWISE)
_CURVE = replace(_UNARY, by_position=True)
_ACTIVATION = Rule("activation", unary, time=POINTWISE)
_REDUCTION = Rule("reduction over other axes", reduction, time=_ONLY_BESIDE_TIME)
_SUM = replace(_REDUCTION, by_position=True, time=_SUMS)
_NORM = Rule("normalisation", channel_norm, by_position=True)
_POOL = Rule("pooling", pool, folds=False)
_GLUE = Rule("shape change, between other nodes", reshape, folds=False, glue=True)


def _each(ops: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(ops.split(), rule)


def _whole(family: str, time: TimeRule) -> Rule:
    """An op that never runs tile by tile."""
    return Rule(family, None, folds=False, time=time)


def _window(follow: windows.Reader) -> TimeRule:
    return TimeRule("window", windows.sliding(follow))


def _moves(follow: moves.Follow) -> TimeRule:
    return TimeRule("rearranges", follow, keeps_zero="first")


RULES: dict[str, Rule] = {
    **_each("Add Sub", replace(_ARITHMETIC, time=replace(POINTWISE, keeps_zero="all"))),
    "Mul": replace(_ARITHMETIC, time=replace(POINTWISE, keeps_zero="any")),
    "Div": replace(_ARITHMETIC, time=_DIVIDES),
    "Mod": replace(_ARITHMETIC, time=_DIVIDES, compiles=False),
    "Pow": replace(_ARITHMETIC, time=replace(POINTWISE, harmless=(1.0, 1.0))),
    **_each("Sum Mean Where And Or Xor", _ARITHMETIC),
    **_each(
        "Min Max Equal Less LessOrEqual Greater GreaterOrEqual", replace(_ARITHMETIC, time=_SELECTS)
    ),
    **_each("Abs Neg", replace(_UNARY, time=_KEEPS_ZERO)),
    **_each("Sign Floor Ceil Round Cast Not IsNaN", _UNARY),
    **_each("Sqrt Reciprocal", replace(_UNARY, time=_SAFE_AT_1)),
    "Erf": replace(_UNARY, time=_KEEPS_ZERO),  # The compiler takes it as a part of a GELU.
    "IsInf": replace(_UNARY, compiles=False),
    "Sin": replace(_CURVE, time=_KEEPS_ZERO),
    **_each("Cos Atan", _CURVE),
    **_each("Exp Tan", replace(_CURVE, time=_SAFE_AT_0)),
    "Log": replace(_CURVE, time=_SAFE_AT_1),
    **_each("Asin Acos Sinh Cosh Asinh Atanh", replace(_CURVE, time=_SAFE_AT_0, compiles=False)),
    "Acosh": replace(_CURVE, time=_SAFE_AT_1, compiles=False),
    **_each("Relu LeakyRelu Tanh Gelu", replace(_ACTIVATION, time=_KEEPS_ZERO)),
    **_each("ThresholdedRelu Sigmoid HardSigmoid HardSwish Swish", _ACTIVATION),
    "Clip": replace(_ACTIVATION, time=_SELECTS),
    **_each("Softsign Shrink", replace(_ACTIVATION, compiles=False)),
    **_each("Elu Selu", replace(_ACTIVATION, by_position=True, time=_KEEPS_ZERO)),
    **_each("Softplus Mish", replace(_ACTIVATION, by_position=True)),
    "Celu": replace(_ACTIVATION, by_position=True, compiles=False),
    "PRelu": replace(_ACTIVATION, split=broadcasting, time=_KEEPS_ZERO),
    **_each("ReduceMax ReduceMin", _REDUCTION),
    **_each("ReduceMean ReduceSum ReduceL2", _SUM),
    **_each("ReduceSumSquare ReduceL1", replace(_SUM, compiles=False)),
    "ReduceLogSumExp": replace(_SUM, time=_ONLY_BESIDE_TIME),
    **_each(
        "ReduceProd ReduceLogSum",
        replace(_SUM, time=replace(_ONLY_BESIDE_TIME, harmless=(1.0,)), compiles=False),
    ),
    "BatchNormalization": replace(
        _NORM, by_position=False, time=TimeRule("pointwise", positions.batch_norm)
    ),
    "InstanceNormalization": replace(_NORM, time=TimeRule("reduces", positions.norm_over_time)),
    "GroupNormalization": replace(_NORM, folds=False, time=OPAQUE),
    **_each(
        "Softmax LogSoftmax LpNormalization LayerNormalization RMSNormalization",
        Rule(
            "normalisation over other axes",
            along_axis,
            folds=False,
            by_position=True,
            time=TimeRule("pointwise", positions.mixing_beside_time),
        ),
    ),
    "GlobalAveragePool": replace(_POOL, folds=True, time=_SUMS),
    "GlobalMaxPool": replace(_POOL, folds=True, time=_ONLY_BESIDE_TIME),
    **_each("AveragePool MaxPool", replace(_POOL, time=_window(windows.pooling))),
    **_each("QuantizeLinear DequantizeLinear", Rule("quantization", quantization, time=OPAQUE)),
    "Reshape": replace(_GLUE, time=_moves(moves.reshaping)),
    "Expand": replace(_GLUE, split=expand, time=_moves(moves.expanding)),
    **_each("Squeeze Unsqueeze", replace(_GLUE, split=squeezing, time=_moves(moves.squeezing))),
    "Identity": replace(_GLUE, split=unary, folds=True, time=_KEEPS_ZERO),
    "Conv": _whole("convolution", _window(windows.convolution)),
    "ConvTranspose": _whole("convolution", _window(windows.transposed_convolution)),
    "Pad": _whole("change of length", _window(windows.padding)),
    "Slice": _whole("change of length", _window(windows.slicing)),
    "Resize": _whole("change of length", _window(windows.resizing)),
    "DepthToSpace": _whole("change of length", _window(windows.unpacking)),
    "MatMul": _whole("linear layer", TimeRule("pointwise", positions.product)),
    "Gemm": _whole("linear layer", TimeRule("pointwise", positions.product)),
    "Gather": _whole("look-up", TimeRule("rearranges", moves.gathering)),
    "Transpose": _whole("shape change", _moves(moves.transposing)),
    "Tile": _whole("shape change", _moves(moves.tiling)),
    "Split": _whole("shape change", _moves(moves.beside_time)),
    "Concat": _whole("shape change", replace(_moves(moves.beside_time), keeps_zero="all")),
}


def channel_rule(op: str) -> Rule | None:
    """The row of an op that can run on a slice of the channels."""
    rule = RULES.get(op)
    return rule if rule and rule.split else None


def time_rule(op: str) -> TimeRule:
    rule = RULES.get(op)
    if rule is None:
        return OPAQUE
    return rule.time or (POINTWISE if rule.split in (unary, broadcasting) else OPAQUE)


def why_no_rule(op: str) -> str:
    if op.startswith(("Conv", "QLinearConv", "MatMul", "QLinearMatMul", "Gemm", "LSTM", "GRU")):
        return "it mixes channels"
    if op in RANDOM_OPS:
        return "every tile would draw its own random numbers"
    if op in ("If", "Loop", "Scan"):
        return "subgraphs are kept as they are"
    if op == "DynamicQuantizeLinear":
        return "its scale depends on every channel"
    return "no rule covers this op"
