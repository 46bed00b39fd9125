"""Every piece that pays, in running order.

A piece splits what is left of the graph into what must run before it, and the rest. Each further
piece is looked for inside one such region, so the pieces always have an order.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from tilepass.model.graph import Node
from tilepass.partition.cutting.partitions import Partition, ancestors
from tilepass.partition.cutting.selection import IN_ANOTHER_PIECE, NothingFits, Selection, Selector
from tilepass.partition.cutting.stretch import Stretch
from tilepass.support.errors import BadInput

# Each piece costs a compile, checks in the emulator, and a graph for the app to load.
_MOST_EXTRA_PIECES = 5
_LEAST_SHARE = 0.0025
_LEAST_SHARE_AT_THE_END = 0.1  # Only the last piece streams, so one there delays the first audio.
ELSEWHERE = "it runs on the other side of another piece"

# Of a piece, which may be the main one, the nodes that must stay in fp32, each with its reason.
Unaffordable = Callable[[Partition, bool], Mapping[Node, str]]


class Chosen(NamedTuple):
    """A piece for the NPU. One that was found beside those asked for has no ``stretch``."""

    selection: Selection
    stretch: Stretch | None


def choose_pieces(
    selector: Selector,
    barriers: Mapping[Node, str],
    stretches: Sequence[Stretch],
    unaffordable: Unaffordable,
) -> dict[str, Chosen]:
    """A stretch with no borders gets the costliest piece, and brings the others that pay."""
    region, pieces = set(selector.graph.nodes), list[Chosen]()
    for stretch in reversed(stretches):
        if not region:
            raise BadInput(f"Nothing is left for step {stretch.name!r}. Give steps in their order.")
        selection = selector.select(_within(region, barriers, selector), stretch.start, stretch.end)
        is_free = not (stretch.start or stretch.end)
        if is_free and (too_sensitive := unaffordable(selection.nodes, True)):
            barriers = {**barriers, **too_sensitive}
            selection = selector.select(_within(region, barriers, selector), (), ())
        barriers = _without(selection, barriers)
        before, after = _sides(region, selection, selector)
        found = [Chosen(selection, stretch)]
        if stretch.with_others or is_free:
            least = _LEAST_SHARE_AT_THE_END if stretch is stretches[-1] else _LEAST_SHARE
            found += _extra(after, barriers, selector, least, unaffordable)
            if stretch is stretches[0]:
                found[:0] = _extra(before, barriers, selector, _LEAST_SHARE, unaffordable)
        region, pieces = before, found + pieces
    extras = [one for one in pieces if not one.stretch]
    extras.sort(key=lambda one: one.selection.work_share, reverse=True)
    left_out = [one.selection.nodes for one in extras[_MOST_EXTRA_PIECES:]]
    taken = {stretch.name for stretch in stretches}
    names = (name for number in count(1) if (name := f"npu_{number}") not in taken)
    return {
        one.stretch.name if one.stretch else next(names): one
        for one in pieces
        if one.selection.nodes not in left_out
    }


def _extra(
    region: Partition,
    barriers: Mapping[Node, str],
    selector: Selector,
    least: float,
    unaffordable: Unaffordable,
) -> list[Chosen]:
    """The pieces in ``region`` that pay, and have at ``least`` that share of the work."""
    if selector.costs.share(region - barriers.keys()) < least:
        return []
    try:
        selection = selector.select(_within(region, barriers, selector), (), ())
    except NothingFits:
        return []
    if selection.work_share < least or selector.costs.gain_ms(selection.nodes) <= 0:
        return []
    if too_sensitive := unaffordable(selection.nodes, False):
        return _extra(region, {**barriers, **too_sensitive}, selector, least, unaffordable)
    barriers = _without(selection, barriers)
    before, after = _sides(region, selection, selector)
    return [
        *_extra(before, barriers, selector, least, unaffordable),
        Chosen(selection, None),
        *_extra(after, barriers, selector, least, unaffordable),
    ]


def _without(piece: Selection, barriers: Mapping[Node, str]) -> dict[Node, str]:
    return dict(barriers) | dict.fromkeys(piece.nodes, IN_ANOTHER_PIECE)


def _within(region: Partition, barriers: Mapping[Node, str], selector: Selector) -> dict[Node, str]:
    outside = (node for node in selector.graph.nodes if node not in region)
    return dict.fromkeys(outside, ELSEWHERE) | dict(barriers)


def _sides(region: Partition, piece: Selection, selector: Selector) -> tuple[Partition, Partition]:
    before = ancestors(selector.graph, piece.inputs) & region
    return before, region - before - piece.nodes
