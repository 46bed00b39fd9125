"""Cuts what was asked for down to what is legal, and keeps the reasons."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from tilepass.passes.analysis.regions import Analysis, Chain, Region
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.plan import Choice, Plan
from tilepass.passes.views.fold import check_folding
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
    graph = analysis.graph

    @cache
    def legal_part(chain: Chain, choice: Choice) -> Decision:
        reasons = []
        try:
            if choice.tile:
                check_tiling(chain, choice.tile, graph)
        except Refusal as refusal:
            reasons.append(f"not tiled: {refusal}")
            choice = replace(choice, tile=None, conv_tiles=False)
        try:
            if choice.rows:
                check_folding(chain, choice.rows, graph)
        except Refusal as refusal:
            reasons.append(f"not folded: {refusal}")
            choice = replace(choice, rows=None)
        return Decision(choice, tuple(reasons))

    return {region: legal_part(region.chain, wanted(region)) for region in analysis.regions}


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
