"""``tilepass tune``."""

import logging
import time
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isfinite
from pathlib import Path
from typing import NamedTuple, Self, get_args

from tilepass.checks.execute import CannotRun
from tilepass.checks.feeds import make_feeds, read_feeds, shapes_of
from tilepass.checks.repairing import check_against
from tilepass.checks.samples import Sample, Samples
from tilepass.checks.sources import Inputs, sources_of
from tilepass.checks.verification import Verification
from tilepass.chips import DEFAULT_CHIP, Chip, ChipSource, find_chip
from tilepass.model.dims import Shapes, pin, required_inputs
from tilepass.model.findings import findings
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.padding import Padding
from tilepass.model.save import check_output
from tilepass.model.weights import fingerprint
from tilepass.passes.apply import as_done
from tilepass.passes.binding import made_for
from tilepass.passes.decide import planned
from tilepass.passes.lower import INT16
from tilepass.passes.plan import Plan, inexact_in
from tilepass.planning.cost import TRUSTED_UNPRICED_OPS, cost
from tilepass.planning.floats import FloatSearch, Search
from tilepass.planning.integers.scoring import Scorer
from tilepass.planning.job import Job, Proposal
from tilepass.planning.outcome import ClassOutcome, Precision, Tuning
from tilepass.planning.propose import Proposed, propose
from tilepass.support.errors import BadInput, CheckFailed, OutsideFailure
from tilepass.support.extras import require
from tilepass.support.files import StrPath, check_ours
from tilepass.support.limits import (
    EMULATE_SECONDS,
    HUB_SECONDS,
    MIN_EMULATED_SNR_DB,
    TUNE_SECONDS,
    check_seconds,
)
from tilepass.support.progress import begin
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import estimate_setup, simulate
from tilepass.targets.htp.emulator import run_emulated_each
from tilepass.targets.htp.precision import check_precision, is_quantised
from tilepass.targets.hub.device import check_target, run_on_device
from tilepass.targets.hub.request import Request
from tilepass.targets.results import Results, Row, Table
from tilepass.verbs.made import Made
from tilepass.verbs.workloads import Entrant, tabulate

log = logging.getLogger(__name__)
_INTEGER_SNR_DB = 40.0  # The search spends whatever accuracy it is allowed to.
_UPLOADED = 3
_OF_TRAFFIC = "Traffic is from the simulated chip here; tilepass estimate gives the chip's own."


@dataclass(frozen=True)
class Tuned(Made[Tuning]):
    """With the plan that makes the model again, which is saved beside it."""

    plan: Plan

    def save(self, path: StrPath) -> Self:
        saved = super().save(path)
        self.plan.save(_plan_path(path))
        return replace(saved, summary=replace(saved.summary, plan=str(_plan_path(path))))


def _plan_path(output: StrPath) -> Path:
    return Path(output).with_suffix(".plan.json")


