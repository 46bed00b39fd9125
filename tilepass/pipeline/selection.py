"""Which regions get what: from a user's arguments, or from a plan."""

import re
from functools import cache

from tilepass.model.load import Model
from tilepass.model.weights import fingerprint
from tilepass.passes.analysis.regions import Analysis, Region
from tilepass.passes.analysis.sizes import Sizes
from tilepass.passes.decide import Decision, decide
from tilepass.passes.plan import Choice, Plan
from tilepass.support.errors import BadInput


def name_pattern(only: str | None) -> re.Pattern[str] | None:
    try:
        return None if only is None else re.compile(only)
    except re.error as error:
        raise BadInput(f"--only is not a regular expression: {error}. Correct it.") from error


def select(
    analysis: Analysis, choice: Choice, only: re.Pattern[str] | None, min_bytes: int, sizes: Sizes
) -> dict[Region, Decision]:
    """``only`` is searched for in the names of a region's nodes and values."""
    decisions = decide(analysis, lambda _: choice)
    largest_bytes = cache(sizes.largest_bytes)
    for region in decisions:
        names = (name for m in region.members for name in (m.node.proto.name, m.node.output))
        if only and not any(map(only.search, names)):
            decisions[region] = Decision.left("no name in it matches --only")
        elif min_bytes and largest_bytes(region.chain) < min_bytes:
            decisions[region] = Decision.left("its tensors are smaller than --min-bytes")
    return decisions


def check_plan_fits(plan: Plan, origin: str, model: Model) -> None:
    if plan.fingerprint != fingerprint(model):
        raise BadInput(
            f"{origin} was made for another model ({plan.model}, fingerprint "
            f"{plan.fingerprint[:12]}), not for this {model.name}. Run tune on this one."
        )


def replay(analysis: Analysis, plan: Plan, origin: str) -> dict[Region, Decision]:
    """A plan names a region by a value in it, so it outlives a rule that makes the region grow."""
    holder = {m.node.output: region.name for region in analysis.regions for m in region.members}
    holder |= {region.name: region.name for region in analysis.regions}
    if unknown := sorted(plan.choices.keys() - holder.keys()):
        raise BadInput(f"{origin} names a region {unknown[0]!r} that the model lacks. Tune again.")
    choices = {holder[name]: choice for name, choice in plan.choices.items()}
    decisions = decide(analysis, lambda region: choices.get(region.name, Choice()))
    whole = Decision.left("the plan leaves it whole")
    return {r: decision if r.name in choices else whole for r, decision in decisions.items()}
