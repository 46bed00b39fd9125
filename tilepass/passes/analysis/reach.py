"""How far a model looks along time, which is how much its windows must overlap."""

from fractions import Fraction
from math import ceil
from typing import NamedTuple

from tilepass.model.graph import Graph
from tilepass.passes.analysis.timeline import follow


class Reach(NamedTuple):
    """In units of the time dimension.

    A run on frames [a, b) of a longer input equals the whole run from frame ``a + left`` up to
    frame ``b - right``, and up to either end that is the input's own.
    """

    left: int
    right: int


def reach_of(graph: Graph, symbol: str) -> Reach | None:
    """None if something looks at all of time, or if a window could not start at every frame."""
    line = follow(graph, symbol).require_whole()
    # The samples at the start and at the end of each value that feel the edge of a window.
    felt = dict.fromkeys(graph.inputs & line.times.keys(), (0, 0))
    for node, step in line.steps.items():
        if step.kind == "reduces" or step.time is None or step.time.length.divisor != 1:
            return None
        timed = [name for name in node.reads if name in felt]
        head, tail = (max(felt[name][side] for name in timed) for side in (0, 1))
        if window := step.window:
            head = ceil((head * window.up + window.begin) / window.stride)
            tail = ceil((tail * window.up + window.end) / window.stride)
        else:
            ratio = Fraction(step.time.length.scale, line.times[timed[0]].length.scale)
            head, tail = ceil(head * ratio), ceil(tail * ratio)
        felt.update(dict.fromkeys(node.outputs, (max(head, 0), max(tail, 0))))
    left = right = 0
    for name in graph.outputs & felt.keys():
        (head, tail), length = felt[name], line.times[name].length
        left = max(left, ceil(head / length.scale))
        right = max(right, ceil((tail - length.offset) / length.scale))
    return Reach(left, right)
