"""The guard of each graph of a step: tested at one size, and applied to the others."""

import logging
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import ModelProto

from tilepass.build.guard.fitting import EMULATOR_NOISE_DB, Fitting, Hole
from tilepass.build.guard.hard_inputs import LOUDER, QUIETER, hard_inputs, is_a_signal
from tilepass.build.guard.readings import Readings
from tilepass.build.guard.sensors import Sensor, sensors_of
from tilepass.build.guard.taps import tapped
from tilepass.build.guard.trial import Outcome, Trial, Window
from tilepass.build.steps import Step
from tilepass.build.trace import Trace
from tilepass.build.writing.framing import padding_of, window_names, with_window_names
from tilepass.checks.samples import evenly, excerpt
from tilepass.chips import Chip
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Array, Feeds
from tilepass.partition.piece import Piece
from tilepass.stages import stage
from tilepass.support.limits import EMULATE_SECONDS
from tilepass.targets.htp.emulator import run_emulated
from tilepass.targets.htp.precision import is_quantised

log = logging.getLogger(__name__)
_MASKED_BELOW = -1e4  # Attention adds such numbers to the scores that it hides.
_FILLED = 0.75  # The rest is padding, whose values the guard must put up with too.
_SHORT, _FEWEST_FRAMES = (1 / 16, 1 / 8, 1 / 4), 4
_MOST_WINDOWS_OF_AN_INPUT = 8
_FEWEST_RUN, _MOST_RUN, _FLOPS_OF_ORDINARY_RUNS = 2, 16, 10e9
_MOST_FLOPS_EMULATED = 1e9  # A few seconds.
_MOST_FLOPS_LATER = 10e9
_QUIET = 1 / 64
_WELL_ABOVE = 4.0  # In power.


@dataclass(frozen=True)
class Guard:
    """What the test of a graph found: the ``limits`` of the sensors that it needs, as fills.

    ``needed_power`` is what each output needs to stand above the noise, and ``peaks`` what counts
    as full in each channel of an input. ``hardest`` is the user's input that keeps least, if it
    may keep too little.
    """

    floats: list[str]
    signals: list[str]
    limits: list[tuple[Sensor, float]]
    needed_power: dict[str, float]
    peaks: dict[str, Array]
    holes: list[Hole]
    hardest: str | None

    def apply(
        self, static: Model, any_level: Container[str] = ()
    ) -> tuple[Model, ModelProto] | None:
        """What is compiled, and its guard's model. None if ``static`` lacks one of the sensors."""
        graph = Graph(with_window_names(static))
        scales, limits = sensors_of(graph, self.floats, self.signals), dict(self.limits)
        if not limits.keys() <= scales.keys():
            return None
        compiled, taps = tapped(graph, {sensor: scales[sensor] for sensor in limits})
        ends = [(tap, scales[one].reading(limits[one])) for one in limits for tap in taps[one]]
        own = _own_names(static)
        needed = {n: power for n, power in self.needed_power.items() if own[n] not in any_level}
        return compiled, Readings(compiled, own, self.peaks).guard(ends, needed)


def tested(
    step: Step, size: int, static: Model, trace: Trace, min_snr: float, emulated_on: Chip | None
) -> Guard:
    """The guard that ``static``, a graph of ``step``, needs."""
    exact = step.bucket(size) if is_quantised(static) else static
    flops = step.flops(size)
    # Through another NPU step, the SNR of such a model would show only a change of phase.
    later = (trace.host_after(step.piece) or []) if trace.by_spectrum else trace.after(step.piece)
    if sum(piece.work_share for piece in later) * flops > _MOST_FLOPS_LATER * step.piece.work_share:
        later = []
    windows = _Windows(step, size, window_names(static), later)
    count = int(np.clip(_FLOPS_OF_ORDINARY_RUNS / flops, _FEWEST_RUN, _MOST_RUN))
    guard = stage(
        f"Testing the guard of {step.name} with hard inputs",
        _test,
        static,
        exact,
        list(windows.ordinary(trace)),
        count,
        list(windows.hard(trace)),
        later,
        min_snr,
        emulated_on if flops <= _MOST_FLOPS_EMULATED else None,
    )
    for sensor, most in guard.limits:
        log.debug("Its guard holds the %s of %s below %.3g", sensor.statistic, sensor.value, most)
    return guard


