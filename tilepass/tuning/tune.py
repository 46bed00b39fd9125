"""``tilepass tune``."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from onnx import ModelProto

from tilepass.checks.feeds import FeedSource, read_feeds, shapes_of
from tilepass.model.dims import Shapes, pin
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.save import check_output, save
from tilepass.model.weights import fingerprint
from tilepass.passes.analysis.regions import analyse
from tilepass.passes.plan import Plan, inexact_in
from tilepass.pipeline.workloads import Candidate, tabulate
from tilepass.support import children
from tilepass.support.errors import BadInput, OutsideFailure
from tilepass.support.files import StrPath
from tilepass.support.limits import TUNE_SECONDS, check_seconds
from tilepass.targets.htp.compiler import compiler_setup
from tilepass.targets.hub.account import Account
from tilepass.targets.measurement import Measurement
from tilepass.targets.results import Results
from tilepass.tuning.cost import cost, figures
from tilepass.tuning.finalists import Finalist, better_than, confirm, shortlist
from tilepass.tuning.on_device import choose_on_device
from tilepass.tuning.outcome import ClassOutcome, Tuning
from tilepass.tuning.search import Search, search
from tilepass.tuning.slices import classes_of

_SEARCH_SHARE = 0.55  # The rest of the budget confirms on the whole graph.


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
) -> Tuned:
    """Search for the fastest plan. With ``output``, write the model there and its plan beside it.

    ``inexact`` admits the rewrites that change bits. With ``device``, the finalists are uploaded
    to AI Hub, and that device makes the final choice; ``fresh`` has it measure them again.
    """
    start = time.monotonic()
    check_seconds("--budget", budget)
    if fresh and device is None:
        raise BadInput("--fresh is about a device. Add --profile.")
    setup = compiler_setup()
    source = load(model)
    for path in (output, plan_path(output)) if output is not None else ():
        check_output(path, source, [inputs] if isinstance(inputs, str | Path) else [])
    feeds = None if inputs is None else read_feeds(inputs, source)
    shapes = shapes_of(feeds, shapes)
    static = pin(source, shapes)
    if device is not None:
        Account().device(device)  # Better refused now than after the search.
    analysis = analyse(Graph(static))
    with children.pool(children.cores()) as pool:
        searches, finished = search(
            classes_of(analysis), inexact, start + budget * _SEARCH_SHARE, pool
        )
        original, finalists = confirm(analysis, shortlist(searches), feeds, start + budget, pool)
    if original.status == "failed" and all(one.estimate.ms is None for one in finalists):
        raise OutsideFailure(f"{source.name} does not compile, tuned or not: {original.reason}.")
    winners = better_than(original, finalists)
    winner, profile = winners[0] if winners else None, None
    why = _why(winner, original, finalists)
    if device is not None and winners:
        winner, profile = choose_on_device(static, winners, device, fresh)
        why = f"The {device} ran {winner.estimate.name if winner else 'the input'} fastest."
    proven = winner.proven if winner else None
    choices = {r.name: d.choice for r, d in proven.decisions.items()} if proven else {}
    pinned = {} if static is source else {name: list(shape) for name, shape in shapes.items()}
    plan = Plan.of(source.name, fingerprint(source), choices, pinned)
    notes = ["The budget ended the search early. Run again to go on from here."] * (not finished)
    notes += ["V73's compiler gets some shapes wrong: run tilepass emulate on the result."] * bool(
        winner
    )
    summary = Tuning(
        model=source.name,
        improved=winner is not None,
        why=why,
        seconds=round(time.monotonic() - start, 1),
        classes=[_outcome(one, winner) for one in searches],
        inexact=inexact_in(choices.values()),
        verification=proven.verification if proven else None,
        estimates=_estimates(static, original, finalists, winner, setup),
        profile=profile,
        notes=notes,
    )
    result = proven.model if proven else static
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
    finalists: list[Finalist],
    winner: Finalist | None,
    setup: dict[str, str],
) -> Results:
    """The winner against the input, with the other finalists beside them."""
    candidate = Candidate.of(original.name, static)
    graded = [original, winner.estimate] if winner else [original]
    check = winner and winner.proven.verification
    table = tabulate(
        [(replace(candidate, name=m.name), m) for m in graded], "passed" if check else None
    )
    beside = [finalist.estimate for finalist in finalists if finalist is not winner]
    rows = [replace(table.rows[0], beside=beside)]
    note = "Traffic is from the simulated chip here; tilepass estimate gives the SM8550's."
    return Results([replace(table, title=static.name, rows=rows, notes=[note])], setup)
