"""The search for a fast plan in fp16."""

from dataclasses import replace

from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.weights import fingerprint
from tilepass.passes.analysis.regions import analyse
from tilepass.passes.apply import as_done
from tilepass.passes.opsets import lifted
from tilepass.passes.plan import Plan, inexact_in
from tilepass.passes.repairs.repair import repair
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.pipeline.inspect import findings
from tilepass.pipeline.repairing import check_against
from tilepass.pipeline.workloads import Candidate, tabulate
from tilepass.support import children
from tilepass.support.errors import OutsideFailure
from tilepass.targets.htp.compiler import estimate_setup, simulate
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results
from tilepass.tuning.cost import cost, figures
from tilepass.tuning.emulated import first_right, unchecked
from tilepass.tuning.finalists import Finalist, better_than, confirm, folded_through, shortlist
from tilepass.tuning.job import Job, Tuned
from tilepass.tuning.on_device import choose_on_device
from tilepass.tuning.outcome import ClassOutcome, Tuning
from tilepass.tuning.search import Search, search
from tilepass.tuning.slices import classes_of

_SEARCH_SHARE = 0.55  # The rest of the budget confirms and emulates the whole graph.


def tune_floats(job: Job, feeds: Feeds | None, inexact: bool, emulate: bool) -> Tuned:
    source, static, chip, device = job.source, job.static, job.chip, job.device
    deadline = job.deadline
    search_deadline = deadline - (1 - _SEARCH_SHARE) * job.seconds_left()
    given = Graph(static)
    repaired = repair(lifted(given))
    analysis = analyse(Graph(repaired.model))
    baseline = repaired.model if repaired.cured else static
    with children.pool(children.cores()) as pool:
        folding = (
            pool.submit(folded_through, lifted(given), job.seconds_left(), chip)
            if inexact
            else None
        )
        searches, finished = search(classes_of(analysis), inexact, search_deadline, pool, chip)
        original, finalists = confirm(analysis, shortlist(searches), feeds, deadline, pool, chip)
        if folded := folding and folding.result():
            finalists.append(folded)
    as_given = original
    if repaired.cured:  # A plan must beat the repaired model, but is reported against the input.
        original = replace(original, name=f"{original.name}, repaired")
        as_given = simulate(static, static.name, job.seconds_left(), False, chip)
    if original.status == "failed" and all(one.estimate.ms is None for one in finalists):
        raise OutsideFailure(f"{source.name} does not compile, tuned or not: {original.reason}.")
    winners = better_than(original, finalists)
    ranked: list[Finalist | None] = [*winners, *([] if original.status == "failed" else [None])]
    profile = None
    if device is not None and winners:
        fastest, profile = choose_on_device(
            baseline, winners, device.name, device.fresh, chip, device.qairt_version
        )
        ranked = [fastest, *(one for one in ranked if one is not fastest)]
    entrants = {one.estimate.name if one else original.name: one for one in ranked or [None]}
    models = {name: one.proven.model if one else baseline for name, one in entrants.items()}
    if emulate:
        passed = first_right(static, models, feeds, job.min_snr, deadline, chip)
    else:
        passed = unchecked(next(iter(models)), chip, "the emulator was switched off")
    winner, result = entrants[passed.name], models[passed.name]
    why = _why(winner, as_given if winner else original, finalists)
    if device and profile and winner is ranked[0]:
        why = f"The {device.name} ran {winner.estimate.name if winner else 'the input'} fastest."
    verification = winner.proven.verification if winner else None
    through = winner and winner.prepared
    if through or (result is not static and analysis.graph.model is not static):
        verification = check_against(given, result, {}, feeds)
    decisions = winner.proven.decisions if winner else {}
    choices = {region.name: decision.choice for region, decision in decisions.items()}
    plan = Plan.of(source.name, fingerprint(source), choices, job.pinned)
    cured = through.cured if through else repaired.cured
    plan = replace(plan, repair=bool(cured), fold_convs=DEFAULT_ROWS if through else None)
    changes_bits = inexact_in(d.choice for d in as_done(analysis, decisions).values())
    notes = [] if finished else ["The budget ended the search early. Run again to go on from here."]
    notes += [
        f"Not repaired: {f.op} node {f.nodes[0]}: {f.reason}." for f in findings(repaired.left)
    ]
    summary = Tuning(
        model=source.name,
        improved=winner is not None,
        why=why,
        seconds=0,
        classes=[_outcome(one, winner) for one in searches],
        inexact=through.inexact if through else changes_bits,
        verification=verification,
        estimates=_estimates(static, as_given, original, finalists, winner, estimate_setup(chip)),
        profile=profile,
        notes=notes + passed.notes,
        repairs=findings(cured),
        unfolded=findings(through.unfolded if through else []),
        emulated_snr_db=passed.snr_db,
    )
    return Tuned(result, plan, summary)


def _why(winner: Finalist | None, original: Measurement, finalists: list[Finalist]) -> str:
    if winner is None:
        tried = "; ".join(f"{f.estimate.name}: {figures(f.estimate)}" for f in finalists)
        return f"The input ({figures(original)}) stays: {tried or 'no slice showed a gain'}."
    verdict = f"{winner.estimate.name} has the least time and traffic, {figures(winner.estimate)}"
    if original.ms is None or winner.estimate.ms is None:
        return f"{verdict}. Its gain rests on the slices, since for the input {original.reason}."
    return f"{verdict}: {original.ms / winner.estimate.ms:.2f}× faster than the input."


def _outcome(one: Search, winner: Finalist | None) -> ClassOutcome:
    trials = [replace(trial, name=str(choice)) for choice, trial in one.trials.items()]
    choice = str(winner.picks[one]) if winner and winner.picks else "whole"
    return ClassOutcome(one.kind.name, len(one.kind.regions), choice, sorted(trials, key=cost))


def _estimates(
    static: Model,
    original: Measurement,
    repaired: Measurement,
    finalists: list[Finalist],
    winner: Finalist | None,
    setup: dict[str, str],
) -> Results:
    """The winner against the input, with the other finalists beside them."""
    candidate = Candidate.of(original.name, static)
    ours = winner.estimate if winner else repaired
    graded = [original] if ours is original else [original, ours]
    check = winner and (winner.proven.verification or winner.prepared)
    table = tabulate(
        [(replace(candidate, name=m.name), m) for m in graded], "passed" if check else None
    )
    others = (repaired, *(finalist.estimate for finalist in finalists))
    beside = [one for one in others if one is not ours and one is not original]
    rows = [replace(table.rows[0], beside=beside)]
    note = "Traffic is from the simulated chip here; tilepass estimate gives the chip's own."
    return Results([replace(table, title=static.name, rows=rows, notes=[note])], setup)
