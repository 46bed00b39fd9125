"""Finds norms over time, as exporters spell them out and as buckets mask them."""

from collections.abc import Container
from typing import NamedTuple

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.algebra.formulas import WEIGHTED_NORM, time_norm
from tilepass.passes.algebra.operands import data_and_channel_operand
from tilepass.passes.rewriting import Replaces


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
    site = _spelled_out(node, graph, masks) or _weighted(node, graph, masks)
    if site is None or graph.shape(site.data) != graph.shape(node.output):
        return None
    while reader := graph.sole_reader(site.last.output):
        pair = data_and_channel_operand(reader, graph, "Mul", "Add")
        if not pair or graph.shape(reader.output) != graph.shape(node.output):
            break
        site = site._replace(affine=(*site.affine, (reader.op, pair[1])), last=reader)
    return site


def unshare_norms(node: Node, graph: Graph, builder: Builder, masks: Container[str]) -> Replaces:
    """Each reader of a norm gets a site of its own, which takes in that reader's scale and shift.

    The sites still share their statistics.
    """
    sources = (graph.producer.get(name) for name in node.inputs if len(graph.readers(name)) > 1)
    if shared := [source for source in sources if source and norm_site(source, graph, masks)]:
        yield node
        own = {norm.output: builder.fresh(f"{node.output}/own") for norm in shared}
        for name, copy in own.items():
            builder.clone(graph.producer[name], graph.producer[name].inputs, copy, copy)
        builder.clone(node, [own.get(name, name) for name in node.inputs])


def _spelled_out(node: Node, graph: Graph, masks: Container[str]) -> Site | None:
    norm = time_norm(node.output, graph, masks)
    return norm and Site(norm.data, norm.epsilon, norm.mask, norm.share, (), node)


def _weighted(node: Node, graph: Graph, masks: Container[str]) -> Site | None:
    found = WEIGHTED_NORM.match(node.output, graph)
    if found is None or found["mask"] not in masks:
        return None
    scale, bias = map(graph.array, node.inputs[1:])
    if scale is None or bias is None or (scale != 1).any() or bias.any():
        return None
    epsilon, affine = node.attribute("epsilon", 1e-5), (("Div", found["root"]),)
    return Site(found["x"], epsilon, found["mask"], found["share"], affine, node)
