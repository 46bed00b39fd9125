"""Values that an exporter spreads over a length it took from Shape, such as ``zeros_like``."""

import numpy as np

from tilepass.importing.exports.spelling import known, need, same
from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.graph import Node
from tilepass.passes.ops.channels import broadcasting
from tilepass.passes.ops.table import rule_of


def expand(node: Node, builder: Builder, seen: Observed) -> None:
    """Expand, and a Tile that only repeats axes of size 1."""
    data = node.input(0)
    dims, source = known(seen.dims(node.output)), known(seen.dims(data))
    need(dims.count(None) <= 1)
    if seen.shapes[data] == seen.shapes[node.output]:
        same(node, builder)
        return
    pairs = zip(seen.shapes[data][0][::-1], seen.shapes[node.output][0][::-1], strict=False)
    need(all(before in (1, after) for before, after in pairs))
    like = _length_from(node, seen) if None in dims and None not in source else None
    target = builder.ints([1 if dim is None else dim for dim in dims])
    _spread(builder.op("Expand", [data, target], f"{node.output}/short"), like, node, builder, seen)


def uniform(node: Node, builder: Builder, seen: Observed) -> None:
    """A value that is the same at every position, however many there are."""
    dims, runs = known(seen.dims(node.output)), seen.values[node.output]
    need(None in dims and all(run.size for run in runs))
    need(not seen.value_symbols([node.output]) and seen.follow_one_length([node.output]))
    # A mask over two time axes can only be left to its readers.
    need(dims.count(None) == 1 or _is_broadcast_anyway(node.output, seen))
    first = runs[0][tuple(slice(1 if dim is None else None) for dim in dims)]
    need(all((run == first).all() for run in runs))
    like = _length_from(node, seen)
    _spread(builder.constant(first, f"{node.output}/short"), like, node, builder, seen)


def _is_broadcast_anyway(name: str, seen: Observed) -> bool:
    def broadcasts(reader: Node) -> bool:
        others = (other for other in reader.reads if other != name and other not in seen.values)
        is_full = any(seen.shapes.get(other) == seen.shapes.get(reader.output) for other in others)
        return rule_of(reader.op).split is broadcasting and is_full

    graph, readers = seen.graph, seen.graph.readers(name)
    beside = (graph.producer.get(n) for reader in readers for n in reader.reads if n != name)
    spreads_too = any(node and node.op in ("Expand", "Tile") for node in beside)
    return name not in graph.outputs and not spreads_too and all(map(broadcasts, readers))


def _length_from(node: Node, seen: Observed) -> str | None:
    """The float tensor whose Shape gave this length. None if the readers spread it themselves."""
    if _is_broadcast_anyway(node.output, seen):
        return None
    graph = seen.graph
    sources = graph.upstream([node.output], lambda n: () if n.op == "Shape" else n.reads)
    shapes = (graph.made_by(name, "Shape") for name in sorted(sources))
    wanted, dtype = seen.time_lengths(node.output), graph.type(node.output).dtype
    names = (shape.input(0) for shape in shapes if shape)
    alike = (n for n in names if seen.time_lengths(n) == wanted and graph.type(n).dtype == dtype)
    return known(next((n for n in alike if seen.follow_one_length([n, node.output])), None))


def _spread(short: str, like: str | None, node: Node, builder: Builder, seen: Observed) -> None:
    """Gives ``short`` the length of ``like``, by adding a row of zeros."""
    if like is None:
        same(node, builder, short)
        return
    stem = f"{node.output}/zeros"
    shape = [-1 if dim is None else 1 for dim in seen.dims(node.output) or ()]
    builder.op(
        "Add", [zeros_along_time(like, shape, stem, builder, seen), short], stem, node.output
    )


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
