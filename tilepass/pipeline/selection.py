"""Which regions get what: from a user's arguments, or from a plan."""

import re
from functools import cache

from tilepass.model.dims import pin
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.weights import fingerprint
from tilepass.passes.analysis.regions import Analysis, Region
from tilepass.passes.analysis.sizes import Sizes
from tilepass.passes.binding import bind
from tilepass.passes.decide import Decision, decide
from tilepass.passes.ops.rule import Refusal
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


def fitted(plan: Plan, origin: str, model: Model) -> tuple[Model, Plan, list[str]]:
    """``model`` at the plan's shapes, the plan for it, and a note if it was made for another."""
    if plan.fingerprint == fingerprint(model):
        return pin(model, plan.shapes) if plan.shapes else model, plan, []
    refusal = BadInput(
        f"{origin} was made for another model ({plan.model}, fingerprint "
        f"{plan.fingerprint[:12]}), not for this {model.name}. Run tune on this one."
    )
    if plan.structure is None or plan.integers:  # A calibration holds for its own weights alone.
        raise refusal
    try:
        static = pin(model, plan.shapes)
        moved = bind(plan, Graph(static))
    except (BadInput, Refusal):
        raise refusal from None
    note = (
        f"{origin} was made for other weights or another size ({plan.model}), and its schedule "
        "fits. Run tilepass emulate on the result."
    )
    return static, moved, [note]
