"""What a step may ship, the best first: a stored plan, a known schedule, a search's, or none."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tilepass.build import schedules
from tilepass.build.cases import Cases
from tilepass.build.graphs import Shipped, lowered, tiled, untuned
from tilepass.build.parts import NpuPart
from tilepass.build.request import Calibrated, PlanSource, Settings
from tilepass.build.schedules import Known, Lesson
from tilepass.checks.samples import Samples
from tilepass.chips import Chip
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import FP16_MAX
from tilepass.model.weights import fingerprint
from tilepass.passes.binding import bind, made_for, structure_of
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.plan import Plan
from tilepass.passes.repairs.attention_mask import MASKED_OUT
from tilepass.stages import Slot, slot_of, stage
from tilepass.support.errors import BadInput, CheckFailed, TilepassError
from tilepass.support.interruption import check_interrupted
from tilepass.support.limits import EMULATE_SECONDS
from tilepass.support.progress import begin
from tilepass.tuning.cost import figures
from tilepass.tuning.integers.calibration import FEW, calibrate
from tilepass.tuning.integers.trials import Trials
from tilepass.tuning.job import Job
from tilepass.tuning.propose import propose

PLANNING = "Planning"
# The error of integers does not fall with the signal, so a search asks for more than --min-snr.
_MARGIN_DB, _MARGIN_OF_FEW_DB, _MARGIN_IF_ASKED_DB = 6.0, 10.0, 2.0
_SERVED_BY_ONE_SEARCH = 2  # Sizes up to so many times the smallest.
_MOST_IN_FP16 = 2  # Each costs a compile and its checks, and the untuned graph comes after.


@dataclass(frozen=True)
class Option:
    """The graphs of some sizes of a step, and what to remember if they pass.

    ``min_snr`` is what the held-out input must keep in the emulator, if more than the package's.
    """

    graphs: list[Shipped]
    lesson: Lesson | None = None
    min_snr: float | None = None


@dataclass(frozen=True)
class _Searched:
    """A search's plans with their reasons. ``hopeful`` is quicker, but was not accurate enough."""

    ranked: list[tuple[Plan, str]]
    hopeful: list[Plan]
    finished: bool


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


def size_groups(part: NpuPart) -> list[list[int]]:
    """The sizes that share a schedule. It is searched at the first, which runs most often."""
    groups = [[size] for size in part.sizing.sizes if size in part.stretch.plans]
    shared: list[list[int]] = []
    for size in sorted(part.buckets.keys() - part.stretch.plans.keys()):
        if shared and size <= _SERVED_BY_ONE_SEARCH * shared[-1][0]:
            shared[-1].append(size)
        else:
            shared.append([size])
    return groups + [sizes[::-1] if part.sizing.overlap else sizes for sizes in shared]