class _Windows:
    """Cuts the values that reach a step to one of its graphs."""

    def __init__(
        self, step: Step, size: int, names: Mapping[str, str], later: Sequence[Piece]
    ) -> None:
        self._step, self._size, self._names = step, size, names
        self._read_later = {name for piece in later for name in piece.inputs}
        self._usual = min(max(round(_FILLED * size), step.timing.shortest), size)

    def ordinary(self, trace: Trace) -> Iterator[Window]:
        """The input that the hard ones are made of comes first."""
        yield self._of(self._base, trace.shortened(self._base, self._share, self._step.piece))
        for label, values in trace.values.items():
            starts = range(0, max(self._step.frames[label] - self._usual, 0) + 1, self._usual)
            for start in evenly(starts, _MOST_WINDOWS_OF_AN_INPUT):
                yield self._of(label, values, start)

    def hard(self, trace: Trace) -> Iterator[list[Window]]:
        """They are made at the model's own inputs, since a step meets only what those lead to."""
        piece = self._step.piece
        values = trace.shortened(self._base, self._share, piece)
        base = trace.model.read(values)
        samples = list(map(trace.model.read, trace.values.values()))
        ladders = hard_inputs(base, samples, trace.time_axes)
        reached = iter(trace.before(piece, [rung for one in ladders for rung in one.rungs]))
        for kind, rungs in ladders:
            made = [next(reached) for _ in rungs]
            yield [self._of(kind, one) for one in made if one and self._step.takes(one)]
        least = min(max(self._step.timing.shortest, _FEWEST_FRAMES), self._size)
        short = dict.fromkeys(max(round(share * self._size), least) for share in _SHORT)
        yield [self._of("a short input", values, most=frames) for frames in short]

    @property
    def _base(self) -> str:
        frames = self._step.frames
        return min(frames, key=lambda label: abs(np.log(frames[label] / self._usual)))

    @property
    def _share(self) -> float:
        frames = self._step.frames[self._base]
        return 1.0 if frames <= self._size else self._usual / frames

    def _of(self, kind: str, values: Feeds, start: int | None = None, most: int = 0) -> Window:
        step, feeds = self._step, self._step.piece.read(values)
        total = step.frames_of(feeds)
        frames = total if total <= (most or self._size) else most or self._usual
        if frames < total:
            begin = (total - frames) // 2 if start is None else start
            feeds = excerpt(feeds, step.lengths, begin, frames)
        named = {self._names[name]: one for name, one in feeds.items() if name in self._names}
        beside = {name: one for name, one in values.items() if name in self._read_later}
        return Window(kind, named, frames, beside if frames == total else None)


def _test(
    static: Model,
    exact: Model,
    ordinary: Sequence[Window],
    most_run: int,
    hard: Sequence[Sequence[Window]],
    later: Sequence[Piece],
    min_snr: float,
    chip: Chip | None,
) -> Guard:
    graph, base, is_integer = Graph(with_window_names(static)), ordinary[0], is_quantised(static)
    padding = padding_of(graph.model)
    seen = {n: np.concatenate([one.feeds[n].ravel() for one in ordinary]) for n in base.feeds}
    # Attention's masks are out of range by design, and a table over two times has no level.
    floats = [
        n for n, a in seen.items() if a.dtype.kind == "f" and a.min(initial=0) > _MASKED_BELOW
    ]
    tables = {name for name, padded in padding.inputs.items() if padded.also}
    signals = [name for name in floats if is_a_signal(seen[name]) and name not in tables]
    sensors = sensors_of(graph, floats, signals)
    trial = Trial(graph, with_window_names(exact), sensors, _own_names(static), later, ordinary)
    usual = [trial.run(one) for one in (base, *evenly(ordinary[1:], most_run - 1))]
    quiet = trial.run(_scaled(base, signals, _QUIET if is_integer else QUIETER[0]))
    noises = {n: np.fmin(one.noise, quiet.powers[n].noise) for n, one in usual[0].powers.items()}
    noises = {name: noise * 10 ** (EMULATOR_NOISE_DB / 10) for name, noise in noises.items()}
    if chip:  # A small graph shows the error of its tables too.
        window = _scaled(base, signals, _QUIET)
        emulated = run_emulated(graph.model, trial.padded(window), EMULATE_SECONDS, chip)
        powers = trial.powers(trial.exactly(window), trial.trimmed(emulated, window))
        noises = {name: np.fmax(noise, 2 * powers[name].error) for name, noise in noises.items()}
    needed = {name: _needed_power(name, noise, usual, min_snr) for name, noise in noises.items()}
    timed = [name for name in signals if name in padding.inputs]
    groups = [group for group in (timed, [n for n in signals if n not in timed]) if group]
    louder = [[_scaled(base, group, gain) for gain in LOUDER] for group in groups]
    fitting = Fitting(trial, sensors, usual, ordinary, needed, min_snr, is_integer)
    holes = fitting.fit([*hard, *louder])
    hardest = min(usual, key=lambda one: one.snr_db)
    peaks = {one.value: trial.peaks[one.value] for one in fitting.limits if one[1] == "channel"}
    label = hardest.window.kind if hardest.snr_db < min_snr and _is_heard(hardest, needed) else None
    return Guard(floats, signals, list(fitting.limits.items()), needed, peaks, holes, label)


def _needed_power(name: str, noise: float, usual: Sequence[Outcome], min_snr: float) -> float:
    """``min_snr`` above the noise that stays without a signal. A right window has enough."""
    ratio, powers = 10 ** (min_snr / 10), [one.powers[name] for one in usual]
    right = (one.signal / 2 for one in powers if one.signal > _WELL_ABOVE * ratio * one.error)
    most = min([np.median([one.signal for one in powers]) / 4, *right])
    return float(np.nan_to_num(np.fmin(ratio * noise, most), posinf=0))


def _is_heard(outcome: Outcome, needed: Mapping[str, float]) -> bool:
    return all(outcome.powers[name].signal >= power for name, power in needed.items())


def _scaled(window: Window, names: Sequence[str], gain: float) -> Window:
    changed = {name: np.array(window.feeds[name] * gain) for name in names}
    return replace(
        window, kind="a far louder input", feeds={**window.feeds, **changed}, values=None
    )


def _own_names(static: Model) -> dict[str, str]:
    """For each output's window name, the one under which the step gives it."""
    names = window_names(static)
    return {names[value.name]: value.name for value in static.proto.graph.output}
