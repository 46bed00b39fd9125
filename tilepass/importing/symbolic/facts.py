"""What has been proved so far of a graph's shapes and values, beside what the runs showed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import prod

from tilepass.importing.symbolic.symbols import Symbol, roots
from tilepass.model.graph import Graph
from tilepass.model.runtime import Array

_SHORT = 64  # Axes, shapes, pads and scales never have more elements.


@dataclass
class ShapeFacts:
    """``shapes`` and ``runs`` are from the runs; ``runs`` has the values that shapes decide.

    ``axes`` has a symbol for each axis of a tensor. ``elements`` is an array of symbols: one for
    each element of a short value, and one in all for any other.
    """

    graph: Graph
    dtypes: Mapping[str, int]
    shapes: dict[str, list[tuple[int, ...]]]
    runs: Mapping[str, list[Array]]
    axes: dict[str, list[Symbol | None]] = field(default_factory=dict)
    elements: dict[str, Array] = field(default_factory=dict)

    @property
    def run_count(self) -> int:
        return len(next(iter(self.shapes.values())))

    def has_one_rank(self, name: str) -> bool:
        """False too for what no run showed, such as a sequence."""
        return len({len(shape) for shape in self.shapes.get(name, ())}) == 1

    def sizes(self, name: str, axis: int) -> list[int]:
        return [shape[axis] for shape in self.shapes[name]]

    def is_short(self, name: str) -> bool:
        """Whether it has a few elements, and as many at every length."""
        is_fixed = self.has_one_rank(name) and not self.axis_symbols([name])
        return is_fixed and prod(self.shapes[name][0]) <= _SHORT

    def values(self, name: str) -> list[Array] | None:
        """For each run, if weights and shapes decide it."""
        if name in self.runs:
            runs = self.runs[name]
        elif (stored := self.graph.array(name)) is not None:
            runs = [stored]
        else:
            return None
        return runs * (self.run_count // len(runs))

    def axis_symbols(self, names: Iterable[str]) -> list[Symbol]:
        return roots(symbol for name in names for symbol in self.axes.get(name, ()))

    def value_symbols(self, names: Iterable[str]) -> list[Symbol]:
        known = (self.elements[name] for name in names if name in self.elements)
        return roots(symbol for elements in known for symbol in elements.flat)
