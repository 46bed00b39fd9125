"""Upsampling that an exporter spells as look-ups along time, said as one Resize."""

from typing import NamedTuple

import numpy as np

from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array

_RESIZE_SINCE = 13  # Earlier, its roi input cannot be left out.
_ROUNDING = 1e-6  # Of a position that was computed in float32, as a share of the length.


class _Picks(NamedTuple):
    """For each run, the positions of ``source`` that are taken along ``axis``."""

    source: str
    axis: int
    places: list[Array]


def nearest(node: Node, builder: Builder, seen: Observed) -> bool:
    picks = _picks(node.output, builder.graph, seen)
    if picks is None or not (up := _factor(picks, seen)):
        return False
    if not all(np.array_equal(run, np.arange(run.size) // up) for run in picks.places):
        return False
    how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return _resize(node, picks, up, builder, seen, mode="nearest", **how)


def linear(node: Node, builder: Builder, seen: Observed) -> bool:
    """``low + (high - low) * weight``, where both are picked from one tensor."""
    graph = builder.graph
    scaled = graph.made_by(node.input(1), "Mul")
    step = graph.made_by(scaled.input(0), "Sub") if scaled else None
    if scaled is None or step is None or step.input(1) != node.input(0):
        return False
    high, low = (_picks(name, graph, seen) for name in step.inputs)
    weights = None if scaled.input(1) in graph.weights else seen.values.get(scaled.input(1))
    if not (high and low and weights and high[:2] == low[:2] and (up := _factor(low, seen))):
        return False
    if not seen.follow_one_length(scaled.reads):
        return False
    after = len(seen.shapes[low.source][0]) - 1 - low.axis
    for left, right, weight in zip(low.places, high.places, weights, strict=True):
        if weight.size != left.size or weight.shape[-1 - after :] != (left.size, *(1,) * after):
            return False
        length = left.size // up
        wanted = ((np.arange(left.size) + 0.5) / up - 0.5).clip(0, length - 1)
        error = left + (right - left) * weight.ravel() - wanted
        if abs(right - left).max() > 1 or abs(error).max() > _ROUNDING * length:
            return False
    how = {"coordinate_transformation_mode": "half_pixel"}
    return _resize(node, low, up, builder, seen, mode="linear", **how)


def _picks(name: str, graph: Graph, seen: Observed) -> _Picks | None:
    """From a Gather, or from a GatherND between Transposes that bring its axis to the front."""
    if gather := graph.made_by(name, "Gather"):
        source, runs = gather.input(0), seen.values.get(gather.input(1))
        if runs is None or runs[0].ndim != 1 or source not in seen.shapes:
            return None
        if not seen.follow_one_length(gather.reads):
            return None
        return _Picks(source, gather.attribute("axis", 0) % len(seen.shapes[source][0]), runs)
    back = graph.made_by(name, "Transpose")
    gather = graph.made_by(back.input(0), "GatherND") if back else None
    ahead = graph.made_by(gather.input(0), "Transpose") if gather else None
    if back is None or gather is None or ahead is None or gather.attribute("batch_dims"):
        return None
    order, runs = ahead.attribute("perm"), seen.values.get(gather.input(1))
    if not order or not runs or runs[0].shape[1:] != (1,):
        return None
    if back.attribute("perm") != np.argsort(order).tolist() or not seen.follow_one_length(
        gather.reads
    ):
        return None
    return _Picks(ahead.input(0), order[0], [run.ravel() for run in runs])


def _factor(picks: _Picks, seen: Observed) -> int | None:
    """By how much the picks stretch time, if that is one whole number."""
    lengths = np.array(seen.lengths(picks.source, picks.axis))
    counts = np.array([run.size for run in picks.places])
    if len(set(lengths)) == 1 or not lengths.all():
        return None
    up = int(counts[0] // lengths[0])
    return up if (counts == up * lengths).all() else None


def _resize(
    node: Node, picks: _Picks, up: int, builder: Builder, seen: Observed, **how: str
) -> bool:
    if builder.graph.opset < _RESIZE_SINCE:
        return False
    scales = np.ones(len(seen.shapes[picks.source][0]), np.float32)
    scales[picks.axis] = up
    inputs = [picks.source, "", builder.constant(scales, "scales")]
    builder.op("Resize", inputs, node.label, node.output, **how)
    return True
