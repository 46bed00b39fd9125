"""Statistics that divide by a count from Shape, said so that a mask can correct the count."""

from math import prod

import numpy as np

from tilepass.importing.exports.spelling import known, need, spells
from tilepass.importing.exports.spread import zeros_along_time
from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import FLOATS
from tilepass.passes.ops.table import rule_of


def division(node: Node, builder: Builder, seen: Observed) -> None:
    if not spells(_mean, node, builder, seen):
        _unbiased(node, builder, seen)


def _mean(node: Node, builder: Builder, seen: Observed) -> None:
    """``sum(x) / n``. As a mean it also stays within fp16."""
    divisor = _numbers(node.input(1), seen)
    total = _reduction(node.input(0), "ReduceSum", builder.graph)
    need(np.array_equal(divisor, _counts(total, seen)))
    need(seen.follow_one_length([total.input(0), node.input(1)]))
    axes = builder.graph.ints(total, "axes", 1) or []
    need(axes and None not in known(seen.dims(node.output)))
    mean = builder.mean(total.input(0), axes, f"{node.output}/mean")
    builder.op("Reshape", [mean, builder.ints(seen.shapes[node.output][0])], "mean", node.output)


def _unbiased(node: Node, builder: Builder, seen: Observed) -> None:
    """``mean * n / (n - c)``, as ``mean / (1 - c / n)``, since ``mean * n`` overflows fp16."""
    graph, divisor = builder.graph, _numbers(node.input(1), seen)
    scaled = known(graph.made_by(node.input(0), "Mul"))
    mean = _reduction(scaled.input(0), "ReduceMean", graph)
    need(seen.shapes[node.output] == seen.shapes[scaled.input(0)])
    counts, lengths = _counts(mean, seen), known(seen.time_lengths(mean.input(0)))
    need(np.array_equal(_numbers(scaled.input(1), seen), counts))
    need(seen.follow_one_length([mean.input(0), scaled.input(1), node.input(1)]))
    corrections = (counts - divisor) / (counts / lengths)
    need(len(set(corrections)) == 1)
    op = builder.under(f"{node.output}/")
    dtype = graph.type(node.input(1)).numpy_dtype
    one, correction = (builder.constant(np.array(k, dtype), "number") for k in (1, corrections[0]))
    zeros = zeros_along_time(mean.input(0), [1, 1, -1], f"{node.output}/zeros", builder, seen)
    length = builder.along("ReduceSum", op("Add", zeros, one), [2], f"{node.output}/ReduceSum")
    share = op("Sub", one, op("Div", correction, op("Reshape", length, builder.ints([1]))))
    dims = builder.ints(seen.shapes[node.output][0])
    op("Reshape", op("Div", scaled.input(0), share), dims, out=node.output)


def _numbers(name: str, seen: Observed) -> Array:
    """One float for each run, which shapes alone decide and which changes with the length."""
    runs = known(seen.values.get(name))
    need(all(run.size == 1 for run in runs) and not seen.is_constant(name))
    need(seen.graph.type(name).dtype in FLOATS)
    return np.array([run.item() for run in runs])


def _reduction(name: str, op: str, graph: Graph) -> Node:
    while (node := graph.producer.get(name)) and rule_of(node.op).moves == "in order":
        name = node.input(0)
    return known(graph.made_by(name, op))


def _counts(reduction: Node, seen: Observed) -> Array:
    """For each run, how many values go into one result."""
    pairs = zip(seen.shapes[reduction.input(0)], seen.shapes[reduction.output], strict=True)
    return np.array([prod(before) // max(prod(after), 1) for before, after in pairs])