@dataclass
class Ranking:
    """The options for ``sizes`` of a step. Each is made only when it is asked for.

    The package is checked on ``cases``. ``notes`` gets what was given up.
    """

    part: NpuPart
    sizes: Sequence[int]
    settings: Settings
    budget: float
    cases: Cases
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Option]:
        settings = self.settings
        if settings.tile:
            yield Option([tiled(self.part, size, settings.tile) for size in self.sizes])
        elif self.part.piece.is_minor:
            yield Option([untuned(self.part, size) for size in self.sizes])
        elif self.sizes[0] in self.part.stretch.plans and not settings.like:
            sources = self.part.stretch.plans[self.sizes[0]]
            yield from map(self._stored, sources if isinstance(sources, list) else [sources])
        else:
            if settings.like or (settings.search and settings.chips):
                yield from self._tuned()
            if not (settings.insists_on_integers and settings.search):
                yield Option([untuned(self.part, size) for size in self.sizes])

    def remember(self, option: Option) -> None:
        if option.lesson:
            schedules.remember(structure_of(Graph(self._bucket)), self.settings, option.lesson)

    @property
    def _bucket(self) -> Model:
        return self.part.buckets[self.sizes[0]]

    @property
    def _inputs(self) -> list[Feeds]:
        """What calibrates. Few inputs are all needed, and a part of them is then held out."""
        spare = self.cases.held_out if len(self.part.samples) >= FEW else None
        return [_finite(feeds) for label, feeds in self.part.samples.items() if label != spare]

    @property
    def _checks_hold_out(self) -> bool:
        """Whether the package is emulated on an input that calibration does not see."""
        return len(self.part.samples) >= FEW and any(case.is_given for case in self.cases.emulator)

    @property
    def _margin(self) -> float:
        if self.settings.insists_on_integers:
            return _MARGIN_IF_ASKED_DB
        return _MARGIN_DB if len(self.part.samples) >= FEW else _MARGIN_OF_FEW_DB

    def _stored(self, source: PlanSource) -> Option:
        if isinstance(source, Calibrated):
            source = source.plan_for(self._bucket, self._inputs)
        elif callable(source):
            source = source(self._bucket)
        plan = source if isinstance(source, Plan) else Plan.load(source)
        try:
            return self._option(plan, "From a stored plan.")
        except Refusal as refusal:
            raise BadInput(
                f"The plan for {self.part.name} at {self.sizes[0]} frames was made for another "
                f"model ({plan.model}): {refusal}. Leave it out to search."
            ) from None

    def _tuned(self) -> Iterator[Option]:
        structure = structure_of(Graph(self._bucket))
        # A rerun must give what the first run gave, so a search that was made comes first.
        if self.settings.like or self._search_slot(self.settings.may_quantise).read() is None:
            for known in schedules.known_for(self.part.name, structure, self.settings, self.budget):
                yield from self._reused(known)
        if self.settings.search and self.settings.chips:
            yield from self._searched()

    def _reused(self, known: Known) -> Iterator[Option]:
        why = f"Not searched: it has {known.origin}."
        for schedule in known.schedules:
            has_won = schedule is known.schedules[-1]
            # What won on other weights gets less margin, so that a near miss is none.
            min_snr = self.settings.min_snr + (self._margin / 3 if has_won else self._margin)
            try:
                if not schedule.integers:
                    yield self._option(schedule, why)
                elif has_won and self._checks_hold_out:
                    option = self._option(schedule, f"{why} It is calibrated anew.")
                    yield replace(option, min_snr=min_snr)
                    raise CheckFailed("it failed the package's checks")
                else:
                    plan, figure = self._tried(schedule, min_snr)
                    yield self._option(plan, f"{why} Calibrated anew, it {figure}.")
            except (Refusal, CheckFailed, BadInput) as error:
                if has_won:
                    reason = str(error).rstrip(".")
                    self.notes.append(f"{self._title} does not suit {known.origin}: {reason}.")

    def _tried(self, schedule: Plan, min_snr: float) -> tuple[Plan, str]:
        """An integer schedule, calibrated and emulated as a search would. Raises CheckFailed."""
        job = self._subject.job(min_snr, EMULATE_SECONDS, in_integers=True)
        assert job.samples is not None
        trials = Trials(job)
        tried = trials.run(
            _calibrated(schedule, job.model, job.samples.calibration), "its schedule"
        )
        if tried.snr_db is None:
            raise CheckFailed(" ".join(trials.notes) or figures(tried.estimate))
        if tried.snr_db < min_snr:
            raise CheckFailed(f"it keeps {tried.snr_db:.1f} dB, and {min_snr:g} are needed")
        return tried.plan, f"keeps {tried.snr_db:.1f} dB at {figures(tried.estimate)}"

    def _searched(self) -> Iterator[Option]:
        if self.settings.insists_on_integers and not self.settings.emulate:
            raise BadInput(
                "Integers are chosen by their SNR in the emulator. Leave out --no-emulator."
            )
        if (found := self._search_or_give_up()) is None:
            return
        lost = list(found.hopeful)
        for plan, why in found.ranked[:1] if self.settings.insists_on_integers else found.ranked:
            lesson = Lesson([*lost, plan.schedule], None if found.finished else self.budget)
            try:
                graphs = self._option(plan, why).graphs
            except Refusal as refusal:
                unfit = f"{self._title}: its plan does not fit the other sizes: {refusal}."
                if self.settings.insists_on_integers:
                    raise BadInput(f"{unfit} Give fewer --sizes.") from None
                self.notes.append(unfit)
                continue
            yield Option([replace(one, out_of_time=not found.finished) for one in graphs], lesson)
            lost += [plan.schedule] if plan.integers else []

    def _search_or_give_up(self) -> _Searched | None:
        """Even a fault of the search leaves plainer graphs to try. A full disk does not."""
        for in_integers in dict.fromkeys((self.settings.may_quantise, False)):
            try:
                return self._search(in_integers)
            except Exception as error:
                check_interrupted()
                if self.settings.insists_on_integers or isinstance(
                    error.__cause__ or error, OSError
                ):
                    raise
                why = error if isinstance(error, TilepassError) else f"Please report: {error!r}"
                precision = "int16" if in_integers else "fp16"
                self.notes.append(f"{self._title}: the search in {precision} was given up. {why}")
        return None

    def _search(self, in_integers: bool) -> _Searched:
        slot = self._search_slot(in_integers)
        with slot.locked():
            if (found := slot.read()) is None:
                begin(f"Searching for a schedule of {self._title}", min(self.budget, 240))
                found = _search(*self._asked(in_integers))
                slot.write(found)
        return found

    def _search_slot(self, in_integers: bool) -> Slot[_Searched]:
        return slot_of(_search, *self._asked(in_integers))

    def _asked(self, in_integers: bool) -> tuple[_Subject, float, float, bool]:
        return self._subject, self.settings.min_snr + self._margin, self.budget, in_integers

    @property
    def _subject(self) -> _Subject:
        settings = self.settings
        return _Subject(self._bucket, self._inputs, settings.tightest, settings.insists_on_integers)

    def _option(self, plan: Plan, why: str) -> Option:
        """``plan`` at every size: as it is where it was made, and else bound and calibrated."""
        graphs: list[Shipped] = []
        for size in self.sizes:
            bucket, own = self.part.buckets[size], plan
            is_whole = not plan.integers or plan.integers.ranges
            if not (is_whole and plan.fingerprint == fingerprint(bucket)):
                samples = Samples.fitted(self._inputs, bucket, halve=False)
                own = _calibrated(plan, bucket, samples)
            shared = f"It has the schedule of {self.sizes[0]} frames."
            graphs.append(lowered(self.part, size, own, shared if graphs else why))
        return Option(graphs)

    @property
    def _title(self) -> str:
        return f"{self.part.name} at {self.sizes[0]} frames"


