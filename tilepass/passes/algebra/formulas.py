"""A norm, a Snake and a GELU as exporters spell them out. Every pass finds them here."""

import math
from collections.abc import Container
from typing import NamedTuple

from tilepass.model.graph import Graph
from tilepass.passes.algebra.operands import data_and_channel_operand
from tilepass.passes.algebra.patterns import ANY, SCALAR, Op, Pattern, number
from tilepass.passes.algebra.square import squared
from tilepass.passes.ops.channels import reduced_axes
from tilepass.passes.ops.rule import Refusal

x, mask = ANY.named("x"), ANY.named("mask")
epsilon = SCALAR.named("epsilon")


def square(base: Pattern) -> Pattern:
    spellings = Op("Mul", base) | Op("Pow", base)
    return spellings.where(lambda value, graph: squared(graph.producer[value], graph))


def mean(data: Pattern) -> Pattern:
    return Op("ReduceMean", data) | Op("GlobalAveragePool", data)


def axes_of(reduction: str, graph: Graph) -> list[int]:
    """The axes that were reduced to make this value. Empty if they are not known."""
    try:
        return reduced_axes(graph.producer[reduction], graph)
    except Refusal:
        return []


def keeps_axes(reduction: str, graph: Graph) -> bool:
    return bool(graph.producer[reduction].attribute("keepdims", 1))


# Snake: x + sin(alpha * x)**2 / alpha, where the last factor is a value of its own.


def _by_channel(product: str, graph: Graph) -> object:
    return data_and_channel_operand(graph.producer[product], graph)


def _wave(angle: Pattern) -> Pattern:
    return square(Op("Sin", angle))


WAVE = _wave(ANY)
_angle = (x * ANY.named("alpha")).where(_by_channel)
SNAKE = x + (_wave(_angle) * ANY.named("inverse")).where(_by_channel)

# GELU, with its three factors in any order.

_gate = Op("Erf", x / math.sqrt(2) | x * math.sqrt(0.5)) + 1
_half = SCALAR.where(lambda value, graph: graph.scalar(value) == 0.5)
GELU = x * _gate * _half | x * _half * _gate | _gate * _half * x

GELU_SLOPE, GELU_CUBE = math.sqrt(2 / math.pi), 0.044715
_cubic = (x**3 | x * (x * x)) * GELU_CUBE | x * GELU_CUBE * x * x
_tanh_gate = Op("Tanh", (x + _cubic) * GELU_SLOPE) + 1
TANH_GELU = x * _tanh_gate * _half | x * _half * _tanh_gate | _tanh_gate * _half * x

# A norm over time. A wider pattern would change what stored plans make.


def _is_over_time(reduction: str, graph: Graph) -> bool:
    positions = list(range(2, len(graph.shape(reduction))))
    return keeps_axes(reduction, graph) and axes_of(reduction, graph) == positions


def _time_mean(data: Pattern) -> Pattern:
    return Op("ReduceMean", data).where(_is_over_time)


_share = _time_mean(mask).named("share")
_centred = (x - _time_mean(x)).named("centred")
CENTRED_ON_VALID = (x - _time_mean(x) / _share).named("centred")
_masked = (CENTRED_ON_VALID * mask).named("masked")

_PLAIN_NORM = _centred / Op("Sqrt", _time_mean(square(_centred)) + epsilon)
_MASKED_NORM = _masked / Op("Sqrt", _time_mean(square(_masked)) / _share + epsilon)
# What a bucket makes of a native norm, and what the rewrite native-norm makes of a masked one.
WEIGHTED_NORM = Op(
    "InstanceNormalization", CENTRED_ON_VALID * (mask / Op("Sqrt", _share).named("root"))
)


class TimeNorm(NamedTuple):
    """A norm of ``data`` over time, where ``centred`` is the data less its mean.

    ``share`` is the mean of ``mask``. Both are empty if there is no mask.
    """

    data: str
    centred: str
    epsilon: float
    mask: str = ""
    share: str = ""


def time_norm(value: str, graph: Graph, masks: Container[str]) -> TimeNorm | None:
    found = (_PLAIN_NORM | _MASKED_NORM).match(value, graph)
    if found is None or ("mask" in found and found["mask"] not in masks):
        return None
    size = graph.scalar(found["epsilon"]) or 0.0
    masking = found.get("mask", ""), found.get("share", "")
    return TimeNorm(found["x"], found["centred"], size, *masking)


# Any norm, over any axes: a division by the root of a mean square.

CENTRED = x - mean(x).named("mean").where(keeps_axes)
_mean_square = (mean(square(x)) | Op("ReduceSum", square(x))).named("reduction")
_by_moments = mean(square(x)).named("reduction") - square(mean(x).named("mean"))
_variance = _mean_square | _by_moments | Op("Max", _by_moments, 0) | Op("Max", 0, _by_moments)
_times, _over = ANY.named("times"), ANY.named("over")
_corrected = _variance | _variance * _times | _variance / _over | _variance * _times / _over
_radicand = _corrected + epsilon | _corrected
# A bucket fills the padding with ones before a root.
_filled = _radicand | _radicand * mask + (number(1) - mask).named("fill")

ROOT = Op("Sqrt", _filled) | _filled**0.5 | Op("ReduceL2", x).named("reduction")
POWER_OF_MINUS_HALF = _filled**-0.5
_inverse_root = Op("Reciprocal", ROOT) | number(1) / ROOT | POWER_OF_MINUS_HALF
_numerator = ANY.named("numerator")
NORM = _numerator / ROOT | _numerator * _inverse_root
# Also with epsilon added after the root.
LOOSE_NORM = NORM | _numerator / (ROOT + SCALAR)
