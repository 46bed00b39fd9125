"""Quantisation parameters: which real numbers the integers stand for."""

from typing import NamedTuple

import numpy as np

from tilepass.model.runtime import Array

Range = tuple[float, float]
LEVELS = 2**16 - 1


class QuantParams(NamedTuple):
    """A scale and a zero point. An unsigned 16-bit ``n`` means ``(n - zero_point) * scale``."""

    scale: float
    zero_point: int

    @classmethod
    def over(cls, low: float, high: float) -> "QuantParams":
        """Zero always has an integer of its own, so that padding stays exact."""
        low, high = min(low, 0), max(high, 0)
        scale = float(np.float32((high - low) / LEVELS)) or 1 / LEVELS
        return cls(scale, round(-low / scale))

    @property
    def range(self) -> Range:
        return -self.zero_point * self.scale, (LEVELS - self.zero_point) * self.scale

    def levels(self, values: Array) -> Array:
        return np.clip(np.round(values / self.scale) + self.zero_point, 0, LEVELS).astype(np.uint16)


def hull(ranges: list[Range]) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)
