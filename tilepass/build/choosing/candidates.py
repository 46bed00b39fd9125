"""What a step may ship, the best first. A source is asked once those before it have failed."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np

from tilepass.build.choosing import schedules
from tilepass.build.choosing.schedules import Lesson
from tilepass.build.choosing.tiling import tiled
from tilepass.build.request import Settings
from tilepass.build.steps import Step
from tilepass.checks.compare import missed_db
from tilepass.checks.samples import Samples
from tilepass.chips import Chip
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import FP16_MAX
from tilepass.model.weights import fingerprint
from tilepass.partition.cutting.stretch import Calibrated
from tilepass.passes.binding import bind, made_for, structure_of
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.plan import PLAIN, PRECISE, Plan
from tilepass.passes.repairs.attention_mask import MASKED_OUT
from tilepass.passes.repairs.table import HAZARDS
from tilepass.passes.through.fold import rows_that_fit
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.planning.cost import figures
from tilepass.planning.floats import quickest_usual_plan
from tilepass.planning.integers.calibration import FEW, calibrate
from tilepass.planning.integers.trials import Trials
from tilepass.planning.job import Job
from tilepass.planning.propose import propose
from tilepass.stages import Slot, slot_of, stage
from tilepass.support.errors import BadInput, TilepassError
from tilepass.support.interruption import check_interrupted
from tilepass.support.limits import EMULATE_SECONDS
from tilepass.support.progress import begin

# The error of integers does not fall with the signal, so a search asks for more than --min-snr.
_MARGIN_DB, _MARGIN_OF_FEW_DB, _MARGIN_IF_ASKED_DB = 6.0, 10.0, 2.0
_SERVED_BY_ONE_SEARCH = 2  # Sizes up to so many times the smallest.
_MOST_IN_FP16 = 2  # Each costs a compile and its checks, and the untuned graph comes after.


@dataclass(frozen=True)
class Candidate:
    """A plan for one size of a step. ``origin`` names where it came from, and ``why`` says more.

    It must keep ``margin_db`` above the gate on an input that it was not calibrated on, and with
    its taps still take less than ``rival_ms``. A ``lesson`` is remembered if it ships.
    """

    plan: Plan
    origin: str
    why: str
    margin_db: float = 0.0
    rival_ms: float | None = None
    is_reused: bool = False
    lesson: Lesson | None = None
    out_of_time: bool = False


@dataclass(frozen=True)
class Dropped:
    """What was tried for a step, and why it does not ship.

    ``refused`` has the values whose nodes the compiler does not take, each with the reason.
    ``snr_db`` is what it kept on the input ``label``, if that was too little.
    """

    step: str
    origin: str
    why: str
    refused: tuple[tuple[str, str], ...] = ()
    snr_db: float | None = None
    label: str | None = None


@dataclass(frozen=True)
class Wanted:
    """The ``sizes`` of a step that share a schedule. It is searched at the first.

    A search may take ``budget`` seconds. No calibration sees ``held_out``, if it can be spared.
    """

    step: Step
    sizes: Sequence[int]
    settings: Settings
    budget: float
    held_out: str

    @property
    def bucket(self) -> Model:
        return self.step.bucket(self.sizes[0])

    @property
    def holds_out(self) -> bool:
        return len(self.step.samples) >= FEW

    @property
    def inputs(self) -> list[Feeds]:
        """What calibrates. Few inputs are all needed, and a search holds a part of them out."""
        spare = self.held_out if self.holds_out else None
        return [_finite(feeds) for label, feeds in self.step.samples.items() if label != spare]

    def margin_db(self, share: float = 1) -> float:
        """What integers must keep above the gate."""
        margin = _MARGIN_DB if self.holds_out else _MARGIN_OF_FEW_DB
        margin = _MARGIN_IF_ASKED_DB if self.settings.insists_on_integers else margin
        settings = self.settings
        return settings.needed_db(settings.more_in_integers_db) - settings.min_snr + share * margin

    @property
    def is_stored(self) -> bool:
        return self.sizes[0] in self.step.stretch.plans and not self.settings.like

    @property
    def is_tuned(self) -> bool:
        return not (self.settings.tile or self.step.piece.is_minor or self.is_stored)

    @property
    def is_searched(self) -> bool:
        return self.is_tuned and self.settings.search and bool(self.settings.chips)


Source = Callable[[Wanted], Iterator[Candidate | Dropped]]


def size_groups(step: Step, settings: Settings) -> list[list[int]]:
    """The sizes that share a schedule, each group with the one that runs most often first."""
    if step.piece.is_minor and not settings.tile:
        middle = median_low(step.sizes)
        return [[middle, *(size for size in step.sizes if size != middle)]]
    alone = [size for size in step.sizes if size in step.stretch.plans or settings.tile]
    shared: list[list[int]] = []
    for size in (size for size in step.sizes if size not in alone):
        if shared and size <= _SERVED_BY_ONE_SEARCH * shared[-1][0]:
            shared[-1].append(size)
        else:
            shared.append([size])
    return [[size] for size in alone] + [
        one[::-1] if step.sizing.overlap else one for one in shared
    ]


def candidates(
    groups: Sequence[Wanted], drop: Callable[[Dropped], None]
) -> Iterator[dict[int, Candidate]]:
    """A candidate for each size of one step. A group that has no more keeps its last."""
    pending, chosen = [_of_group(one, drop) for one in groups], dict[int, Candidate]()
    while following := [one for group in pending if (one := next(group, None))]:
        chosen = chosen | {size: one for group in following for size, one in group.items()}
        if len(chosen) == sum(len(group.sizes) for group in groups):
            yield dict(sorted(chosen.items()))


def made_precise(chosen: Mapping[int, Candidate], step: Step) -> dict[int, Candidate]:
    """The same plans in fp16 with the slow repairs. Empty if those would change nothing."""
    graph = Graph(step.bucket(step.sizes[0]))
    slow = (one for one in HAZARDS if one.slow and any(one.applies(n, graph) for n in graph.nodes))
    hazard, plans = next(slow, None), [one.plan for one in chosen.values()]
    if not hazard or any(plan.integers or hazard.name in plan.hazards for plan in plans):
        return {}
    return {
        size: Candidate(
            replace(one.plan, hazards=PRECISE.hazards),
            f"{one.origin}, made precise",
            f"It is {one.origin}, with a slow repair: {hazard.fault}.",
        )
        for size, one in chosen.items()
    }


def _of_group(wanted: Wanted, drop: Callable[[Dropped], None]) -> Iterator[dict[int, Candidate]]:
    first, shared = wanted.sizes[0], f"It has the schedule of {wanted.sizes[0]} frames."
    for found in (found for source in SOURCES for found in source(wanted)):
        if isinstance(found, Dropped):
            drop(found)
            continue
        try:
            plans = {size: _fitted(found.plan, size, wanted) for size in wanted.sizes}
        except (Refusal, BadInput) as error:
            if wanted.is_stored:
                raise BadInput(
                    f"The plan for {wanted.step.name} at {first} frames was made for another model "
                    f"({found.plan.model}): {error}. Leave it out to search."
                ) from None
            why = f"It does not fit the step's sizes: {str(error).rstrip('.')}."
            drop(Dropped(wanted.step.name, found.origin, why))
            continue
        why = shared if found.is_reused or found.lesson else found.why
        others = replace(found, why=why, rival_ms=None, lesson=None)
        yield {n: replace(found if n == first else others, plan=plan) for n, plan in plans.items()}


def _tiled(wanted: Wanted) -> Iterator[Candidate]:
    if tile := wanted.settings.tile:
        plan, why = tiled(wanted.step, wanted.sizes[0], tile)
        yield Candidate(plan, f"--tile {tile}", why)


def _stored(wanted: Wanted) -> Iterator[Candidate]:
    if wanted.is_stored and not wanted.settings.tile:
        sources = wanted.step.stretch.plans[wanted.sizes[0]]
        for source in sources if isinstance(sources, list) else [sources]:
            if isinstance(source, Calibrated):
                source = source.plan_for(wanted.bucket, wanted.inputs)
            elif callable(source):
                source = source(wanted.bucket)
            plan = source if isinstance(source, Plan) else Plan.load(source)
            yield Candidate(plan, "a stored plan", "From a stored plan.")


def _known(wanted: Wanted) -> Iterator[Candidate | Dropped]:
    settings = wanted.settings
    # A rerun must give what the first run gave, so a search that was made comes first.
    is_new = wanted.is_searched and _search_slot(wanted, settings.may_quantise).read() is None
    if not (is_new or (settings.like and wanted.is_tuned)):
        return
    structure = structure_of(Graph(wanted.bucket))
    for known in schedules.known_for(wanted.step.name, structure, settings, wanted.budget):
        for schedule in known.schedules:
            why = f"Not searched: it has {known.origin}."
            found = Candidate(schedule, known.origin, why, is_reused=True)
            # What won on other weights gets less margin, so that a near miss is none.
            margin = wanted.margin_db(1 / 3 if schedule is known.schedules[-1] else 1)
            if not schedule.integers:
                yield found
            elif wanted.holds_out:
                yield replace(found, why=f"{why} It is calibrated anew.", margin_db=margin)
            else:
                yield _tried(wanted, found, settings.min_snr + margin)


def _tried(wanted: Wanted, found: Candidate, min_snr: float) -> Candidate | Dropped:
    """With no input to spare for the gate, a schedule is emulated as a search would do it."""
    job = _subject(wanted).job(min_snr, EMULATE_SECONDS, in_integers=True)
    assert job.samples is not None
    try:
        plan = stage("Calibrating", _calibrated, found.plan, job.model, job.samples.calibration)
        tried = (trials := Trials(job)).run(plan, "its schedule")
    except (Refusal, BadInput) as error:
        return Dropped(wanted.step.name, found.origin, f"{str(error).rstrip('.')}.")
    if tried.snr_db is None:
        why = " ".join(trials.notes) or f"It takes {figures(tried.estimate)}."
    elif tried.snr_db < min_snr:
        why = f"It keeps {missed_db(tried.snr_db)}, and {min_snr:g} are needed with its margin."
    else:
        kept = f"Calibrated anew, it keeps {tried.snr_db:.1f} dB at {figures(tried.estimate)}."
        return replace(found, plan=tried.plan, why=f"{found.why} {kept}")
    return Dropped(wanted.step.name, found.origin, why)


def _searched(wanted: Wanted) -> Iterator[Candidate | Dropped]:
    """Even a fault of the search leaves plainer graphs to try. A full disk does not."""
    settings = wanted.settings
    if not wanted.is_searched:
        return
    if settings.insists_on_integers and not settings.emulate:
        raise BadInput("Integers are chosen by their SNR in the emulator. Leave out --no-emulator.")
    for in_integers in dict.fromkeys((settings.may_quantise, settings.insists_on_integers)):
        slot = _search_slot(wanted, in_integers)
        try:
            with slot.locked():
                if (found := slot.read()) is None:
                    title = f"{wanted.step.name} at {wanted.sizes[0]} frames"
                    begin(f"Searching for a schedule of {title}", min(wanted.budget, 240))
                    slot.write(found := _search(*_asked(wanted, in_integers)))
                    begin(f"Checking the schedule of {title}")
        except Exception as error:
            check_interrupted()
            if isinstance(error.__cause__ or error, OSError):
                raise
            if settings.insists_on_integers and isinstance(error, BadInput):
                raise
            why = str(error) if isinstance(error, TilepassError) else f"Please report: {error!r}"
            origin = f"the search in {'int16' if in_integers else 'fp16'}"
            yield Dropped(wanted.step.name, origin, why)
            continue
        yield from found[:1] if settings.insists_on_integers else found
        return


def _usual(wanted: Wanted) -> Iterator[Candidate]:
    """A minor step is not worth a search, but is worth a few compiles."""
    settings = wanted.settings
    if settings.tile or not (wanted.step.piece.is_minor and settings.search and settings.chips):
        return
    graph = Graph(wanted.bucket)
    if known := schedules.shipped_in_fp16(structure_of(graph), settings):
        plan, origin = known.schedules[-1], known.origin
    else:
        plan = stage(
            "Timing the usual plans", quickest_usual_plan, wanted.bucket, settings.tightest
        )
        origin = "the quickest of the usual plans"
    if plan.default or plan.fold_convs:
        yield Candidate(made_for(plan, graph), origin, f"Not searched: it has {origin}.")


def _plain(wanted: Wanted) -> Iterator[Candidate]:
    settings = wanted.settings
    needs_a_search = settings.insists_on_integers and wanted.is_searched
    if settings.tile or wanted.is_stored or needs_a_search:
        return
    yield Candidate(made_for(PLAIN, Graph(wanted.bucket)), "the untuned graph", "Not tuned.")


SOURCES: tuple[Source, ...] = (_tiled, _stored, _known, _searched, _usual, _plain)


@dataclass(frozen=True)
class _Subject:
    """What a search is about."""

    bucket: Model
    inputs: list[Feeds]
    chip: Chip
    insists: bool

    def job(self, min_snr: float, seconds: float, in_integers: bool) -> Job:
        return Job(
            model=self.bucket,
            chip=self.chip,
            min_snr=min_snr,
            deadline=time.monotonic() + seconds,
            feeds=Samples.fitted(self.inputs, self.bucket, halve=False).feeds[0],
            samples=Samples.fitted(self.inputs, self.bucket).hold_out() if in_integers else None,
            insists=self.insists,
        )


def _subject(wanted: Wanted) -> _Subject:
    settings = wanted.settings
    return _Subject(wanted.bucket, wanted.inputs, settings.tightest, settings.insists_on_integers)


def _asked(wanted: Wanted, in_integers: bool) -> tuple[_Subject, float, float, bool]:
    min_snr = wanted.settings.min_snr + wanted.margin_db()
    return _subject(wanted), min_snr, wanted.budget, in_integers


def _search_slot(wanted: Wanted, in_integers: bool) -> Slot[list[Candidate]]:
    return slot_of(_search, *_asked(wanted, in_integers))


def _search(
    subject: _Subject, min_snr: float, seconds: float, in_integers: bool
) -> list[Candidate]:
    job = subject.job(min_snr, seconds, in_integers)
    found, graph = propose(job), Graph(job.model)
    in_fp16 = [one for one in found.ranked if not one.plan.integers][:_MOST_IN_FP16]
    lost, ranked = [made_for(plan.schedule, graph) for plan in found.hopeful], []
    for one in found.ranked:
        if one.plan.integers or any(one is kept for kept in in_fp16):
            plan = made_for(one.plan, graph)
            rival = found.best_float if plan.integers and not subject.insists else None
            lesson = Lesson([*lost, plan.schedule], None if found.finished else seconds)
            ranked.append(
                Candidate(
                    plan,
                    "a searched plan",
                    found.why(one),
                    rival_ms=rival.estimate.ms if rival else None,
                    lesson=lesson,
                    out_of_time=not found.finished,
                )
            )
            lost += [plan.schedule] if plan.integers else []
    return ranked


def _fitted(plan: Plan, size: int, wanted: Wanted) -> Plan:
    """``plan`` as it is where it was made, and else bound to that size and calibrated."""
    bucket = wanted.step.bucket(size)
    if (not plan.integers or plan.integers.ranges) and plan.fingerprint == fingerprint(bucket):
        return plan
    if (plan.fold_convs or 0) > 2 * DEFAULT_ROWS:  # So many rows follow from the size.
        plan = replace(plan, fold_convs=rows_that_fit(Graph(bucket)))
    if not plan.integers:
        return bind(plan, Graph(bucket))
    samples = Samples.fitted(wanted.inputs, bucket, halve=False)
    return stage("Calibrating", _calibrated, plan, bucket, samples)


def _calibrated(schedule: Plan, bucket: Model, samples: Samples) -> Plan:
    graph = Graph(bucket)
    return calibrate(graph, bind(schedule, graph), samples)


def _finite(feeds: Feeds) -> Feeds:
    """A mask that the host makes may hold minus infinity, which no range can."""
    return {
        name: np.where(array < -FP16_MAX, MASKED_OUT, array) if array.dtype.kind == "f" else array
        for name, array in feeds.items()
    }
