"""What a few runs at different lengths showed of a model's values, and the graph proves."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property

from onnx import TensorProto

from tilepass.importing.symbolic.facts import ShapeFacts
from tilepass.importing.symbolic.symbols import Symbol
from tilepass.model.graph import RANDOM_OPS, Graph
from tilepass.model.runtime import Array
from tilepass.model.types import TensorType

_COMPARISONS = ("Equal", "Less", "Greater", "IsNaN", "IsInf")


@dataclass(frozen=True)
class Observed:
    """The shapes and values of some runs, with no more claimed of them than holds at every length.

    ``values`` are those that only shapes and weights decide, and that other nodes read.
    ``named`` has the symbols of the inputs' dimensions.
    """

    facts: ShapeFacts
    named: dict[str, Symbol]
    values: dict[str, list[Array]]
    sizes: dict[str, float]  # The largest mean magnitude, of the values that were asked for.

    @property
    def shapes(self) -> dict[str, list[tuple[int, ...]]]:
        return self.facts.shapes

    @cached_property
    def origins(self) -> dict[Symbol, tuple[str, int]]:
        """For each length, the first value and axis that has it."""
        found: dict[Symbol, tuple[str, int]] = {}
        for name, symbols in self.facts.axes.items():
            for axis, symbol in enumerate(symbols):
                if symbol:
                    found.setdefault(symbol.root, (name, axis))
        return found

    def dims(self, name: str) -> list[int | None] | None:
        """The shape, with None on each axis that can change. None if even the rank does."""
        if not self.facts.has_one_rank(name):
            return None
        axes = zip(self.shapes[name][0], self.facts.axes[name], strict=True)
        return [None if symbol else size for size, symbol in axes]

    def symbol(self, name: str, axis: int) -> Symbol | None:
        symbol = self.facts.axes[name][axis]
        return symbol and symbol.root

    def symbols(self, names: Iterable[str]) -> set[Symbol]:
        """The lengths on which the shapes of ``names`` depend, or the values that shapes decide."""
        names = list(names)
        return {*self.facts.axis_symbols(names), *self.facts.value_symbols(names)}

    def follow_one_length(self, names: Iterable[str]) -> bool:
        """If so, what the runs show of how ``names`` relate holds at every length."""
        symbols = self.symbols(names)
        return len(symbols) <= 1 and not any(symbol.is_hidden for symbol in symbols)

    def lengths(self, name: str, axis: int) -> tuple[int, ...]:
        return tuple(shape[axis] for shape in self.shapes[name])

    def constant(self, name: str) -> Array | None:
        return self.values[name][0] if name in self.values and self.is_constant(name) else None

    def is_constant(self, name: str) -> bool:
        return name in self.facts.runs and not self.symbols([name])

    def time_axis(self, name: str) -> int | None:
        """The one axis that can change, if just one can."""
        dims = self.dims(name) or []
        return dims.index(None) if dims.count(None) == 1 else None

    def time_lengths(self, name: str) -> tuple[int, ...] | None:
        axis = self.time_axis(name)
        return None if axis is None else self.lengths(name, axis)

    def typed(self, graph: Graph, run: int | None = None) -> Graph:
        """``graph`` with the shapes of one run, or else with those that all runs share."""
        shapes = {n: self.dims(n) if run is None else own[run] for n, own in self.shapes.items()}
        view, dtypes = copy(graph), self.facts.dtypes
        view.types = graph.types | {
            name: TensorType(dtypes.get(name, 0), tuple(shape))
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
