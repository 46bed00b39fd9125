"""Patterns over a graph, written as formulas: ``x / Op("Sqrt", y + 1)``.

A match gives the value that each name in the pattern stands for. A name that occurs twice stands
for one value. Sums and products match with their operands in either order.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from math import isclose

from tilepass.model.graph import Graph

Match = Mapping[str, str]


class Pattern:
    """The ways in which a value may be computed. ``a | b`` is either of two patterns.

    ``matches`` gives every match of a value that agrees with what was found so far.
    """

    def __init__(self, matches: Callable[[str, Graph, Match], Iterator[Match]]) -> None:
        self.matches = matches

    def match(self, value: str, graph: Graph) -> Match | None:
        return next(self.matches(value, graph, {}), None)

    def named(self, name: str) -> "Pattern":
        def matches(value: str, graph: Graph, found: Match) -> Iterator[Match]:
            if found.get(name, value) == value:
                yield from self.matches(value, graph, {**found, name: value})

        return Pattern(matches)

    def where(self, condition: Callable[[str, Graph], object]) -> "Pattern":
        def matches(value: str, graph: Graph, found: Match) -> Iterator[Match]:
            return (one for one in self.matches(value, graph, found) if condition(value, graph))

        return Pattern(matches)

    def __or__(self, other: "Pattern") -> "Pattern":
        return Pattern(lambda *place: chain(self.matches(*place), other.matches(*place)))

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
        patterns = [one if isinstance(one, Pattern) else number(one) for one in operands]

        def matches(value: str, graph: Graph, found: Match) -> Iterator[Match]:
            node = graph.made_by(value, op)
            if node is not None and len(node.inputs) >= len(patterns):
                yield from _all_match(patterns, node.inputs, graph, found)

        super().__init__(matches)


def _all_match(
    patterns: Sequence[Pattern], values: Sequence[str], graph: Graph, found: Match
) -> Iterator[Match]:
    if not patterns:
        yield found
        return
    for first in patterns[0].matches(values[0], graph, found):
        yield from _all_match(patterns[1:], values[1:], graph, first)


ANY = Pattern(lambda value, graph, found: iter([found]))
SCALAR = ANY.where(lambda value, graph: graph.scalar(value) is not None)


def number(wanted: float) -> Pattern:
    """A constant of one element, equal to ``wanted`` as far as a float32 can tell."""
    return SCALAR.where(
        lambda value, graph: isclose(graph.scalar(value) or 0, wanted, rel_tol=1e-6)
    )
