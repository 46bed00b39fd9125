"""Patterns over a graph, written as formulas: ``x / Op("Sqrt", y + 1)``.

A match gives the value that each name in the pattern stands for. A name that occurs twice stands
for one value. Sums and products match with their operands in either order.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import isclose

from tilepass.model.graph import Graph

Match = Mapping[str, str]
Condition = Callable[[str, Graph], object]


class Pattern(ABC):
    """The ways in which a value may be computed. ``a | b`` is either of two patterns."""

    def match(self, value: str, graph: Graph) -> Match | None:
        return next(self.matches(value, graph, {}), None)

    @abstractmethod
    def matches(self, value: str, graph: Graph, found: Match) -> Iterator[Match]:
        """Every match of ``value`` that agrees with what was ``found`` so far."""

    def named(self, name: str) -> "Pattern":
        return _Named(self, name)

    def where(self, condition: Condition) -> "Pattern":
        return _Conditional(self, condition)

    def __or__(self, other: "Pattern") -> "Pattern":
        return _Either(self, other)

    def __add__(self, other: "Operand") -> "Pattern":
        return Op("Add", self, other) | Op("Add", other, self)

    def __mul__(self, other: "Operand") -> "Pattern":
        return Op("Mul", self, other) | Op("Mul", other, self)

    def __sub__(self, other: "Operand") -> "Pattern":
        return Op("Sub", self, other)

    def __truediv__(self, other: "Operand") -> "Pattern":
        return Op("Div", self, other)

    def __pow__(self, other: "Operand") -> "Pattern":
        return Op("Pow", self, other)


Operand = Pattern | float


class Op(Pattern):
    """The result of an op whose first inputs match ``operands``."""

    def __init__(self, op: str, *operands: Operand) -> None:
        self.op = op
        self.operands = [one if isinstance(one, Pattern) else number(one) for one in operands]

    def matches(self, value: str, graph: Graph, found: Match) -> Iterator[Match]:
        node = graph.made_by(value, self.op)
        if node is not None and len(node.inputs) >= len(self.operands):
            yield from _all_match(self.operands, node.inputs, graph, found)


def _all_match(
    patterns: Sequence[Pattern], values: Sequence[str], graph: Graph, found: Match
) -> Iterator[Match]:
    if not patterns:
        yield found
        return
    for first in patterns[0].matches(values[0], graph, found):
        yield from _all_match(patterns[1:], values[1:], graph, first)


class _Anything(Pattern):
    def matches(self, value: str, graph: Graph, found: Match) -> Iterator[Match]:
        yield found


class _Either(Pattern):
    def __init__(self, first: Pattern, second: Pattern) -> None:
        self.first, self.second = first, second

    def matches(self, value: str, graph: Graph, found: Match) -> Iterator[Match]:
        yield from self.first.matches(value, graph, found)
        yield from self.second.matches(value, graph, found)


class _Named(Pattern):
    def __init__(self, pattern: Pattern, name: str) -> None:
        self.pattern, self.name = pattern, name

    def matches(self, value: str, graph: Graph, found: Match) -> Iterator[Match]:
        if found.get(self.name, value) == value:
            yield from self.pattern.matches(value, graph, {**found, self.name: value})


class _Conditional(Pattern):
    def __init__(self, pattern: Pattern, condition: Condition) -> None:
        self.pattern, self.condition = pattern, condition

    def matches(self, value: str, graph: Graph, found: Match) -> Iterator[Match]:
        for match in self.pattern.matches(value, graph, found):
            if self.condition(value, graph):
                yield match


ANY: Pattern = _Anything()
SCALAR = ANY.where(lambda value, graph: graph.scalar(value) is not None)


def number(wanted: float) -> Pattern:
    """A constant of one element, equal to ``wanted`` as far as a float32 can tell."""
    return SCALAR.where(
        lambda value, graph: isclose(graph.scalar(value) or 0, wanted, rel_tol=1e-6)
    )
