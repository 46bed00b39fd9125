"""The stage that splits a model round its pieces for the NPU. ``cut`` and ``build`` both run it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from tilepass.checks.points import choices, find_points, held_points
from tilepass.importing.canonical import canonicalise, flattened, observed
from tilepass.importing.exports.hoisting import Hoisting
from tilepass.importing.exports.repeats import repeats, without_repeats
from tilepass.importing.exports.reserved import set_aside
from tilepass.importing.lengths import probed_lengths
from tilepass.importing.observed import from_shapes_alone
from tilepass.importing.time_dimension import OpenModel, any_length
from tilepass.model.findings import findings
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import TensorType
from tilepass.partition.cutting.barriers import barriers, phases
from tilepass.partition.cutting.ordering import choose_pieces
from tilepass.partition.cutting.original import original_of
from tilepass.partition.cutting.own_tables import readers_of_tables, without_own_tables
from tilepass.partition.cutting.pieces import pieces_of
from tilepass.partition.cutting.reasons import Reasons
from tilepass.partition.cutting.selection import Selector
from tilepass.partition.cutting.streaming import streaming_of, windowed
from tilepass.partition.cutting.stretch import Stretch
from tilepass.partition.fragile import fragile
from tilepass.partition.piece import Border, Piece, Placement
from tilepass.partition.sensitivity import Sensitivity
from tilepass.partition.work import costs_at
from tilepass.support.errors import BadInput

log = logging.getLogger(__name__)
_MADE_UP_INPUTS = 3


class Partitioned(NamedTuple):
    """A ``whole`` model as ``pieces`` by name, in running order."""

    whole: OpenModel
    pieces: dict[str, Piece]


def partition(
    model: Model,
    stretches: Sequence[Stretch],
    examples: Sequence[Feeds],
    min_snr: float | None = None,
    on_host: Mapping[str, str] = {},
    by_spectrum: Sequence[str] = (),
) -> Partitioned:
    """Each of ``stretches`` becomes a piece for the NPU. They are in running order.

    The first of ``examples`` shows the shapes. With ``min_snr``, a piece with no borders
    is taken only as far as the output keeps that on all of them, or its spectrum if it is named
    ``by_spectrum``. The nodes that make the values ``on_host`` stay there, each for its reason.
    """
    whole = any_length(set_aside(model), examples[0] if examples else None)
    graph = flattened(whole.graph.model)
    borders = [
        name for stretch in stretches for name in (*stretch.start, *stretch.end, *stretch.on_host)
    ]
    _check_names(borders, graph)
    every_point = find_points(graph)
    points = {point.values[0] for point in held_points(every_point)}
    probes = whole.feeds(probed_lengths(whole.graph))
    canonical, exported, respelled = canonicalise(graph, probes, keep={*borders, *points})
    # The host may make the tables that a respelled layer needs, so it is cut from that graph.
    source, source_seen = respelled or (graph, exported)
    hoisting = Hoisting(source, source_seen, canonical)
    canonical = hoisting.applied(canonical)
    same = repeats(canonical)
    canonical, reference = without_repeats(canonical, same), without_repeats(graph, same)
    seen = observed(canonical, probes, phases(canonical))
    values = graph.inputs | graph.producer.keys() | from_shapes_alone(source)
    shared = {name for name in values if seen.shapes.get(name, ()) == source_seen.shapes.get(name)}
    log.info("Looking for the NPU's pieces")
    selector = Selector(seen.typed(canonical), seen, shared)
    found = fragile(selector.graph, seen, probes[0]) | barriers(selector.graph, seen, points)
    asked = {
        name: "the recipe keeps it in fp32" for stretch in stretches for name in stretch.on_host
    }
    found |= {selector.graph.producer[name]: why for name, why in {**asked, **on_host}.items()}
    tried_on = examples or probes[:_MADE_UP_INPUTS]
    by_choice = [point.values[0] for point in choices(every_point)]
    sensitivity = Sensitivity(selector, tried_on, points, min_snr, by_spectrum, by_choice)
    tables = from_shapes_alone(source) - graph.producer.keys() - graph.weights
    while True:
        chosen = choose_pieces(selector, found, stretches, sensitivity.unaffordable)
        selections = {
            n: without_own_tables(one.selection, tables, selector) for n, one in chosen.items()
        }
        unserved = readers_of_tables(selections.values(), tables, selector.graph)
        if unserved.keys() <= found.keys():
            break
        found |= unserved
    found |= sensitivity.reasons
    pieces = pieces_of(hoisting.applied(source), selector, selections)
    last = list(chosen)[-1]
    clock = selections[last].clock
    streaming = clock and streaming_of(pieces[last], clock, selector.graph, seen)
    if streaming and "after" in pieces:
        after = windowed(pieces["after"], pieces[last], source, source_seen)
        pieces["after"], streaming = (after, streaming) if after else (pieces["after"], None)
    reasons = Reasons(costs_at(canonical, examples) or selector.costs, found, selections)
    shares, parts = reasons.shares(pieces), {}
    for name, piece in pieces.items():
        if name not in chosen:
            why = reasons.why_on_host(piece)
            parts[name] = Piece(name, piece.proto, shares[name], why=why)
            continue
        own, stretch = selections[name], chosen[name].stretch
        placement = Placement(
            borders=list(_borders(piece, name, stretch or Stretch(name), reasons)),
            symbol=own.clock.symbol if own.clock else None,
            overruled=findings(pair for pair in own.barriers.items() if pair[0] in own.nodes),
            streaming=streaming if name == last else None,
            is_extra=stretch is None,
            flops=sum(selector.costs.flops[node] for node in own.nodes),
        )
        original = Piece(name, original_of(piece, reference, exported).proto)
        parts[name] = Piece(name, piece.proto, shares[name], placement, original)
    return Partitioned(whole, parts)


def _check_names(names: Sequence[str], graph: Graph) -> None:
    values = (graph.inputs | graph.producer.keys()) - graph.weights
    for name in names:
        if name not in values:
            near = [node.output for node in graph.nodes if node.label == name]
            near += get_close_matches(name, values, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else "Name a node's output."
            raise BadInput(f"{graph.model.name} computes no value {name!r} to cut at. {hint}")


def _borders(npu: Model, name: str, stretch: Stretch, reasons: Reasons) -> Iterator[Border]:
    for value in npu.proto.graph.input:
        is_named = value.name in stretch.start
        why = "--from names it" if is_named else reasons.why_not_earlier(value.name, name)
        yield Border(value.name, "in", str(TensorType.of(value)), why)
    for value in npu.proto.graph.output:
        is_named = value.name in stretch.end
        why = "--to names it" if is_named else reasons.why_not_later(value.name, name)
        yield Border(value.name, "out", str(TensorType.of(value)), why)
