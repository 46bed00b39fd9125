"""Integers against fp16: the faster of the two that keeps the SNR is the result."""

import time
from dataclasses import replace

from tilepass.checks.execute import CannotRun
from tilepass.passes.ops.table import Refusal
from tilepass.pipeline.inspect import findings
from tilepass.pipeline.preparing import FOLD_CONVS, INT16
from tilepass.pipeline.proof import Proven
from tilepass.pipeline.workloads import Candidate, tabulate
from tilepass.support.errors import BadInput, CheckFailed, OutsideFailure
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import estimate_setup
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results
from tilepass.tuning.cost import figures, is_trusted
from tilepass.tuning.finalists import Finalist
from tilepass.tuning.floats import tune_floats
from tilepass.tuning.integers.samples import Samples
from tilepass.tuning.integers.search import Found, IntegerSearch, Trial
from tilepass.tuning.job import Job, Tuned
from tilepass.tuning.on_device import choose_on_device
from tilepass.tuning.outcome import Tuning

_FP16_SHARE = 0.25


def tune_integers(job: Job, samples: Samples) -> Tuned:
    reserve = _FP16_SHARE * job.seconds_left() if job.chip.fp16 else 0
    try:
        found = IntegerSearch(
            job.static, samples, job.min_snr, job.deadline - reserve, job.chip
        ).run()
    except Refusal as refusal:
        return _fp16_instead(job, samples, None, str(refusal))
    except CannotRun as error:
        raise BadInput(f"{job.source.name} does not run: {error}. Correct --inputs.") from error
    if found.best is None:
        return _fp16_instead(job, samples, found, found.why)
    ours, rivals = found.best.estimate, _fp16_estimates(job, samples, reserve)
    if not is_trusted(ours, rivals[0] if rivals else replace(ours, unpriced_ops=0)):
        doubt = f"the simulator cannot price {ours.unpriced_ops} of their ops"
        if job.chip.fp16:
            return _fp16_instead(job, samples, found, doubt)
        found.notes.append(f"The time of the integers is a lower bound: {doubt}.")
    tuned = _in_integers(job, found, found.best, rivals)
    if job.device and job.chip.fp16:
        finalist = Finalist({}, Proven(found.best.model, {}, None), ours)
        device = job.device
        fastest, profile = choose_on_device(
            job.static, [finalist], device.name, device.fresh, job.chip, device.qairt_version
        )
        if fastest is None:
            return _fp16_instead(job, samples, found, f"the {device.name} ran the input faster")
        return replace(tuned, summary=replace(tuned.summary, profile=profile))
    if any(one.ms and ours.ms and one.ms <= ours.ms for one in rivals):
        try:
            return _fp16_instead(job, samples, found, f"they take {figures(ours)}")
        except CheckFailed:
            tuned.summary.notes.append("fp16 is faster, but does not keep --min-snr.")
    return tuned


def _fp16_estimates(job: Job, samples: Samples, seconds: float) -> list[Measurement]:
    """The input's, then that of the best plan in fp16 if there is one."""
    if not job.chip.fp16:
        return []
    brief = replace(job, deadline=time.monotonic() + seconds, device=None)
    try:
        summary = tune_floats(brief, samples.held_out[0].feeds, inexact=True, emulate=False).summary
    except (CheckFailed, OutsideFailure):
        return []
    row = summary.estimates.tables[0].rows[0]
    best = replace(row.ours, name="the best plan in fp16") if summary.improved else row.ours
    return [*row.alternatives, best]


def _fp16_instead(job: Job, samples: Samples, found: Found | None, why: str) -> Tuned:
    if not job.chip.fp16:
        raise CheckFailed(
            f"The {job.chip} has no fp16, and integers fail: {why}. Nothing was written."
        )
    try:
        tuned = tune_floats(job, samples.held_out[0].feeds, inexact=True, emulate=True)
    except CheckFailed as error:
        raise CheckFailed(f"Integers fail: {why}. In fp16: {error}") from error
    summary = replace(
        tuned.summary,
        why=f"Integers do not win, so this is fp16: {why}. {tuned.summary.why}",
        integers=found.outcome if found else None,
        notes=tuned.summary.notes + (found.notes if found else []),
    )
    if summary.integers:
        rungs = [replace(rung, chosen=False) for rung in summary.integers.rungs]
        summary = replace(summary, integers=replace(summary.integers, rungs=rungs))
    return replace(tuned, summary=summary)


def _in_integers(job: Job, found: Found, best: Trial, rivals: list[Measurement]) -> Tuned:
    ours = replace(best.estimate, name=INT16)
    candidate = Candidate.of(job.static.name, job.static)
    table = tabulate([(replace(candidate, name=m.name), m) for m in (*rivals, ours)], "passed")
    notes = ["Traffic is from the simulated chip here; tilepass estimate gives the chip's own."]
    stand_in = stand_ins.note(best.model)
    table = replace(table, title=job.static.name, notes=[*notes, stand_in] if stand_in else notes)
    why = f"Integers, with {best.estimate.name}, keep {best.snr_db:.1f} dB at {figures(ours)}"
    gains = [f"{m.ms / ours.ms:.2f}× faster than {m.name}" for m in rivals if m.ms and ours.ms]
    summary = Tuning(
        model=job.source.name,
        improved=True,
        why=f"{why}: {', and '.join(gains)}." if gains else f"{why}.",
        seconds=0,
        classes=[],
        inexact=[FOLD_CONVS, INT16],
        verification=None,
        estimates=Results([table], estimate_setup(job.chip)),
        notes=[note for note in found.notes if note != stand_in],
        emulated_snr_db=best.snr_db,
        precision="int16",
        integers=found.outcome,
        unfolded=findings(found.refused.items()),
    )
    plan = replace(job.empty_plan(), fold_convs=found.rows, integers=best.integers)
    return Tuned(best.model, plan, summary)