def tune(
    model: ModelSource,
    *,
    output: StrPath | None = None,
    budget: float = TUNE_SECONDS,
    shapes: Shapes | None = None,
    inputs: Inputs | None = None,
    inexact: bool = False,
    device: str | None = None,
    fresh: bool = False,
    chip: ChipSource = DEFAULT_CHIP,
    min_snr: float | None = None,
    emulate: bool = True,
    qairt_version: str | None = None,
    precision: Precision | None = None,
) -> Tuned:
    """Search for the fastest plan. With ``output``, write the model there and its plan beside it.

    The model is repaired first, and the result must keep ``min_snr`` in the emulator.
    ``inexact`` admits the rewrites that change bits. With ``device``, the finalists are uploaded
    to AI Hub, and that device makes the final choice; ``fresh`` has it measure them again.

    ``precision`` is "fp16" unless the chip has none. "int16" calibrates on some of ``inputs`` and
    is checked on the others; if integers do not win, the result is fp16, and its summary says so.
    ``min_snr`` defaults to 30 dB in fp16, and to 40 in integers.
    """
    start = time.monotonic()
    check_seconds("--budget", budget)
    if fresh and device is None:
        raise BadInput("--fresh is about a device. Add --profile.")
    chip = find_chip(chip)
    require("qnn")
    source = load(model)
    in_integers = _wants_integers(precision, source, chip, inputs, emulate)
    if min_snr is None:
        min_snr = _INTEGER_SNR_DB if in_integers else MIN_EMULATED_SNR_DB
    if not isfinite(min_snr):
        raise BadInput(f"--min-snr must be a number of decibels, not {min_snr}.")
    sources = [] if inputs is None else sources_of(inputs)
    if output is not None:
        for path in (output, _plan_path(output)):
            check_output(path, source, [one for one in sources if isinstance(one, str | Path)])
        check_ours(_plan_path(output), Plan.is_in)
    # A bucket's inputs may come unpadded, and integers fit theirs to the shapes that are given.
    fitted = bool(sources) and (Padding.of(source) is not None or in_integers)
    is_open = not all(kind.is_static for kind in required_inputs(source.proto).values())
    feeds = None
    if sources and (not fitted or (is_open and not shapes)):
        feeds = read_feeds(sources[0], source)
    shapes = shapes_of(feeds, shapes)
    static = pin(source, shapes)
    samples = Samples.fitted(sources, static, halve=in_integers) if fitted else Samples()
    split = samples.hold_out() if in_integers else None
    sample = next(iter(split.held_out if split else samples), Sample(feeds) if feeds else None)
    if device is not None:
        check_target(device, chip, qairt_version)  # Better refused now than after the search.
    job = Job(
        model=static,
        chip=chip,
        min_snr=min_snr,
        deadline=start + budget,
        inexact=inexact or in_integers,
        feeds=sample.feeds if sample else None,
        samples=split,
        thorough=True,
    )
    begin("Searching for a plan", min(budget, TUNE_SECONDS / 4))
    found = propose(job)
    ranked, fastest, profile = found.ranked, None, None
    if device is not None and found.floats and len(ranked) > 1:
        begin(f"Asking the {device}")
        plain = found.floats.plain
        entrants = [plain, *[one for one in ranked if one is not plain][:_UPLOADED]]
        fastest, profile = _choose_on_device(entrants, device, fresh, chip, qairt_version)
        ranked = [fastest, *(one for one in ranked if one is not fastest)]
    begin("Checking the best plan")
    refusals: list[str] = []
    for chosen in ranked:
        checked = _checked(job, chosen, sample, emulate)
        if checked.snr_db is None or checked.snr_db >= min_snr:
            break
        refusals.append(f"{chosen.name} keeps {checked.snr_db:.1f} dB in the emulator.")
        log.info("%s", refusals[-1])
    else:
        raise CheckFailed(
            f"No plan keeps --min-snr {min_snr:g}, so nothing was written. {' '.join(refusals)} "
            "tilepass emulate shows where the loss starts."
        )
    summary = _summarise(job, found, chosen, checked, refusals)
    why = f"The {device} ran {chosen.name} fastest." if chosen is fastest else summary.why
    summary = replace(summary, why=why, seconds=round(time.monotonic() - start, 1), profile=profile)
    pinned = {} if static is source else {name: list(shape) for name, shape in shapes.items()}
    plan = made_for(chosen.plan, Graph(static))
    plan = replace(plan, fingerprint=fingerprint(source), shapes=pinned)
    done = Tuned(
        chosen.model if chosen.lowered.repaired or summary.improved else static, summary, plan
    )
    return done if output is None else done.save(output)


class _Checked(NamedTuple):
    """What the checks found of a proposal. If ``snr_db`` is None, ``doubt`` says why."""

    verification: Verification | None
    snr_db: float | None
    doubt: str = ""


