"""The types of the values that enter and leave the NPU's piece, with their lengths as formulas."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tilepass.model.dims import bind, formula, required_inputs
from tilepass.model.graph import Graph
from tilepass.model.observed import Observed
from tilepass.model.types import TensorType

FRAMES = "frames"


class Clock(NamedTuple):
    """A time dimension's name, and its size in each run."""

    symbol: str
    sizes: tuple[int, ...]

    def formula_for(self, lengths: Sequence[int]) -> str | None:
        pairs = sorted(zip(self.sizes, lengths, strict=True))
        (low, first), (high, last) = pairs[0], pairs[-1]
        scale = (last - first) // (high - low) if high > low else 0
        offset = first - scale * low
        fits = scale > 0 and all(length == scale * n + offset for n, length in pairs)
        return formula(scale, offset, self.symbol) if fits else None


def clock_for(name: str, others: Sequence[str], graph: Graph, seen: Observed) -> Clock | None:
    """What counts the length of ``name``, and of as many ``others`` as can be.

    That is a dimension of the model's inputs if one does, or else the slowest rate before it.
    """
    own = seen.time_lengths(name)
    if own is None:
        return None
    inputs = required_inputs(graph.model.proto)
    bound = [
        bind(graph.model.proto, {n: seen.shapes[n][run] for n in inputs}) for run in range(len(own))
    ]
    named = [Clock(symbol, tuple(sizes[symbol] for sizes in bound)) for symbol in bound[0]]
    earlier = Counter(filter(None, map(seen.time_lengths, sorted(graph.upstream(others)))))
    by_rate = sorted(earlier, key=lambda sizes: (max(sizes) - min(sizes), -earlier[sizes]))
    clocks = [*named, *(Clock(FRAMES, sizes) for sizes in by_rate)]
    timed = [*filter(None, map(seen.time_lengths, others))]
    return max(
        (clock for clock in clocks if clock.formula_for(own)),
        key=lambda clock: sum(bool(clock.formula_for(lengths)) for lengths in timed),
    )


def port_type(name: str, graph: Graph, seen: Observed, clock: Clock | None) -> TensorType:
    dims = seen.dims(name)
    if dims is None:
        return graph.type(name)
    shape = [
        clock.formula_for(seen.lengths(name, axis)) if dim is None and clock else dim
        for axis, dim in enumerate(dims)
    ]
    return TensorType(graph.type(name).dtype, tuple(shape))
