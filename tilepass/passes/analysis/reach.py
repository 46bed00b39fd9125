"""How far a model looks along time, which is how much its windows must overlap."""

from collections.abc import Mapping
from math import ceil, lcm
from typing import NamedTuple

from tilepass.model.graph import Graph, Node
from tilepass.passes.analysis.timeline import Timeline, follow
from tilepass.passes.ops.windows import fixed_part


class Reach(NamedTuple):
    """A receptive field, in units of the time dimension.

    A run on frames [a, b) of a longer input equals the whole run from frame ``a + left`` up to
    frame ``b - right``, and up to either end that is the input's own. ``a`` must be a multiple of
    ``stride_of`` the model. An output with no time axis is that of the run that reaches the end.
    """

    left: int
    right: int


class Felt(NamedTuple):
    """The samples at the start and at the end of a value that feel the edge of a window."""

    head: int = 0
    tail: int = 0


def reach_of(graph: Graph, symbol: str, edges: Mapping[str, Felt] | None = None) -> Reach | None:
    """None if something looks at all of time. ``edges`` are of inputs made for each window."""
    line = follow(graph, symbol).require_whole()
    if not _ends_stay_at_the_ends(graph, line):
        return None
    felt = dict.fromkeys(graph.inputs & line.times.keys(), Felt()) | dict(edges or {})
    shortest = 1  # So that samples which are taken from one end of a window do not feel the other.
    for node, step in line.steps.items():
        if step.kind == "ends":
            time, (head, tail) = line.times[node.input(0)], felt[node.input(0)]
            part = fixed_part(node, graph, time)
            samples = head - part.start if part.start < 0 else tail + part.stop
            shortest = max(shortest, time.length.inverse.at(samples))
        elif step.kind in ("reduces", "attends") or step.time is None:
            return None
        else:
            felt.update(dict.fromkeys(node.outputs, _felt_after(node, line, felt)))
    left = right = 0
    for name in graph.outputs & felt.keys():
        (head, tail), length = felt[name], line.times[name].length
        left = max(left, ceil(head / length.rate))
        right = max(right, length.inverse.at(tail))
    return Reach(max(left, shortest - 1 - right), right)


def stride_of(graph: Graph, symbol: str) -> int:
    """A window must begin on a multiple of this, to meet each strided layer as the whole does."""
    return lcm(*(time.length.rate.denominator for time in follow(graph, symbol).times.values()))


def from_the_end(graph: Graph, line: Timeline, at_start: bool = False) -> set[str]:
    """The values with no time axis that come from the last samples, such as a new cache.

    With ``at_start``, those that come from the first.
    """
    found: set[str] = set()
    for node in graph.nodes:
        step = line.steps.get(node)
        if step and step.kind == "ends":
            if (fixed_part(node, graph, line.times[node.input(0)]).start >= 0) == at_start:
                found.add(node.output)
        elif step is None and not found.isdisjoint(node.reads):
            found.update(node.outputs)
    return found


def _ends_stay_at_the_ends(graph: Graph, line: Timeline) -> bool:
    """The first samples may only be joined on in front again, and the last may only leave."""
    first, last = from_the_end(graph, line, at_start=True), from_the_end(graph, line)
    return first.isdisjoint(graph.outputs) and all(
        last.isdisjoint(node.reads)
        and (first.isdisjoint(node.reads) or (node.op == "Concat" and step.window is not None))
        for node, step in line.steps.items()
    )


def _felt_after(node: Node, line: Timeline, felt: dict[str, Felt]) -> Felt:
    timed = [name for name in node.reads if name in felt]
    head, tail = (max(felt[name][side] for name in timed) for side in (0, 1))
    if window := line.steps[node].window:
        head = ceil((head * window.up + window.begin) / window.stride)
        tail = ceil((tail * window.up + window.end) / window.stride)
    else:
        ratio = line.times[node.output].length.rate / line.times[timed[0]].length.rate
        head, tail = ceil(head * ratio), ceil(tail * ratio)
    return Felt(max(head, 0), max(tail, 0))
