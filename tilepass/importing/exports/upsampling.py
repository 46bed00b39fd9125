"""Upsampling that an exporter spells as look-ups along time, said as one Resize."""

from typing import NamedTuple

import numpy as np

from tilepass.importing.exports.spelling import known, need
from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.graph import Node
from tilepass.model.runtime import Array
from tilepass.passes.algebra.patterns import ANY, Op

_RESIZE_SINCE = 13  # Earlier, its roi input cannot be left out.
_ROUNDING = 1e-6  # Of a position that was computed in float32, as a share of the length.
_low, _high = ANY.named("low"), ANY.named("high")
_BETWEEN = Op("Add", _low, Op("Mul", _high - _low, ANY.named("weight")))


class _Picks(NamedTuple):
    """For each run, the positions of ``source`` that are taken along ``axis``."""

    source: str
    axis: int
    places: list[Array]


def nearest(node: Node, builder: Builder, seen: Observed) -> None:
    picks = _picks(node.output, seen)
    up = _factor(picks, seen)
    need(all(np.array_equal(run, np.arange(run.size) // up) for run in picks.places))
    how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    _resize(node, picks, up, builder, seen, mode="nearest", **how)


def linear(node: Node, builder: Builder, seen: Observed) -> None:
    """Between two values that are picked from one tensor."""
    found = known(_BETWEEN.match(node.output, seen.graph))
    high, low = _picks(found["high"], seen), _picks(found["low"], seen)
    need(high[:2] == low[:2] and found["weight"] not in seen.graph.weights)
    need(seen.follow_one_length(seen.graph.producer[node.input(1)].reads))
    weights, up = known(seen.values.get(found["weight"])), _factor(low, seen)
    after = seen.rank(low.source) - 1 - low.axis
    for left, right, weight in zip(low.places, high.places, weights, strict=True):
        need(weight.size == left.size and weight.shape[-1 - after :] == (left.size, *(1,) * after))
        length = left.size // up
        wanted = ((np.arange(left.size) + 0.5) / up - 0.5).clip(0, length - 1)
        error = left + (right - left) * weight.ravel() - wanted
        need(abs(right - left).max() <= 1 and abs(error).max() <= _ROUNDING * length)
    _resize(
        node, low, up, builder, seen, mode="linear", coordinate_transformation_mode="half_pixel"
    )


def _picks(name: str, seen: Observed) -> _Picks:
    """From a Gather, or from a GatherND between Transposes that bring its axis to the front."""
    graph = seen.graph
    back = graph.made_by(name, "Transpose")
    gather = known(
        graph.made_by(back.input(0), "GatherND") if back else graph.made_by(name, "Gather")
    )
    source, runs = gather.input(0), known(seen.values.get(gather.input(1)))
    need(seen.follow_one_length(gather.reads))
    if back is None:
        need(runs[0].ndim == 1 and source in seen.shapes)
        return _Picks(source, gather.attribute("axis", 0) % seen.rank(source), runs)
    ahead = known(graph.made_by(source, "Transpose"))
    order = known(ahead.attribute("perm"))
    need(not gather.attribute("batch_dims") and runs[0].shape[1:] == (1,))
    need(back.attribute("perm") == np.argsort(order).tolist())
    return _Picks(ahead.input(0), order[0], [run.ravel() for run in runs])


def _factor(picks: _Picks, seen: Observed) -> int:
    """The whole number by which the picks stretch time."""
    lengths = np.array(seen.lengths(picks.source, picks.axis))
    counts = np.array([run.size for run in picks.places])
    need(len(set(lengths)) > 1 and lengths.all())
    up = int(counts[0] // lengths[0])
    need(up and (counts == up * lengths).all())
    return up


def _resize(
    node: Node, picks: _Picks, up: int, builder: Builder, seen: Observed, **how: str
) -> None:
    need(builder.graph.opset >= _RESIZE_SINCE)
    scales = np.ones(seen.rank(picks.source), np.float32)
    scales[picks.axis] = up
    inputs = [picks.source, "", builder.constant(scales, "scales")]
    builder.op("Resize", inputs, node.label, node.output, **how)
