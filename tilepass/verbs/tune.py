"""``tilepass tune``."""

import logging
import time
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isfinite
from pathlib import Path
from typing import NamedTuple, get_args

from onnx import ModelProto

from tilepass.checks.execute import CannotRun
from tilepass.checks.feeds import make_feeds, read_feeds, shapes_of
from tilepass.checks.judge import Gate, judge, on_cpu
from tilepass.checks.repairing import check_against
from tilepass.checks.samples import Samples
from tilepass.checks.sources import Inputs, sources_of
from tilepass.checks.verification import Verification
from tilepass.chips import DEFAULT_CHIP, Chip, ChipSource, find_chip
from tilepass.model.dims import Shapes, pin, required_inputs
from tilepass.model.graph import Graph
from tilepass.model.load import Model, ModelSource, load
from tilepass.model.padding import Padding
from tilepass.model.save import check_output, save
from tilepass.model.weights import fingerprint
from tilepass.passes.binding import made_for
from tilepass.passes.plan import Plan
from tilepass.planning.job import Job, Proposal
from tilepass.planning.outcome import Precision, Tuning
from tilepass.planning.propose import propose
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
from tilepass.targets.htp.emulator import run_emulated_each
from tilepass.targets.htp.precision import check_precision, is_quantised
from tilepass.targets.hub.device import check_target, run_on_device
from tilepass.targets.hub.request import Request
from tilepass.targets.results import Results
from tilepass.verbs.tuning import summarise
from tilepass.verbs.workloads import Entrant, tabulate

log = logging.getLogger(__name__)
_INTEGER_SNR_DB = 40.0  # The search spends whatever accuracy it is allowed to.
_UPLOADED = 3


@dataclass(frozen=True)
class Tuned:
    """What ``tune`` gives: the tuned model, the plan that makes it again, and the reasons."""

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
        for path in (output, plan_path(output)):
            check_output(path, source, [one for one in sources if isinstance(one, str | Path)])
        check_ours(plan_path(output), Plan.is_in)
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
    if device is not None:
        check_target(device, chip, qairt_version)  # Better refused now than after the search.
    job = Job(
        model=static,
        chip=chip,
        min_snr=min_snr,
        deadline=start + budget,
        inexact=inexact or in_integers,
        feeds=next(iter((split.held_out if split else samples).feeds), feeds),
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
        checked = _checked(job, chosen, emulate)
        if checked.passed:
            break
        refusals.append(f"{chosen.name} keeps {checked.snr_db:.1f} dB in the emulator.")
        log.info("%s", refusals[-1])
    else:
        raise CheckFailed(
            f"No plan keeps --min-snr {min_snr:g}, so nothing was written. {' '.join(refusals)} "
            "tilepass emulate shows where the loss starts."
        )
    summary = summarise(job, found, chosen)
    summary = replace(
        summary,
        why=f"The {device} ran {chosen.name} fastest." if chosen is fastest else summary.why,
        seconds=round(time.monotonic() - start, 1),
        verification=checked.verification,
        emulated_snr_db=checked.snr_db,
        profile=profile,
        notes=[*summary.notes, *(f"Passed over: {why}" for why in refusals), *checked.notes],
    )
    pinned = {} if static is source else {name: list(shape) for name, shape in shapes.items()}
    plan = made_for(chosen.plan, Graph(static))
    plan = replace(plan, fingerprint=fingerprint(source), shapes=pinned)
    result = chosen.model if chosen.lowered.repaired or summary.improved else static
    if output is not None:
        result = save(result, output)
        plan.save(plan_path(output))
        summary = replace(summary, output=str(output), plan=str(plan_path(output)))
    return Tuned(result, plan, summary)


class _Checked(NamedTuple):
    """What the checks found of a proposal. If ``snr_db`` is None, ``notes`` say why."""

    verification: Verification | None
    snr_db: float | None
    notes: list[str]
    passed: bool = True


def _checked(job: Job, proposal: Proposal, emulate: bool) -> _Checked:
    """Against the model as it was given: on the CPU, and in the emulator whatever time is left."""
    given, lowered, verification = Graph(job.model), proposal.lowered, proposal.verification
    if proposal.snr_db is not None:  # The search has emulated it, on inputs that it held out.
        return _Checked(None, proposal.snr_db, [])
    if lowered.repaired or lowered.folded or lowered.graph.opset != given.opset:
        verification = check_against(given, proposal.model, {}, job.feeds)

    def unchecked(why: object) -> _Checked:
        note = f"V{job.chip.arch}'s result is unchecked: {why}. Run tilepass emulate on the model."
        return _Checked(verification, None, [note])

    if not emulate:
        return unchecked("the emulator was switched off")
    emulator = partial(run_emulated_each, proposal.model, seconds=EMULATE_SECONDS, chip=job.chip)
    feeds = job.feeds or make_feeds(given, {}, (1, 1), seed=0)
    try:
        judgement = judge(on_cpu(job.model), emulator, [feeds], Gate(job.min_snr, given.weights))
    except CannotRun as error:  # The search checks what it changes, so this is the input itself.
        return unchecked(error)
    return _Checked(verification, judgement.snr_db, [], judgement.passed)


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


# The final choice among a search's proposals, made by a real device.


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
