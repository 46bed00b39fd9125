"""The lengths that can change on their own, and the numbers that are affine in one of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import numpy as np

LONGEST = 2**31 - 1  # What is proved holds while no axis is longer than this.
_FLOAT32_ERROR = 1e-6


class Line(NamedTuple):
    """``scale * n + offset``, where n is the size of a symbol."""

    scale: float
    offset: float

    def at(self, n: float) -> float:
        return self.scale * n + self.offset

    @property
    def has_whole_steps(self) -> bool:
        """If so, rounding takes off as much at every length, and leaves a line."""
        return abs(self.scale - round(self.scale)) <= _FLOAT32_ERROR * abs(self.scale)


@dataclass(eq=False)
class Symbol:
    """A length of an input, or a number that is not proved to be affine in an earlier symbol.

    ``runs`` has its size in each run. Nothing is known of it elsewhere, but that it is at least
    ``least``. Where a number has None for a symbol, it is the same at every length.
    """

    runs: Sequence[float]
    least: float = -inf
    _tied_to: "Symbol | None" = None

    @property
    def root(self) -> "Symbol":
        """The one symbol that stands for all those that are tied to this one."""
        return self._tied_to.root if self._tied_to else self

    @property
    def is_hidden(self) -> bool:
        """Whether it only looks constant, as ``max(T, 150)`` does in short runs."""
        return len(set(self.runs)) == 1

    def line(self, runs: Sequence[float]) -> Line | None:
        """The line that gives ``runs``, if one does."""
        sizes, values = np.array(self.runs, float), np.array(runs, float)
        if not np.isfinite(values).all():
            return None
        low, high = sizes.argmin(), sizes.argmax()
        scale = 1.0 if self.is_hidden else (values[high] - values[low]) / (sizes[high] - sizes[low])
        line = Line(scale, values[low] - scale * sizes[low])
        error = abs(scale * sizes + line.offset - values).max()
        return line if error <= _FLOAT32_ERROR * abs(values).max() else None

    def largest(self, lines: Iterable[Line], limit: int = LONGEST) -> int:
        """The size at which the first of ``lines`` reaches ``limit``."""
        sizes = ((limit - abs(line.offset)) / abs(line.scale) for line in lines if line.scale)
        return int(max(min([limit, *sizes]), *self.runs))

    def require(self, line: Line) -> None:
        """Note that the model fails unless ``line`` is at least 1."""
        if line.scale > 0:
            self.least = max(self.least, np.ceil((1 - line.offset) / line.scale))


def tie(first: Symbol, second: Symbol) -> None:
    """Note that the model fails unless the two grow together. The slower one stands for both."""
    slower, faster = sorted(
        (first.root, second.root), key=lambda one: (np.ptp(one.runs), -one.least)
    )
    if slower is not faster and not slower.is_hidden and slower.line(faster.runs):
        faster._tied_to = slower


def roots(symbols: Iterable[Symbol | None]) -> list[Symbol]:
    return list(dict.fromkeys(symbol.root for symbol in symbols if symbol))
