"""The search for fast plans in fp16: each class of regions on a slice, then the whole graph."""

from dataclasses import dataclass, replace

from tilepass.checks.applying import apply_checked
from tilepass.chips import Chip
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.weights import fingerprint
from tilepass.passes.analysis.regions import Analysis, analyse
from tilepass.passes.decide import decide
from tilepass.passes.lower import Lowered, lower
from tilepass.passes.plan import PLAIN, Choice, Plan
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.planning.cost import MIN_GAIN, cost
from tilepass.planning.job import Job, Proposal
from tilepass.planning.search import Search, search
from tilepass.planning.slices import classes_of
from tilepass.support import children
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.htp.compiler import simulate
from tilepass.targets.measurement import Measurement

_SHARE_OF_SLICES = 0.55  # The rest of the time goes to whole graphs.
_FINALISTS = 4
_MOST_GAIN_OF_LATER_MOVES = 2.0
_CLOSE_ENOUGH = 1.15
FOLDED_CHAINS = replace(PLAIN, default=Choice(rows=DEFAULT_ROWS))
FOLDED_THROUGH = replace(PLAIN, fold_convs=DEFAULT_ROWS)
# That plan needs no search, and can be twenty times faster than none. So it may pass the deadline.
_LEAST_SECONDS_FOR_IT = 120.0
Picks = dict[Search, Choice]


@dataclass(frozen=True)
class FloatSearch:
    """What the search found. ``plain`` has only its repairs, and ``finalists`` are not ranked."""

    plain: Proposal
    finalists: list[Proposal]
    classes: list[Search]
    analysis: Analysis
    finished: bool


def search_floats(job: Job) -> FloatSearch:
    slices_deadline = job.deadline - (1 - _SHARE_OF_SLICES) * job.seconds_left()
    repaired = lower(Graph(job.model), PLAIN)
    analysis = analyse(repaired.graph)
    name = f"{job.model.name}, repaired" if repaired.repaired else job.model.name
    with children.pool(children.cores()) as pool:
        folding = pool.submit(_folded_through, job)

        def is_beaten(searches: list[Search]) -> bool:
            return not job.thorough and _beats_the_slices(folding.result(), searches)

        classes, finished = search(
            classes_of(analysis), job.inexact, slices_deadline, pool, job.chip, is_beaten
        )
        if is_beaten(classes):
            why = "a few of its regions alone take longer"
            untimed = Measurement(name=name, source="estimate", status="timeout", reason=why)
            return FloatSearch(
                Proposal(PLAIN, repaired, untimed), folding.result(), classes, analysis, True
            )
        tasks = [
            (_by_regions, job, repaired, analysis, picks, f"plan {number}")
            for number, picks in enumerate(_shortlist(classes), 1)
        ]
        # The plain graph may take all the time that is left, so the best plan starts before it.
        best = [pool.submit(*task) for task in tasks[:1]]
        estimating = pool.submit(_estimate, job, repaired, name)
        others = [pool.submit(*task) for task in tasks[1:]]
        finalists = [done.result() for done in (*best, *others)] + folding.result()
        plain = Proposal(PLAIN, repaired, estimating.result())
    timed_out = any(one.estimate.status == "timeout" for one in finalists)
    return FloatSearch(plain, finalists, classes, analysis, finished and not timed_out)


def quickest_usual_plan(model: Model, chip: Chip) -> Plan:
    """In place of a search: the plain graph, or else one of the two plans that mostly win."""
    graph, graphs = Graph(model), dict[str, tuple[Plan, Model]]()
    for plan in (PLAIN, FOLDED_CHAINS, FOLDED_THROUGH):
        lowered = lower(graph, plan).model
        graphs.setdefault(fingerprint(lowered), (plan, lowered))
    if len(graphs) == 1:
        return PLAIN

    def charge(pair: tuple[Plan, Model]) -> float:
        estimate = simulate(pair[1], "a plan", COMPILE_SECONDS, False, chip)
        return cost(estimate) * (1 - MIN_GAIN if pair[0] is PLAIN else 1)

    return min(graphs.values(), key=charge)[0]


def _shortlist(classes: list[Search]) -> list[Picks]:
    """Each class's best; then the same with one class's runner-up, the nearest first."""
    best = {one: one.best for one in classes}
    swaps = [
        (cost(one.trials[choice]) / cost(one.trials[one.best]), {**best, one: choice})
        for one in classes
        for choice in one.ranked()[1:]
    ]
    near = [picks for loss, picks in sorted(swaps, key=lambda s: s[0]) if loss <= _CLOSE_ENOUGH]
    return [picks for picks in (best, *near) if any(picks.values())][:_FINALISTS]


def _beats_the_slices(folded: list[Proposal], searches: list[Search]) -> bool:
    """Whether the whole graph, folded through, is far quicker than a part of it by regions."""
    trials = (one.trials[one.best] for one in searches if one.best in one.trials)
    least = sum(trial.ms or 0 for trial in trials) / _MOST_GAIN_OF_LATER_MOVES
    return any(cost(one.estimate) < least for one in folded)


def _by_regions(
    job: Job, repaired: Lowered, analysis: Analysis, picks: Picks, name: str
) -> Proposal:
    """A chain that fails the check on the CPU stays whole, so what is timed is what is checked."""
    by_region = {region: choice for one, choice in picks.items() for region in one.kind.regions}
    decisions = decide(analysis, lambda region: by_region.get(region, Choice()))
    proven = apply_checked(analysis, decisions, {}, job.feeds)
    plan = PLAIN.with_choices({region.name: d.choice for region, d in proven.decisions.items()})
    lowered = replace(repaired, graph=Graph(proven.model))
    return Proposal(plan, lowered, _estimate(job, lowered, name), verification=proven.verification)


def _folded_through(job: Job) -> list[Proposal]:
    if job.inexact and (lowered := lower(Graph(job.model), FOLDED_THROUGH)).folded:
        estimate = _estimate(job, lowered, "Convs folded", _LEAST_SECONDS_FOR_IT)
        return [Proposal(FOLDED_THROUGH, lowered, estimate)]
    return []


def _estimate(job: Job, lowered: Lowered, name: str, least_seconds: float = 0) -> Measurement:
    seconds = max(job.seconds_left(), least_seconds)
    return simulate(lowered.model, name, seconds, both_chips=False, chip=job.chip)
