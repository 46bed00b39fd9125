"""Nodes whose parameters an exporter computes from Shape, said with constants."""

from math import prod

import numpy as np

from tilepass.importing.exports.spelling import known, need, same
from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.passes.ops.windows import TO_THE_END


def _target(dims: list[int | None] | None) -> list[int] | None:
    if dims is None or dims.count(None) > 1 or 0 in dims:
        return None
    return [-1 if dim is None else dim for dim in dims]


def reshape(node: Node, builder: Builder, seen: Observed) -> None:
    source, target = _target(seen.dims(node.input(0))), known(_target(seen.dims(node.output)))
    if source and _starts_group_norm(node, builder.graph) and source[1] % target[1] == 0:
        # Time keeps an axis of its own, so that its padding stays at the end.
        target = [*target[:2], source[1] // target[1], *source[2:]]
    if seen.shapes[node.input(0)] == seen.shapes[node.output]:
        same(node, builder)
    else:
        builder.op("Reshape", [node.input(0), builder.ints(target)], node.label, node.output)


def _starts_group_norm(node: Node, graph: Graph) -> bool:
    norm = graph.sole_reader(node.output)
    back = graph.sole_reader(norm.output) if norm and norm.op == "InstanceNormalization" else None
    return back is not None and back.op == "Reshape"


def group_norm(node: Node, builder: Builder, seen: Observed) -> None:
    """As PyTorch spells it, which is the form that has a mask."""
    shape, groups = known(_target(seen.dims(node.input(0)))), node.attribute("num_groups")
    need(shape[1] >= 0)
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
        same(node, builder, joined)
        return
    column = builder.ints([-1, *(1,) * (len(shape) - 2)])
    scale, bias = (op("Reshape", name, column) for name in node.inputs[1:])
    op("Add", op("Mul", joined, scale), bias, out=node.output)


def squeeze(node: Node, builder: Builder, seen: Observed) -> None:
    if not builder.graph.ints(node, "axes", 1):
        reshape(node, builder, seen)


def slice_(node: Node, builder: Builder, seen: Observed) -> None:
    """A bound that moves with the length becomes one that counts from the end."""
    axes, steps = (name and known(seen.constant(name)).tolist() for name in map(node.input, (3, 4)))

    def bounds(name: str) -> list[int]:
        need(name in seen.values or name not in seen.runs)
        runs = np.array(known(seen.each_run(name))).T
        sizes = (seen.lengths(node.input(0), axis) for axis in axes or range(len(runs)))
        return [*map(_bound, runs, sizes)]

    starts, ends = map(bounds, node.inputs[1:3])
    if not any(starts) and min(ends) >= TO_THE_END and all(step == 1 for step in steps):
        same(node, builder)
        return
    inputs = [node.input(0), builder.ints(starts), builder.ints(ends), *node.inputs[3:]]
    shape = _target(seen.dims(node.output))
    if not shape or -1 in shape or seen.time_axis(node.input(0)) is None:
        builder.clone(node, inputs, node.output)
        return
    # Shape inference cannot tell that every length fills a cache, so a Reshape says its size.
    cache = builder.clone(node, inputs, builder.fresh(f"{node.output}/cache")).output[0]
    builder.op("Reshape", [cache, builder.ints(shape)], f"{node.output}/sized", node.output)


def _bound(values: Array, sizes: tuple[int, ...]) -> int:
    if (values == values[0]).all():
        return int(values[0])
    places = np.where(values < 0, values + sizes, values)
    if (places == places[0]).all():
        return int(places[0])
    from_end = np.minimum(places - sizes, 0)
    need((from_end == from_end[0]).all())
    return int(from_end[0]) or TO_THE_END


def pad(node: Node, builder: Builder, seen: Observed) -> None:
    """Pads for every axis, with a Slice for those below zero."""
    pads = np.zeros((2, seen.rank(node.input(0))), np.int64)
    axes = known(seen.constant(node.input(3))) if node.input(3) else slice(None)
    pads[:, axes] = known(seen.constant(node.input(1))).reshape(2, -1)
    value = node.input(0)
    if pads.min() < 0:
        starts, ends = np.maximum(-pads[0], 0), np.where(pads[1] < 0, pads[1], TO_THE_END)
        bounds = map(builder.ints, (starts.tolist(), ends.tolist()))
        value = builder.op("Slice", [value, *bounds], f"{node.output}/cropped")
    if pads.max() <= 0:
        same(node, builder, value)
        return
    widths = builder.ints(np.maximum(pads, 0).ravel().tolist())
    builder.clone(node, [value, widths, *filter(None, node.inputs[2:3])], node.output)


def split(node: Node, builder: Builder, seen: Observed) -> None:
    """The compiler takes no empty part. As Slices, those that nothing reads can go."""
    axis, start = node.attribute("axis", 0), 0
    sizes = [known(known(seen.dims(name))[axis]) for name in node.outputs]
    need(0 in sizes)
    for name, size in zip(node.outputs, sizes, strict=True):
        bounds = map(builder.ints, ([start], [start + size], [axis]))
        inputs = [node.input(0)] if size == sum(sizes) else [node.input(0), *bounds]
        builder.op("Slice" if inputs[1:] else "Identity", inputs, f"{name}/part", name)
        start += size


def concat(node: Node, builder: Builder, seen: Observed) -> None:
    """Empty parts are left out, and zeros joined on along time are a Pad."""
    axis, dims = node.attribute("axis"), known(seen.dims(node.output))
    parts = [name for name in node.inputs if 0 not in (seen.dims(name) or ())]
    if 0 < len(parts) < len(node.inputs) and dims[axis]:
        builder.clone(node, parts, node.output)
        return
    values = [*map(seen.constant, node.inputs)]
    data = [position for position, value in enumerate(values) if value is None or value.any()]
    need(len(data) == 1 and dims[axis] is None)
    sizes = [0 if value is None else value.shape[axis] for value in values]
    pads = np.zeros((2, len(dims)), np.int64)
    pads[:, axis] = sum(sizes[: data[0]]), sum(sizes[data[0] + 1 :])
    inputs = [node.inputs[data[0]], builder.ints(pads.ravel().tolist())]
    builder.op("Pad", inputs, node.label, node.output)


def resize(node: Node, builder: Builder, seen: Observed) -> None:
    """Sizes that are a whole multiple of the input's become scales."""
    ratios = np.array(seen.shapes[node.output]) / np.maximum(seen.shapes[node.input(0)], 1)
    is_whole = (ratios == ratios[0].round()).all() and prod(ratios[0]) > 0
    need(node.input(3) and is_whole and not node.attribute("axes"))
    scales = builder.constant(ratios[0].astype(np.float32), "scales")
    builder.clone(node, [*node.inputs[:2], scales], node.output)


def first_samples(node: Node, builder: Builder, seen: Observed) -> None:
    """``y[..., :k] = u``, with which a streaming ConvTranspose takes in its cache, as a Concat."""
    data, indices, updates = node.inputs
    axis, places = known(seen.time_axis(data)), known(seen.constant(indices))
    need(node.attribute("reduction", b"none") == b"none")
    need(axis < places.shape[-1] and places.size)
    shape = list(seen.shapes[data][0])
    shape[axis] = count = int(places[..., axis].max()) + 1
    in_order = np.argwhere(np.ones(shape[: places.shape[-1]]))
    need(np.array_equal(places.reshape(-1, places.shape[-1]), in_order))
    head = builder.op("Reshape", [updates, builder.ints(shape)], f"{node.output}/head")
    bounds = map(builder.ints, ([count], [TO_THE_END], [axis]))
    rest = builder.op("Slice", [data, *bounds], f"{node.output}/rest")
    builder.op("Concat", [head, rest], node.label, node.output, axis=axis)
