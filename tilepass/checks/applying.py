"""Applies decisions under the check. A chain that fails it is left whole."""

import logging
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from tilepass.checks.execute import CannotRun
from tilepass.checks.reference import Reference
from tilepass.checks.verification import MIN_SNR_DB, Verification
from tilepass.model.dims import Shapes
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.passes.analysis.regions import Analysis, Chain, Region
from tilepass.passes.apply import apply
from tilepass.passes.decide import Decision
from tilepass.support.errors import CheckFailed

log = logging.getLogger(__name__)
_MAX_TRIALS = 64


class Applied(NamedTuple):
    """A rewritten model and its check, which is None only where ``model`` is the original."""

    model: Model
    decisions: dict[Region, Decision]
    verification: Verification | None


def apply_checked(
    analysis: Analysis, decisions: Mapping[Region, Decision], shapes: Shapes, given: Feeds | None
) -> Applied:
    graph = analysis.graph
    chains = list(dict.fromkeys(region.chain for region, d in decisions.items() if d.choice))
    if not chains:
        return Applied(graph.model, dict(decisions), None)
    try:
        reference = Reference(graph, shapes, given, graph.inputs)
        whole = _attempt(analysis, decisions, reference, chains)
        if whole.verification is None or whole.verification.passed:
            return whole
        if whole.verification.verdict == "inconclusive":
            raise CannotRun(whole.verification.reason)
        if not reference.repeats_itself():
            raise CannotRun("two runs of the original differ from each other")
        return _narrow(analysis, decisions, reference, chains)
    except CannotRun as error:
        raise CheckFailed(
            f"Cannot verify {graph.model.name}, so nothing was written: {error}. "
            "--no-verify writes it unchecked."
        ) from error


def _attempt(
    analysis: Analysis,
    decisions: Mapping[Region, Decision],
    reference: Reference,
    chains: list[Chain],
) -> Applied:
    wanted = set(chains)
    kept = {region: d for region, d in decisions.items() if region.chain in wanted}
    model = apply(analysis, {region: decision.choice for region, decision in kept.items()})
    if model is analysis.graph.model:
        return Applied(model, dict(decisions), None)
    log.info("Checking %d rewritten regions", len(kept))
    inexact = any(decision.choice.inexact for decision in kept.values())
    verification = reference.verify(Graph(model), MIN_SNR_DB if inexact else None)
    return Applied(model, dict(decisions), verification)


def _narrow(
    analysis: Analysis,
    decisions: Mapping[Region, Decision],
    reference: Reference,
    chains: list[Chain],
) -> Applied:
    """Bisects. Exposing inner values would be quicker, but in fp16 it changes the roundings."""
    best = Applied(analysis.graph.model, {}, None)
    kept: list[Chain] = []
    reasons = dict.fromkeys(chains, f"it was among those that failed the check {_MAX_TRIALS} times")
    pending = deque(_halves(chains) or [chains])
    for _ in range(_MAX_TRIALS):
        if not pending:
            break
        group = pending.popleft()
        trial = _attempt(analysis, decisions, reference, kept + group)
        if trial.verification is None or trial.verification.passed:
            best, kept = trial, kept + group
        elif len(group) > 1:
            pending += _halves(group)
        else:
            reasons[group[0]] = trial.verification.reason or "the check found that it changes bits"
    failed = set(chains) - set(kept)
    left = {
        r: Decision.left(f"left whole: {reasons[r.chain]}") for r in decisions if r.chain in failed
    }
    log.warning("%d regions did not pass the check, and were left whole.", len(left))
    return best._replace(decisions={**decisions, **left})


def _halves(chains: list[Chain]) -> list[list[Chain]]:
    middle = len(chains) // 2
    return [chains[:middle], chains[middle:]] if middle else []
