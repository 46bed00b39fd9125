"""Gives a limit to each input that cross-attention reads as its memory, or that is a cache."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto

from tilepass.build.sizing import ROUND, round_up, with_room
from tilepass.checks.feeds import shapes_of
from tilepass.importing.canonical import flattened, observed
from tilepass.importing.exports.memories import (
    CrossAttention,
    cross_attentions,
    with_finite_masks,
    with_padded_memories,
)
from tilepass.importing.lengths import batch_symbols, named, open_symbols, probed_lengths
from tilepass.importing.observed import Observed
from tilepass.importing.time_dimension import any_length
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.partition.piece import Piece
from tilepass.passes.ops.table import values_read
from tilepass.runner.package import Limit
from tilepass.stages import stage

_ATTENDS = ("Softmax", "Attention")


@dataclass(frozen=True)
class _Padded:
    proto: ModelProto | None
    limits: list[Limit]


def with_fixed_memories(whole: Piece, inputs: Mapping[str, Feeds]) -> tuple[Piece, list[Limit]]:
    """A model that is right within the limits. With none, it is ``whole``."""
    if not _may_have_a_memory(named(whole.model, shapes_of(next(iter(inputs.values()))))):
        return whole, []
    found = stage("Looking for memories", _padded, whole.model, inputs)
    if found.proto is None:
        return whole, []
    return Piece(whole.name, found.proto), found.limits


def _padded(model: Model, inputs: Mapping[str, Feeds]) -> _Padded:
    example = next(iter(inputs.values()))
    whole = any_length(model, example)
    graph, probes = flattened(whole.graph.model), whole.feeds(probed_lengths(whole.graph))
    graph = with_finite_masks(graph, observed(graph, probes))
    seen = observed(graph, probes)
    graph, limits, sizes = seen.typed(graph), dict[Limit, None](), {}
    attentions = cross_attentions(graph, seen)
    # A cache may have more room than its mask says, so the limit is on the cache itself.
    caches = {a.memory: (a.cache, seen.open_axes(a.cache)[0]) for a in attentions[::-1] if a.cache}
    for one in attentions:
        name, axis = caches.get(one.memory) or _source(one, graph, seen)
        if name not in example:
            continue
        lengths = zip(seen.lengths(one.softmax.output, -1), seen.lengths(name, axis), strict=True)
        # The model may add some keys of its own.
        if len(more := {keys - given for keys, given in lengths}) == 1:
            longest = max(feeds[name].shape[axis] for feeds in inputs.values()) + min(more)
            size = round_up(longest, ROUND) if _is_settled(name, inputs) else with_room(longest)
            sizes[one.softmax] = size
            limits[Limit(name, axis, size - min(more))] = None
    if not sizes:
        return _Padded(None, [])
    padded = with_padded_memories(graph, seen, sizes)
    for value in padded.proto.graph.input:  # As they were declared, and not as they were probed.
        value.CopyFrom(required_inputs(model.proto)[value.name].declare(value.name))
    return _Padded(padded.proto, list(limits))


def _is_settled(memory: str, inputs: Mapping[str, Feeds]) -> bool:
    """Whether different memories all have one shape, as Whisper's do, while other inputs vary."""
    first, *others = inputs.values()
    return (
        all(feeds[memory].shape == first[memory].shape for feeds in others)
        and not all(np.array_equal(feeds[memory], first[memory]) for feeds in others)
        and any(shapes_of(feeds) != shapes_of(first) for feeds in others)
    )


def _source(attention: CrossAttention, graph: Graph, seen: Observed) -> tuple[str, int]:
    """The input that the keys are made of. Another may share its length's name, and differ."""
    read = graph.upstream([attention.nodes[0].input(1)], values_read)
    axes = ((name, axis) for name in sorted(read & graph.inputs) for axis in seen.open_axes(name))
    own = (one for one in axes if seen.symbol(*one) is attention.memory)
    return next(own, seen.origins[attention.memory])


def _may_have_a_memory(model: Model) -> bool:
    """Only runs can tell, and they take time."""
    nodes = [*model.proto.graph.node, *(n for one in model.proto.functions for n in one.node)]
    lengths = set(open_symbols(model)) - set(batch_symbols(model))
    inputs = required_inputs(model.proto)
    may_grow = any(node.op_type == "Concat" and node.input[0] in inputs for node in nodes)
    return len(lengths) + may_grow > 1 and any(node.op_type.endswith(_ATTENDS) for node in nodes)
