"""Finds the fastest integer plan that keeps an SNR in the emulator, on held-out inputs."""

import logging
import time
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

from tilepass.chips import Chip
from tilepass.model.graph import Node
from tilepass.model.load import Model
from tilepass.passes.ops.table import Refusal
from tilepass.passes.quantise.kernels import Weights
from tilepass.passes.quantise.prepare import prepare
from tilepass.passes.quantise.qdq import is_product
from tilepass.passes.quantise.quantise import Integers, quantise, uncalibrated
from tilepass.passes.through.fold import is_window
from tilepass.passes.views.fold import DEFAULT_ROWS
from tilepass.support.errors import OutsideFailure
from tilepass.targets.htp import stand_ins
from tilepass.targets.htp.compiler import simulate
from tilepass.targets.htp.emulator import EmulationTimedOut, run_emulated_each
from tilepass.targets.measurement import Measurement
from tilepass.tuning.cost import MIN_GAIN
from tilepass.tuning.integers.calibration import FEW, TIGHT_HEADROOM, calibrate, clipping, tightened
from tilepass.tuning.integers.ladder import TWO_PLANES, Ladder, noise_of
from tilepass.tuning.integers.noise import activation_snr, one_plane_snr
from tilepass.tuning.integers.outcome import IntegerOutcome, LayerCost, Rung
from tilepass.tuning.integers.prices import price
from tilepass.tuning.integers.samples import Samples
from tilepass.tuning.integers.scoring import Listener, Scorer

log = logging.getLogger(__name__)
_MARGIN_DB = 1.0  # The next input will not be as kind as those held out.
_ATTEMPTS = 4
_OTHER_ROWS = 16


class Trial(NamedTuple):
    """``snr_db`` is None if the emulator did not run it."""

    integers: Integers
    model: Model
    estimate: Measurement
    snr_db: float | None