def _finite(feeds: Feeds) -> Feeds:
    """A mask that the host makes may hold minus infinity, which no range can."""
    return {
        name: np.where(array < -FP16_MAX, MASKED_OUT, array) if array.dtype.kind == "f" else array
        for name, array in feeds.items()
    }


def _search(subject: _Subject, min_snr: float, seconds: float, in_integers: bool) -> _Searched:
    job = subject.job(min_snr, seconds, in_integers)
    found, graph = propose(job), Graph(job.model)
    in_fp16 = [one for one in found.ranked if not one.plan.integers][:_MOST_IN_FP16]
    kept = [one for one in found.ranked if one.plan.integers or any(one is p for p in in_fp16)]
    ranked = [(made_for(one.plan, graph), found.why(one)) for one in kept]
    hopeful = [made_for(plan.schedule, graph) for plan in found.hopeful]
    return _Searched(ranked, hopeful, found.finished)


def _calibrated(schedule: Plan, bucket: Model, samples: Samples) -> Plan:
    if not schedule.integers:
        return bind(schedule, Graph(bucket))
    return stage("Calibrating", _calibrate, schedule, bucket, samples)


def _calibrate(schedule: Plan, bucket: Model, samples: Samples) -> Plan:
    graph = Graph(bucket)
    return calibrate(graph, bind(schedule, graph), samples)
