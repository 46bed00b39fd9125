"""The plans for one static model, in both precisions, as one ranked list."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from tilepass.checks.execute import CannotRun
from tilepass.passes.plan import Plan
from tilepass.planning.cost import MIN_GAIN, cost, figures, is_trusted
from tilepass.planning.floats import FloatSearch, search_floats
from tilepass.planning.integers.search import IntegerSearch
from tilepass.planning.job import Job, Proposal
from tilepass.support.errors import BadInput, CheckFailed, OutsideFailure
from tilepass.targets.measurement import Measurement

_FP16_SHARE = 0.25
# Integers add noise and can clip. Unless they are asked for, they must save a third of the time.
LEAST_GAIN_OF_INTEGERS = 1.5


@dataclass(frozen=True)
class Proposed:
    """What a search proposes, the best first. ``objection`` says why that is not in integers.

    ``hopeful`` would have come first, had it kept the SNR. With other weights it may.
    """

    ranked: list[Proposal]
    floats: FloatSearch | None
    integers: IntegerSearch | None = None
    objection: str | None = None
    hopeful: list[Plan] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        """False if more time might have found a better first plan."""
        if self.integers and self.integers.out_of_time:
            return False
        return bool(self.ranked[0].plan.integers or (self.floats and self.floats.finished))

    @property
    def best_float(self) -> Proposal | None:
        return next((one for one in self.ranked if not one.plan.integers), None)

    def why(self, chosen: Proposal) -> str:
        """The reason for one of ``ranked``, in a sentence or two."""
        if chosen.plan.integers:
            rival = self.best_float
            beside = f" The best plan in fp16 takes {figures(rival.estimate)}." if rival else ""
            kept = f"keep {chosen.snr_db:.1f} dB at {figures(chosen.estimate)}"
            return f"Integers, with {chosen.name}, {kept}.{beside}"
        assert self.floats is not None
        why = _why_in_fp16(chosen, self.floats)
        if self.integers and self.integers.out_of_time and not self.integers.best:
            return f"The search for integers ran out of time, so this is fp16. {why}"
        return (
            f"Integers do not win, so this is fp16: {self.objection}. {why}"
            if self.objection
            else why
        )


def propose(job: Job) -> Proposed:
    if job.samples is None:
        return _in_fp16(job)
    reserve = _FP16_SHARE * job.seconds_left() if job.chip.fp16 else 0
    integers = IntegerSearch(replace(job, deadline=job.deadline - reserve))
    try:
        integers.run()
    except CannotRun as error:
        raise BadInput(f"{job.model.name} does not run: {error}. Correct --inputs.") from error
    best, least_gain = integers.best, 1 if job.insists else LEAST_GAIN_OF_INTEGERS
    if best is None:
        if not job.chip.fp16:
            raise CheckFailed(
                f"The {job.chip} has no fp16, and integers fail: {integers.why}. "
                "Nothing was written."
            )
        floats, closest = _in_fp16(job), integers.closest
        timed = [closest] if closest and closest.estimate.ms else []
        rival = floats.ranked[0].estimate
        hopeful = [
            one.plan for one in timed if not against_integers(one.estimate, rival, least_gain)
        ]
        return replace(floats, integers=integers, objection=integers.why, hopeful=hopeful)
    alone = Proposed([best], None, integers, hopeful=integers.bolder)
    if not job.chip.fp16:
        return alone
    try:
        floats = _in_fp16(replace(job, deadline=time.monotonic() + reserve))
    except (CheckFailed, OutsideFailure):
        return alone
    objection = against_integers(best.estimate, floats.ranked[0].estimate, least_gain)
    ranked = [*floats.ranked, best] if objection else [best, *floats.ranked]
    return Proposed(ranked, floats.floats, integers, objection, [] if objection else alone.hopeful)


def _in_fp16(job: Job) -> Proposed:
    found = search_floats(job)
    if not (ranked := rank_floats(found.plain, found.finalists)):
        reason = found.plain.estimate.reason
        raise OutsideFailure(f"{job.model.name} does not compile, tuned or not: {reason}.")
    return Proposed(ranked, found)


def _why_in_fp16(chosen: Proposal, found: FloatSearch) -> str:
    plain = found.plain.estimate
    if chosen is found.plain:
        tried = "; ".join(f"{one.name}: {figures(one.estimate)}" for one in found.finalists)
        nothing = "no slice showed a gain" if found.finished else "the search ran out of time"
        return f"The input ({figures(plain)}) stays: {tried or nothing}."
    verdict = f"{chosen.name} has the least time and traffic, {figures(chosen.estimate)}"
    if plain.ms is None:
        return f"{verdict}. The input was not timed: {plain.reason}."
    return f"{verdict}, against {plain.ms:,.2f} ms with only its repairs."


def rank_floats(plain: Proposal, others: Iterable[Proposal]) -> list[Proposal]:
    """Those that beat the ``plain`` graph, the best first, and then that graph if it compiles."""
    before = plain.estimate
    winners = [
        one
        for one in others
        if one.estimate.ms is not None
        and is_trusted(one.estimate, before)
        and (before.ms is None or one.estimate.ms < before.ms * (1 - MIN_GAIN))
        and cost(one.estimate) < cost(before)
    ]
    winners.sort(key=lambda one: cost(one.estimate))
    return winners if before.status == "failed" else [*winners, plain]


def against_integers(integers: Measurement, floats: Measurement, least_gain: float) -> str | None:
    """Why ``integers`` rank behind the best plan in fp16, or None if they come first."""
    if not is_trusted(integers, floats):
        return f"the simulator cannot price {integers.unpriced_ops} of their ops"
    if integers.ms is None or floats.ms is None or integers.ms * least_gain < floats.ms:
        return None
    times = f"they take {integers.ms:,.2f} ms against {floats.ms:,.2f} in fp16"
    return times if integers.ms >= floats.ms else f"{times}, which is not worth their noise"
