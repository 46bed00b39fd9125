"""Runs the original once, and judges other models against that run."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from tilepass.checks.branches import Body, never_entered
from tilepass.checks.coverage import Coverage, listed
from tilepass.checks.divergence import first_difference
from tilepass.checks.execute import CannotRun, Outputs, run_on_cpu, try_on_cpu
from tilepass.checks.feeds import make_feeds, other_defaults
from tilepass.checks.judge import Blind, Gate, Judgement, judge, on_cpu, recorded
from tilepass.checks.verification import Agreement, Verification
from tilepass.model.dims import Shapes, required_inputs
from tilepass.model.graph import Graph
from tilepass.model.runtime import Feeds
from tilepass.support.errors import BadInput

log = logging.getLogger(__name__)
_RUNS = 2
# (batch, length) for open dimensions. Odd lengths and a batch move rows off vector boundaries.
# The later rounds are for models that take only a batch of one, or powers of two.
_SIZES = (((1, 37), (2, 21), (1, 21)), ((1, 64), (2, 32), (1, 32)), ((1, 224), (1, 4), (1, 1)))
_GIVE_FEEDS = "Give real inputs with --inputs, or sizes with --shape"


class Reference:
    """The original's runs, on given or made-up feeds, to verify other graphs against.

    Raises CannotRun if the original does not run, or BadInput if the user chose its feeds.
    """

    def __init__(
        self,
        graph: Graph,
        shapes: Shapes,
        given: Feeds | Sequence[Feeds] | None,
        overridable: Iterable[str] = (),
    ) -> None:
        self.graph = graph
        self.feeds: list[Feeds] = []
        self.outputs: list[Outputs] = []
        self._is_given = given is not None
        log.info("Running %s", graph.model.name)
        errors: list[CannotRun] = []
        if given is None:
            for feeds in _rounds(graph, shapes, overridable):
                errors += self._keep_those_that_run(feeds, _RUNS)
                if self.feeds:
                    return
        else:
            errors = self._keep_those_that_run([given] if isinstance(given, Mapping) else given)
            if not errors:
                return
        if shapes or given:
            raise BadInput(
                f"{graph.model.name} does not run: {errors[0]}. Correct --shape or --inputs."
            )
        raise CannotRun(f"{errors[0]}. {_GIVE_FEEDS}")

    def _keep_those_that_run(
        self, feeds: Sequence[Feeds], enough: int | None = None
    ) -> list[CannotRun]:
        results = try_on_cpu(self.graph.model, feeds, enough=enough)
        for one, result in zip(feeds, results, strict=False):
            if not isinstance(result, CannotRun):
                self.feeds.append(one)
                self.outputs.append(result)
        return [result for result in results if isinstance(result, CannotRun)]

    def verify(self, other: Graph, min_snr: float | None = None) -> Verification:
        """Compare the outputs, and the changed values that no telling output depends on."""
        coverage = Coverage(self.graph, other, self.outputs)
        watched = coverage.watched
        expected = run_on_cpu(self.graph.model, self.feeds, watched) if watched else self.outputs
        runs = [{name: list(array.shape) for name, array in one.items()} for one in self.feeds]
        # What a blind value hides is asked below, of the graphs.
        gate = Gate(min_snr, may_be_blind=expected[0].keys())
        try:
            judgement = judge(recorded(expected), on_cpu(other.model, watched), self.feeds, gate)
        except Blind as blind:
            judgement = blind.judgement
        except CannotRun as error:
            reason = f"the second model does not run where the first does: {error}"
            return Verification(verdict="differs", passed=False, runs=runs, reason=reason)
        result = replace(_summarise(judgement), runs=runs)
        if not result.passed:
            return result
        if len(coverage.blind) == len(self.outputs[0]):
            return _inconclusive(result, "every output was NaN, empty or one value throughout")
        if unshown := coverage.unshown(expected):
            why = f"what changed, {listed(unshown)}, was NaN, empty or constant in every run"
            return _inconclusive(result, why)
        missed = coverage.unexercised(self._never_entered)
        # Real inputs may rightly never take a branch. Made-up ones must not vouch for it.
        if missed and not (self._is_given and coverage.differs_outside(missed)):
            why = f"the models differ in {listed(missed)}, which no run entered"
            return _inconclusive(result, why, "Give --inputs that reach it")
        return replace(result, notes=coverage.notes([*missed, *self._untaken]))

    @cached_property
    def _untaken(self) -> list[Body]:
        return never_entered(self.graph.model, self.feeds)

    def _never_entered(self, graph: Graph) -> list[Body]:
        return self._untaken if graph is self.graph else never_entered(graph.model, self.feeds)

    def locate(self, other: Graph, result: Verification) -> Verification:
        """``result`` with the first tensor that differs."""
        if not result.differing:
            return result
        log.info("Looking for the first tensor that differs")
        with suppress(CannotRun):
            for feeds in self.feeds:
                if found := first_difference(self.graph, other, feeds, result.differing):
                    return replace(result, first_difference=found)
        return result

    def repeats_itself(self) -> bool:
        gate = Gate(may_be_blind=self.graph.outputs)
        return judge(recorded(self.outputs), on_cpu(self.graph.model), self.feeds, gate).passed


def interface_mismatch(one: Graph, other: Graph) -> str | None:
    inputs = [set(required_inputs(graph.model.proto)) for graph in (one, other)]
    for side, ours, theirs in (("inputs", *inputs), ("outputs", one.outputs, other.outputs)):
        if ours != theirs:
            return f"their {side} differ: {sorted(ours)} against {sorted(theirs)}"
    return None


def _rounds(graph: Graph, shapes: Shapes, overridable: Iterable[str]) -> Iterator[list[Feeds]]:
    for sizes in _SIZES:
        try:
            first, second, spare = (
                make_feeds(graph, shapes, free, n) for n, free in enumerate(sizes)
            )
        except BadInput:
            if sizes is _SIZES[0]:
                raise
            continue  # Only the fallback's own size was too large.
        yield [first, second | other_defaults(graph, overridable), spare]


def _summarise(judgement: Judgement) -> Verification:
    pairs = [pair for run in judgement.runs for pair in run.items()]
    differing = {name: difference for name, difference in pairs if not difference.equal}
    gaps = [difference.max_abs_diff for _, difference in pairs]
    verdict: Agreement = "bit-exact"
    if differing:
        verdict = "close" if judgement.passed else "differs"
    mismatches = (f"{name}: {d.mismatch}" for name, d in differing.items() if d.mismatch)
    return Verification(
        verdict=verdict,
        passed=judgement.passed,
        max_abs_diff=None if None in gaps else max(gap or 0.0 for gap in gaps),
        snr_db=judgement.snr_db if differing else None,
        differing=list(differing),
        reason=next(mismatches, None),
    )


def _inconclusive(result: Verification, why: str, way_out: str = _GIVE_FEEDS) -> Verification:
    reason = f"the check could not have failed: {why}. {way_out}"
    return replace(result, verdict="inconclusive", passed=False, reason=reason)
