"""Time through the ops that work at each position, or that sum over positions."""

import numpy as np

from tilepass.model.graph import Graph, Node
from tilepass.model.types import FLOATS
from tilepass.passes.ops.channels import mixed_axes, reduced_axes
from tilepass.passes.ops.rule import Refusal, Step, Times, joined
from tilepass.runner.lengths import Time


def data_time(node: Node, times: Times) -> Time:
    """The time of the first input, for ops whose other inputs must have none."""
    if any(name in times for name in node.reads[1:]):
        raise Refusal("its parameters change with the length")
    return times[node.reads[0]]


def selecting(node: Node, graph: Graph, times: Times) -> Step:
    """Elementwise ops whose result is finite even beside an infinite constant."""
    rank = len(graph.shape(node.output))
    if not rank:
        raise Refusal("its operands do not agree on the time axis")
    shift = {name: rank - len(graph.shape(name)) for name in node.reads}
    timed = [name for name in node.reads if name in times]
    time = joined(Time(one.axis + shift[n], one.length) for n in timed for one in times[n].axes)
    for name in node.reads:
        for axis in (one.axis - shift[name] for one in time.axes):
            is_timed = name in times and times[name].on(axis)
            if not is_timed and axis >= 0 and graph.shape(name)[axis] != 1:
                raise Refusal("an operand of fixed length runs along time")
    return Step("pointwise", time)


def elementwise(node: Node, graph: Graph, times: Times) -> Step:
    for position, name in enumerate(node.inputs):
        values = graph.array(name) if graph.type(name).dtype in FLOATS else None
        if values is None:
            continue
        divides = node.op in ("Div", "Mod") and position == 1
        if not np.isfinite(values).all() or (divides and not values.all()):
            raise Refusal("a constant makes the padding infinite or NaN, which no mask can zero")
    return selecting(node, graph, times)


def batch_norm(node: Node, graph: Graph, times: Times) -> Step:
    if node.attribute("training_mode") or len(node.outputs) > 1:
        raise Refusal("in training mode its statistics include the padding; export for inference")
    time = data_time(node, times)
    if time.axis == 1:
        raise Refusal("its channels run along time")
    return Step("pointwise", time)


def norm_over_time(node: Node, graph: Graph, times: Times) -> Step:
    time = data_time(node, times)
    if time.axis == 1:
        raise Refusal("its channels run along time")
    return Step("reduces" if time.axis else "pointwise", time)


def mixing_beside_time(node: Node, graph: Graph, times: Times) -> Step:
    time = data_time(node, times)
    if time.axis in mixed_axes(node, graph):
        raise Refusal("there is no masked form of this op along time")
    if node.attribute("epsilon") == 0:
        raise Refusal("with an epsilon of 0 it makes the padding NaN, which no mask can zero")
    return Step("pointwise", time)


def summing(node: Node, graph: Graph, times: Times) -> Step:
    """Reductions to which zeros add nothing."""
    time, axes = data_time(node, times), reduced_axes(node, graph)
    if time.axis in axes:
        return Step("reduces", None)
    dropped = 0 if node.attribute("keepdims", 1) else sum(axis < time.axis for axis in axes)
    return Step("pointwise", Time(time.axis - dropped, time.length))


def reducing_beside_time(node: Node, graph: Graph, times: Times) -> Step:
    step = summing(node, graph, times)
    if step.time is None:
        raise Refusal("zeros in the padding would change its result")
    return step
