"""Nodes whose parameters an exporter computes from Shape, said with constants.

Each function emits the node's replacement and gives True, or emits nothing and gives False.
"""

from math import prod

import numpy as np

from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.passes.ops.windows import TO_THE_END


def same(node: Node, builder: Builder, value: str = "") -> bool:
    builder.op("Identity", [value or node.input(0)], "same", node.output)
    return True


def _constant(name: str, graph: Graph, seen: Observed) -> Array | None:
    return seen.constant(name) if name in seen.values else graph.array(name)


def _target(dims: list[int | None] | None) -> list[int] | None:
    if dims is None or dims.count(None) > 1 or 0 in dims:
        return None
    return [-1 if dim is None else dim for dim in dims]


def reshape(node: Node, builder: Builder, seen: Observed) -> bool:
    source, target = _target(seen.dims(node.input(0))), _target(seen.dims(node.output))
    if target is None:
        return False
    if seen.shapes[node.input(0)] == seen.shapes[node.output]:
        return same(node, builder)
    if source and _starts_group_norm(node, builder.graph) and source[1] % target[1] == 0:
        # Time keeps an axis of its own, so that its padding stays at the end.
        target = [*target[:2], source[1] // target[1], *source[2:]]
    builder.op("Reshape", [node.input(0), builder.ints(target)], node.label, node.output)
    return True


def _starts_group_norm(node: Node, graph: Graph) -> bool:
    norm = graph.sole_reader(node.output)
    back = graph.sole_reader(norm.output) if norm and norm.op == "InstanceNormalization" else None
    return back is not None and back.op == "Reshape"


def group_norm(node: Node, builder: Builder, seen: Observed) -> bool:
    """As PyTorch spells it, which is the form that has a mask."""
    shape, groups = _target(seen.dims(node.input(0))), node.attribute("num_groups")
    if shape is None or shape[1] < 0:
        return False
    op = builder.under(f"{node.output}/")
    dtype, epsilon = builder.graph.type(node.input(1)).numpy_dtype, node.attribute("epsilon", 1e-5)
    by_group = seen.dims(node.input(1)) == [groups]
    plain = [builder.constant(np.full(groups, k, dtype), "plain") for k in (1, 0)]
    split = builder.ints([shape[0], groups, shape[1] // groups, *shape[2:]])
    affine = node.inputs[1:] if by_group else plain
    normal = op(
        "InstanceNormalization", op("Reshape", node.input(0), split), *affine, epsilon=epsilon
    )
    joined = op("Reshape", normal, builder.ints(shape))
    if by_group:
        return same(node, builder, joined)
    column = builder.ints([-1, *(1,) * (len(shape) - 2)])
    scale, bias = (op("Reshape", name, column) for name in node.inputs[1:])
    op("Add", op("Mul", joined, scale), bias, out=node.output)
    return True


def squeeze(node: Node, builder: Builder, seen: Observed) -> bool:
    return not builder.graph.ints(node, "axes", 1) and reshape(node, builder, seen)


def slice_(node: Node, builder: Builder, seen: Observed) -> bool:
    """A bound that moves with the length becomes one that counts from the end."""
    graph, shapes = builder.graph, seen.shapes[node.input(0)]
    axes, steps = (_constant(node.input(n), graph, seen) for n in (3, 4))
    if (node.input(3) and axes is None) or (node.input(4) and steps is None):
        return False
    bounds = []
    for name in node.inputs[1:3]:
        fixed = _constant(name, graph, seen)
        runs = [fixed] * len(shapes) if fixed is not None else seen.values.get(name)
        if runs is None:
            return False
        own = range(len(runs[0])) if axes is None else axes
        sizes = np.array([[shape[axis] for axis in own] for shape in shapes])
        bounds.append([*map(_bound, np.array(runs).T, sizes.T)])
    starts, ends = ([bound for bound in side if bound is not None] for side in bounds)
    if None in (*bounds[0], *bounds[1]):
        return False
    if not any(starts) and min(ends) >= TO_THE_END and (steps is None or (steps == 1).all()):
        return same(node, builder)
    inputs = [node.input(0), builder.ints(starts), builder.ints(ends), *node.inputs[3:]]
    shape = _target(seen.dims(node.output))
    if not shape or -1 in shape or seen.time_axis(node.input(0)) is None:
        builder.clone(node, inputs, node.output)
        return True
    # Shape inference cannot tell that every length fills a cache, so a Reshape says its size.
    cache = builder.clone(node, inputs, builder.fresh(f"{node.output}/cache")).output[0]
    builder.op("Reshape", [cache, builder.ints(shape)], f"{node.output}/sized", node.output)
    return True


def _bound(values: Array, sizes: Array) -> int | None:
    if (values == values[0]).all():
        return int(values[0])
    places = np.where(values < 0, values + sizes, values)
    if (places == places[0]).all():
        return int(places[0])
    from_end = np.minimum(places - sizes, 0)
    return (int(from_end[0]) or TO_THE_END) if (from_end == from_end[0]).all() else None


def pad(node: Node, builder: Builder, seen: Observed) -> bool:
    """Pads for every axis, with a Slice for those below zero."""
    graph, rank = builder.graph, len(seen.shapes[node.input(0)][0])
    given = _constant(node.input(1), graph, seen)
    axes = _constant(node.input(3), graph, seen) if node.input(3) else np.arange(rank)
    if given is None or axes is None:
        return False
    pads = np.zeros((2, rank), np.int64)
    pads[:, axes] = given.reshape(2, -1)
    value = node.input(0)
    if pads.min() < 0:
        starts, ends = np.maximum(-pads[0], 0), np.where(pads[1] < 0, pads[1], TO_THE_END)
        bounds = map(builder.ints, (starts.tolist(), ends.tolist()))
        value = builder.op("Slice", [value, *bounds], f"{node.output}/cropped")
    if pads.max() <= 0:
        return same(node, builder, value)
    widths = builder.ints(np.maximum(pads, 0).ravel().tolist())
    builder.clone(node, [value, widths, *filter(None, node.inputs[2:3])], node.output)
    return True


def _is_empty(name: str, seen: Observed) -> bool:
    return 0 in (seen.dims(name) or ())


def split(node: Node, builder: Builder, seen: Observed) -> bool:
    """The compiler takes no empty part. As Slices, those that nothing reads can go."""
    axis, start = node.attribute("axis", 0), 0
    dims = [seen.dims(name) for name in node.outputs]
    sizes = [size for one in dims if one and (size := one[axis]) is not None]
    if len(sizes) < len(dims) or 0 not in sizes:
        return False
    for name, size in zip(node.outputs, sizes, strict=True):
        bounds = map(builder.ints, ([start], [start + size], [axis]))
        inputs = [node.input(0)] if size == sum(sizes) else [node.input(0), *bounds]
        builder.op("Slice" if inputs[1:] else "Identity", inputs, f"{name}/part", name)
        start += size
    return True


def concat(node: Node, builder: Builder, seen: Observed) -> bool:
    """Empty parts are left out, and zeros joined on along time are a Pad."""
    parts = [name for name in node.inputs if not _is_empty(name, seen)]
    if 0 < len(parts) < len(node.inputs) and (seen.dims(node.output) or [])[node.attribute("axis")]:
        builder.clone(node, parts, node.output)
        return True
    values = [_constant(name, builder.graph, seen) for name in node.inputs]
    data = [position for position, value in enumerate(values) if value is None or value.any()]
    dims = seen.dims(node.output)
    if len(data) != 1 or not dims or dims[axis := node.attribute("axis")] is not None:
        return False
    sizes = [0 if value is None else value.shape[axis] for value in values]
    pads = np.zeros((2, len(dims)), np.int64)
    pads[:, axis] = sum(sizes[: data[0]]), sum(sizes[data[0] + 1 :])
    inputs = [node.inputs[data[0]], builder.ints(pads.ravel().tolist())]
    builder.op("Pad", inputs, node.label, node.output)
    return True


def resize(node: Node, builder: Builder, seen: Observed) -> bool:
    """Sizes that are a whole multiple of the input's become scales."""
    ratios = np.array(seen.shapes[node.output]) / np.maximum(seen.shapes[node.input(0)], 1)
    is_whole = (ratios == ratios[0].round()).all() and prod(ratios[0]) > 0
    if not node.input(3) or not is_whole or node.attribute("axes"):
        return False
    scales = builder.constant(ratios[0].astype(np.float32), "scales")
    builder.clone(node, [*node.inputs[:2], scales], node.output)
    return True
