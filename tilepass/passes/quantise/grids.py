"""The integers that stand for real numbers."""

from typing import NamedTuple

import numpy as np

from tilepass.model.runtime import Array

Range = tuple[float, float]
LEVELS = 2**16 - 1


class Grid(NamedTuple):
    """An unsigned 16-bit ``n`` means ``(n - zero) * step``."""

    step: float
    zero: int

    @classmethod
    def over(cls, low: float, high: float) -> "Grid":
        """Zero is always on the grid, so that padding stays exact."""
        low, high = min(low, 0), max(high, 0)
        step = float(np.float32((high - low) / LEVELS)) or 1 / LEVELS
        return cls(step, round(-low / step))

    @property
    def range(self) -> Range:
        return -self.zero * self.step, (LEVELS - self.zero) * self.step

    def levels(self, values: Array) -> Array:
        return np.clip(np.round(values / self.step) + self.zero, 0, LEVELS).astype(np.uint16)


def hull(ranges: list[Range]) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)
