"""Taps: inner values that a graph gives as further outputs, for the host to look at.

Inputs cannot tell all. A burst, a new speaker or a quiet input to a norm can take an inner value
out of its range while every input stays within its own.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf, log
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, TensorProto

from tilepass.build.guard.trial import MASKED_BELOW, Trial, opened
from tilepass.checks.samples import evenly
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.runtime import Array
from tilepass.model.types import FP16_MAX, TensorType, known_size
from tilepass.passes.algebra.ranges import largest_inverse
from tilepass.passes.ops.table import RULES, rule_of
from tilepass.passes.quantise.parameters import QuantParams, Range, hull

# An NPU reduces integers slowly, so they come out whole. The simulator charges next to nothing
# for a small tensor, and about 0.3 ms for a million values.
_SMALL = 1024
# Each takes a block of VTCM until it is copied. Of more, the first of a chain stands for the rest.
_MOST_SMALL = 256
_SHARE_TAPPED, _FEWEST_VALUES, _MOST_VALUES = 0.005, 24_000, 500_000
_JOINED_WITHIN = 64  # Small tensors share an output if their ranges are within this factor.
_SATURATED = 0.95
# A large tensor also stands for the neighbours that nobody looks at, so it warns early.
_NEARLY_FULL = 0.8
_SLIGHT = 0.05  # Of a range.
_FP16_SMALLEST = 2.0**-24
_FP16_HIGHEST = _SATURATED * FP16_MAX  # An overflow stops at FP16_MAX, or at twice that.
_FP16_AT_RISK, _MOST_AT_RISK = 256, 4


@dataclass(frozen=True)
class Bounds:
    """What the value ``name`` must stay within. ``low`` and ``high`` broadcast against it."""

    name: str
    low: Array
    high: Array


@dataclass(frozen=True)
class Tapped:
    """A graph with its taps, and the bounds that its own numbers set."""

    proto: ModelProto
    bounds: list[Bounds]


class _Watched(NamedTuple):
    """An inner value, and the range that it must keep."""

    name: str
    allowed: Range


def tap_integers(model: Model, trial: Trial) -> Tapped:
    graph = Graph(model)
    taps, params = _Taps(graph), _params_by_value(graph)
    grown = [name for name in params if _can_grow(_source(name, graph))]
    inner = [name for name in grown if name not in graph.outputs]
    outputs = [name for name in params if name in graph.outputs]
    seen, results = _extremes(taps, inner, trial)
    inputs = {
        name: _params_of(reader, graph)
        for name in trial.floats
        for reader in graph.readers(name)
        if reader.op == "QuantizeLinear"
    }
    share = _warning_share(inputs, trial)
    bounds = [*(_exact(name, own) for name, own in inputs.items()), *_codes(graph)]
    fixed = [rule.integers.output for rule in RULES.values()]  # A Tanh may fill its range.
    for name in outputs:
        ends = float(results[name].min(initial=inf)), float(results[name].max(initial=-inf))
        allowed = _allowed(params[name], ends, share)
        if params[name] not in fixed and _is_within(ends, allowed):
            bounds.append(_bounds(name, allowed))

    sizes = {name: known_size(graph.shape(name)) for name in inner}
    watched = [
        _Watched(
            name, _allowed(params[name], seen[name], _SATURATED if sizes[name] <= _SMALL else share)
        )
        for name in inner
    ]
    # What a real window already takes that far is there by design, or is padding.
    watched = [one for one in watched if _is_within(seen[one.name], one.allowed)]
    small = [one for one in watched if sizes[one.name] <= _SMALL]
    if len(small) > _MOST_SMALL:
        small = [
            _Watched(name, _allowed(params[name], seen[name], share))
            for name, _ in small
            if _begins_a_chain(name, graph)
            and _is_within(seen[name], _allowed(params[name], seen[name], share))
        ]
    groups = defaultdict(list)
    for one in small:
        magnitude = log(params[one.name].scale, _JOINED_WITHIN) // 1
        groups[magnitude].append(one)
    for group in groups.values():
        own = [params[one.name] for one in group]
        bounds.append(taps.packed(group, own))
    large = [
        one
        for one in watched
        if sizes[one.name] > _SMALL and _filled(seen[one.name], params[one.name]) > 3 * _SLIGHT
    ]
    budget = min(max(_SHARE_TAPPED * sum(sizes.values()), _FEWEST_VALUES), _MOST_VALUES)
    for one in _spread(large, [sizes[one.name] for one in large], budget):
        bounds += taps.joined([one])
    return Tapped(taps.finish(), bounds)


def tap_floats(model: Model, trial: Trial) -> Tapped:
    """The NPU gives a finite number where the CPU gives a NaN or an infinity."""
    graph = Graph(model)
    taps = _Taps(graph)
    grown = [x.output for x in graph.nodes if _can_grow(x) and _is_float_data(x.output, graph)]
    domains = [one for node in graph.nodes for one in _domains(node, taps)]
    seen, _ = _extremes(taps, [*grown, *(one.name for one in domains)], trial)
    peaks = {name: max(-seen[name][0], seen[name][1]) for name in grown}
    at_risk = [
        name for name in grown if peaks[name] > _FP16_AT_RISK and seen[name][0] > MASKED_BELOW
    ]
    highest = sorted(at_risk, key=peaks.__getitem__)[-_MOST_AT_RISK:]
    finite = (-_FP16_HIGHEST, _FP16_HIGHEST)
    overflows = [_Watched(name, finite) for name in (*highest, *evenly(at_risk, _MOST_AT_RISK))]
    bounds = [
        _bounds(name, finite) for name in sorted(graph.outputs) if _is_float_data(name, graph)
    ]
    bounds += [_bounds(name, finite) for name in trial.floats if name not in trial.signals]
    bounds += _codes(graph)
    groups = defaultdict(list)
    for name, allowed in dict.fromkeys([*domains, *overflows]):
        for small in taps.reduced(name) if _is_within(seen[name], allowed) else ():
            groups[taps.types[small]].append(_Watched(small, allowed))
    for group in groups.values():
        bounds += taps.joined(group)
    return Tapped(taps.finish(), bounds)


def _domains(node: Node, taps: "_Taps") -> Iterator[_Watched]:
    """The range in which an argument of ``node`` gives a finite result, unless that is proven."""
    graph, name = taps.graph, node.input(1 if node.op == "Div" else 0)
    if not _is_float_data(name, graph):
        return
    exponent = graph.scalar(node.input(1)) if node.op == "Pow" else 1
    divides = node.op in ("Div", "Reciprocal") or (exponent or 0) < 0
    if divides and largest_inverse(name, graph) > FP16_MAX:
        # The NPU divides through a reciprocal, which can overflow by itself.
        yield _Watched(taps.op("Abs", name), (1 / FP16_MAX, _FP16_HIGHEST))
    if node.op == "Exp":
        yield _Watched(name, (-_FP16_HIGHEST, log(_FP16_HIGHEST)))
    is_root = node.op == "Sqrt" or exponent is None or exponent % 1
    if (is_root or node.op == "Log") and largest_inverse(name, graph) > 1 / _FP16_SMALLEST:
        yield _Watched(name, (0 if is_root else _FP16_SMALLEST, _FP16_HIGHEST))


def _codes(graph: Graph) -> list[Bounds]:
    """An input that indexes a table must lie in it. The CPU refuses others, and the NPU cannot."""
    rows: dict[str, int] = {}
    for node in (node for node in graph.nodes if node.op == "Gather"):
        codes = graph.upstream([node.input(1)], _copied_from) & graph.inputs
        count = known_size([graph.shape(node.input(0))[node.attribute("axis", 0)]])
        rows |= {name: max(count, rows.get(name, 0)) for name in codes}
    return [_bounds(name, (0, rows[name] - 1)) for name in sorted(rows)]


def _copied_from(node: Node) -> Sequence[str]:
    copies = rule_of(node.op).moves or node.op in ("Cast", "Gather", "Slice")
    return node.inputs[:1] if copies else ()


def _begins_a_chain(name: str, graph: Graph) -> bool:
    """Whether a small value comes from a layer or from bulk data, or is a quotient."""
    node = _source(name, graph)
    if rule_of(node.op).is_layer or (node.op == "Div" and node.input(1) not in graph.weights):
        return True
    copied = graph.upstream(node.reads, _same_numbers)
    return any(known_size(graph.shape(one)) > _SMALL for one in copied - graph.weights) and any(
        graph.made_by(one, "InstanceNormalization") for one in copied
    )


def _same_numbers(node: Node) -> Sequence[str]:
    return node.inputs[:1] if rule_of(node.op).family == "quantization" else _copied_from(node)


def _can_grow(node: Node) -> bool:
    """Whether its result can leave a range of its own."""
    rule = rule_of(node.op)
    return rule.integers.output == "calibration" and not rule.values.no_larger_than_input


def _is_float_data(name: str, graph: Graph) -> bool:
    kind = graph.type(name)
    return kind.dtype == TensorProto.FLOAT and kind.is_static and name not in graph.weights


def _params_by_value(graph: Graph) -> dict[str, QuantParams]:
    """Of the values that are computed, by the name that each has once it is rounded."""
    return {
        node.output: _params_of(node, graph)
        for node in graph.nodes
        if node.op == "DequantizeLinear"
        and (rounding := graph.made_by(node.input(0), "QuantizeLinear"))
        and rounding.input(0) in graph.producer
        and _is_float_data(node.output, graph)
    }


def _params_of(node: Node, graph: Graph) -> QuantParams:
    return QuantParams(graph.scalar(node.input(1)) or 1, int(graph.scalar(node.input(2)) or 0))


def _source(name: str, graph: Graph) -> Node:
    """The node whose result is rounded to ``name``."""
    rounding = graph.producer[graph.producer[name].input(0)]
    return graph.producer[rounding.input(0)]


def _extremes(
    taps: "_Taps", names: Sequence[str], trial: Trial
) -> tuple[dict[str, Range], dict[str, Array]]:
    """The lowest and highest number of each value in the trial, and the unpadded outputs."""
    graph, wanted = taps.graph, set(names)
    builder = Builder(graph)
    ends: dict[str, list[str]] = {}

    def reduce(values: Sequence[str]) -> None:
        for name in filter(wanted.__contains__, values):
            ends[name] = [builder.op(op, [name], op) for op in ("ReduceMin", "ReduceMax")]

    reduce(sorted(graph.inputs))
    for node in taps.builder.nodes:
        builder.nodes.append(node)
        reduce(node.output)
    model = graph.model.copy()
    del model.proto.graph.node[:]
    model.proto.graph.node.extend(builder.nodes)
    for name in (name for pair in ends.values() for name in pair):
        model.proto.graph.output.add(name=name)
    made = opened(model)(trial.feeds())
    seen = {name: (made[low].item(), made[high].item()) for name, (low, high) in ends.items()}
    return seen, trial.padding.trim({name: made[name] for name in graph.outputs}, trial.frames)


def _warning_share(inputs: dict[str, QuantParams], trial: Trial) -> float:
    """Where calibration left little headroom, as the inputs show, the warning comes later."""
    filled = [
        _filled((sample[name].min(), sample[name].max()), own)
        for name, own in inputs.items()
        for sample in trial.samples
    ]
    usual = float(np.median(filled)) if filled else 0
    return min(max(_NEARLY_FULL, usual + (1 - _NEARLY_FULL)), _SATURATED)


def _filled(ends: Range, own: QuantParams) -> float:
    """How much of its range a value takes, on the wider side of zero."""
    low, high = own.range
    return float(ends[1] / high if high > -low else ends[0] / low)


def _allowed(own: QuantParams, seen: Range, share: float) -> Range:
    low, high = own.range
    return -_limit(-low, high, -seen[0], share), _limit(high, -low, seen[1], share)


def _limit(end: float, other_end: float, seen: float, share: float) -> float:
    """How far a value may go towards one ``end`` of its range. Both ends count from zero."""
    slight = _SLIGHT * (end + other_end)
    if end > slight:
        # The narrow side of a lopsided value has little headroom, and tells little of others.
        return end * (share if 2 * end > other_end else _SATURATED)
    # An end at zero is a limit only for a value that keeps clear of zero.
    return end - _SLIGHT * slight if seen < -slight else inf


def _is_within(ends: Range, allowed: Range) -> bool:
    return allowed[0] <= ends[0] and ends[1] <= allowed[1]


def _exact(name: str, own: QuantParams) -> Bounds:
    """The host has an input before it is rounded, and so sees any clipping."""
    low, high = own.range
    return _bounds(name, (low - own.scale, high + own.scale))


def _bounds(name: str, allowed: Range) -> Bounds:
    return Bounds(name, np.array(allowed[0], np.float32), np.array(allowed[1], np.float32))


def _spread(values: Sequence[_Watched], sizes: Sequence[int], budget: float) -> list[_Watched]:
    """The first that fits ``budget``, then always the one that covers most depth for its size."""
    chosen: list[int] = []

    def worth(place: int) -> float:
        return min((abs(place - other) for other in chosen), default=-place) / sizes[place]

    while fitting := [n for n, size in enumerate(sizes) if size <= budget and n not in chosen]:
        chosen.append(max(fitting, key=worth))
        budget -= sizes[chosen[-1]]
    return [values[place] for place in sorted(chosen)]


class _Taps:
    """Adds nodes at the end of a graph, and makes outputs of them."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.builder = graph, Builder(graph)
        self.builder.nodes += [node.proto for node in graph.nodes]
        self.types = dict(graph.types)
        self._outputs: dict[str, TensorType] = {}

    def op(self, op: str, name: str, shape: tuple[int, ...] | None = None) -> str:
        if (result := f"{name}/tap.{op}") not in self.types:
            self.builder.op(op, [name], result, result)
            kind = self.types[name]
            self.types[result] = kind if shape is None else TensorType(kind.dtype, shape)
        return result

    def reduced(self, name: str) -> list[str]:
        """A small float tensor itself, or else its extremes."""
        shape = self.types[name].shape or ()
        if known_size(shape) <= _SMALL:
            return [name]
        return [self.op(op, name, (1,) * len(shape)) for op in ("ReduceMin", "ReduceMax")]

    def packed(self, group: Sequence[_Watched], params: Sequence[QuantParams]) -> Bounds:
        """One output of one row for small integer values. As channels they take far longer."""
        name, builder = f"window_tap{len(self._outputs)}", self.builder
        rows = [
            self._rounded(
                builder.op("Reshape", [one.name, builder.ints([1, -1])], f"{name}/row"), own
            )
            for one, own in zip(group, params, strict=True)
        ]
        whole = builder.op("Concat", rows, f"{name}/real", axis=1)
        self._rounded(whole, QuantParams.over(*hull([one.range for one in params])), name)
        sizes = [known_size(self.types[one.name].shape or ()) for one in group]
        self._outputs[name] = TensorType(TensorProto.FLOAT, (1, sum(sizes)))
        allowed = np.array([one.allowed for one in group], np.float32)
        return Bounds(name, *np.repeat(allowed, sizes, axis=0).T)

    def _rounded(self, value: str, own: QuantParams, out: str = "") -> str:
        parameters = [
            self.builder.constant(np.array(own.scale, np.float32), f"{value}/step"),
            self.builder.constant(np.array(own.zero_point, np.uint16), f"{value}/zero"),
        ]
        levels = self.builder.op("QuantizeLinear", [value, *parameters], f"{value}/q")
        return self.builder.op("DequantizeLinear", [levels, *parameters], f"{value}/dq", out)

    def joined(self, group: Sequence[_Watched]) -> list[Bounds]:
        """One output for values of one shape. Each output costs a device a buffer and a copy."""
        shape = [known_size([dim]) for dim in self.types[group[0].name].shape or ()]
        if len(group) > 1 and not shape:
            return [bounds for one in group for bounds in self.joined([one])]
        name, values = f"window_tap{len(self._outputs)}", [one.name for one in group]
        ends = np.array([one.allowed for one in group], np.float32)
        if len(group) == 1:
            self._copy(values[0], name)
            low, high = map(np.array, ends[0])
        else:
            axis = min(1, len(shape) - 1)
            self.builder.op("Concat", values, name, axis=axis)
            spread = np.repeat(ends, shape[axis], axis=0)
            low, high = spread.T.reshape(2, -1, *(1 for _ in shape[axis + 1 :]))
            shape[axis] *= len(group)
        self._outputs[name] = TensorType(TensorProto.FLOAT, tuple(shape))
        return [Bounds(name, low, high)]

    def _copy(self, value: str, name: str) -> None:
        if node := self.graph.made_by(value, "DequantizeLinear"):
            self.builder.op(node.op, node.inputs, name)
        else:
            self.builder.op("Identity", [value], name)

    def finish(self) -> ModelProto:
        self.graph.outputs.update(self._outputs)
        proto = self.builder.finish().proto
        proto.graph.output.extend(kind.declare(name) for name, kind in self._outputs.items())
        return proto
