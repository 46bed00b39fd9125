"""What a few runs at different lengths showed of a model's values, and the graph proves."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

from onnx import TensorProto

from tilepass.importing.symbolic.symbols import Symbol, roots
from tilepass.model.graph import RANDOM_OPS, Graph
from tilepass.model.runtime import Array
from tilepass.model.types import TensorType

_COMPARISONS = ("Equal", "Less", "Greater", "IsNaN", "IsInf")
_SHORT = 64  # Axes, shapes, pads and scales never have more elements.


@dataclass
class Observed:
    """The shapes and values of some runs, with no more claimed of them than holds at every length.

    ``runs`` has the values that only shapes and weights decide, and ``values`` those of them that
    other nodes read. The proof fills in the rest: ``named`` has the symbols of the inputs'
    dimensions, and ``axes`` one for each axis of a tensor. ``elements`` is an array of symbols: one
    for each element of a short value, and one in all for any other.
    """

    graph: Graph
    shapes: dict[str, list[tuple[int, ...]]]
    runs: dict[str, list[Array]]
    values: dict[str, list[Array]] = field(default_factory=dict)
    sizes: dict[str, float] = field(default_factory=dict)  # The largest mean magnitude, if asked.
    named: dict[str, Symbol] = field(default_factory=dict)
    axes: dict[str, list[Symbol | None]] = field(default_factory=dict)
    elements: dict[str, Array] = field(default_factory=dict)

    @cached_property
    def dtypes(self) -> dict[str, int]:
        return element_types(self.graph)

    @property
    def run_count(self) -> int:
        return len(next(iter(self.shapes.values())))

    @cached_property
    def origins(self) -> dict[Symbol, tuple[str, int]]:
        """For each length, the first value and axis that has it."""
        found: dict[Symbol, tuple[str, int]] = {}
        for name, symbols in self.axes.items():
            for axis, symbol in enumerate(symbols):
                if symbol:
                    found.setdefault(symbol.root, (name, axis))
        return found

    def has_one_rank(self, name: str) -> bool:
        """False too for what no run showed, such as a sequence."""
        return len({len(shape) for shape in self.shapes.get(name, ())}) == 1

    def rank(self, name: str) -> int:
        return len(self.shapes[name][0])

    def dims(self, name: str) -> list[int | None] | None:
        """The shape, with None on each axis that can change. None if even the rank does."""
        if not self.has_one_rank(name):
            return None
        axes = zip(self.shapes[name][0], self.axes[name], strict=True)
        return [None if symbol else size for size, symbol in axes]

    def open_axes(self, name: str) -> list[int]:
        return [axis for axis, dim in enumerate(self.dims(name) or ()) if dim is None]

    def time_axis(self, name: str) -> int | None:
        """The one axis that can change, if just one can."""
        axes = self.open_axes(name)
        return axes[0] if len(axes) == 1 else None

    def lengths(self, name: str, axis: int) -> tuple[int, ...]:
        return tuple(shape[axis] for shape in self.shapes[name])

    def time_lengths(self, name: str) -> tuple[int, ...] | None:
        axis = self.time_axis(name)
        return None if axis is None else self.lengths(name, axis)

    def symbol(self, name: str, axis: int) -> Symbol | None:
        symbol = self.axes[name][axis]
        return symbol and symbol.root

    def axis_symbols(self, names: Iterable[str]) -> list[Symbol]:
        return roots(symbol for name in names for symbol in self.axes.get(name, ()))

    def value_symbols(self, names: Iterable[str]) -> list[Symbol]:
        known = (self.elements[name] for name in names if name in self.elements)
        return roots(symbol for elements in known for symbol in elements.flat)

    def symbols(self, names: Iterable[str]) -> set[Symbol]:
        """The lengths on which the shapes of ``names`` depend, or the values that shapes decide."""
        names = list(names)
        return {*self.axis_symbols(names), *self.value_symbols(names)}

    def follow_one_length(self, names: Iterable[str]) -> bool:
        """If so, what the runs show of how ``names`` relate holds at every length."""
        symbols = self.symbols(names)
        return len(symbols) <= 1 and not any(symbol.is_hidden for symbol in symbols)

    def is_short(self, name: str) -> bool:
        """Whether it has a few elements, and as many at every length."""
        is_fixed = self.has_one_rank(name) and not self.axis_symbols([name])
        return is_fixed and prod(self.shapes[name][0]) <= _SHORT

    def is_constant(self, name: str) -> bool:
        return name in self.runs and not self.symbols([name])

    def constant(self, name: str) -> Array | None:
        """If it is stored, or computed to be the same at every length."""
        if name not in self.values:
            return self.graph.array(name)
        return self.values[name][0] if self.is_constant(name) else None

    def each_run(self, name: str) -> list[Array] | None:
        """Its value, if weights and shapes decide it."""
        if name in self.runs:
            return self.runs[name] * (self.run_count // len(self.runs[name]))
        stored = self.graph.array(name)
        return None if stored is None else [stored] * self.run_count

    def typed(self, graph: Graph, run: int | None = None) -> Graph:
        """``graph`` with the shapes of one run, or else with those that all runs share."""
        shapes = {n: self.dims(n) if run is None else own[run] for n, own in self.shapes.items()}
        view = copy(graph)
        view.types = graph.types | {
            name: TensorType(self.dtypes.get(name, 0), tuple(shape))
            for name, shape in shapes.items()
            if shape is not None
        }
        return view


def element_types(graph: Graph) -> dict[str, int]:
    """Inference loses even the element type behind a node that it cannot read."""
    dtypes = {name: kind.dtype for name, kind in graph.types.items()}
    for node in graph.nodes:
        like = dtypes.get(node.input(1 if node.op == "Where" else 0), 0)
        guess = TensorProto.BOOL if node.op.startswith(_COMPARISONS) else like
        for name in node.outputs:
            dtypes[name] = dtypes.get(name) or node.attribute("to", guess)
    return dtypes


def from_shapes_alone(graph: Graph) -> set[str]:
    """The values that weights and shapes decide, whatever the inputs hold."""
    found = set(graph.initializers) - graph.inputs
    for node in graph.nodes:
        is_fixed = node.op not in RANDOM_OPS and found.issuperset(node.reads)
        if is_fixed or node.op in ("Shape", "Size"):
            found.update(node.outputs)
    return found
