"""Finds the fastest integer plan that keeps an SNR in the emulator, on held-out inputs."""

import logging
import time
from dataclasses import replace
from math import inf

from tilepass.model.graph import Graph, Node
from tilepass.passes.lower import lower
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of
from tilepass.passes.plan import Integers, Plan
from tilepass.passes.through.fold import rows_that_fit
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.planning.cost import MIN_GAIN
from tilepass.planning.integers.calibration import (
    FEW,
    TIGHT_HEADROOM,
    arranged_for,
    calibrate,
    clipping,
    may_be_tight,
)
from tilepass.planning.integers.ladder import TWO_PLANES, Ladder, noise_of
from tilepass.planning.integers.noise import activation_snr, one_plane_snr
from tilepass.planning.integers.prices import price, uncalibrated
from tilepass.planning.integers.scoring import Scorer
from tilepass.planning.integers.trials import Trials
from tilepass.planning.job import Job, Proposal
from tilepass.planning.outcome import IntegerOutcome, LayerCost, Rung
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import simulate
from tilepass.targets.measurement import Measurement

log = logging.getLogger(__name__)
_MARGIN_DB = 1.0  # The next input will not be as kind as those held out.
_ATTEMPTS = 4
_OTHER_ROWS = 16
_CLEARLY_QUICKER = 0.08


