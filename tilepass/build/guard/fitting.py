"""Fits a guard to a graph: whatever passes it and misses the gate is a hole, closed most cheaply.

Limits are fills, so that they serve every size of a step.
"""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf

from tilepass.build.guard.hard_inputs import STEP
from tilepass.build.guard.sensors import SIDES, Scale, Sensor
from tilepass.build.guard.trial import Outcome, Trial, Window

log = logging.getLogger(__name__)
EMULATOR_NOISE_DB = 9.0  # The emulator's error is up to about this much above the imitation's.
_WORSE_DB = 6.0  # A hole keeps clearly less than the ordinary windows do.
_NEARLY_FULL, _SATURATED = 0.8, 0.95
_TOWARDS_THE_END = 0.6  # Of the room between the ordinary windows and the end of a range.
_FULL_BY_DESIGN, _SLIGHT = 0.999, 0.05
_MOST_USUAL = 0.85  # Of one side's range. The tightest calibration fills less.
_CLIPPED, _AT_RISK_IN_FP16 = 1.02, 0.5
_ROOM = 2.0  # No limit that a test finds is closer than this to an ordinary window.
_CLEARLY = 4.0  # Times the ordinary windows' reading.
_OTHER_SHAPES = 4.0  # Another input of the same peak can take an inner value this much further.
# Taps that no hole needs, but that a clipped value calls for, may take 1% of a graph's time.
_SPARE_SHARE, _LEAST_SPARE_MS = 0.012, 0.02


@dataclass(frozen=True)
class Hole:
    """A ``kind`` of input that keeps too little, and that no sensor tells from an ordinary one."""

    kind: str
    snr_db: float


