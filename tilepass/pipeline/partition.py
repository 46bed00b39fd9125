"""The stage that splits a model round its pieces for the NPU. ``cut`` and ``build`` both run it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal, NamedTuple

from tilepass.checks.lengths import probed_lengths
from tilepass.checks.points import find_points
from tilepass.checks.time_dimension import OpenModel, any_length
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.observed import from_shapes_alone
from tilepass.model.runtime import Feeds
from tilepass.model.types import TensorType
from tilepass.passes.cutting.barriers import barriers, phases
from tilepass.passes.cutting.ordering import Wish, choose_pieces
from tilepass.passes.cutting.original import original_of
from tilepass.passes.cutting.own_tables import readers_of_tables, without_own_tables
from tilepass.passes.cutting.pieces import pieces_of
from tilepass.passes.cutting.reasons import Reasons
from tilepass.passes.cutting.selection import Selector
from tilepass.passes.cutting.streaming import Streaming, streaming_of, windowed
from tilepass.passes.exports.hoisting import Hoisting
from tilepass.passes.exports.repeats import repeats, without_repeats
from tilepass.passes.exports.reserved import set_aside
from tilepass.pipeline.canonical import canonicalise, flattened, observed
from tilepass.pipeline.inspection import Finding, findings
from tilepass.pipeline.sensitivity import Sensitivity
from tilepass.pipeline.work import costs_at
from tilepass.support.errors import BadInput

log = logging.getLogger(__name__)
_MADE_UP_INPUTS = 3


@dataclass(frozen=True)
class Border:
    """A value that enters or leaves a piece for the NPU, and why the piece begins or ends there."""

    value: str
    side: Literal["in", "out"]
    type: str
    why: str


@dataclass(frozen=True)
class Placement:
    """Where a piece for the NPU lies in its model.

    ``symbol`` is its time dimension, and ``overruled`` are nodes that the user put in it although
    they cannot run there. If its result comes in windows, ``streaming`` says which of the model's
    outputs can then come in parts. One that no wish asked for ``is_extra``.
    """

    borders: list[Border]
    symbol: str | None
    overruled: list[Finding]
    streaming: Streaming | None
    is_extra: bool


@dataclass(frozen=True)
class Part:
    """One piece of a model, with its share of the FLOPs.

    A piece for the NPU is canonical, and has a ``placement`` and the ``original`` nodes as they
    were exported. A piece for the host says ``why`` its heaviest layer stays there, if it has one.
    """

    model: Model
    work_share: float
    placement: Placement | None = None
    original: Model | None = None
    why: str | None = None


class Partitioned(NamedTuple):
    """A ``whole`` model as ``parts`` by name, in running order."""

    whole: OpenModel
    parts: dict[str, Part]


def partition(
    model: Model, wishes: Sequence[Wish], examples: Sequence[Feeds], min_snr: float | None = None
) -> Partitioned:
    """Each of ``wishes`` becomes a piece for the NPU. They are in running order.

    The first of ``examples`` shows the shapes. With ``min_snr``, a piece that nobody wished for
    is taken only as far as the output keeps that on all of them.
    """
    whole = any_length(set_aside(model), examples[0] if examples else None)
    graph = flattened(whole.graph.model)
    borders = [name for wish in wishes for name in (*wish.start, *wish.end, *wish.on_host)]
    _check_names(borders, graph)
    points = {point.values[0] for point in find_points(graph)}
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
    found = barriers(selector.graph, seen, points)
    for name in (name for wish in wishes for name in wish.on_host):
        found[selector.graph.producer[name]] = "the recipe keeps it in fp32"
    sensitivity = Sensitivity(selector, examples or probes[:_MADE_UP_INPUTS], points, min_snr)
    tables = from_shapes_alone(source) - graph.producer.keys() - graph.weights
    while True:
        chosen = choose_pieces(selector, found, wishes, sensitivity.unaffordable)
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
            parts[name] = Part(piece, shares[name], why=reasons.why_on_host(piece))
            continue
        own, wish = selections[name], chosen[name].wish
        placement = Placement(
            borders=list(_borders(piece, name, wish or Wish(name), reasons)),
            symbol=own.clock.symbol if own.clock else None,
            overruled=findings(pair for pair in own.barriers.items() if pair[0] in own.nodes),
            streaming=streaming if name == last else None,
            is_extra=wish is None,
        )
        parts[name] = Part(piece, shares[name], placement, original_of(piece, reference, exported))
    return Partitioned(whole, parts)


def _check_names(names: Sequence[str], graph: Graph) -> None:
    values = (graph.inputs | graph.producer.keys()) - graph.weights
    for name in names:
        if name not in values:
            near = [node.output for node in graph.nodes if node.label == name]
            near += get_close_matches(name, values, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else "Name a node's output."
            raise BadInput(f"{graph.model.name} computes no value {name!r} to cut at. {hint}")


def _borders(npu: Model, name: str, wish: Wish, reasons: Reasons) -> Iterator[Border]:
    for value in npu.proto.graph.input:
        is_named = value.name in wish.start
        why = "--from names it" if is_named else reasons.why_not_earlier(value.name, name)
        yield Border(value.name, "in", str(TensorType.of(value)), why)
    for value in npu.proto.graph.output:
        is_named = value.name in wish.end
        why = "--to names it" if is_named else reasons.why_not_later(value.name, name)
        yield Border(value.name, "out", str(TensorType.of(value)), why)
