"""Time through the ops that only move samples. The valid ones must stay at the front."""

from collections.abc import Callable
from fractions import Fraction

from tilepass.model.graph import Graph, Node
from tilepass.model.types import known_size
from tilepass.passes.ops.positions import data_time
from tilepass.passes.ops.rule import Refusal, SlidingWindow, Step, Times
from tilepass.runner.lengths import Length, Time

Follow = Callable[[Node, Graph, Times], Step]


def _moved(axis: int, length: Length) -> Step:
    return Step("rearranges", Time(axis, length))


def transposing(node: Node, graph: Graph, times: Times) -> Step:
    time = data_time(node, times)
    order = node.attribute("perm") or range(len(graph.shape(node.output)))[::-1]
    return _moved(list(order).index(time.axis), time.length)


def splitting(node: Node, graph: Graph, times: Times) -> Step:
    time = data_time(node, times)
    if _axis(node, graph) == time.axis:
        raise Refusal("it cuts along time")
    return _moved(time.axis, time.length)


def joining(node: Node, graph: Graph, times: Times) -> Step:
    """A Concat along another axis, or one that puts a fixed past, such as a cache, in front."""
    *front, last = node.inputs
    time, axis = times.get(last), _axis(node, graph)
    if time and axis != time.axis and all(times.get(name) == time for name in front):
        return _moved(time.axis, time.length)
    sizes = [size for name in front for size in graph.shape(name)[axis : axis + 1]]
    is_fixed = len(sizes) == len(front) and all(isinstance(size, int) for size in sizes)
    if not (time and axis == time.axis and is_fixed and times.keys().isdisjoint(front)):
        raise Refusal("its parts differ in length, and are more than a fixed past in front")
    window = SlidingWindow(begin=sum(known_size([size]) for size in sizes))
    return Step("window", Time(axis, window.length(time.length)), window)


def _axis(node: Node, graph: Graph) -> int:
    rank = max(len(graph.shape(name)) for name in (node.output, *node.reads))
    return int(node.attribute("axis", 0) % max(rank, 1))


def squeezing(node: Node, graph: Graph, times: Times) -> Step:
    time = data_time(node, times)
    source, target = graph.shape(node.input(0)), graph.shape(node.output)
    axes = graph.ints(node, "axes", 1)
    if not axes or not source or not target:
        raise Refusal("its axes are not known before the model runs")
    axes = [axis % max(len(source), len(target)) for axis in axes]
    if node.op == "Unsqueeze":
        return _moved([a for a in range(len(target)) if a not in axes][time.axis], time.length)
    if time.axis in axes:
        raise Refusal("it removes the time axis")
    return _moved(time.axis - sum(axis < time.axis for axis in axes), time.length)


def reshaping(node: Node, graph: Graph, times: Times) -> Step:
    """Time may merge with the axes after it, or split into them, as in a pixel shuffle."""
    time, source = data_time(node, times), graph.shape(node.input(0))
    wanted = graph.ints(node, "shape", 1)
    beside = [dim for axis, dim in enumerate(source) if axis != time.axis]
    if wanted is None or not source or not all(isinstance(dim, int) for dim in beside):
        raise Refusal("its shape is known only when the model runs")
    target = [source[axis] if dim == 0 else dim for axis, dim in enumerate(wanted)]
    open_axes = [axis for axis, dim in enumerate(target) if not isinstance(dim, int) or dim < 0]
    if len(open_axes) != 1:
        raise Refusal("its shape fixes the length")
    axis = open_axes[0]
    if known_size(source[: time.axis]) != known_size(target[:axis]):
        raise Refusal("it merges time with an earlier axis, which scatters the padding")
    ratio = Fraction(known_size(source[time.axis + 1 :]), known_size(target[axis + 1 :]))
    scale, offset = time.length.scale * ratio, time.length.offset * ratio
    if ratio != 1 and (time.length.divisor, scale.denominator, offset.denominator) != (1, 1, 1):
        raise Refusal("it splits time into groups, which not every length fills")
    return _moved(axis, Length(int(scale), int(offset), time.length.divisor))


def expanding(node: Node, graph: Graph, times: Times) -> Step:
    time, rank = data_time(node, times), len(graph.shape(node.input(0)))
    wanted = graph.ints(node, "shape", 1)
    from_end = rank - time.axis
    if wanted is None or (from_end <= len(wanted) and wanted[-from_end] != 1):
        raise Refusal("its shape fixes the length, or is known only when the model runs")
    return _moved(max(rank, len(wanted)) - from_end, time.length)


def tiling(node: Node, graph: Graph, times: Times) -> Step:
    time, repeats = data_time(node, times), graph.ints(node, "repeats", 1)
    if not repeats or repeats[time.axis] != 1:
        raise Refusal("it repeats along time")
    return _moved(time.axis, time.length)


def gathering(node: Node, graph: Graph, times: Times) -> Step:
    """A look-up of codes in a table, or a choice along another axis than time."""
    table, indices = node.inputs
    axis = node.attribute("axis", 0) % max(len(graph.shape(table)), 1)
    if table not in times:
        return _moved(axis + times[indices].axis, times[indices].length)
    time = data_time(node, times)
    if axis == time.axis:
        raise Refusal("it picks samples along time")
    return _moved(time.axis + (len(graph.shape(indices)) - 1) * (axis < time.axis), time.length)
