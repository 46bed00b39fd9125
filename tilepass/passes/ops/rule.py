"""What a row of the op table holds: how an op treats channels, time, values and integers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tilepass.model.graph import Graph, Node
from tilepass.runner.lengths import Length, Time

Axes = tuple[int | None, ...]
TimeKind = Literal["pointwise", "reduces", "attends", "window", "ends", "rearranges", "opaque"]
Beyond = float | Literal["edge", "reflect"] | None


class Refusal(Exception):
    """Why something stays as it is."""


def joined(axes: Iterable[Time]) -> Time:
    """The time of a result that has these axes."""
    first, *others = sorted(set(axes), key=lambda one: one.axis)
    if len(others) > 1:
        raise Refusal("its result has more than two time axes")
    if others and others[0].axis == first.axis:
        raise Refusal("its operands do not agree on the time axis")
    return Time(first.axis, first.length, *others)


Times = Mapping[str, Time]


class SlidingWindow(NamedTuple):
    """Stretch time by ``up``, pad it (below 0, crop it), and slide a kernel along it.

    ``span`` is from the first tap to the last. ``beyond`` is what the op takes to lie past
    the end of its input, or None if it never looks there.
    """

    span: int = 1
    stride: int = 1
    up: int = 1
    begin: int = 0
    end: int = 0
    beyond: Beyond = None

    def length(self, before: Length) -> Length:
        if before.divisor != 1 and self.up != 1:
            raise Refusal("it upsamples a length that was rounded down")
        extra = self.begin + self.end - self.span + self.stride
        scale, divisor = before.scale * self.up, before.divisor * self.stride
        offset = before.offset * self.up + extra * before.divisor
        if scale % divisor:
            return Length(scale, offset, divisor)
        return Length(scale // divisor, offset // divisor)


class Step(NamedTuple):
    """What one node does to time. ``time`` is its outputs', or None if they have none."""

    kind: TimeKind
    time: Time | None
    window: SlidingWindow | None = None


@dataclass(frozen=True)
class TimeRule:
    """How an op treats time.

    ``follow`` gives a node's step from the times of its inputs, or raises Refusal. A node's own
    kind may be milder than its op's: a mean over channels is pointwise in time.
    """

    kind: TimeKind
    follow: Callable[[Node, Graph, Times], Step]
    # Zeros in the padding stay zeros if they lie in the first input, in any, or in all of them.
    keeps_zero: Literal["first", "any", "all"] | None = None
    # For each input, a value that keeps the result finite, or None if any value does.
    harmless: tuple[float | None, ...] = ()
    # It divides by the number of samples, and so must not count the padding.
    averages: bool = False
    # ``follow`` takes tensors with two time axes. Any other is asked about each axis in turn.
    two_axes: bool = False


class ValueRange(NamedTuple):
    """What is known of an op's results before any run. "Input" is its first input."""

    never_negative: bool = False
    no_lower_than_input: bool = False
    no_larger_than_input: bool = False  # In magnitude.
    periodic: bool = False


class IntegerForm(NamedTuple):
    """How an op runs in integers.

    ``output`` says where its result's scale and zero point come from, or gives them.
    """

    output: Literal["calibration", "inputs"] | tuple[float, int] = "calibration"
    # How many inputs, from the first, are data. The others are settings, and stay float.
    operands: int | None = None
    # The input after those is a bias of 32 bits.
    has_bias: bool = False
    # A compiler merges it into the QuantizeLinear after it.
    only_clips: bool = False
    # The op of equal cost that is timed in its place, if the simulator has no price for it.
    timed_as: str | None = None


@dataclass(frozen=True)
class Rule:
    """One row of the op table: all that is known about an op.

    ``split`` takes the output's channel axis, and gives each input's axis to split, or None
    to share it. It raises Refusal where no split is right. If none ever is, it is None, and
    ``why_whole`` has the reason.
    """

    family: str
    split: Callable[[Node, Graph, int], Axes] | None
    time: TimeRule
    why_whole: str = "no rule covers this op"
    folds: bool = True
    # onnxruntime's last bits depend on where an element lies within 16 bytes.
    by_position: bool = False
    # It makes several passes over the data, so it is worth tiling with no neighbour.
    tiles_alone: bool = False
    # Where it expects the channels: on axis 1, or on the last.
    channels: Literal["first", "last"] | None = None
    # It computes nothing. Its result has its input's elements in their order, or copies of some.
    moves: Literal["in order", "copies"] | None = None
    # With constant operands it is a scale or a shift, which a Conv before it can take in.
    affine: bool = False
    # For each element of its result. Layers, pools and reductions are counted from their shapes.
    flops: int = 1
    values: ValueRange = field(default_factory=ValueRange)
    integers: IntegerForm = field(default_factory=IntegerForm)
    compiles: bool = True
    # It is no layer that the passes follow, but multiplies by weights as one does.
    has_weights: bool = False

    @property
    def is_convolution(self) -> bool:
        return self.family == "convolution"

    @property
    def is_layer(self) -> bool:
        """Whether it multiplies by a matrix of float weights."""
        return self.family in ("convolution", "linear layer")

    @property
    def reads_only_shape(self) -> bool:
        return self.family == "size"

    @property
    def has_subgraph(self) -> bool:
        return self.family == "control flow"
