"""Statistics that divide by a count from Shape, said so that a mask can correct the count."""

from math import prod

import numpy as np

from tilepass.importing.exports.spread import zeros_along_time
from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import FLOATS
from tilepass.passes.ops.table import rule_of


def division(node: Node, builder: Builder, seen: Observed) -> bool:
    divisor = _numbers(node.input(1), seen)
    if divisor is None or builder.graph.type(node.input(1)).dtype not in FLOATS:
        return False
    return _mean(node, divisor, builder, seen) or _unbiased(node, divisor, builder, seen)


def _mean(node: Node, divisor: Array, builder: Builder, seen: Observed) -> bool:
    """``sum(x) / n``. As a mean it also stays within fp16."""
    graph = builder.graph
    total = _reduction(node.input(0), "ReduceSum", graph)
    if total is None or not np.array_equal(divisor, _counts(total, seen)):
        return False
    if not seen.follow_one_length([total.input(0), node.input(1)]):
        return False
    axes, dims = graph.ints(total, "axes", 1), seen.dims(node.output)
    if not axes or dims is None or None in dims:
        return False
    mean = builder.mean(total.input(0), axes, f"{node.output}/mean")
    builder.op("Reshape", [mean, builder.ints(seen.shapes[node.output][0])], "mean", node.output)
    return True


def _unbiased(node: Node, divisor: Array, builder: Builder, seen: Observed) -> bool:
    """``mean * n / (n - c)``, as ``mean / (1 - c / n)``, since ``mean * n`` overflows fp16."""
    graph = builder.graph
    scaled = graph.made_by(node.input(0), "Mul")
    mean = _reduction(scaled.input(0), "ReduceMean", graph) if scaled else None
    if scaled is None or mean is None or seen.shapes[node.output] != seen.shapes[scaled.input(0)]:
        return False
    counts, lengths = _counts(mean, seen), seen.time_lengths(mean.input(0))
    factor = _numbers(scaled.input(1), seen)
    if lengths is None or factor is None or not np.array_equal(factor, counts):
        return False
    if not seen.follow_one_length([mean.input(0), scaled.input(1), node.input(1)]):
        return False
    corrections = (counts - divisor) / (counts / lengths)
    if len(set(corrections)) > 1:
        return False
    op = builder.under(f"{node.output}/")
    dtype = graph.type(node.input(1)).numpy_dtype
    one, correction = (builder.constant(np.array(k, dtype), "number") for k in (1, corrections[0]))
    zeros = zeros_along_time(mean.input(0), [1, 1, -1], f"{node.output}/zeros", builder, seen)
    length = builder.along("ReduceSum", op("Add", zeros, one), [2], f"{node.output}/ReduceSum")
    share = op("Sub", one, op("Div", correction, op("Reshape", length, builder.ints([1]))))
    dims = builder.ints(seen.shapes[node.output][0])
    op("Reshape", op("Div", scaled.input(0), share), dims, out=node.output)
    return True


def _numbers(name: str, seen: Observed) -> Array | None:
    """One number for each run, if shapes alone decide it and it changes with the length."""
    runs = seen.values.get(name)
    if not runs or any(run.size != 1 for run in runs) or seen.constant(name) is not None:
        return None
    return np.array([run.item() for run in runs])


def _reduction(name: str, op: str, graph: Graph) -> Node | None:
    while (node := graph.producer.get(name)) and rule_of(node.op).moves == "in order":
        name = node.input(0)
    return graph.made_by(name, op)


def _counts(reduction: Node, seen: Observed) -> Array:
    """For each run, how many values go into one result."""
    pairs = zip(seen.shapes[reduction.input(0)], seen.shapes[reduction.output], strict=True)
    return np.array([prod(before) // max(prod(after), 1) for before, after in pairs])
