"""How large a per-channel factor can get, so that a rewrite never makes one that overflows.

A check on made-up inputs does not find this: a divisor is smallest on silence.
"""

from math import inf, prod, sqrt

import numpy as np

from tilepass.model.graph import Graph
from tilepass.model.padding import masks_of
from tilepass.passes.algebra.square import squared
from tilepass.passes.ops.table import rule_of

ORDINARY_GAIN = 16.0  # Assumed of a factor that is computed at run time, without a division.
_DEPTH = 12


def largest(name: str, graph: Graph, depth: int = _DEPTH) -> float:
    """The magnitude that the factor ``name`` can reach."""
    if (array := graph.array(name)) is not None:
        return float(np.abs(array).max(initial=0))
    node = graph.producer.get(name)
    if node is None or not depth:
        return ORDINARY_GAIN
    first, second = node.input(0), node.input(1)
    if rule_of(node.op).values.no_larger_than_input:
        return largest(first, graph, depth - 1)
    if node.op == "Sqrt":
        return sqrt(largest(first, graph, depth - 1))
    if node.op == "Mul":
        return prod(largest(factor, graph, depth - 1) for factor in node.inputs)
    if node.op == "Reciprocal":
        return largest_inverse(first, graph)
    if node.op == "Div":
        return largest(first, graph, depth - 1) * largest_inverse(second, graph)
    if node.op == "Pow" and (exponent := graph.scalar(second) or 0) < 0:
        with np.errstate(over="ignore"):
            return float(np.power(largest_inverse(first, graph), -exponent))
    return ORDINARY_GAIN


def largest_inverse(name: str, graph: Graph) -> float:
    """The magnitude that one over ``name`` can reach: infinite unless it provably avoids zero."""
    array = graph.array(name)
    least = _least(name, graph, _DEPTH) if array is None else float(np.abs(array).min(initial=inf))
    return 1 / least if least > 0 else inf


def _least(name: str, graph: Graph, depth: int) -> float:
    """A number that ``name`` is never below."""
    if (array := graph.array(name)) is not None:
        return float(array.astype(np.float64).min(initial=inf))
    node = graph.producer.get(name)
    if node is None:
        return 0 if name in masks_of(graph.model) else -inf
    if rule_of(node.op).values.never_negative or squared(node, graph):
        return 0
    if not depth:
        return -inf

    def least(operand: str) -> float:
        return _least(operand, graph, depth - 1)

    if rule_of(node.op).values.no_lower_than_input:
        return least(node.input(0))
    if node.op == "Sqrt":
        return sqrt(max(least(node.input(0)), 0))
    if node.op == "Add":
        return sum(map(least, node.inputs))
    if node.op == "Max":
        return max(map(least, node.inputs))
    if node.op == "Clip" and node.input(1):
        return min(map(least, filter(None, node.inputs[1:])))
    if node.op in ("Mul", "Div", "ReduceSum"):
        bounds = [least(n) for n in (node.inputs[:1] if node.op == "ReduceSum" else node.inputs)]
        if min(bounds) >= 0:
            return prod(bounds) if node.op == "Mul" else 0
    return -inf
