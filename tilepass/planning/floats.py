"""The search for fast plans in fp16: each class of regions on a slice, then the whole graph."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

from tilepass.checks.applying import apply_checked
from tilepass.chips import Chip
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.types import known_size
from tilepass.model.weights import fingerprint
from tilepass.passes.algebra import REWRITES
from tilepass.passes.analysis.regions import Analysis, analyse
from tilepass.passes.decide import decide
from tilepass.passes.lower import Lowered, lower
from tilepass.passes.ops.table import rule_of
from tilepass.passes.plan import PLAIN, Choice, Plan
from tilepass.passes.through.fold import rows_that_fit
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.planning.cost import MIN_GAIN, cost, figures
from tilepass.planning.job import Job, Proposal
from tilepass.planning.slices import RegionClass, classes_of
from tilepass.support import children
from tilepass.support.limits import COMPILE_SECONDS
from tilepass.targets.htp.compiler import simulate
from tilepass.targets.measurement import Measurement

_SHARE_OF_SLICES = 0.55  # The rest of the time goes to whole graphs.
_FINALISTS, _FINALISTS_OF_A_BUILD = 4, 2
_MOST_LEFT = 0.1  # Of the elements that all regions write.
_CLOSE_ENOUGH = 1.15
FOLDED_CHAINS = replace(PLAIN, default=Choice(rows=DEFAULT_ROWS))
FOLDED_THROUGH = replace(PLAIN, fold_convs=DEFAULT_ROWS)
# That plan needs no search, and can be twenty times faster than none. So it may pass the deadline.
_LEAST_SECONDS_FOR_IT = 120.0
Move = Callable[[Choice], list[Choice]]
_SLICE_SECONDS = 90.0
_ROUNDS = 2


class Search:
    """The trials of one class. A new choice must beat the best by a margin, so simple ones win."""

    def __init__(self, kind: RegionClass) -> None:
        self.kind = kind
        self.best = Choice()
        self.trials: dict[Choice, Measurement] = {}
        self._analysis = analyse(Graph(kind.sample))

    def untried(self, move: Move) -> list[Choice]:
        return [c for c in move(self.best) if c not in self.trials and self._is_legal(c)]

    def _is_legal(self, choice: Choice) -> bool:
        return any(d.choice == choice for d in decide(self._analysis, lambda _: choice).values())

    def record(self, choice: Choice, measurement: Measurement) -> None:
        self.trials[choice] = measurement
        if cost(measurement) < cost(self.trials.get(self.best, measurement)) * (1 - MIN_GAIN):
            self.best = choice

    def ranked(self) -> list[Choice]:
        """The best, then the others that compiled. Those with equal figures are one model."""
        distinct = {figures(self.trials[self.best]): self.best} if self.trials else {"": self.best}
        for choice, trial in sorted(self.trials.items(), key=lambda item: cost(item[1])):
            if trial.ms is not None:
                distinct.setdefault(figures(trial), choice)
        return list(distinct.values())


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
    repaired = lower(Graph(job.model), PLAIN)
    analysis = analyse(repaired.graph)
    name = f"{job.model.name}, repaired" if repaired.repaired else job.model.name
    with children.pool(children.cores()) as pool:
        folded = _folded_through(job, pool)
        if not job.thorough and any(_leaves_no_region(one, analysis) for one in folded):
            why = "all its large values fold, which no tile can beat"
            untimed = Measurement(name=name, source="estimate", status="timeout", reason=why)
            return FloatSearch(Proposal(PLAIN, repaired, untimed), folded, [], analysis, True)
        classes = list(map(Search, classes_of(analysis)))
        deadline = job.deadline - (1 - _SHARE_OF_SLICES) * job.seconds_left()
        finished = _search_slices(job, classes, deadline, pool)
        most = _FINALISTS if job.thorough else _FINALISTS_OF_A_BUILD
        tasks = [
            (_by_regions, job, repaired, analysis, picks, f"plan {number}")
            for number, picks in enumerate(_shortlist(classes)[:most], 1)
        ]
        # The plain graph may take all the time that is left, so the best plan starts before it.
        best = [pool.submit(*task) for task in tasks[:1]]
        estimating = pool.submit(_estimate, job, repaired, name)
        others = [pool.submit(*task) for task in tasks[1:]]
        finalists = [done.result() for done in (*best, *others)] + folded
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
    return [picks for picks in (best, *near) if any(picks.values())]


def _leaves_no_region(folded: Proposal, analysis: Analysis) -> bool:
    """Tiles help a norm, or what did not fold. Slices of unfolded Convs take minutes to compile."""
    graph, left, total = analysis.graph, 0, 0
    for region in analysis.regions:
        nodes = [member.node for member in region.members]
        size = sum(known_size(graph.shape(node.output)) for node in nodes)
        is_pointwise = all(rule_of(node.op).time.kind == "pointwise" for node in nodes)
        is_folded = region.name not in folded.lowered.graph.producer
        left, total = left + size * (not (is_pointwise and is_folded)), total + size
    return folded.estimate.ms is not None and left < _MOST_LEFT * total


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


def _folded_through(job: Job, pool: Executor) -> list[Proposal]:
    graph = Graph(job.model)

    def on(rows: int) -> Proposal | None:
        plan = replace(PLAIN, fold_convs=rows)
        name = "Convs folded" + f" on {rows} rows" * (rows != DEFAULT_ROWS)
        if not (lowered := lower(graph, plan)).folded:
            return None
        return Proposal(plan, lowered, _estimate(job, lowered, name, _LEAST_SECONDS_FOR_IT))

    tried = sorted({DEFAULT_ROWS, rows_that_fit(graph)}) if job.inexact else []
    return list(filter(None, pool.map(on, tried)))


def _estimate(job: Job, lowered: Lowered, name: str, least_seconds: float = 0) -> Measurement:
    seconds = max(job.seconds_left(), least_seconds)
    return simulate(lowered.model, name, seconds, both_chips=False, chip=job.chip)


def _search_slices(job: Job, searches: list[Search], deadline: float, pool: Executor) -> bool:
    """One kind of move at a time. Whether they were finished in time."""

    def measure(trial: tuple[Search, Choice]) -> Measurement | None:
        kind, choice = trial[0].kind, trial[1]
        seconds = min(_SLICE_SECONDS, deadline - time.monotonic())
        if seconds < 1:
            return None
        model = lower(Graph(kind.sample), Plan(default=choice)).model
        return simulate(model, f"{kind.name}: {choice}", seconds, False, job.chip)

    for move in _moves(job.inexact):
        trials = [(one, choice) for one in searches for choice in one.untried(move)]
        results = list(pool.map(measure, trials))
        for (one, choice), result in zip(trials, results, strict=True):
            if result is not None:
                one.record(choice, result)
        if None in results:
            return False
    return True


def _moves(inexact: bool) -> Iterator[Move]:
    """The largest gains come first, in case the budget ends early."""
    allowed = [name for name, rule in REWRITES.items() if rule.exact or inexact]
    allowed.remove("square")  # Not a choice: the repairs have applied it.
    yield lambda _: [Choice(), Choice(rows=8), Choice(tile=32)]
    for _ in range(_ROUNDS):
        yield from (partial(_toggle, name) for name in reversed(allowed))
        yield lambda best: [replace(best, rows=rows) for rows in (4, 8, 16)]
        yield lambda best: [replace(best, tile=tile) for tile in (16, 32, 64)]
        yield lambda best: [replace(best, tile=best.tile or 64, conv_tiles=True)]


def _toggle(name: str, best: Choice) -> list[Choice]:
    names = set(best.rewrites) ^ {name}
    return [replace(best, rewrites=tuple(known for known in REWRITES if known in names))]
