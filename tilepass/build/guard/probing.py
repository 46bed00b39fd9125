"""How loud and how quiet an input may be: found by scaling a real one until the result is wrong.

The NPU's arithmetic is imitated on the CPU, since the emulator can take minutes for a window.
That leaves out the error of its look-up tables, so a small graph is emulated once too.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilepass.build.guard.taps import Bounds
from tilepass.build.guard.trial import Trial, opened
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Array
from tilepass.model.types import FP16_MAX
from tilepass.passes.rounding import rounding_to_fp16
from tilepass.runner.executors import Run

_LOUDER = (2, 4, 16, 64, 256, 1024)
_QUIETER = (2.0**-2, 2.0**-4, 2.0**-7, 2.0**-11)
_EMULATOR_NOISE = 8.0  # The emulator's error has up to about this much more power than the CPU's.
_PARTS = 16
_QUIET = 1 / 64
_BELOW_THE_SAMPLES = 0.125  # In power. No floor comes closer to the quietest real input.


@dataclass(frozen=True)
class Floor:
    """The least power of an input, over a window or else ``in_each_step`` of its time."""

    name: str
    power: float
    in_each_step: bool


@dataclass(frozen=True)
class Limits:
    """What probing found. ``needed_power`` is what each output needs to stand above the noise."""

    bounds: list[Bounds]
    floors: list[Floor]
    needed_power: dict[str, float]


class _Powers(NamedTuple):
    """Of one output in one run. ``noise`` is the error in the parts that have least of it."""

    signal: float
    error: float
    noise: float


def probe(
    exact: Model, integers: Model | None, trial: Trial, min_snr: float, emulator: Run | None
) -> Limits:
    """Integers get no upper bounds here: their ranges are written in the graph."""
    prober = _Prober(exact, integers or _rounding_to_fp16(exact), trial, 10 ** (min_snr / 10))
    timed = [name for name in trial.signals if name in trial.padding.inputs]
    untimed = [name for name in trial.signals if name not in timed]
    groups = [] if integers else [group for group in (timed, untimed) if group]
    bounds = [one for group in groups for one in prober.ceilings(group)]
    floors = [floor for name in timed or untimed if (floor := prober.floor(name))]
    return Limits(
        bounds, floors, prober.needed_power(_QUIET if integers else _QUIETER[-1], emulator)
    )


class _Prober:
    """Compares the exact graph with the imitated one on variations of one window."""

    def __init__(self, exact: Model, imitated: Model, trial: Trial, least_ratio: float) -> None:
        self._exact, self._imitated = opened(exact), opened(imitated)
        self._trial, self._least_ratio = trial, least_ratio
        self._usual = self._powers({})

    def ceilings(self, names: Sequence[str]) -> list[Bounds]:
        def fails(gain: float) -> bool:
            return bool(self._failing(self._powers(self._scaled(names, gain))))

        held = (1, *_LOUDER)[bisect_left(_LOUDER, True, key=fails)]
        # Another input of the same peak can take an inner value a few times further.
        gain = max(held / 4, min(held, 4), 1.5)
        return [self._ceiling(name, gain) for name in names]

    def _ceiling(self, name: str, gain: float) -> Bounds:
        """For each channel, since the weights on a quiet channel may be as much larger."""
        trial = self._trial
        steps = np.concatenate([trial.by_step(name, sample[name]) for sample in trial.samples])
        peaks = np.abs(steps).max(axis=0)
        peak = peaks.max(initial=0) or FP16_MAX
        if padded := trial.padding.inputs.get(name):
            peak = np.expand_dims(np.minimum(np.where(peaks, 16 * peaks, peak), peak), padded.axis)
        high = np.array(np.minimum(gain * peak, FP16_MAX), np.float32)
        return Bounds(name, np.array(-high), high)

    def floor(self, name: str) -> Floor | None:
        """Only where a quiet input makes the error itself grow, as it does before a norm."""
        trial, held = self._trial, 1.0
        for gain in _QUIETER:
            if self._magnifies(self._scaled([name], gain)):
                break
            held = gain
        else:
            return None
        in_each_step = False
        if padded := trial.padding.inputs.get(name):
            pausing = trial.window[name].copy()
            steps = np.moveaxis(pausing, padded.axis, 0)
            steps[len(steps) // 2 :] *= gain
            in_each_step = self._magnifies({name: pausing})

        def power(array: Array) -> float:
            squares = trial.by_step(name, array) ** 2
            by_step = squares.reshape(len(squares), -1).mean(axis=1)
            return float(by_step.min() if in_each_step else by_step.mean())

        quietest = min(power(sample[name]) for sample in trial.samples)
        least = min(held**2 * power(trial.window[name]), _BELOW_THE_SAMPLES * quietest)
        return Floor(name, least, in_each_step)

    def needed_power(self, gain: float, emulator: Run | None) -> dict[str, float]:
        """The noise that stays when the signal goes. An ordinary window always has enough."""
        quiet = self._powers(self._scaled(self._trial.signals, gain))
        emulated = emulator and self._powers(self._scaled(self._trial.signals, _QUIET), emulator)
        needed = {}
        for name, usual in self._usual.items():
            noise = _EMULATOR_NOISE * np.fmin(usual.noise, quiet[name].noise)
            if emulated:
                noise = np.fmax(noise, 2 * emulated[name].error)
            power = np.fmin(self._least_ratio * noise, usual.signal / 4)
            needed[name] = float(np.nan_to_num(power, posinf=0))
        return needed

    def _scaled(self, names: Sequence[str], gain: float) -> dict[str, Array]:
        return {name: np.array(self._trial.window[name] * gain) for name in names}

    def _failing(self, powers: Mapping[str, _Powers]) -> list[str]:
        """The outputs that miss the SNR, and have clearly less than on the window as it is."""
        failing = []
        for name, (signal, error, _) in powers.items():
            usual = self._usual[name]
            is_enough = signal >= self._least_ratio * _EMULATOR_NOISE * error
            is_usual = 2 * signal * usual.error >= usual.signal * error
            if np.isfinite(usual.error) and not (np.isfinite(error) and (is_enough or is_usual)):
                failing.append(name)
        return failing

    def _magnifies(self, changed: Mapping[str, Array]) -> bool:
        powers = self._powers(changed)
        return any(not powers[n].error <= 2 * self._usual[n].error for n in self._failing(powers))

    def _powers(self, changed: Mapping[str, Array], npu: Run | None = None) -> dict[str, _Powers]:
        trial, feeds = self._trial, self._trial.feeds(changed)
        exact, imitated = (
            trial.padding.trim(run(feeds), trial.frames)
            for run in (self._exact, npu or self._imitated)
        )
        powers = {}
        for name in (name for name, one in exact.items() if one.dtype.kind == "f" and one.size):
            with np.errstate(all="ignore"):
                signal = trial.by_step(name, exact[name])
                errors = (signal - trial.by_step(name, imitated[name])) ** 2
                parts = np.array_split(errors, min(_PARTS, len(errors)))
                noise = np.quantile([part.mean() for part in parts], 0.25)
                powers[name] = _Powers(np.mean(signal**2), errors.mean(), noise)
        return powers


def _rounding_to_fp16(model: Model) -> Model:
    graph = Graph(model)
    return rounding_to_fp16(graph, set(graph.nodes), weights=False)
