"""The plan of ``build --tile``."""

from tilepass.build.steps import Step
from tilepass.checks.applying import apply_checked
from tilepass.checks.samples import Samples
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.passes.analysis.regions import analyse
from tilepass.passes.binding import made_for
from tilepass.passes.decide import as_asked
from tilepass.passes.lower import lower
from tilepass.passes.plan import PLAIN, Plan, asked_by
from tilepass.stages import stage


def tiled(step: Step, size: int, tile: int) -> tuple[Plan, str]:
    """Every bit stays as it is in the untuned graph: a chain that would change one stays whole."""
    bucket = step.bucket(size)
    feeds = Samples.fitted(list(step.samples.values()), bucket, halve=False).feeds[0]
    plan = stage(f"Tiling {step.name} at {size} frames", _tile, bucket, tile, feeds)
    why = f"{len(plan.choices)} regions are tiled by {tile} channels, and no bit has changed."
    return plan, why


def _tile(bucket: Model, tile: int, feeds: Feeds) -> Plan:
    analysis = analyse(lower(Graph(bucket), PLAIN).graph)
    decisions = as_asked(analysis, asked_by(tile))
    kept = apply_checked(analysis, decisions, {}, feeds).decisions
    plan = PLAIN.with_choices({region.name: one.choice for region, one in kept.items()})
    return made_for(plan, Graph(bucket))
