"""A row of attention to all of whose scores a mask adds a large number, such as -10,000.

In float32 the scores survive that, and in fp16 they are rounded to steps of 8. A Softmax is blind
to what a whole row has in common, so that is taken off the mask before it meets the scores.
"""

from typing import NamedTuple

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.padding import masks_of
from tilepass.passes.algebra.patterns import ANY, SCALAR, Op
from tilepass.passes.marks import ABSORBING
from tilepass.passes.ops.channels import mixed_axes
from tilepass.passes.ops.table import rule_of
from tilepass.passes.repairs.attention_mask import ALL_OUT, SCORE_FLOOR, sources

_LARGE = 100.0  # From here on, fp16 has steps of 1/16.
_UNKNOWN_TABLE = 101.0  # Stands for the depth of an input that has a number for each pair.
_FLOORED = Op("Max", ANY.named("scores"), SCORE_FLOOR)
_IN_A_BUCKET = Op("Add", _FLOORED, ANY.named("padding"))
_LEVELLED = ANY - Op("Mul", Op("Max", Op("ReduceMax"), ALL_OUT))
_SCALED = Op("Mul", ANY, SCALAR) | ANY / SCALAR


class _Parts(NamedTuple):
    """Two values whose sum is another. Either may be absent."""

    scores: str
    mask: str


def _depths(name: str, graph: Graph) -> list[float]:
    """How far it may lower a whole row. Empty unless it is a mask, which no layer makes."""
    if _LEVELLED.match(name, graph) is not None:
        return []
    if (stored := graph.array(name)) is not None:
        rows = np.atleast_1d(stored)
        return (-rows.max(-1)).ravel().tolist() if rows.min(initial=0) < -_LARGE else []
    made = sources(name, graph)
    if any(node.op == "MatMul" and graph.shape(node.input(0))[-1:] != (1,) for node in made):
        return []
    read = {name, *(one for node in made for one in node.reads)}
    if depths := [size for one in read if (size := abs(graph.scalar(one) or 0)) >= _LARGE]:
        return depths
    given = graph.inputs - masks_of(graph.model)
    is_given = not given.isdisjoint(read) and all(rule_of(node.op).moves for node in made)
    is_square = sum(size != 1 for size in graph.shape(name)[-2:]) == 2
    return [_UNKNOWN_TABLE if is_square else _LARGE] if is_given else []


def _masks_in(name: str, graph: Graph) -> list[float]:
    """The depths of the masks that were put on some scores to make ``name``."""
    node = graph.producer.get(name)
    if node is None or _LEVELLED.match(name, graph) is not None:
        return []
    if node.op not in ("Add", "Sub", "Where"):
        return _masks_in(node.input(0), graph) if _SCALED.match(name, graph) is not None else []
    found = []
    for one in node.inputs[-2:]:
        own = _depths(one, graph)
        # Where a mask takes the place of the scores, there are none to lose.
        found += [0.0] if own and node.op == "Where" else own or _masks_in(one, graph)
    return found


def _way_to_the_mask(softmax: Node, graph: Graph) -> tuple[list[Node], str, str]:
    """The nodes that only hand the masked scores on, those scores, and a bucket's own bias."""
    way, name, padding = [softmax], softmax.input(0), ""
    while node := graph.producer.get(name):
        keeps_rows = rule_of(node.op).moves == "in order" and (
            graph.shape(name)[-1:] == graph.shape(node.input(0))[-1:]
        )
        if found := _IN_A_BUCKET.match(name, graph):
            padding = found["padding"]
        elif not (keeps_rows or _FLOORED.match(name, graph)):
            break
        way.append(node)
        name = node.input(0)
    return way[::-1], name, padding


def can_lose_a_row(node: Node, graph: Graph) -> bool:
    rank = len(graph.shape(node.output))
    if node.op != "Softmax" or rank < 2 or list(mixed_axes(node, graph)) != [rank - 1]:
        return False
    way, scores, _ = _way_to_the_mask(node, graph)
    depths = [] if _depths(scores, graph) else _masks_in(scores, graph)
    if any(ABSORBING in one.proto.name for one in way):  # Such as a causal mask from the host.
        depths = [depth for depth in depths if depth != _UNKNOWN_TABLE]
    return any(_LARGE <= depth < -ALL_OUT for depth in depths)


def level(node: Node, builder: Builder) -> None:
    graph, op = builder.graph, builder.under(f"{node.output}/")

    def number(value: float) -> str:
        return builder.constant(np.array(value, graph.type(node.output).numpy_dtype), "number")

    def apart(name: str) -> _Parts:
        if _depths(name, graph):
            return _Parts("", name)
        if not _masks_in(name, graph):
            return _Parts(name, "")
        source = graph.producer[name]
        if source.op in ("Mul", "Div"):
            parts = apart(source.input(0))
            return _Parts(*(one and op(source.op, one, source.input(1)) for one in parts))
        pairs = zip(*map(apart, source.inputs[-2:]), strict=True)
        return _Parts(*(again(source, left, right) for left, right in pairs))

    def again(source: Node, left: str, right: str) -> str:
        if not (left or right) or (source.op == "Add" and not (left and right)):
            return left or right
        return op(source.op, *source.inputs[:-2], left or number(0), right or number(0))

    way, masked, padding = _way_to_the_mask(node, graph)
    scores, mask = apart(masked)
    valid = op("Add", mask, op("Reshape", padding, [-1])) if padding else mask
    top = builder.along("ReduceMax", valid, [-1], f"{node.output}/top")
    # Under a mask that absorbs the scores, the floor makes them equal, as in the original.
    top = op("Max", top, number(ALL_OUT))
    common = op("Mul", top, op("Min", op("Sub", top, number(ALL_OUT)), number(1)))
    value = op("Add", scores or number(0), op("Sub", mask, common))
    for one in way:
        name = node.output if one is node else builder.fresh(f"{one.output}/levelled")
        builder.clone(one, [value, *one.inputs[1:]], name, "" if one is node else name)
        value = name
