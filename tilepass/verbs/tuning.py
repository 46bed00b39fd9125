"""From a finished search to the document that ``tune`` prints."""

from dataclasses import replace

from tilepass.model.findings import findings
from tilepass.model.load import Model
from tilepass.passes.apply import as_done
from tilepass.passes.decide import planned
from tilepass.passes.lower import INT16
from tilepass.passes.plan import inexact_in
from tilepass.planning.cost import TRUSTED_UNPRICED_OPS, cost
from tilepass.planning.floats import FloatSearch
from tilepass.planning.job import Job, Proposal
from tilepass.planning.outcome import ClassOutcome, Tuning
from tilepass.planning.propose import Proposed
from tilepass.planning.search import Search
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import estimate_setup, simulate
from tilepass.targets.results import Results
from tilepass.verbs.workloads import Entrant, tabulate

_OF_TRAFFIC = "Traffic is from the simulated chip here; tilepass estimate gives the chip's own."


def summarise(job: Job, found: Proposed, chosen: Proposal) -> Tuning:
    """``chosen`` is one of ``found.ranked``."""
    floats = None if chosen.plan.integers else found.floats
    lowered, integers = chosen.lowered, found.integers
    notes = [] if found.finished else ["The budget ended the search early. Raise --budget."]
    notes += [
        f"Not repaired: {one.op} node {one.nodes[0]}: {one.reason}."
        for one in findings(lowered.unrepaired)
    ]
    if chosen.plan.integers and (chosen.estimate.unpriced_ops or 0) > TRUSTED_UNPRICED_OPS:
        notes.append(
            f"The time is a lower bound: {chosen.estimate.unpriced_ops} ops have no price."
        )
    return Tuning(
        model=job.model.name,
        improved=not (floats and chosen is floats.plain),
        why=found.why(chosen),
        seconds=0,
        classes=[_class_outcome(one, chosen) for one in floats.classes] if floats else [],
        inexact=[*lowered.inexact, *(_inexact_rewrites(floats, chosen) if floats else ())],
        verification=chosen.verification,
        estimates=_estimates(job, found, chosen),
        notes=notes + (integers.notes if integers else []),
        repairs=findings(lowered.repaired),
        emulated_snr_db=chosen.snr_db,
        precision="int16" if chosen.plan.integers else "fp16",
        integers=integers.outcome(chosen) if integers else None,
        unfolded=findings(lowered.unfolded),
    )


def _inexact_rewrites(floats: FloatSearch, chosen: Proposal) -> list[str]:
    if not chosen.plan.groups:
        return []
    decisions = as_done(floats.analysis, planned(floats.analysis, chosen.plan))
    return inexact_in(decision.choice for decision in decisions.values())


def _class_outcome(one: Search, chosen: Proposal) -> ClassOutcome:
    trials = [replace(trial, name=str(choice)) for choice, trial in one.trials.items()]
    choices = chosen.plan.choices
    choice = next((str(choices[r.name]) for r in one.kind.regions if r.name in choices), "whole")
    return ClassOutcome(one.kind.name, len(one.kind.regions), choice, sorted(trials, key=cost))


def _estimates(job: Job, found: Proposed, chosen: Proposal) -> Results:
    """The chosen plan against the input as it was given, with the other finalists beside them."""
    model, floats = job.model, found.floats
    ours = replace(chosen.estimate, name=INT16) if chosen.plan.integers else chosen.estimate
    graded, beside = [], []
    if floats:
        as_given = floats.plain.estimate
        if floats.plain.lowered.repaired:
            as_given = simulate(model, model.name, job.seconds_left(), False, job.chip)
        graded = [] if as_given is ours else [as_given]
        if not chosen.plan.integers:
            others = (one.estimate for one in (floats.plain, *floats.finalists))
            beside = [one for one in others if one is not ours and one is not as_given]
        elif (rival := found.best_float) and rival.estimate is not as_given:
            graded.append(replace(rival.estimate, name="the best plan in fp16"))
    candidate = Entrant.of(model.name, model)
    is_checked = chosen.verification or chosen.plan.integers
    pairs = [(replace(candidate, name=one.name), one) for one in (*graded, ours)]
    table = tabulate(pairs, "passed" if is_checked else None)
    rows = [replace(table.rows[0], beside=beside)]
    notes = [_OF_TRAFFIC, *_stand_in_note(chosen.model)]
    table = replace(table, title=model.name, rows=rows, notes=notes)
    return Results([table], estimate_setup(job.chip))


def _stand_in_note(model: Model) -> list[str]:
    return [note] if (note := stand_ins.note(model)) else []
