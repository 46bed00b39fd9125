"""What a guard can look at: each sensor is one number of a window, which must stay below a limit.

The host reads inputs and outputs at no cost to the NPU. An inner value needs a tap, and is worth
one because inputs cannot tell all: a tone or a new speaker can clip it while they stay in range.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log
from typing import Literal, NamedTuple

from onnx import TensorProto

from tilepass.model.graph import Graph, Node
from tilepass.model.types import FP16_MAX, known_size
from tilepass.passes.algebra.ranges import largest_inverse
from tilepass.passes.ops.table import rule_of
from tilepass.passes.quantise.parameters import QuantParams
from tilepass.passes.through.convs import unchunked

# "high" is the greatest number, "low" the least with its sign turned, and "nearness" one over the
# smallest magnitude. The others are the host's, and ``readings`` defines them.
Statistic = Literal[
    "high",
    "low",
    "nearness",
    "level",
    "variation",
    "pause",
    "flat pause",
    "channel",
    "flat channel",
]
SIDES: tuple[Statistic, ...] = ("high", "low")
_OF_AN_INPUT: tuple[Statistic, ...] = (
    *("level", "variation", "pause", "flat pause"),
    *("channel", "flat channel"),
)
_OF_AN_OUTPUT: tuple[Statistic, ...] = ("level", "pause")
SMALL = 1024
POOL = (8, 4)
# The simulator's times, for a tap and for a million values. A pool sees only the high side.
_MS_PER_TAP, _MS_WHOLE, _MS_POOLED, _MS_REDUCED = 0.002, 0.18, 0.02, 0.33
_POOLED_FROM = 2**16
_SPAN_OF_A_CODE = 0.25  # So that a table's last row is nowhere near full, and the next far past it.
_FP16_SMALLEST = 2.0**-24


class Sensor(NamedTuple):
    """``value`` stands for all its chunks, so that a step's sizes have the same sensors."""

    value: str
    statistic: Statistic


@dataclass(frozen=True)
class Scale:
    """A sensor in one graph. It reads ``values``, and their taps take ``ms`` of the NPU.

    Past ``end`` the NPU's number is wrong, and ``span`` is the size of the range that ends there.
    With no ``end``, only a test can find a limit. One that is ``always`` on needs no test.
    """

    values: tuple[str, ...]
    end: float | None = None
    span: float = 1.0
    ms: float = 0.0
    always: bool = False

    def fill(self, reading: float) -> float:
        """1 at the end of the range, and on its wider side 0 for zero."""
        return reading if self.end is None else 1 + (reading - self.end) / self.span

    def reading(self, fill: float) -> float:
        return fill if self.end is None else self.end + (fill - 1) * self.span


def sensors_of(graph: Graph, floats: Sequence[str], signals: Sequence[str]) -> dict[Sensor, Scale]:
    """In the order of the graph. Of the inputs, ``floats`` have a range and ``signals`` a level."""
    outputs = sorted(name for name in graph.outputs if _is_float_data(name, graph))
    is_integer = any(params_of(name, graph) for name in graph.producer)
    found = dict(_codes(graph))
    for sensor, scale in (_in_integers if is_integer else _in_fp16)(graph, floats, outputs):
        sensor = Sensor(unchunked(sensor.value), sensor.statistic)
        if (known := found.get(sensor)) and known.values != scale.values:
            values, ms = (*known.values, *scale.values), known.ms + scale.ms
            scale = Scale(values, scale.end, scale.span, ms, scale.always)
        found[sensor] = scale
    for names, statistics in ((signals, _OF_AN_INPUT), (outputs, _OF_AN_OUTPUT)):
        found |= {Sensor(name, one): Scale((name,)) for name in names for one in statistics}
    return found


def _in_integers(
    graph: Graph, floats: Sequence[str], outputs: Sequence[str]
) -> Iterator[tuple[Sensor, Scale]]:
    def sides(name: str, own: QuantParams, slack: float) -> Iterator[tuple[Sensor, Scale]]:
        (low, high), is_port = own.range, name in graph.inputs or name in outputs
        for side, end in zip(SIDES, (high, -low), strict=True):
            ms = 0.0 if is_port else _integer_tap_ms(name, side, graph)
            yield Sensor(name, side), Scale((name,), end + slack, max(high, -low), ms, is_port)

    for name in floats:  # The host has an input before it is rounded, and so sees any clipping.
        for reader in graph.readers(name):
            if reader.op == "QuantizeLinear":
                yield from sides(name, _params(reader, graph), _params(reader, graph).scale)
    for name in graph.producer:
        if own := params_of(name, graph):
            rule = rule_of(graph.producer[unrounded(name, graph)].op)
            can_grow = (
                rule.integers.output == "calibration" and not rule.values.no_larger_than_input
            )
            if can_grow or (name in outputs and not isinstance(rule.integers.output, tuple)):
                yield from sides(name, own, 0)