@dataclass
class Found:
    """``best`` is None if no plan kept the SNR, and then ``why`` says what was reached."""

    best: Trial | None
    rows: int
    outcome: IntegerOutcome
    why: str = ""
    refused: dict[Node, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class IntegerSearch:
    """Raises Refusal if the model cannot be quantised, or does not compile in integers."""

    def __init__(
        self,
        model: Model,
        samples: Samples,
        min_snr: float,
        deadline: float,
        chip: Chip,
        listen: Listener | None = None,
    ) -> None:
        self.samples, self.min_snr, self.deadline, self.chip = samples, min_snr, deadline, chip
        self.trials: dict[tuple[bool, int], Trial] = {}  # By whether it is tight, and its step.
        self.tight = False
        self.usual: dict[str, Weights] = {}
        self.notes: list[str] = []
        self._trial_seconds = 0.0
        self.held_out = Scorer(model, samples.held_out, listen)
        start = time.monotonic()
        self.seen = Scorer(model, samples.calibration[-1:], listen)
        self._cpu_seconds = time.monotonic() - start
        self.graph = graph = prepare(model)
        self.layers = [n for n in graph.nodes if is_window(n) and graph.constant(n.input(1))]
        self.rows = self._best_rows()
        log.info("Calibrating on %d samples", len(samples.calibration))
        self.arranged, self.scales = calibrate(graph, self.rows, samples.calibration)
        log.info("Timing each Conv")
        prices = price(graph, self.layers, self.rows, self._left() / 4, chip)
        self.one_plane_db = {}
        if self._affords_run_per_layer(1):
            log.info("Measuring what 8-bit weights cost in each Conv")
            self.one_plane_db = one_plane_snr(self.arranged, self.layers, self.seen)
        self.ladder = Ladder(prices, self.one_plane_db, "8+8" if self.usual else "16")

    def _left(self) -> float:
        return max(self.deadline - time.monotonic(), 1.0)

    def _affords_run_per_layer(self, weight: float) -> bool:
        # A process takes about this long to start, and all these runs share one.
        run = max(self._cpu_seconds - 0.5, self._cpu_seconds / 10)
        return weight * run * len(self.layers) < self._left() / 2

    def _simulate(self, model: Model, name: str, share: float = 1) -> Measurement:
        return simulate(stand_ins.priceable(model), name, share * self._left(), False, self.chip)

    def _time_on(self, rows: int, share: float = 1) -> Measurement:
        return self._simulate(uncalibrated(self.graph, rows, self.usual), f"{rows} rows", share)

    def _best_rows(self) -> int:
        """Other rows than the usual are tried only if the model compiles quickly."""
        first = self._time_on(DEFAULT_ROWS)
        if first.status == "failed":  # Older chips have no 16-bit weights.
            self.usual = {node.output: "8+8" for node in self.graph.nodes if is_product(node)}
            first = self._time_on(DEFAULT_ROWS)
        if first.ms is None:
            raise Refusal(f"the model does not compile in integers: {first.reason}")
        if (first.compile_seconds or 0) > self._left() / 30:
            return DEFAULT_ROWS
        is_faster = (self._time_on(_OTHER_ROWS, share=0.1).ms or inf) < first.ms * (1 - MIN_GAIN)
        return _OTHER_ROWS if is_faster else DEFAULT_ROWS

    def trial(self, step: int) -> Trial:
        if (key := (self.tight, step)) not in self.trials:
            start, name, scales = time.monotonic(), self.ladder.name(step), self.scales
            if self.tight:
                name += f", {TIGHT_HEADROOM:g}× headroom"
                scales = tightened(scales, self.arranged, len(self.samples.calibration))
            integers = replace(scales, weights=self.usual | self.ladder.weights(step))
            model, _ = quantise(self.graph, self.rows, integers)
            estimate = self._simulate(model, name)
            snr = None if estimate.ms is None else self._emulated_snr(model, name)
            self.trials[key] = Trial(integers, model, estimate, snr)
            self._trial_seconds = time.monotonic() - start
        return self.trials[key]

    def _emulated_snr(self, model: Model, name: str) -> float | None:
        feeds = [sample.feeds for sample in self.samples.held_out]
        try:
            runs = run_emulated_each(model, feeds, self._left(), self.chip)
        except EmulationTimedOut:
            self.notes.append(f"Emulating the plan with {name} did not fit the budget.")
        except OutsideFailure as error:
            self.notes.append(str(error))
        else:
            return min(self.held_out.snr_db(run, index) for index, run in enumerate(runs))
        return None

    def _keeps(self, trial: Trial) -> bool:
        return trial.snr_db is not None and trial.snr_db >= self.min_snr

    def _affords(self, trials: float) -> bool:
        return trials * self._trial_seconds < self.deadline - time.monotonic()

    def _climb(self) -> None:
        """Each emulation corrects the guess of the noise that the weights do not explain."""
        allowed = noise_of(self.min_snr + _MARGIN_DB)
        step = self.ladder.furthest(allowed / 8)
        for _ in range(_ATTEMPTS):
            trial = self.trial(step)
            if trial.snr_db is None or not self._affords(1.2):
                return
            measured, explained = noise_of(trial.snr_db), self.ladder.noise(step)
            if self._keeps(trial):
                step = max(self.ladder.furthest(allowed - max(measured - explained, 0)), step)
            elif measured - explained < allowed and step > 0:
                step = min(self.ladder.furthest((allowed - (measured - explained)) / 2), step - 1)
            elif step > 0 and explained > measured / 20:
                step = 0
            else:
                return
            if (self.tight, step) in self.trials:
                return

    def _should_try_more(self) -> bool:
        snrs = [trial.snr_db for trial in self.trials.values()]
        return (
            None not in snrs
            and not any(map(self._keeps, self.trials.values()))
            and self._affords(1.2)
        )

    def run(self) -> Found:
        self._climb()
        inputs = len({sample.source for sample in self.samples.calibration})
        if self._should_try_more() and inputs >= FEW:  # Fewer say too little about the peaks.
            self.tight = True
            self._climb()
        if self._should_try_more():
            self.trial(TWO_PLANES)
        last = len(self.ladder.order)
        for step in (0, last, last // 2, last * 3 // 4):  # The rest of the trade, if it is cheap.
            if self._affords(6):
                self.trial(step)
        kept = filter(self._keeps, self.trials.values())
        best = min(kept, key=lambda trial: trial.estimate.ms or inf, default=None)
        closest = best or max(self.trials.values(), key=lambda trial: trial.snr_db or -inf)
        if len(self.samples.calibration) < FEW:
            self.notes.append(
                "Few inputs were given, so a louder one may be clipped. Give ten or more."
            )
        if best and self.tight:
            self.notes.append(
                f"To keep the SNR, values have room for only {TIGHT_HEADROOM:g}× the peaks that "
                "were seen. Make sure that --inputs has the loudest that will come."
            )
        if note := stand_ins.note(closest.model):
            self.notes.append(note)
        why = "no plan could be run in the emulator"
        if closest.snr_db is not None:
            why = f"the most accurate plan keeps {closest.snr_db:.1f} dB, not {self.min_snr:g}"
        outcome, refused = self._outcome(best, closest), self.arranged.folded.refused
        return Found(best, self.rows, outcome, "" if best else why, refused, self.notes)

    def _outcome(self, best: Trial | None, closest: Trial) -> IntegerOutcome:
        activations = {}
        if self._affords_run_per_layer(3):
            log.info("Measuring what 16-bit activations cost before each Conv")
            activations = activation_snr(
                self.arranged, self.layers, closest.integers.ranges, self.seen
            )
        layers = [
            LayerCost(
                node.label,
                closest.integers.weights.get(node.output, "16"),
                self.one_plane_db.get(node.output),
                activations.get(node.output),
                self.ladder.savings.get(node.output),
            )
            for node in self.layers
        ]
        return IntegerOutcome(
            min_snr_db=self.min_snr,
            calibrated_on=len(self.samples.calibration),
            held_out=len(self.samples.held_out),
            rows=self.rows,
            rungs=[
                Rung(t.estimate.name, t.estimate.ms, t.estimate.unpriced_ops, t.snr_db, t is best)
                for _, t in sorted(self.trials.items())
            ],
            layers=sorted(layers, key=lambda layer: layer.worst_db),
            clipped=clipping(self.arranged, closest.integers.ranges, self.samples.held_out),
        )