def _checked(job: Job, proposal: Proposal, sample: Sample | None, emulate: bool) -> _Checked:
    """Against the model as it was given: on the CPU, and in the emulator whatever time is left."""
    given, lowered, verification = Graph(job.model), proposal.lowered, proposal.verification
    if proposal.snr_db is not None:  # The search has emulated it, on inputs that it held out.
        return _Checked(None, proposal.snr_db)
    if lowered.repaired or lowered.folded or lowered.graph.opset != given.opset:
        verification = check_against(given, proposal.model, {}, job.feeds)
    if not emulate:
        return _Checked(verification, None, "the emulator was switched off")
    emulator = partial(run_emulated_each, proposal.model, seconds=EMULATE_SECONDS, chip=job.chip)
    try:
        scorer = Scorer(job.model, [sample or Sample(make_feeds(given, {}, (1, 1), seed=0))])
        return _Checked(verification, scorer.judge(emulator, job.min_snr).snr_db)
    except CannotRun as error:  # The search checks what it changes, so this is the input itself.
        return _Checked(verification, None, str(error).rstrip("."))


def _wants_integers(
    precision: Precision | None, model: Model, chip: Chip, inputs: Inputs | None, emulate: bool
) -> bool:
    if precision not in (None, *get_args(Precision)):
        raise BadInput(f"--precision is fp16 or int16, not {precision!r}.")
    needs_them = not chip.fp16 and not is_quantised(model)
    if precision != "int16" and not (precision is None and needs_them and inputs is not None):
        check_precision(model, chip)
        return False
    if is_quantised(model):
        raise BadInput(f"{model.name} is quantised already. Give the float model.")
    if inputs is None:
        raise BadInput(
            "Integers are calibrated on real inputs. Give --inputs a folder of .npz files, "
            "ten or more if you can."
        )
    if not emulate:
        raise BadInput("Integers are chosen by their SNR in the emulator. Leave out --no-emulator.")
    return True


def _choose_on_device(
    entrants: list[Proposal], device: str, fresh: bool, chip: Chip, qairt_version: str | None
) -> tuple[Proposal, Results]:
    """The fastest that stayed on the NPU."""
    found = [Entrant.of(one.name, one.model) for one in entrants]
    requests = [Request(c.name, c.model) for c in found]
    runs, setup = run_on_device(requests, device, HUB_SECONDS, fresh, chip, qairt_version)
    measured = [run.measurement for run in runs]
    times = [inf if m.ms is None or m.off_npu_layers else m.ms for m in measured]
    undecided = [m for m in measured if m.ms is None and m.status != "failed"]
    if undecided or min(times) == inf:
        blamed = (undecided or measured)[0]
        reason = blamed.reason or "layers left the NPU"
        raise OutsideFailure(f"The device could not choose. For {blamed.name}, {reason}.")
    best = times.index(min(times))
    order = sorted(range(len(found)), key=lambda index: index == best)
    return entrants[best], Results([tabulate([(found[i], measured[i]) for i in order])], setup)


def _summarise(
    job: Job, found: Proposed, chosen: Proposal, checked: _Checked, refusals: list[str]
) -> Tuning:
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
    notes += integers.notes if integers else []
    notes += [f"Passed over: {why}" for why in refusals]
    if checked.snr_db is None:
        unchecked = f"V{job.chip.arch}'s result is unchecked: {checked.doubt}"
        notes.append(f"{unchecked}. Run tilepass emulate on the model.")
    return Tuning(
        model=job.model.name,
        improved=not (floats and chosen is floats.plain),
        why=found.why(chosen),
        seconds=0,
        classes=[_class_outcome(one, chosen) for one in floats.classes] if floats else [],
        inexact=[*lowered.inexact, *(_inexact_rewrites(floats, chosen) if floats else ())],
        verification=checked.verification,
        estimates=_estimates(job, found, chosen),
        notes=notes,
        repairs=findings(lowered.repaired),
        emulated_snr_db=checked.snr_db,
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
    given = Entrant.of(model.name, model)
    row = Row(
        workload=given.workload,
        ours=ours,
        alternatives=graded,
        beside=beside,
        flops=given.flops,
        frames=given.frames,
        check="passed" if chosen.verification or chosen.plan.integers else None,
    )
    notes = [_OF_TRAFFIC, *filter(None, [stand_ins.note(chosen.model)])]
    return Results([Table(model.name, [row], notes)], estimate_setup(job.chip))
