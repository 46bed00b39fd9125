"""Recognises AdaIN and Snake. This only names regions in reports: no rewrite depends on it."""

from typing import NamedTuple

from tilepass.model.graph import Graph, Node
from tilepass.passes.algebra.formulas import LOOSE_NORM, WAVE
from tilepass.passes.algebra.operands import data_and_channel_operand
from tilepass.passes.analysis.regions import Region


class Counts(NamedTuple):
    """What a region holds. A norm that several gammas scale is one norm and several AdaIN sites."""

    norms: int
    adain_sites: int
    snakes: int


def contents(region: Region, graph: Graph) -> Counts:
    nodes = [member.node for member in region.members]
    inside = set(nodes)
    norms = [node for node in nodes if _normalises(node, inside, graph)]
    sites = sum(_sites(norm, graph) for norm in norms)
    snakes = sum(WAVE.match(node.output, graph) is not None for node in nodes)
    return Counts(len(norms), sites, snakes)


def _normalises(node: Node, inside: set[Node], graph: Graph) -> bool:
    """A reduction is inside a region only if it is over time."""
    if node.op == "InstanceNormalization":
        return True
    found = LOOSE_NORM.match(node.output, graph)
    if found is None or not data_and_channel_operand(node, graph):
        return False
    return graph.producer[found["reduction"]] in inside


def _sites(norm: Node, graph: Graph) -> int:
    if any(reader.op == "Reshape" for reader in graph.readers(norm.output)):
        return 0  # A group norm, as exporters spell it.
    gammas = sum(reader.op == "Mul" for reader in graph.readers(norm.output))
    return gammas or int(norm.op == "InstanceNormalization")
