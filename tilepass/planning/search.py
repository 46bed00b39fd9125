"""Finds each class's best choice on its slice, one kind of move at a time."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

from tilepass.chips import Chip
from tilepass.model.graph import Graph
from tilepass.passes.algebra import REWRITES
from tilepass.passes.analysis.regions import analyse
from tilepass.passes.decide import decide
from tilepass.passes.lower import lower
from tilepass.passes.plan import Choice, Plan
from tilepass.planning.cost import MIN_GAIN, cost, figures
from tilepass.planning.slices import RegionClass
from tilepass.targets.htp.compiler import simulate
from tilepass.targets.measurement import Measurement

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


def search(
    classes: list[RegionClass],
    inexact: bool,
    deadline: float,
    pool: Executor,
    chip: Chip,
    is_beaten: Callable[[list[Search]], bool] = lambda _: False,
) -> tuple[list[Search], bool]:
    """The searches, and whether they were finished by the deadline, or else could not win."""
    searches = [Search(kind) for kind in classes]

    def measure(job: tuple[Search, Choice]) -> Measurement | None:
        kind, choice = job[0].kind, job[1]
        seconds = min(_SLICE_SECONDS, deadline - time.monotonic())
        if seconds < 1:
            return None
        model = lower(Graph(kind.sample), Plan(default=choice)).model
        return simulate(model, f"{kind.name}: {choice}", seconds, both_chips=False, chip=chip)

    for move in _moves(inexact):
        jobs = [(one, choice) for one in searches for choice in one.untried(move)]
        results = list(pool.map(measure, jobs))
        for (one, choice), result in zip(jobs, results, strict=True):
            if result is not None:
                one.record(choice, result)
        if None in results:
            return searches, False
        if is_beaten(searches):
            break
    return searches, True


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
