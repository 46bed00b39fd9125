"""``tilepass tune``."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from onnx import ModelProto

from tilepass.checks.feeds import FeedSource, read_feeds, shapes_of
from tilepass.chips import DEFAULT_CHIP, ChipSource, find_chip
from tilepass.model.dims import Shapes, pin
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.save import check_output, save
from tilepass.model.weights import fingerprint
from tilepass.passes.analysis.regions import analyse
from tilepass.passes.apply import as_done
from tilepass.passes.opsets import lifted
from tilepass.passes.plan import Plan, inexact_in
from tilepass.passes.repairs.repair import repair
from tilepass.pipeline.inspect import findings
from tilepass.pipeline.repairing import check_against
from tilepass.pipeline.workloads import Candidate, tabulate
from tilepass.support import children
from tilepass.support.errors import BadInput, OutsideFailure
from tilepass.support.files import StrPath
from tilepass.support.limits import MIN_EMULATED_SNR_DB, TUNE_SECONDS, check_seconds
from tilepass.targets.htp.compiler import estimate_setup, simulate
from tilepass.targets.htp.precision import check_precision
from tilepass.targets.hub.device import check_target
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results
from tilepass.tuning.cost import cost, figures
from tilepass.tuning.emulated import first_right, unchecked
from tilepass.tuning.finalists import Finalist, better_than, confirm, shortlist
from tilepass.tuning.on_device import choose_on_device
from tilepass.tuning.outcome import ClassOutcome, Tuning
from tilepass.tuning.search import Search, search
from tilepass.tuning.slices import classes_of

_SEARCH_SHARE = 0.55  # The rest of the budget confirms and emulates the whole graph.


@dataclass(frozen=True)
class Tuned:
    result: Model
    plan: Plan
    summary: Tuning

    @property
    def model(self) -> ModelProto:
        return self.result.proto


def plan_path(output: StrPath) -> Path:
    return Path(output).with_suffix(".plan.json")


def tune(
    model: ModelSource,
    *,
    output: StrPath | None = None,
    budget: float = TUNE_SECONDS,
    shapes: Shapes | None = None,
    inputs: FeedSource | None = None,
    inexact: bool = False,
    device: str | None = None,
    fresh: bool = False,
    chip: ChipSource = DEFAULT_CHIP,
    min_snr: float = MIN_EMULATED_SNR_DB,
    emulate: bool = True,
    qairt_version: str | None = None,
) -> Tuned:
    """Search for the fastest plan. With ``output``, write the model there and its plan beside it.

    The model is repaired first, and the result must keep ``min_snr`` in the emulator.
    ``inexact`` admits the rewrites that change bits. With ``device``, the finalists are uploaded
    to AI Hub, and that device makes the final choice; ``fresh`` has it measure them again.
    """
    start = time.monotonic()
    check_seconds("--budget", budget)
    if fresh and device is None:
        raise BadInput("--fresh is about a device. Add --profile.")
    chip = find_chip(chip)
    setup = estimate_setup(chip)
    source = load(model)
    check_precision(source, chip)
    for path in (output, plan_path(output)) if output is not None else ():
        check_output(path, source, [inputs] if isinstance(inputs, str | Path) else [])
    feeds = None if inputs is None else read_feeds(inputs, source)
    shapes = shapes_of(feeds, shapes)
    static = pin(source, shapes)
    if device is not None:
        check_target(device, chip, qairt_version)  # Better refused now than after the search.
    given = Graph(static)
    repaired = repair(lifted(given))
    analysis = analyse(Graph(repaired.model))
    baseline = repaired.model if repaired.cured else static
    with children.pool(children.cores()) as pool:
        searches, finished = search(
            classes_of(analysis), inexact, start + budget * _SEARCH_SHARE, pool, chip
        )
        original, finalists = confirm(
            analysis, shortlist(searches), feeds, start + budget, pool, chip
        )
    as_given = original
    if repaired.cured:  # A plan must beat the repaired model, but is reported against the input.
        original = replace(original, name=f"{original.name}, repaired")
        as_given = simulate(
            static, static.name, max(start + budget - time.monotonic(), 1), False, chip
        )
    if original.status == "failed" and all(one.estimate.ms is None for one in finalists):
        raise OutsideFailure(f"{source.name} does not compile, tuned or not: {original.reason}.")
    winners = better_than(original, finalists)
    ranked: list[Finalist | None] = [*winners, *([] if original.status == "failed" else [None])]
    profile = None
    if device is not None and winners:
        fastest, profile = choose_on_device(baseline, winners, device, fresh, chip, qairt_version)
        ranked = [fastest, *(one for one in ranked if one is not fastest)]
    entrants = {one.estimate.name if one else original.name: one for one in ranked or [None]}
    models = {name: one.proven.model if one else baseline for name, one in entrants.items()}
    if emulate:
        passed = first_right(static, models, feeds, min_snr, start + budget, chip)
    else:
        passed = unchecked(next(iter(models)), chip, "the emulator was switched off")
    winner, result = entrants[passed.name], models[passed.name]
    why = _why(winner, as_given if winner else original, finalists)
    if profile and winner is ranked[0]:
        why = f"The {device} ran {winner.estimate.name if winner else 'the input'} fastest."
    verification = winner.proven.verification if winner else None
    if result is not static and analysis.graph.model is not static:
        verification = check_against(given, result, {}, feeds)
    decisions = winner.proven.decisions if winner else {}
    choices = {region.name: decision.choice for region, decision in decisions.items()}
    pinned = {} if static is source else {name: list(shape) for name, shape in shapes.items()}
    plan = Plan.of(source.name, fingerprint(source), choices, pinned)
    plan = replace(plan, repair=bool(repaired.cured))
    notes = [] if finished else ["The budget ended the search early. Run again to go on from here."]
    notes += [
        f"Not repaired: {f.op} node {f.nodes[0]}: {f.reason}." for f in findings(repaired.left)
    ]
    summary = Tuning(
        model=source.name,
        improved=winner is not None,
        why=why,
        seconds=round(time.monotonic() - start, 1),
        classes=[_outcome(one, winner) for one in searches],
        inexact=inexact_in(d.choice for d in as_done(analysis, decisions).values()),
        verification=verification,
        estimates=_estimates(static, as_given, original, finalists, winner, setup),
        profile=profile,
        notes=notes + passed.notes,
        repairs=findings(repaired.cured),
        emulated_snr_db=passed.snr_db,
    )
    if output is not None:
        result = save(result, output)
        plan.save(plan_path(output))
        summary = replace(summary, output=str(output), plan=str(plan_path(output)))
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
    choice = str(winner.picks[one]) if winner else "whole"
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
    check = winner and winner.proven.verification
    table = tabulate(
        [(replace(candidate, name=m.name), m) for m in graded], "passed" if check else None
    )
    others = (repaired, *(finalist.estimate for finalist in finalists))
    beside = [one for one in others if one is not ours and one is not original]
    rows = [replace(table.rows[0], beside=beside)]
    note = "Traffic is from the simulated chip here; tilepass estimate gives the chip's own."
    return Results([replace(table, title=static.name, rows=rows, notes=[note])], setup)