class IntegerSearch:
    """Climbs a ladder of plans, from the most accurate to the fastest.

    After ``run``, ``best`` is the fastest that kept the SNR. If none did, ``why`` says what was
    reached.
    """

    def __init__(self, job: Job) -> None:
        assert job.samples is not None
        self._job, self._samples, self._graph = job, job.samples, Graph(job.model)
        self._trials = Trials(job)
        self._tried: dict[tuple[bool, int], Proposal] = {}  # By whether it is tight, and its step.
        self._blank = Integers(narrow=not job.chip.has_16_bit_weights)
        self._layers: list[Node] = []
        self._one_plane_db: dict[str, float] = {}
        self._ladder = Ladder({}, {})
        self._calibrated = Plan(integers=self._blank)
        self._refusal = ""
        start = time.monotonic()
        self._seen = Scorer(job.model, self._samples.calibration[-1:])
        self._cpu_seconds = time.monotonic() - start

    @property
    def best(self) -> Proposal | None:
        kept = filter(self._keeps, self._tried.values())
        return min(kept, key=lambda trial: trial.estimate.ms or inf, default=None)

    @property
    def closest(self) -> Proposal | None:
        """``best``, or else the most accurate."""
        return self.best or max(self._tried.values(), key=lambda t: t.snr_db or -inf, default=None)

    @property
    def bolder(self) -> list[Plan]:
        """The nearest rung that is clearly quicker than ``best``. Other weights may afford it."""
        if (best := self.best) is None or best.plan.integers is None:
            return []
        ladder, step = self._ladder, next(n for (_, n), one in self._tried.items() if one is best)
        further = ladder.first_to_save(_CLEARLY_QUICKER * (best.estimate.ms or 0), step)
        if further is None:
            return []
        integers = replace(best.plan.integers, weights=ladder.weights(further))
        return [replace(best.plan, integers=integers)]

    @property
    def out_of_time(self) -> bool:
        return self._trials.out_of_time

    @property
    def why(self) -> str:
        if (closest := self.closest) is None:
            return self._refusal
        if closest.snr_db is not None:
            return (
                f"the most accurate plan keeps {closest.snr_db:.1f} dB, not {self._job.min_snr:g}"
            )
        return "--budget ran out" if self.out_of_time else "no plan could be run in the emulator"

    @property
    def notes(self) -> list[str]:
        notes, best = list(self._trials.notes), self.best
        if best and len(self._samples.calibration) < FEW:
            notes.append("Few inputs were given, so a louder one may be clipped. Give ten or more.")
        if best and best.plan.integers and best.plan.integers.tight:
            notes.append(
                f"To keep the SNR, values have room for only {TIGHT_HEADROOM:g}× the peaks that "
                "were seen. Make sure that --inputs has the loudest that will come."
            )
        return notes

    def run(self) -> None:
        try:
            self._build_ladder()
        except Refusal as refusal:
            self._refusal = str(refusal)
            return
        self._climb()
        # Ordinary inputs can pass tight ranges, and their windows then run on the CPU.
        may_tighten = self._job.insists and may_be_tight(self._samples.calibration)
        if may_tighten and self._should_try_more():
            self._calibrate(self._calibrated.fold_convs, tight=True)
            self._climb()
        if self._should_try_more():
            self._trial(TWO_PLANES)
        if not self._job.thorough:
            return
        last = len(self._ladder.order)
        for step in (0, last, last // 2, last * 3 // 4):
            if 6 * self._trials.last_seconds < self._job.seconds_left():
                self._trial(step)

    def outcome(self, chosen: Proposal) -> IntegerOutcome | None:
        """For a report: the trade, and what each layer costs. None if no plan could be made."""
        if (closest := self.closest) is None:
            return None
        integers, arranged = closest.plan.integers, arranged_for(self._graph, closest.plan)
        assert integers is not None
        activations = {}
        if self._affords_run_per_layer(3):
            log.info("Measuring what 16-bit activations cost before each Conv")
            activations = activation_snr(arranged, self._layers, integers.ranges, self._seen)
        layers = [
            LayerCost(
                node.label,
                integers.weights_of(node.output),
                self._one_plane_db.get(node.output),
                activations.get(node.output),
                self._ladder.savings.get(node.output),
            )
            for node in self._layers
        ]
        return IntegerOutcome(
            min_snr_db=self._job.min_snr,
            calibrated_on=len(self._samples.calibration),
            held_out=len(self._samples.held_out),
            rows=closest.plan.fold_convs or DEFAULT_ROWS,
            rungs=[
                Rung(t.name, t.estimate.ms, t.estimate.unpriced_ops, t.snr_db, t is chosen)
                for _, t in sorted(self._tried.items())
            ],
            layers=sorted(layers, key=lambda layer: layer.worst_db),
            clipped=clipping(arranged, integers.ranges, self._samples.held_out),
        )

    def _build_ladder(self) -> None:
        """Raises Refusal if the model has no integer form that can be right, and compiles."""
        job, graph = self._job, lower(self._graph, self._calibrated, before="fold").graph
        self._layers = [
            n for n in graph.nodes if rule_of(n.op).is_convolution and graph.constant(n.input(1))
        ]
        self._calibrate(DEFAULT_ROWS, tight=False)
        self._trials.screen(self._calibrated)
        if (rows := self._best_rows()) != DEFAULT_ROWS:
            self._calibrate(rows, tight=False)
        log.info("Timing each Conv")
        prices = price(graph, self._layers, rows, job.seconds_left() / 4, job.chip)
        if self._affords_run_per_layer(1):
            log.info("Measuring what 8-bit weights cost in each Conv")
            arranged = arranged_for(self._graph, self._calibrated)
            self._one_plane_db = one_plane_snr(arranged, self._layers, self._seen)
        else:
            self._trials.out_of_time = True
        self._ladder = Ladder(prices, self._one_plane_db, "8+8" if self._blank.narrow else "16")

    def _calibrate(self, rows: int | None, tight: bool) -> None:
        log.info("Calibrating on %d samples", len(self._samples.calibration))
        schedule = Plan(fold_convs=rows, integers=replace(self._blank, tight=tight))
        self._calibrated = calibrate(self._graph, schedule, self._samples.calibration)

    def _best_rows(self) -> int:
        """Other rows than the usual are tried only if the model compiles quickly."""
        first = self._time_on(DEFAULT_ROWS)
        if first.ms is None:
            self._trials.out_of_time = first.status == "timeout"
            raise Refusal(f"the model does not compile in integers: {first.reason}")
        if (first.compile_seconds or 0) > self._job.seconds_left() / 30:
            return DEFAULT_ROWS
        other = max(_OTHER_ROWS, rows_that_fit(self._graph))
        is_faster = (self._time_on(other, share=0.1).ms or inf) < first.ms * (1 - MIN_GAIN)
        return other if is_faster else DEFAULT_ROWS

    def _time_on(self, rows: int, share: float = 1) -> Measurement:
        model = stand_ins.priceable(uncalibrated(self._graph, rows, self._blank))
        seconds = share * self._job.seconds_left()
        return simulate(model, f"{rows} rows", seconds, False, self._job.chip)

    def _trial(self, step: int) -> Proposal:
        integers = self._calibrated.integers
        assert integers is not None
        if (key := (integers.tight, step)) not in self._tried:
            name = self._ladder.name(step) + f", {TIGHT_HEADROOM:g}× headroom" * integers.tight
            integers = replace(integers, weights=self._ladder.weights(step))
            self._tried[key] = self._trials.run(replace(self._calibrated, integers=integers), name)
        return self._tried[key]

    def _climb(self) -> None:
        """Each emulation corrects the guess of the noise that the weights do not explain."""
        ladder, allowed = self._ladder, noise_of(self._job.min_snr + _MARGIN_DB)
        step, visited = ladder.furthest(allowed / 8), set[int]()
        while step not in visited and len(visited) < _ATTEMPTS:
            if visited and not self._affords_a_trial():
                return
            visited.add(step)
            trial = self._trial(step)
            if trial.snr_db is None:
                return
            measured, explained = noise_of(trial.snr_db), ladder.noise(step)
            if self._keeps(trial):
                step = max(ladder.furthest(allowed - max(measured - explained, 0)), step)
            elif measured - explained < allowed and step > 0:
                step = min(ladder.furthest((allowed - (measured - explained)) / 2), step - 1)
            elif explained > measured / 20:
                step = 0

    def _keeps(self, trial: Proposal) -> bool:
        return trial.snr_db is not None and trial.snr_db >= self._job.min_snr

    def _should_try_more(self) -> bool:
        all_ran = all(trial.snr_db is not None for trial in self._tried.values())
        is_near = any(not self._trials.is_hopeless(one.snr_db) for one in self._tried.values())
        return all_ran and is_near and self.best is None and self._affords_a_trial()

    def _affords_a_trial(self) -> bool:
        affords = 1.2 * self._trials.last_seconds < self._job.seconds_left()
        self._trials.out_of_time |= not affords
        return affords

    def _affords_run_per_layer(self, weight: float) -> bool:
        # A process takes about this long to start, and all these runs share one.
        run = max(self._cpu_seconds - 0.5, self._cpu_seconds / 10)
        return weight * run * len(self._layers) < self._job.seconds_left() / 2
