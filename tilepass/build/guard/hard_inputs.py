"""Inputs that a model may meet and its samples lack, made from one of those samples."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tilepass.model.runtime import Array, Feeds
from tilepass.model.types import FP16_MAX

STEP = 8.0  # Between the rungs of a ladder, in amplitude.
QUIETER = tuple(STEP**-n for n in (4, 3, 2, 1))
LOUDER = tuple(1 / gain for gain in QUIETER)
MOST_IN_A_KNOB = 4  # So few numbers are a speed, a scale or a time step.
_FULL = 1.8  # Times the samples' peak. A calibration leaves room for 2.
_TONES = (0.12, 1.1, 2.2, np.pi)  # In radians for each step of time.
_LATE = 1000

Change = Callable[[str], Array]


class Ladder(NamedTuple):
    """Inputs of one kind, the hardest first. Once one does no harm, the milder need no run."""

    kind: str
    rungs: list[Feeds]


def hard_inputs(base: Feeds, samples: Sequence[Feeds], time: Mapping[str, int]) -> list[Ladder]:
    """Variations of ``base``. ``time`` has the axis of each input whose length can change."""
    rng, names = np.random.default_rng(0), [name for name in base if base[name].size]
    seen = {name: np.concatenate([one[name].ravel() for one in samples]) for name in names}
    knobs = [name for name in names if base[name].size <= MOST_IN_A_KNOB and name not in time]
    floats = [name for name in names if name not in knobs and is_a_signal(seen[name])]
    axes = {name: time[name] for name in floats if name in time}
    if not time:  # With fixed shapes, the largest inputs are taken to run along their longest axis.
        bulk = [n for n in floats if 2 * base[n].size >= max(base[n].size for n in floats)]
        axes = {n: base[n].ndim - 1 - int(np.argmax(base[n].shape[::-1])) for n in bulk}
    signals = {n: _Signal(base[n], axis, seen[n]) for n, axis in axes.items()}
    vectors = {n: base[n] for n in floats if n not in axes}
    codes = {n: base[n] for n in names if n not in knobs and _are_codes(seen[n], base[n])}
    found = [
        *(_of_signals(signals, rng) if signals else ()),
        *(_of_vectors(vectors, rng) if vectors else ()),
        *(_of_codes(codes, seen, rng) if codes else ()),
        *(ladder for name in knobs for ladder in _of_a_knob(name, base[name])),
    ]

    def whole(changed: Feeds) -> Feeds:
        return {**base, **{n: np.array(a, base[n].dtype, order="C") for n, a in changed.items()}}

    return [Ladder(kind, list(map(whole, rungs))) for kind, rungs in found]


def is_a_signal(values: Array) -> bool:
    """Codes have no level, and neither has a mask, which holds two values or goes past fp16."""
    is_finite = values.dtype.kind == "f" and np.abs(values).max(initial=0) < FP16_MAX
    return bool(is_finite and len(np.unique(values)) > 2)


def _are_codes(seen: Array, own: Array) -> bool:
    """Positions only rise, and a mask has two values."""
    rises = bool((np.diff(own.ravel()) == 1).all()) if own.dtype.kind in "iu" else True
    return not rises and len(np.unique(seen)) > 2


class _Signal:
    """One input with time last. ``rest`` is its silence: zero, or the floor of a logarithm."""

    def __init__(self, array: Array, axis: int, seen: Array) -> None:
        self._axis, self.values = axis, np.moveaxis(array, axis, -1)
        self.steps = np.arange(self.values.shape[-1])
        self.middle = float(seen.mean()) if abs(seen.mean()) > seen.std() / 2 else 0.0
        self.peak = float(np.abs(seen - self.middle).max())
        self.rest = float(seen.min()) if self.middle else 0.0
        self.offset = 0.0 if self.middle else self.peak / 2
        self._ends = _FULL * seen.min(initial=0), _FULL * seen.max(initial=0)

    def shaped(self, values: Array) -> Array:
        return np.moveaxis(np.broadcast_to(values, self.values.shape), -1, self._axis)

    def full(self, wave: Array | float) -> Array:
        """``wave``, from -1 to 1, as loud as a calibration admits, over a trace of the sample."""
        values = self.middle + _FULL * self.peak * wave + (self.values - self.middle) / STEP**2
        return np.asarray(np.clip(values, *self._ends))

    def towards(self, level: float, gain: Array | float) -> Array:
        return np.asarray(level + (self.values - self.rest) * gain)

    def signs(self, rng: np.random.Generator) -> Array:
        """One for each channel."""
        return np.asarray(rng.choice([-1, 1], (*self.values.shape[:-1], 1)))

    def in_quietest_channel(self, values: Array) -> Array:
        peaks = np.abs(self.values).max(axis=-1, keepdims=True)
        return np.where(peaks == peaks.min(), values, self.values)

    def muffled(self) -> Array:
        """Without its upper bands, as a telephone's speech is."""
        spectrum = np.fft.rfft(self.values)
        spectrum[..., 1 + spectrum.shape[-1] // 4 :] = 0
        return np.fft.irfft(spectrum, len(self.steps))


def _of_signals(signals: Mapping[str, _Signal], rng: np.random.Generator) -> Iterator[Ladder]:
    def made(change: Callable[..., Array], *settings: float) -> Feeds:
        return {name: one.shaped(change(one, *settings)) for name, one in signals.items()}

    def tone(one: _Signal, rate: float) -> Array:
        return one.full(one.signs(rng) * np.cos(rate * one.steps))

    def burst(one: _Signal) -> Array:
        is_in = abs(one.steps - len(one.steps) // 2) < 3
        return np.where(is_in, one.full(np.sign(one.values - one.middle)), one.values)

    def pause(one: _Signal, gain: float) -> Array:
        return one.towards(one.rest, np.where(2 * one.steps < len(one.steps), 1, gain))

    singles: dict[str, Callable[[_Signal], Array]] = {
        "a louder input": lambda one: one.full((one.values - one.middle) / one.peak),
        "a chirp": lambda one: one.full(np.sin(np.pi / 2 * one.steps**2 / len(one.steps))),
        "a high offset": lambda one: one.full(1),
        "a low offset": lambda one: one.full(-1),
        "an offset in each channel": lambda one: one.full(one.signs(rng)),
        "a burst": burst,
        "one loud channel": lambda one: one.in_quietest_channel(tone(one, _TONES[1])),
        "an input with empty bands": _Signal.muffled,
    }
    by_gain: dict[str, Callable[[_Signal, float], Array]] = {
        "near silence": lambda one, gain: one.towards(one.rest, gain),
        "near silence on an offset": lambda one, gain: one.towards(one.offset, gain),
        "one silent channel": lambda one, gain: one.in_quietest_channel(
            one.towards(one.rest, gain)
        ),
        "a pause": pause,
    }
    yield from (Ladder("a tone", [made(tone, rate)]) for rate in _TONES)
    yield from (Ladder(kind, [made(change)]) for kind, change in singles.items())
    for kind, change in by_gain.items():
        yield Ladder(kind, [made(change, gain) for gain in QUIETER])


def _of_vectors(vectors: Feeds, rng: np.random.Generator) -> Iterator[Ladder]:
    """Such as a speaker's, or a cache."""

    def first_times(gain: float) -> Callable[[Array], Array]:
        return lambda one: np.where(np.arange(one.size).reshape(one.shape), one, gain * one)

    changes: dict[str, Callable[[Array], Array]] = {
        "a louder vector": lambda one: _FULL * one,
        "a vector turned round": np.negative,
        "a shuffled vector": lambda one: rng.permuted(one),
        "a vector with a zero": first_times(0),
    }
    for kind, change in changes.items():
        yield Ladder(kind, [{name: change(array) for name, array in vectors.items()}])


def _of_codes(codes: Feeds, seen: Feeds, rng: np.random.Generator) -> Iterator[Ladder]:
    """Only codes that the samples hold, or lie among, since any other may not be in the table."""

    def repeated(name: str) -> Array:
        return np.full_like(codes[name], rng.choice(np.unique(seen[name])))

    def drawn(name: str) -> Array:
        return rng.integers(seen[name].min(), seen[name].max() + 1, codes[name].shape)

    def shuffled(name: str) -> Array:
        return rng.choice(seen[name], codes[name].shape)

    changes: list[tuple[str, Change]] = [
        ("one code throughout", repeated),
        ("shuffled codes", shuffled),
        ("random codes", drawn),
    ]
    for kind, change in changes:
        yield Ladder(kind, [{name: change(name) for name in codes}])


def _of_a_knob(name: str, value: Array) -> Iterator[Ladder]:
    if value.dtype.kind == "f":
        ends = (value / 2, value * 2) if value.any() else (value + 0.5, value + 1)
        yield from (Ladder(f"another {name!r}", [{name: end}]) for end in ends)
    elif value.dtype.kind == "i" and value.itemsize > 1 and "len" not in name.lower():
        yield Ladder(f"a late {name!r}", [{name: value + _LATE}])
