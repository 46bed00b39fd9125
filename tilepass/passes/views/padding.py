"""Folding a length that no rows divide.

What works sample by sample runs on a padded copy. A statistic over time must not see the padding,
and sums in an order that the length decides, so it stays whole, with all that it reads.
"""

from typing import NamedTuple

from tilepass.model.graph import Graph
from tilepass.model.types import FLOATS, known_size
from tilepass.passes.analysis.layout import is_bulk
from tilepass.passes.analysis.members import Member
from tilepass.passes.analysis.regions import Chain
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of
from tilepass.passes.views.tile import LANES


class PaddedPart(NamedTuple):
    """The members that run padded. Those in ``also_whole`` feed a statistic too."""

    members: list[Member]
    also_whole: frozenset[str]


def padded_part(members: list[Member], graph: Graph) -> PaddedPart:
    pointwise = [member for member in members if _is_pointwise(member, graph)]
    whole = {m.node.output for m in members} - {m.node.output for m in pointwise}
    for member in reversed(members):
        if member.node.output in whole:
            whole.update(member.node.reads)
    read = {name for m in pointwise if m.node.output not in whole for name in m.node.reads}
    # Centring the data again costs less than padding its result.
    again = frozenset(
        m.node.output
        for m in pointwise
        if m.node.output in whole
        and m.node.output in read
        and sum(is_bulk(graph.shape(name)) for name in m.node.reads) == 1
    )
    return PaddedPart([m for m in pointwise if m.node.output not in whole - again], again)


def check_padding(chain: Chain, graph: Graph) -> None:
    for node in (member.node for member in chain.members if _is_pointwise(member, graph)):
        data = (name for name in (*node.reads, node.output) if graph.shape(name))
        if any(graph.type(name).dtype not in FLOATS for name in data):
            raise Refusal(f"{node.op} does not work on floats alone, so it is not padded")
        if rule_of(node.op).by_position and known_size(graph.shape(node.output)[1:]) % LANES:
            raise Refusal(f"{node.op} would round its last samples differently once padded")


def _is_pointwise(member: Member, graph: Graph) -> bool:
    node = member.node
    return rule_of(node.op).time.kind == "pointwise" and is_bulk(graph.shape(node.output))
