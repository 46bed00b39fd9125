"""The best plans of the search, checked, and estimated on the whole graph."""

import time
from concurrent.futures import Executor
from dataclasses import dataclass

from tilepass.chips import DEFAULT_CHIP, Chip
from tilepass.model.graph import Graph
from tilepass.model.runtime import Feeds
from tilepass.passes.analysis.regions import Analysis
from tilepass.passes.decide import decide
from tilepass.passes.plan import Choice
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.pipeline.preparing import Prepared, in_floats
from tilepass.pipeline.proof import Proven, prove
from tilepass.targets.htp.compiler import simulate
from tilepass.targets.measurement import Measurement
from tilepass.tuning.cost import MIN_GAIN, cost, is_trusted
from tilepass.tuning.search import Search

_FINALISTS = 4
_CLOSE_ENOUGH = 1.15
Picks = dict[Search, Choice]


@dataclass(frozen=True)
class Finalist:
    picks: Picks
    proven: Proven
    estimate: Measurement
    prepared: Prepared | None = None  # If it is folded through its Convs.


def shortlist(searches: list[Search]) -> list[Picks]:
    """Each class's best; then the same with one class's runner-up, the nearest first."""
    best = {one: one.best for one in searches}
    swaps = [
        (cost(one.trials[choice]) / cost(one.trials[one.best]), {**best, one: choice})
        for one in searches
        for choice in one.ranked()[1:]
    ]
    near = [picks for loss, picks in sorted(swaps, key=lambda s: s[0]) if loss <= _CLOSE_ENOUGH]
    return [picks for picks in (best, *near) if any(picks.values())][:_FINALISTS]


def confirm(
    analysis: Analysis,
    plans: list[Picks],
    feeds: Feeds | None,
    deadline: float,
    pool: Executor,
    chip: Chip = DEFAULT_CHIP,
) -> tuple[Measurement, list[Finalist]]:
    """The input's estimate, and each plan's. What is checked is what gets compiled."""
    graph = analysis.graph

    def seconds_left() -> float:
        return max(deadline - time.monotonic(), 1)

    def finalist(number: int, picks: Picks) -> Finalist:
        by_region = {r: choice for one, choice in picks.items() for r in one.kind.regions}
        decisions = decide(analysis, lambda region: by_region.get(region, Choice()))
        proven = prove(analysis, decisions, {}, feeds)
        estimate = simulate(
            proven.model, f"plan {number}", seconds_left(), both_chips=False, chip=chip
        )
        return Finalist(picks, proven, estimate)

    jobs = [pool.submit(finalist, 1, picks) for picks in plans[:1]]
    original = pool.submit(
        lambda: simulate(graph.model, graph.model.name, seconds_left(), False, chip)
    )
    jobs += [pool.submit(finalist, number, picks) for number, picks in enumerate(plans[1:], 2)]
    return original.result(), [job.result() for job in jobs]


def folded_through(graph: Graph, seconds: float, chip: Chip) -> Finalist | None:
    """The whole graph, repaired and folded through its Convs. It is checked only if it wins."""
    prepared = in_floats(graph, {}, True, DEFAULT_ROWS)
    if not prepared.convs_folded:
        return None
    model = prepared.graph.model
    estimate = simulate(model, "Convs folded", seconds, both_chips=False, chip=chip)
    return Finalist({}, Proven(model, {}, None), estimate, prepared)


def better_than(original: Measurement, finalists: list[Finalist]) -> list[Finalist]:
    """Those that beat the input, the best first. An input that does not compile is beaten."""
    winners = [
        finalist
        for finalist in finalists
        if finalist.estimate.ms is not None
        and is_trusted(finalist.estimate, original)
        and (original.ms is None or finalist.estimate.ms < original.ms * (1 - MIN_GAIN))
        and cost(finalist.estimate) < cost(original)
    ]
    return sorted(winners, key=lambda finalist: cost(finalist.estimate))
