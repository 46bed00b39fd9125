"""Finds norms over time, as exporters spell them out and as buckets mask them."""

from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

from tilepass.model.graph import Graph, Node
from tilepass.passes.algebra.operands import data_and_channel_operand
from tilepass.passes.algebra.square import squared
from tilepass.passes.ops.channels import reduced_axes
from tilepass.passes.ops.rule import Refusal


class Site(NamedTuple):
    """A norm of ``data``, then ``affine``: ops with one operand for each channel, up to ``last``.

    ``share`` is the mean of ``mask``. Both are empty if there is no mask.
    """

    data: str
    epsilon: float
    mask: str
    share: str
    affine: tuple[tuple[str, str], ...]
    last: Node


def norm_site(node: Node, graph: Graph, masks: Container[str]) -> Site | None:
    site = _spelled_out(node, graph) or _weighted(node, graph)
    if site is None or graph.shape(site.data) != graph.shape(node.output):
        return None
    if site.share and (site.mask not in masks or _mean_of(site.share, graph) != (site.mask, "")):
        return None
    while (reader := graph.sole_reader(site.last.output)) and reader.op in ("Mul", "Add"):
        pair = data_and_channel_operand(reader, graph)
        if not pair or graph.shape(reader.output) != graph.shape(node.output):
            break
        site = site._replace(affine=(*site.affine, (reader.op, pair[1])), last=reader)
    return site


def _operands(name: str, op: str, graph: Graph) -> tuple[str, ...]:
    node = graph.made_by(name, op)
    return node.inputs if node else ("", "")


def _spelled_out(node: Node, graph: Graph) -> Site | None:
    """``centred / sqrt(mean(centred**2) + epsilon)``."""
    if node.op != "Div":
        return None
    centred, root = node.inputs
    terms = _operands(_operands(root, "Sqrt", graph)[0], "Add", graph)
    variance, constant = sorted(terms, key=lambda name: name in graph.weights)
    (squares, share), epsilon = _mean_of(variance, graph), graph.scalar(constant)
    if epsilon is None or squared(graph.producer.get(squares), graph) != centred:
        return None
    centred, mask = _operands(centred, "Mul", graph) if share else (centred, "")
    data, mean = _operands(centred, "Sub", graph)
    found = data and _mean_of(mean, graph) == (data, share)
    return Site(data, epsilon, mask, share, (), node) if found else None


def _weighted(node: Node, graph: Graph) -> Site | None:
    """A plain native norm of ``centred * (mask / sqrt(share))``."""
    if node.op != "InstanceNormalization":
        return None
    centred, weight = _operands(node.input(0), "Mul", graph)
    (data, mean), (mask, root) = _operands(centred, "Sub", graph), _operands(weight, "Div", graph)
    share, scale, bias = _operands(root, "Sqrt", graph)[0], *map(graph.array, node.inputs[1:])
    if scale is None or bias is None or (scale != 1).any() or bias.any():
        return None
    if not (data and share) or _mean_of(mean, graph) != (data, share):
        return None
    return Site(data, node.attribute("epsilon", 1e-5), mask, share, (("Div", root),), node)


def _mean_of(name: str, graph: Graph) -> tuple[str, str]:
    """What ``name`` is the mean of, over all positions, and the share that it is divided by."""
    name, share = ratio.inputs if (ratio := graph.made_by(name, "Div")) else (name, "")
    node = graph.made_by(name, "ReduceMean")
    if node is not None and node.attribute("keepdims", 1):
        with suppress(Refusal):
            if reduced_axes(node, graph) == list(range(2, len(graph.shape(name)))):
                return node.input(0), share
    return "", ""
