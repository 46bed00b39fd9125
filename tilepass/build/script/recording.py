"""What a script did with each model: some inputs to build on, and the outputs to compare with."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count
from math import gcd
from pathlib import Path

import numpy as np

from tilepass.build.script.hook import read_message, write_message
from tilepass.build.script.watching import Call
from tilepass.model.runtime import Array, Feeds
from tilepass.stages import feeds_key

_MOST_SAMPLES, _FEWEST_SAMPLES, _MOST_SAMPLE_BYTES = 12, 2, 150_000_000
_MOST_STORED_BYTES = 2_000_000_000
_SMALL_FACTORS = 2 * 3 * 5 * 7


@dataclass
class Seen:
    """One model. ``powers`` has the mean square of each output, for each call."""

    calls: int = 0
    powers: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    even: dict[int, Feeds] = field(default_factory=dict)
    largest: dict[str, tuple[int, Feeds]] = field(default_factory=dict)

    @property
    def samples(self) -> dict[int, Feeds]:
        """By the call's number: an even selection, and the calls at which an input was largest."""
        return dict(sorted({**self.even, **dict(self.largest.values())}.items()))

    def add(self, call: Call) -> None:
        self.calls += 1
        self.even.setdefault(0, call.feeds)
        for name, array in call.outputs.items():
            self.powers[name].append(power(array))

    def sample(self, number: int, feeds: Feeds) -> None:
        """Once the ``calls`` are counted."""
        for name, array in feeds.items():
            if name not in self.largest or array.size > self.largest[name][1][name].size:
                self.largest[name] = number, feeds
        room = _MOST_SAMPLE_BYTES // max(_bytes(self.even[0]), 1)
        most = min(max(room, _FEWEST_SAMPLES), _MOST_SAMPLES)
        # Every eighth call would be the same step of a loop of eight.
        strides = count(-(-self.calls // most))
        stride = next(n for n in strides if gcd(n, _SMALL_FACTORS * self.calls) == 1)
        if number in (n * stride % self.calls for n in range(most)):
            self.even[number] = feeds


class Recording:
    """Of two runs. ``models`` are in the order of their first calls. ``folder`` gets outputs."""

    def __init__(self, folder: Path) -> None:
        self.opened: dict[str, None] = {}
        self.models: dict[str, Seen] = {}
        self._folder, self._stored_bytes, self._again = folder, 0, Counter[str]()
        self._digests: tuple[list[str], list[str]] = [], []

    @property
    def repeats(self) -> bool:
        """Whether both runs made the same calls, with the same results."""
        return self._digests[0] == self._digests[1]

    def first(self, call: Call) -> Feeds:
        self.opened[call.model] = None
        if call.outputs:
            seen = self.models.setdefault(call.model, Seen())
            self._stored_bytes += _bytes(call.outputs)
            if self._stored_bytes <= _MOST_STORED_BYTES:
                write_message(self._path(call.model, seen.calls), call.outputs)
            self._digests[0].append(_digest(call))
            seen.add(call)
        return {}

    def second(self, call: Call) -> Feeds:
        if call.outputs:
            self._digests[1].append(_digest(call))
            if seen := self.models.get(call.model):
                seen.sample(self._again[call.model], call.feeds)
            self._again[call.model] += 1
        return {}

    def outputs(self, model: str, number: int) -> Feeds | None:
        """Those of the first run, if they can stand for any run's."""
        path = self._path(model, number)
        return read_message(path)[0] if self.repeats and path.exists() else None

    def _path(self, model: str, number: int) -> Path:
        return self._folder / f"{list(self.models).index(model)}-{number}.npz"


def _digest(call: Call) -> str:
    return f"{call.model} {feeds_key(call.feeds)} {feeds_key(call.outputs)}"


def power(array: Array) -> float:
    finite = array[np.isfinite(array)] if array.dtype.kind in "fiub" else np.zeros(0)
    return float(np.square(finite, dtype=float).mean()) if finite.size else 0.0


def _bytes(values: Feeds) -> int:
    return sum(array.nbytes for array in values.values())