def _in_fp16(
    graph: Graph, floats: Sequence[str], outputs: Sequence[str]
) -> Iterator[tuple[Sensor, Scale]]:
    """Only what a layer reads or makes, since a tap inside a GELU would keep it from compiling."""
    layers = (node for node in graph.nodes if rule_of(node.op).is_layer)
    beside_layers = (name for node in layers for name in (node.input(0), node.output))
    inner = (name for name in beside_layers if _is_float_data(name, graph))
    for name in dict.fromkeys([*floats, *inner, *outputs]):
        is_port = name in graph.inputs or name in outputs
        if name in floats or name not in graph.inputs:
            scale = Scale((name,), FP16_MAX, FP16_MAX, _float_tap_ms(name, graph), is_port)
            yield from ((Sensor(name, side), scale) for side in SIDES)
    for node in graph.nodes:
        for sensor, end in _domain(node, graph):
            is_small = known_size(graph.shape(sensor.value)) <= SMALL
            ms = _float_tap_ms(sensor.value, graph)
            yield sensor, Scale((sensor.value,), end, end, ms, always=is_small or not ms)


def _domain(node: Node, graph: Graph) -> Iterator[tuple[Sensor, float]]:
    """Where the NPU gives a finite number and the CPU a NaN or an infinity, unless it is proven."""
    name = node.input(1 if node.op == "Div" else 0)
    if not _is_float_data(name, graph):
        return
    exponent = graph.scalar(node.input(1)) if node.op == "Pow" else 1
    divides = node.op in ("Div", "Reciprocal") or (exponent or 0) < 0
    if divides and largest_inverse(name, graph) > FP16_MAX:
        yield Sensor(name, "nearness"), FP16_MAX  # The NPU divides through a reciprocal.
    if node.op == "Exp":
        yield Sensor(name, "high"), log(FP16_MAX)
    is_root = node.op == "Sqrt" or exponent is None or exponent % 1
    if (is_root or node.op == "Log") and largest_inverse(name, graph) > 1 / _FP16_SMALLEST:
        yield Sensor(name, "low"), _FP16_SMALLEST
        if node.op == "Log":
            yield Sensor(name, "nearness"), 1 / _FP16_SMALLEST


def _codes(graph: Graph) -> Iterator[tuple[Sensor, Scale]]:
    """An input that indexes a table must lie in it. The CPU refuses others, and the NPU cannot."""

    def copied_from(node: Node) -> Sequence[str]:
        copies = rule_of(node.op).moves or node.op in ("Cast", "Gather", "Slice")
        return node.inputs[:1] if copies else ()

    rows: dict[str, int] = {}
    for node in graph.nodes:
        if node.op == "Gather" and node.input(1) not in graph.weights:
            count = known_size([graph.shape(node.input(0))[node.attribute("axis", 0)]])
            for name in graph.upstream([node.input(1)], copied_from) & graph.inputs:
                rows[name] = max(count, rows.get(name, 0))
    for name in sorted(rows):
        for side, end in zip(SIDES, (rows[name] - 0.5, 0.5), strict=True):
            yield Sensor(name, side), Scale((name,), end, _SPAN_OF_A_CODE, always=True)


def is_pooled(name: str, graph: Graph) -> bool:
    """Whether an integer value is tapped through a pool. Any other comes out whole."""
    shape = [known_size([dim]) for dim in graph.shape(name)]
    fits = len(shape) == 4 and shape[2] % POOL[0] == 0 and shape[3] >= POOL[1]
    return fits and known_size(shape) >= _POOLED_FROM


def _integer_tap_ms(name: str, side: Statistic, graph: Graph) -> float:
    rate = (_MS_POOLED if side == "high" else 2 * _MS_POOLED) if is_pooled(name, graph) else None
    return _MS_PER_TAP + (rate or _MS_WHOLE) * known_size(graph.shape(name)) / 1e6


def _float_tap_ms(name: str, graph: Graph) -> float:
    if name in graph.inputs or name in graph.outputs:
        return 0.0
    return _MS_PER_TAP + _MS_REDUCED * known_size(graph.shape(name)) / 1e6


def params_of(name: str, graph: Graph) -> QuantParams | None:
    """Of a value that is computed, by the name that it has once it is rounded."""
    node = graph.made_by(name, "DequantizeLinear")
    rounding = node and graph.made_by(node.input(0), "QuantizeLinear")
    if node and rounding and rounding.input(0) in graph.producer and _is_float_data(name, graph):
        return _params(node, graph)
    return None


def unrounded(name: str, graph: Graph) -> str:
    """What is rounded to the integer value ``name``. It shows by how much that clips."""
    return graph.producer[graph.producer[name].input(0)].input(0)


def _params(node: Node, graph: Graph) -> QuantParams:
    return QuantParams(graph.scalar(node.input(1)) or 1, int(graph.scalar(node.input(2)) or 0))


def _is_float_data(name: str, graph: Graph) -> bool:
    kind = graph.type(name)
    return kind.dtype == TensorProto.FLOAT and kind.is_static and name not in graph.weights
