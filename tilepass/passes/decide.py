"""Cuts what was asked for down to what is legal, and keeps the reasons."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

from tilepass.model.graph import Graph
from tilepass.passes.analysis.regions import Analysis, Chain, Region
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.plan import Asked, Choice, Plan
from tilepass.passes.views.costs import (
    GOOD_ROWS,
    LONG_FOR_ONE_ROW,
    is_long_enough,
    is_worth_padding,
    length_of,
)
from tilepass.passes.views.fold import DEFAULT_ROWS, check_folding
from tilepass.passes.views.padding import check_padding
from tilepass.passes.views.tile import check_tiling


@dataclass(frozen=True)
class Decision:
    choice: Choice
    reasons: tuple[str, ...] = ()

    @classmethod
    def left(cls, reason: str) -> "Decision":
        return cls(Choice(), (reason,))


def decide(analysis: Analysis, wanted: Callable[[Region], Choice]) -> dict[Region, Decision]:
    """Legality is judged for a whole chain: a Concat in the middle of one gains nothing."""
    legal_part = cache(partial(_legal_part, graph=analysis.graph))
    return {region: legal_part(region.chain, wanted(region)) for region in analysis.regions}


def _legal_part(chain: Chain, choice: Choice, graph: Graph) -> Decision:
    reasons = []
    try:
        if choice.tile:
            check_tiling(chain, choice.tile, graph)
    except Refusal as refusal:
        reasons.append(f"not tiled: {refusal}")
        choice = replace(choice, tile=None, conv_tiles=False)
    try:
        if choice.rows:
            check_folding(chain, choice.rows, graph, choice.padded)
        if choice.padded:
            check_padding(chain, graph)
    except Refusal as refusal:
        reasons.append(f"not folded: {refusal}")
        choice = replace(choice, rows=None, padded=False)
    return Decision(choice, tuple(reasons))


def as_asked(analysis: Analysis, asked: Asked) -> dict[Region, Decision]:
    if not asked.fast:
        return decide(analysis, lambda _: asked.choice)
    regions: dict[Chain, list[Region]] = defaultdict(list)
    for region in analysis.regions:
        regions[region.chain].append(region)
    fastest = {chain: _fastest(own, asked.choice, analysis.graph) for chain, own in regions.items()}
    return {region: fastest[region.chain] for region in analysis.regions}


def _fastest(regions: list[Region], choice: Choice, graph: Graph) -> Decision:
    """For the regions of one chain: the most rows that divide its length, or else padded ones."""
    chain = regions[0].chain
    plain = _legal_part(chain, choice, graph)
    if not (plain.choice.tile or choice.rows or any(is_long_enough(one, graph) for one in regions)):
        return plain
    rewrites = tuple(dict.fromkeys((*choice.rewrites, "reorder")))
    for rows in GOOD_ROWS:
        folded = _legal_part(chain, replace(choice, rows=rows, rewrites=rewrites), graph)
        if folded.choice.rows:
            return folded
    unfolded = _legal_part(chain, replace(choice, rows=DEFAULT_ROWS), graph)
    if not (plain.choice.tile and _is_long_and_odd(chain, graph)):
        return unfolded
    padded = _legal_part(chain, replace(choice, rows=DEFAULT_ROWS, padded=True), graph)
    if padded.choice.rows and is_worth_padding(regions, graph):
        return padded
    reason = (
        f"not tiled: no rows from 4 to 8 divide its length {length_of(chain, graph)}, so tiles "
        "would be slower; pad it, as a bucket does, or tile it anyway with --rows 1"
    )
    return Decision(Choice(rewrites=choice.rewrites), (reason,))


def _is_long_and_odd(chain: Chain, graph: Graph) -> bool:
    """Whether it is long, and only its length keeps it from folding."""
    try:
        check_folding(chain, DEFAULT_ROWS, graph, padded=True)
    except Refusal:
        return False
    return length_of(chain, graph) >= LONG_FOR_ONE_ROW


def planned(analysis: Analysis, plan: Plan) -> dict[Region, Decision]:
    """A plan names a region by a value in it, so it outlives a rule that makes the region grow."""
    holder = {m.node.output: region.name for region in analysis.regions for m in region.members}
    named = plan.choices
    if unknown := sorted(named.keys() - holder.keys()):
        raise Refusal(f"it names a region {unknown[0]!r} that the model lacks")
    choices = {holder[name]: choice for name, choice in named.items()}
    decisions = decide(analysis, lambda region: choices.get(region.name, plan.default))
    whole = Decision.left("the plan leaves it whole")
    return {r: d if choices.get(r.name, plan.default) else whole for r, d in decisions.items()}
