"""What a row of the op table holds: how an op treats channels, and how it treats time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tilepass.model.graph import Graph, Node
from tilepass.model.padding import Length

Axes = tuple[int | None, ...]
TimeKind = Literal["pointwise", "reduces", "window", "rearranges", "opaque"]
Beyond = float | Literal["edge", "reflect"] | None


class Refusal(Exception):
    """Why something stays as it is."""


class Time(NamedTuple):
    axis: int
    length: Length


Times = Mapping[str, Time]


class Window(NamedTuple):
    """Stretch time by ``up``, pad it (below 0, crop it), and slide a kernel along it.

    ``reach`` is the span of the kernel in samples. ``beyond`` is what the op takes to lie past
    the end of its input, or None if it never looks there.
    """

    reach: int = 1
    stride: int = 1
    up: int = 1
    begin: int = 0
    end: int = 0
    beyond: Beyond = None

    def length(self, before: Length) -> Length:
        if before.divisor != 1 and self.up != 1:
            raise Refusal("it upsamples a length that was rounded down")
        extra = self.begin + self.end - self.reach + self.stride
        scale, divisor = before.scale * self.up, before.divisor * self.stride
        offset = before.offset * self.up + extra * before.divisor
        if scale % divisor:
            return Length(scale, offset, divisor)
        return Length(scale // divisor, offset // divisor)


class Step(NamedTuple):
    """What one node does to time. ``time`` is its outputs', or None if they have none."""

    kind: TimeKind
    time: Time | None
    window: Window | None = None


@dataclass(frozen=True)
class TimeRule:
    """``follow`` gives a node's step from the times of its inputs, or raises Refusal.

    A node's own kind may be milder than its op's: a mean over channels is pointwise in time.
    """

    kind: TimeKind
    follow: Callable[[Node, Graph, Times], Step]
    # Zeros in the padding stay zeros if they lie in the first input, in any, or in all of them.
    keeps_zero: Literal["first", "any", "all"] | None = None
    # For each input, a value that keeps the result finite, or None if any value does.
    harmless: tuple[float | None, ...] = ()


@dataclass(frozen=True)
class Rule:
    """``split`` takes the output's channel axis, and gives each input's axis to split, or None
    to share it. It raises Refusal where no split is right, and is None if none ever is.
    """

    family: str
    split: Callable[[Node, Graph, int], Axes] | None
    folds: bool = True
    # onnxruntime's last bits depend on where an element lies within 16 bytes.
    by_position: bool = False
    # Only rearranges, so it is worth tiling only between two nodes that compute.
    glue: bool = False
    # If left out, an elementwise op is pointwise, and any other is opaque.
    time: TimeRule | None = None
    compiles: bool = True
