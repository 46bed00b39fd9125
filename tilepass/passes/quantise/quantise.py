"""From a float model and its scales to the integer model. No data is needed."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import NamedTuple

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.passes.algebra.loop import Outcome
from tilepass.passes.ops.table import Refusal
from tilepass.passes.quantise.grids import Range
from tilepass.passes.quantise.kernels import Weights
from tilepass.passes.quantise.masks import masked_later, widen_masks
from tilepass.passes.quantise.norms import native_norms
from tilepass.passes.quantise.qdq import needs_range, to_qdq
from tilepass.passes.quantise.scalings import scalings_as_convs
from tilepass.passes.through.fold import Folded, fold_through
from tilepass.support.errors import BadInput

_LARGEST = 1e38  # Of a float32.


@dataclass(frozen=True)
class Integers:
    """``weights`` is by the output of each Conv; those not named get 16 bits where that is sound.

    ``ranges`` has the lowest and highest number that each value can hold.
    """

    weights: dict[str, Weights] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, (low, high) in self.ranges.items():
            if not -_LARGEST < low <= high < _LARGEST:
                raise BadInput(f"The range of {name!r} is not from a lower to a higher number.")


class Arranged(NamedTuple):
    """The float graph that is calibrated and quantised. ``masks`` only hold 0 and 1."""

    graph: Graph
    folded: Folded
    masks: set[str]
    masked_later: dict[str, str]
    norms: int

    @property
    def origins(self) -> dict[str, str]:
        """For the output of each folded Conv, that of the Conv that it stands for."""
        return {new: node.output for node, convs in self.folded.convs.items() for new in convs}


def arrange(prepared: Graph, rows: int, dense: Container[str]) -> Arranged:
    folded = fold_through(prepared, rows, dense)
    padding = Padding.of(prepared.model)
    masks = set(padding.masks if padding else ())
    either_form = masks | {folded.forms.get(mask, mask) for mask in masks}
    graph, norms = _after(Graph(folded.model.copy()), lambda b: native_norms(b, either_form))
    graph, _ = _after(graph, scalings_as_convs)
    unread = masked_later(graph, either_form)
    graph, _ = _after(graph, lambda b: widen_masks(b, either_form))
    copies = (f"{mask}/block" for mask in either_form)
    return Arranged(graph, folded, masks.union(copies), unread, len(norms.changed))


def _after(graph: Graph, rewrite: Callable[[Builder], Outcome]) -> tuple[Graph, Outcome]:
    builder = Builder(graph)
    outcome = rewrite(builder)
    return Graph(builder.finish(in_place=True)) if outcome.changed else graph, outcome


def quantise(prepared: Graph, rows: int, integers: Integers) -> tuple[Model, Arranged]:
    """The integer model, and how it was arranged. Raises Refusal if it cannot be made."""
    if unknown := sorted(integers.weights.keys() - prepared.producer.keys()):
        raise Refusal(f"no layer makes the value {unknown[0]!r}")
    arranged = _arranged_for(prepared, rows, integers.weights)
    return _rounded(arranged, integers), arranged


def uncalibrated(prepared: Graph, rows: int, weights: dict[str, Weights]) -> Model:
    """A model to time, and not to run: every value has the same made-up range."""
    arranged = _arranged_for(prepared, rows, weights)
    ranges = dict.fromkeys(needs_range(arranged.graph), (-8.0, 8.0))
    return _rounded(arranged, Integers(weights, ranges))


def _arranged_for(prepared: Graph, rows: int, weights: dict[str, Weights]) -> Arranged:
    narrow = {name for name, kind in weights.items() if kind != "16"}
    return arrange(prepared, rows, prepared.producer.keys() - narrow)


def _rounded(arranged: Arranged, integers: Integers) -> Model:
    origins = arranged.origins

    def weights(node: Node) -> Weights:
        return integers.weights.get(origins.get(node.output, node.output), "16")

    return to_qdq(arranged.graph, integers.ranges, weights)
