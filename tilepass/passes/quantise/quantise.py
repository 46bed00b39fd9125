"""From a float model and its scales to the integer model. No data is needed."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.passes.ops.table import Refusal
from tilepass.passes.quantise.grids import Range
from tilepass.passes.quantise.kernels import Weights
from tilepass.passes.quantise.masks import drop_early_masks, masked_later, widen_masks
from tilepass.passes.quantise.norms import Centres, native_norms
from tilepass.passes.quantise.prepare import after
from tilepass.passes.quantise.qdq import needs_range, to_qdq
from tilepass.passes.quantise.scalings import scalings_as_convs
from tilepass.passes.through.fold import Folded, fold_through
from tilepass.support.errors import BadInput

_LARGEST = 1e38  # Of a float32.


@dataclass(frozen=True)
class Integers:
    """``weights`` is by the output of each Conv; those not named get 16 bits where that is sound.

    ``ranges`` has the lowest and highest number that each value can hold. ``centres`` has the
    usual mean of each channel, for the values that are centred before a masked norm.
    """

    weights: dict[str, Weights] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)
    centres: dict[str, list[float]] = field(default_factory=dict)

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

    @property
    def origins(self) -> dict[str, str]:
        """For the output of each folded Conv, that of the Conv that it stands for."""
        return {new: node.output for node, convs in self.folded.convs.items() for new in convs}


def masks_of(folded: Folded) -> set[str]:
    """A bucket's masks, as they come in and folded."""
    padding = Padding.of(folded.model)
    masks = set(padding.masks if padding else ())
    return masks | {folded.forms.get(mask, mask) for mask in masks}


def arrange(prepared: Graph, rows: int, dense: Container[str], centres: Centres) -> Arranged:
    folded = fold_through(prepared, rows, dense)
    masks = masks_of(folded)
    graph = after(Graph(folded.model.copy()), lambda b: native_norms(b, masks, centres))
    graph = after(graph, scalings_as_convs)
    graph = after(graph, lambda b: drop_early_masks(b, masks))
    unread = masked_later(graph, masks)
    graph = after(graph, lambda b: widen_masks(b, masks))
    copies = (f"{mask}/block" for mask in masks)
    return Arranged(graph, folded, masks.union(copies), unread)


def quantise(prepared: Graph, rows: int, integers: Integers) -> tuple[Model, Arranged]:
    """The integer model, and how it was arranged. Raises Refusal if it cannot be made."""
    if unknown := sorted(integers.weights.keys() - prepared.producer.keys()):
        raise Refusal(f"no layer makes the value {unknown[0]!r}")
    arranged = _arranged_for(prepared, rows, integers)
    return _rounded(arranged, integers), arranged


def uncalibrated(prepared: Graph, rows: int, weights: dict[str, Weights]) -> Model:
    """A model to time, and not to run: every value has the same made-up range."""
    arranged = _arranged_for(prepared, rows, Integers(weights))
    ranges = dict.fromkeys(needs_range(arranged.graph), (-8.0, 8.0))
    return _rounded(arranged, Integers(weights, ranges))


def _arranged_for(prepared: Graph, rows: int, integers: Integers) -> Arranged:
    narrow = {name for name, kind in integers.weights.items() if kind != "16"}
    return arrange(prepared, rows, prepared.producer.keys() - narrow, integers.centres)


def _rounded(arranged: Arranged, integers: Integers) -> Model:
    origins = arranged.origins

    def weights(node: Node) -> Weights:
        return integers.weights.get(origins.get(node.output, node.output), "16")

    return to_qdq(arranged.graph, integers.ranges, weights)