class Fitting:
    """Runs the windows, and then has the ``limits`` of the sensors that they call for.

    ``ordinary`` windows must pass. One whose output lacks its ``needed_power`` is stopped too.
    """

    def __init__(
        self,
        trial: Trial,
        sensors: Mapping[Sensor, Scale],
        ordinary: Sequence[Outcome],
        more_inputs: Iterable[Window],
        needed_power: Mapping[str, float],
        min_snr: float,
        is_integer: bool,
    ) -> None:
        self._trial, self._scales, self._is_integer = trial, sensors, is_integer
        self._ordinary, self._needed_power, self._min_snr = ordinary, needed_power, min_snr
        fills = [one.fills for one in ordinary] + list(map(trial.of_inputs, more_inputs))
        self._usual = {s: max(one[s] for one in fills if s in one) for s in sensors}
        self._in_range = {s: self._below_the_end(s) for s in sensors if self._has_room(s)}
        self._milder: dict[int, Outcome] = {}  # By the id of an outcome, that of the next rung.
        self.limits = {s: most for s, most in self._in_range.items() if sensors[s].always}

    def fit(self, ladders: Iterable[Sequence[Window]]) -> list[Hole]:
        hard = []
        for ladder in ladders:
            hard += (climbed := list(self._climbed(ladder)))
            self._milder |= {id(one): milder for one, milder in pairwise(climbed)}
        wrong = [one for one in hard if self._is_wrong(one)]
        strained = [one for one in (*self._ordinary, *hard) if self._is_strained(one)]
        heard = [one for one in wrong if not self._is_too_quiet(one)]
        if self._is_integer:  # Its ranges are narrow, so no input tells what an inner value does.
            self._tell_apart([one for one in heard if not self._is_strained(one)])
            self._watch([one for one in strained if self._is_wrong(one)])
            self._watch_if_cheap(strained)
        else:
            self._stay_within(hard)
            self._tell_apart([*heard, *filter(self._is_more_strained, hard)])
            self._watch([one for one in strained if not self._stops(one)])
        missed = (one for one in wrong if not (self._stops(one) or self._is_too_quiet(one)))
        holes = (Hole(one.window.kind, round(_kept(one), 1)) for one in missed)
        return sorted((one for one in holes if one.snr_db < self._min_snr), key=lambda h: h.snr_db)

    def _climbed(self, ladder: Sequence[Window]) -> Iterator[Outcome]:
        for window in ladder:
            fills = self._trial.of_inputs(window)
            if any(fills.get(sensor, 0) > _ROOM * most for sensor, most in self.limits.items()):
                continue  # Far out of range, it would show nothing.
            yield (outcome := self._trial.run(window))
            log.debug("On %s it keeps %.1f dB", window.kind, _kept(outcome))
            if not (self._is_wrong(outcome) or self._is_more_strained(outcome)):
                return

    def _is_wrong(self, outcome: Outcome) -> bool:
        def misses(snr: float | None, usual: Iterable[float | None]) -> bool:
            least = min((one for one in usual if one is not None), default=-inf) - _WORSE_DB
            return snr is not None and snr < min(self._min_snr + EMULATOR_NOISE_DB, least)

        return misses(outcome.snr_db, (one.snr_db for one in self._ordinary)) or misses(
            outcome.later_snr_db, (one.later_snr_db for one in self._ordinary)
        )

    def _stops(self, outcome: Outcome) -> bool:
        return any(outcome.fills[sensor] > most for sensor, most in self.limits.items())

    def _is_too_quiet(self, outcome: Outcome) -> bool:
        """Louder windows may pay for such a one, unless a later piece would magnify its noise."""
        is_quiet = any(outcome.powers[n].signal < power for n, power in self._needed_power.items())
        return is_quiet and (
            outcome.later_snr_db is None or outcome.later_snr_db > outcome.snr_db - _WORSE_DB
        )

    def _strain(self, outcome: Outcome) -> float:
        return max((outcome.fills[sensor] for sensor in self._in_range), default=0)

    def _is_strained(self, outcome: Outcome) -> bool:
        return self._strain(outcome) > (_CLIPPED if self._is_integer else _AT_RISK_IN_FP16)

    def _is_more_strained(self, outcome: Outcome) -> bool:
        usual = max(map(self._strain, self._ordinary))
        return self._is_strained(outcome) and self._strain(outcome) > _ROOM * usual

    def _has_room(self, sensor: Sensor) -> bool:
        """What ordinary windows take to the end of its range is there by design, or is padding."""
        scale, usual = self._scales[sensor], self._usual[sensor]
        if scale.end is None or usual >= (1 if _is_an_input(sensor) else _FULL_BY_DESIGN):
            return False
        is_at_zero = scale.end <= _SLIGHT * scale.span
        return scale.always or is_at_zero or scale.reading(usual) <= _MOST_USUAL * scale.end

    def _below_the_end(self, sensor: Sensor) -> float:
        """A tap also stands for the neighbours that have none, so it warns early."""
        usual = self._usual[sensor]
        if _is_an_input(sensor):
            return 1.0
        early = _NEARLY_FULL if self._is_integer else _SATURATED
        return max(early, usual + _TOWARDS_THE_END * (1 - usual))

    def _stay_within(self, tried: Sequence[Outcome]) -> None:
        """No input may be louder than any that was tried."""
        for sensor, most in self.limits.items():
            if Sensor(sensor.value, "channel") in self._scales and sensor.statistic in SIDES:
                sides = _with_other_side(sensor, self._scales)
                usual = max(self._usual[side] for side in sides)
                loudest = max((one.fills[side] for one in tried for side in sides), default=0)
                self.limits[sensor] = min(most, max(_ROOM * usual, loudest / _OTHER_SHAPES))

    def _tell_apart(self, outcomes: Sequence[Outcome]) -> None:
        for outcome in sorted(outcomes, key=lambda one: -one.snr_db):
            self._limit_for(outcome)

    def _limit_for(self, outcome: Outcome) -> None:
        """Limits a sensor that tells this window from the ordinary ones, the host's if possible.

        The limit is a rung below the reading, since the harm may begin anywhere in between.
        """
        apart = {
            sensor: fill / usual
            for sensor, usual in self._usual.items()
            if (self._scales[sensor].end is None or not self._is_integer)
            and 0 < _ROOM * usual < (fill := outcome.fills[sensor])
        }

        def order(sensor: Sensor) -> tuple[float, bool, bool]:
            return self._scales[sensor].ms, apart[sensor] < _CLEARLY, sensor not in self.limits

        if (sensor := min(apart, key=order, default=None)) is None:
            return
        is_tap = self._scales[sensor].ms > 0
        is_hole = _kept(outcome) < self._min_snr and not self._stops(outcome)
        if is_tap and not (is_hole and apart[sensor] >= _CLEARLY):
            return
        reading, milder = outcome.fills[sensor], self._milder.get(id(outcome))
        held = min(reading, self._usual[sensor] * STEP**4) / STEP
        if milder and held < milder.fills[sensor] < reading / _ROOM**0.5:
            held = milder.fills[sensor]
        if sensor.statistic in SIDES:
            held = max(held / _OTHER_SHAPES, min(held, _OTHER_SHAPES * self._usual[sensor]))
        for one in [sensor] if is_tap else _with_other_side(sensor, self._scales):
            usual = max(self._usual[one], self._usual[sensor])
            self.limits[one] = min(max(_ROOM * usual, held), self.limits.get(one, inf))

    def _watching(self, outcome: Outcome) -> list[Sensor]:
        """The sensors that warn before anything clips, were this window to grow from silence."""
        strain = self._strain(outcome)
        return [s for s, most in self._in_range.items() if outcome.fills[s] >= most * strain]

    def _watch(self, outcomes: Sequence[Outcome]) -> None:
        """Takes the sensor that serves most of ``outcomes`` for its cost, until all are served."""
        needs = [self._watching(one) for one in outcomes]
        while needs := [one for one in needs if one and self.limits.keys().isdisjoint(one)]:
            served = {s: sum(s in need for need in needs) for need in needs for s in need}
            self._add(min(served, key=lambda sensor: self._cost(sensor) / served[sensor]))

    def _watch_if_cheap(self, outcomes: Sequence[Outcome]) -> None:
        """The first value that each took out of its range would show others of its kind too."""
        firsts = [
            next(sensor for sensor in self._in_range if one.fills[sensor] > _CLIPPED)
            for one in outcomes
        ]
        inner = [self._watching(one) for one in outcomes]
        cheapest = [min(need, key=self._cost) for need in inner if need]
        # A pool over every value takes about half as long as the graph does.
        all_ms = sum(scale.ms for sensor, scale in self._scales.items() if sensor[1] == "high")
        room = max(2 * _SPARE_SHARE * all_ms, _LEAST_SPARE_MS)
        for sensor in sorted(dict.fromkeys([*firsts, *cheapest]), key=self._cost):
            if self._cost_of(self.limits) + self._cost(sensor) <= room:
                self._add(sensor)

    def _add(self, sensor: Sensor) -> None:
        """A value that comes out whole shows both its sides for the same cost."""
        for one in _with_other_side(sensor, self._scales):
            is_free = self._is_integer and self._scales[one].ms == self._scales[sensor].ms
            if one == sensor or (is_free and one in self._in_range):
                self.limits.setdefault(one, self._in_range[one])

    def _cost(self, sensor: Sensor) -> float:
        return 0.0 if sensor in self.limits else self._scales[sensor].ms

    def _cost_of(self, sensors: Collection[Sensor]) -> float:
        return sum(ms for _, ms in {(one.value, self._scales[one].ms) for one in sensors})


def _is_an_input(sensor: Sensor) -> bool:
    """Only the host sees a value before it is clipped."""
    return sensor.value.startswith("window_in")


def _with_other_side(sensor: Sensor, known: Collection[Sensor]) -> list[Sensor]:
    sides = [Sensor(sensor.value, side) for side in SIDES]
    return [one for one in sides if one in known] if sensor in sides else [sensor]


def _kept(outcome: Outcome) -> float:
    return outcome.snr_db if outcome.later_snr_db is None else outcome.later_snr_db
