"""Values that an exporter spreads over a length it took from Shape, such as ``zeros_like``."""

import numpy as np

from tilepass.importing.exports.lengths import same
from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.channels import broadcasting
from tilepass.passes.ops.table import rule_of


def expand(node: Node, builder: Builder, seen: Observed) -> bool:
    """Expand, and a Tile that only repeats axes of size 1."""
    data, dims, source = node.input(0), seen.dims(node.output), seen.dims(node.input(0))
    if dims is None or source is None or dims.count(None) > 1:
        return False
    if seen.shapes[data] == seen.shapes[node.output]:
        return same(node, builder)
    pairs = zip(seen.shapes[data][0][::-1], seen.shapes[node.output][0][::-1], strict=False)
    if any(before not in (1, after) for before, after in pairs):
        return False
    needs_length = None in dims and None not in source
    if needs_length and not _can_spread(node, builder.graph, seen):
        return False
    target = builder.ints([1 if dim is None else dim for dim in dims])
    short = builder.op("Expand", [data, target], f"{node.output}/short")
    return _spread(short, node, builder, seen) if needs_length else same(node, builder, short)


def uniform(node: Node, builder: Builder, seen: Observed) -> bool:
    """A value that is the same at every position, however many there are."""
    dims, runs = seen.dims(node.output), seen.values[node.output]
    if dims is None or None not in dims or not all(run.size for run in runs):
        return False
    if seen.facts.value_symbols([node.output]) or not seen.follow_one_length([node.output]):
        return False
    # A mask over two time axes can only be left to its readers.
    if dims.count(None) > 1 and not _is_broadcast_anyway(node.output, builder.graph, seen):
        return False
    first = runs[0][tuple(slice(1 if dim is None else None) for dim in dims)]
    if not all((run == first).all() for run in runs) or not _can_spread(node, builder.graph, seen):
        return False
    return _spread(builder.constant(first, f"{node.output}/short"), node, builder, seen)


def _is_broadcast_anyway(name: str, graph: Graph, seen: Observed) -> bool:
    def broadcasts(reader: Node) -> bool:
        others = (other for other in reader.reads if other != name and other not in seen.values)
        is_full = any(seen.shapes.get(other) == seen.shapes.get(reader.output) for other in others)
        return rule_of(reader.op).split is broadcasting and is_full

    spreads_too = any(
        other != name and other in graph.producer and graph.producer[other].op in ("Expand", "Tile")
        for reader in graph.readers(name)
        for other in reader.reads
    )
    return (
        name not in graph.outputs and not spreads_too and all(map(broadcasts, graph.readers(name)))
    )


def _measured(node: Node, graph: Graph, seen: Observed) -> str | None:
    """The float tensor whose Shape gave this length."""
    sources = graph.upstream([node.output], lambda n: () if n.op == "Shape" else n.reads)
    shapes = (graph.made_by(name, "Shape") for name in sorted(sources))
    wanted, dtype = seen.time_lengths(node.output), graph.type(node.output).dtype
    names = (shape.input(0) for shape in shapes if shape)
    alike = (n for n in names if seen.time_lengths(n) == wanted and graph.type(n).dtype == dtype)
    return next((name for name in alike if seen.follow_one_length([name, node.output])), None)


def _can_spread(node: Node, graph: Graph, seen: Observed) -> bool:
    return _is_broadcast_anyway(node.output, graph, seen) or bool(_measured(node, graph, seen))


def _spread(short: str, node: Node, builder: Builder, seen: Observed) -> bool:
    """Gives ``short`` its length by adding a row of zeros, unless its readers do that."""
    graph, stem = builder.graph, f"{node.output}/zeros"
    like = _measured(node, graph, seen)
    if like is None or _is_broadcast_anyway(node.output, graph, seen):
        return same(node, builder, short)
    shape = [-1 if dim is None else 1 for dim in seen.dims(node.output) or ()]
    zeros = zeros_along_time(like, shape, stem, builder, seen)
    builder.op("Add", [zeros, short], stem, node.output)
    return True


def zeros_along_time(
    like: str, shape: list[int], stem: str, builder: Builder, seen: Observed
) -> str:
    """As many zeros as ``like`` is long, in ``shape``, with no use of Shape."""
    axes = [axis for axis, dim in enumerate(seen.dims(like) or ()) if dim is not None]
    bounds = map(builder.ints, ([0] * len(axes), [1] * len(axes), axes))
    row = builder.op("Slice", [like, *bounds], stem) if axes else like
    target = builder.ints(shape)
    zero = builder.constant(np.zeros((), builder.graph.type(like).numpy_dtype), "zero")
    return builder.op("Mul", [builder.op("Reshape", [row, target], stem), zero], stem)
