"""Which regions get what: from a user's arguments, or from a plan."""

import re
from functools import cache

from tilepass.checks.execute import CannotRun
from tilepass.checks.feeds import make_feeds
from tilepass.importing.probe import observe
from tilepass.model.builder import remove_named
from tilepass.model.dims import pin, required_inputs
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.weights import fingerprint
from tilepass.passes.analysis.regions import Analysis, Region
from tilepass.passes.analysis.sizes import Sizes
from tilepass.passes.binding import bind
from tilepass.passes.decide import Decision, as_asked
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.plan import Asked, Plan
from tilepass.support.errors import BadInput, CheckFailed


def name_pattern(only: str | None) -> re.Pattern[str] | None:
    try:
        return None if only is None else re.compile(only)
    except re.error as error:
        raise BadInput(f"--only is not a regular expression: {error}. Correct it.") from error


def select(
    analysis: Analysis, asked: Asked, only: re.Pattern[str] | None, min_bytes: int, sizes: Sizes
) -> dict[Region, Decision]:
    """``only`` is searched for in the names of a region's nodes and values."""
    decisions = as_asked(analysis, asked)
    largest_bytes = cache(sizes.largest_bytes)
    for region in decisions:
        names = (name for m in region.members for name in (m.node.proto.name, m.node.output))
        if only and not any(map(only.search, names)):
            decisions[region] = Decision.left("no name in it matches --only")
        elif min_bytes and largest_bytes(region.chain) < min_bytes:
            decisions[region] = Decision.left("its tensors are smaller than --min-bytes")
    return decisions


def with_lengths(graph: Graph, given: Feeds | None) -> Graph:
    """A static graph, with the shapes that a run shows and inference misses written into it.

    An export's own arithmetic on shapes often hides every length after it, and nothing would fold.
    """
    inputs = required_inputs(graph.model.proto).values()
    hidden = [name for name in graph.producer if not graph.type(name).is_static]
    if not hidden or not all(kind.is_static for kind in inputs):
        return graph
    try:
        seen = observe(graph, [given or make_feeds(graph, {}, (1, 1), 0)]).typed(graph)
    except (CannotRun, BadInput, CheckFailed):
        return graph
    # A length that depends on the data stays open in ``seen``.
    found = [n for n in hidden if seen.type(n).is_static and seen.type(n).dtype]
    model = graph.model.copy()
    remove_named(model.proto.graph.value_info, set(found))
    declared = (seen.type(name).declare(name) for name in found if name not in graph.outputs)
    model.proto.graph.value_info.extend(declared)
    return Graph(model)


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
