"""Recognises AdaIN and Snake. This only names regions in reports: no rewrite depends on it."""

from typing import NamedTuple

from tilepass.model.graph import Graph, Node
from tilepass.passes.algebra.operands import data_and_small, is_per_channel
from tilepass.passes.algebra.square import squared
from tilepass.passes.analysis.regions import Region
from tilepass.passes.ops.channels import reduction
from tilepass.passes.ops.table import rule_of

_FROM_ROOT_TO_VARIANCE = 5


class Contents(NamedTuple):
    """A norm that several gammas scale is one norm and several AdaIN sites."""

    norms: int
    adain_sites: int
    snakes: int


def contents(region: Region, graph: Graph) -> Contents:
    nodes = [member.node for member in region.members]
    inside = set(nodes)
    norms = [node for node in nodes if _normalises(node, inside, graph)]
    sites = sum(_sites(norm, graph) for norm in norms)
    snakes = sum(graph.made_by(squared(node, graph) or "", "Sin") is not None for node in nodes)
    return Contents(len(norms), sites, snakes)


def _normalises(node: Node, inside: set[Node], graph: Graph) -> bool:
    if node.op == "InstanceNormalization":
        return True
    pair = data_and_small(node, graph) if node.op in ("Div", "Mul") else None
    if pair is None or not is_per_channel(pair[1], pair[0], graph):
        return False
    name, has_root = pair[1], False
    for _ in range(_FROM_ROOT_TO_VARIANCE):
        source = graph.producer.get(name)
        if source is None or source not in inside:
            return False
        if rule_of(source.op).split is reduction:
            return has_root
        has_root |= source.op == "Sqrt"
        name = min(source.reads, key=lambda operand: operand in graph.weights)
    return False


def _sites(norm: Node, graph: Graph) -> int:
    if any(reader.op == "Reshape" for reader in graph.readers(norm.output)):
        return 0  # A group norm, as exporters spell it.
    gammas = sum(reader.op == "Mul" for reader in graph.readers(norm.output))
    return gammas or int(norm.op == "InstanceNormalization")
