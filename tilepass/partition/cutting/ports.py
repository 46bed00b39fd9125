"""The types of the values that enter and leave the NPU's piece, with their lengths as formulas."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tilepass.importing.observed import Observed
from tilepass.importing.symbolic.symbols import Symbol
from tilepass.model.graph import Graph
from tilepass.model.types import TensorType
from tilepass.passes.analysis.timeline import length_after
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of
from tilepass.runner.lengths import Length, Time

FRAMES = "frames"


class Clock(NamedTuple):
    """The time dimension of a piece: its name, its size in each run, and the length it follows."""

    symbol: str
    sizes: tuple[int, ...]
    follows: Symbol

    def formula_for(self, name: str, axis: int, seen: Observed) -> str | None:
        """The length of that axis, if this clock gives it at every length."""
        length = self._length(name, axis, seen)
        return length.formula(self.symbol) if length else None

    def _length(self, name: str, axis: int, seen: Observed) -> Length | None:
        symbol, sizes = seen.symbol(name, axis), seen.lengths(name, axis)
        if symbol is self.follows:
            pairs = sorted(zip(self.sizes, sizes, strict=True))
            (low, first), (high, last) = pairs[0], pairs[-1]
            rate = Length((last - first) // (high - low) if high > low else 0)
        elif symbol and (strided := self._after_stride(*seen.origins[symbol], seen)):
            rate = strided
        else:
            return None
        more = sizes[0] - rate.at(self.sizes[0])
        length = replace(rate, offset=rate.offset + more * rate.divisor)
        return length if length.scale > 0 and tuple(map(length.at, self.sizes)) == sizes else None

    def _after_stride(self, name: str, axis: int, seen: Observed) -> Length | None:
        """A stride rounds, and so begins a length of its own, which its window gives."""
        graph = seen.graph
        node = graph.producer.get(name)
        if node is None or rule_of(node.op).channels != "first":
            return None
        is_timed = seen.time_axis(node.input(0)) == axis
        before = self._length(node.input(0), axis, seen) if is_timed else None
        try:
            return before and length_after(node, graph, Time(axis, before))
        except Refusal:
            return None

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
