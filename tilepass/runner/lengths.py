"""How many samples a tensor has for an input of n frames, and along which axes."""

from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Length:
    """``(scale * n + offset) // divisor`` samples for n frames."""

    scale: int
    offset: int = 0
    divisor: int = 1

    @property
    def rate(self) -> Fraction:
        """Samples for each frame."""
        return Fraction(self.scale, self.divisor)

    @property
    def inverse(self) -> "Length":
        """From a number of samples, the fewest frames that give at least so many."""
        return Length(self.divisor, self.scale - 1 - self.offset, self.scale)

    def at(self, n: int) -> int:
        return (self.scale * n + self.offset) // self.divisor

    def formula(self, symbol: str) -> str:
        """As the name of a dimension, such as ``120*frames + 1``."""
        text = symbol if self.scale == 1 else f"{self.scale}*{symbol}"
        if self.offset:
            text += f" {'+' if self.offset > 0 else '-'} {abs(self.offset)}"
        return text if self.divisor == 1 else f"({text})//{self.divisor}"


@dataclass(frozen=True)
class Time:
    """The time axis of a tensor. ``also`` is a second and later one, as attention's scores have."""

    axis: int
    length: Length
    also: "Time | None" = None

    @property
    def axes(self) -> list["Time"]:
        """Each axis on its own."""
        return [Time(self.axis, self.length), *([self.also] if self.also else [])]

    def on(self, axis: int) -> "Time | None":
        return next((one for one in self.axes if one.axis == axis), None)

    def frames_in(self, shape: tuple[int, ...]) -> int:
        """The fewest frames that fill this axis of ``shape``."""
        return self.length.inverse.at(shape[self.axis])
