"""The types of the values that enter and leave the NPU's piece, with their lengths as formulas."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tilepass.model.dims import formula
from tilepass.model.graph import Graph
from tilepass.model.observed import Observed
from tilepass.model.symbolic.symbols import Symbol
from tilepass.model.types import TensorType

FRAMES = "frames"


class Clock(NamedTuple):
    """The time dimension of a piece: its name, its size in each run, and the length it follows."""

    symbol: str
    sizes: tuple[int, ...]
    follows: Symbol

    def formula_for(self, name: str, axis: int, seen: Observed) -> str | None:
        """The length of that axis, if this clock gives it at every length."""
        if seen.symbol(name, axis) is not self.follows:
            return None
        pairs = sorted(zip(self.sizes, seen.lengths(name, axis), strict=True))
        (low, first), (high, last) = pairs[0], pairs[-1]
        scale = (last - first) // (high - low) if high > low else 0
        offset = first - scale * low
        fits = scale > 0 and all(length == scale * n + offset for n, length in pairs)
        return formula(scale, offset, self.symbol) if fits else None

    def counts(self, name: str, seen: Observed) -> bool:
        axis = seen.time_axis(name)
        return axis is not None and self.formula_for(name, axis, seen) is not None


def clock_for(name: str, others: Sequence[str], graph: Graph, seen: Observed) -> Clock | None:
    """What counts the length of ``name``, and of as many ``others`` as can be.

    That is a dimension of the model's inputs if one does, or else the slowest rate before it.
    """
    named = [Clock(n, tuple(map(int, one.runs)), one.root) for n, one in seen.named.items()]
    earlier: Counter[Clock] = Counter()
    for value in sorted(graph.upstream(others)):
        if (axis := seen.time_axis(value)) is not None and (symbol := seen.symbol(value, axis)):
            earlier[Clock(FRAMES, seen.lengths(value, axis), symbol)] += 1
    by_rate = sorted(earlier, key=lambda one: (max(one.sizes) - min(one.sizes), -earlier[one]))
    return max(
        (clock for clock in (*named, *by_rate) if clock.counts(name, seen)),
        key=lambda clock: sum(clock.counts(other, seen) for other in others),
        default=None,
    )


def port_type(name: str, graph: Graph, seen: Observed, clock: Clock | None) -> TensorType:
    dims = seen.dims(name)
    if dims is None:
        return graph.type(name)
    shape = [
        clock.formula_for(name, axis, seen) if dim is None and clock else dim
        for axis, dim in enumerate(dims)
    ]
    return TensorType(graph.type(name).dtype, tuple(shape))
