"""The stage that splits a model round its piece for the NPU. ``cut`` and ``build`` both run it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from tilepass.checks.lengths import probed_lengths
from tilepass.checks.time_dimension import OpenModel, any_length
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.types import TensorType
from tilepass.passes.cutting.barriers import barriers, phases
from tilepass.passes.cutting.original import original_of
from tilepass.passes.cutting.pieces import pieces_of
from tilepass.passes.cutting.reasons import why_not_earlier, why_not_later
from tilepass.passes.cutting.selection import Selection, Selector
from tilepass.passes.cutting.streaming import Streaming, streaming_of, windowed
from tilepass.passes.exports.hoisting import Hoisting
from tilepass.pipeline.canonical import canonicalise, flattened, observed
from tilepass.pipeline.inspection import Finding, findings
from tilepass.support.errors import BadInput

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Border:
    """A value that enters or leaves the NPU's piece, and why the piece begins or ends there."""

    value: str
    side: Literal["in", "out"]
    type: str
    why: str


@dataclass(frozen=True)
class Placement:
    """Where the NPU's piece lies in its model.

    ``symbol`` is its time dimension, and ``work_share`` its part of the FLOPs. ``overruled`` are
    nodes that the user put in it although they cannot run there. If its result comes in windows,
    ``streaming`` says which of the model's outputs can then come in parts.
    """

    borders: list[Border]
    symbol: str | None
    work_share: float
    overruled: list[Finding]
    streaming: Streaming | None


@dataclass(frozen=True)
class Partitioned:
    """A ``whole`` model as ``pieces`` in running order, under the names before, npu and after.

    The NPU's piece is canonical. ``original`` is the same piece as the exporter wrote it.
    """

    whole: OpenModel
    pieces: dict[str, Model]
    original: Model
    placement: Placement


def partition(
    model: Model, start: Sequence[str], end: Sequence[str], example: Feeds | None
) -> Partitioned:
    """``start`` and ``end`` name the values at which the NPU's piece begins and ends, if given."""
    whole = any_length(model, example)
    graph = flattened(whole.graph.model)
    _check_names((*start, *end), graph)
    probes = whole.feeds(probed_lengths(whole.graph))
    canonical, exported = canonicalise(graph, probes, keep={*start, *end})
    hoisting = Hoisting(graph, exported, canonical)
    canonical = hoisting.applied(canonical)
    seen = observed(canonical, probes, phases(canonical))
    values = graph.inputs | graph.producer.keys()
    shared = {name for name in values if seen.shapes.get(name, ()) == exported.shapes.get(name)}
    log.info("Looking for the NPU's piece")
    selector = Selector(seen.typed(canonical), seen, shared)
    chosen = selector.select(barriers(selector.graph, seen), start, end)
    pieces = pieces_of(hoisting.applied(graph), selector, chosen)
    streaming = chosen.clock and streaming_of(pieces["npu"], chosen.clock, selector.graph, seen)
    if streaming and "after" in pieces:
        after = windowed(pieces["after"], pieces["npu"], graph, exported)
        pieces["after"], streaming = (after, streaming) if after else (pieces["after"], None)
    placement = Placement(
        borders=list(_borders(pieces["npu"], selector.graph, chosen, start, end)),
        symbol=chosen.clock.symbol if chosen.clock else None,
        work_share=chosen.work_share,
        overruled=findings(pair for pair in chosen.barriers.items() if pair[0] in chosen.nodes),
        streaming=streaming,
    )
    return Partitioned(whole, pieces, original_of(pieces["npu"], graph, exported), placement)


def _check_names(names: Sequence[str], graph: Graph) -> None:
    values = (graph.inputs | graph.producer.keys()) - graph.weights
    for name in names:
        if name not in values:
            near = [node.output for node in graph.nodes if node.label == name]
            near += get_close_matches(name, values, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else "Name a node's output."
            raise BadInput(f"{graph.model.name} computes no value {name!r} to cut at. {hint}")


def _borders(
    npu: Model, graph: Graph, chosen: Selection, start: Sequence[str], end: Sequence[str]
) -> Iterator[Border]:
    def why(name: str, asked: Sequence[str], flag: str, explain: Callable[..., str]) -> str:
        return f"{flag} names it" if name in asked else explain(name, graph, chosen.barriers)

    for value in npu.proto.graph.input:
        reason = why(value.name, start, "--from", why_not_earlier)
        yield Border(value.name, "in", str(TensorType.of(value)), reason)
    for value in npu.proto.graph.output:
        reason = why(value.name, end, "--to", why_not_later)
        yield Border(value.name, "out", str(TensorType.of(value)), reason)
