"""Workarounds for Resize and for the kinds of ConvTranspose that go wrong.

Channels are the NPU's last axis. So with them last, stretching time is one Tile or Pad of the
channels, and a Reshape that moves nothing.
"""

from collections.abc import Callable

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.constants import results_of
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import known_size
from tilepass.passes.ops.rule import Refusal, SlidingWindow
from tilepass.passes.ops.windows import (
    TO_THE_END,
    repeats_samples,
    resize_scales,
    transposed_convolution,
)
from tilepass.passes.repairs.convs import known_kernel


def is_resize(node: Node, graph: Graph) -> bool:
    return node.op == "Resize" and node.output not in graph.weights


def replace_resize(node: Node, builder: Builder) -> None:
    graph = builder.graph
    scales = resize_scales(node, graph) or []
    whole = len(scales) > 2 and scales[:2] == [1, 1] and all(s.is_integer() for s in scales)
    is_linear = node.attribute("mode", b"nearest") == b"linear"
    if whole and repeats_samples(node):
        _repeat(node, [int(scale) for scale in scales[2:]], builder, node.output)
    elif whole and is_linear and len(scales) == 3:
        _interpolate(node, int(scales[2]), builder)
    elif node.attribute("mode", b"nearest") == b"nearest":
        _pick(node, builder)
    else:
        raise Refusal("only nearest, and linear by a whole factor, have an exact stand-in")


def _repeat(node: Node, factors: list[int], builder: Builder, output: str = "") -> str:
    def copies(value: str, axis: int, factor: int, _: int) -> str:
        repeats = [factor if a == axis else 1 for a in range(len(factors) + 2)]
        return builder.op("Tile", [value, repeats], f"{node.output}/copies")

    return _stretch(node.input(0), node, factors, copies, builder, output)


def _interpolate(node: Node, factor: int, builder: Builder) -> None:
    """Each output lies between two inputs, so this is a mean over repeated samples."""
    placing = node.attribute("coordinate_transformation_mode", b"half_pixel")
    channels = builder.graph.shape(node.input(0))[1]
    if placing not in (b"asymmetric", b"half_pixel", b"pytorch_half_pixel"):
        raise Refusal("where it samples depends on the length, so it has no exact stand-in")
    if not isinstance(channels, int):
        raise Refusal("its channel count is not fixed; give --shape with --pin")
    taps, begin = np.ones(factor), 0 if placing == b"asymmetric" else factor // 2
    if begin and factor % 2 == 0:
        taps = np.convolve(taps, [0.5, 0.5])

    repeated = _repeat(node, [factor], builder)
    pads = [0, 0, begin, 0, 0, len(taps) - 1 - begin]
    padded = builder.op("Pad", [repeated, pads], f"{node.output}/ends", mode="edge")
    dtype = builder.graph.type(node.input(0)).numpy_dtype
    kernel = builder.constant(np.tile(taps / factor, (channels, 1, 1)).astype(dtype), "mean")
    builder.op("Conv", [padded, kernel], f"{node.output}/mean", node.output, group=channels)


def _pick(node: Node, builder: Builder) -> None:
    """Any other nearest Resize, as a Gather on each axis. The op itself says from where."""
    graph = builder.graph
    source, target = graph.type(node.input(0)), graph.type(node.output)
    parameters = {name: graph.array(name) for name in node.reads[1:]}
    known = (
        source.is_static and target.is_static and all(v is not None for v in parameters.values())
    )
    if not known or node.attribute("coordinate_transformation_mode") == b"tf_crop_and_resize":
        raise Refusal("its sizes are not fixed; give --shape with --pin, or use tilepass bucket")
    value, shape = node.input(0), graph.dims(node.input(0))
    places = np.arange(known_size(shape), dtype=np.float64).reshape(shape)
    picked = results_of(node, {node.input(0): places, **parameters}, graph)[0].astype(np.int64)
    for axis, indices in enumerate(np.array(np.unravel_index(picked, shape))):
        line = np.moveaxis(indices, axis, 0).reshape(indices.shape[axis], -1)[:, 0]
        if not np.array_equal(line, np.arange(shape[axis])):
            chosen = builder.constant(line.astype(np.int64), "places")
            value = builder.op("Gather", [value, chosen], f"{node.output}/picked", axis=axis)
    builder.op("Identity", [value], f"{node.output}/picked", node.output)


def is_grouped_or_dilated(node: Node, graph: Graph) -> bool:
    unusual = node.attribute("group", 1) > 1 or max(node.attribute("dilations", [1])) > 1
    return node.op == "ConvTranspose" and unusual


def replace_transposed(node: Node, builder: Builder) -> None:
    """Zeros between the samples, then a Conv with the kernel turned round."""
    graph, group = builder.graph, node.attribute("group", 1)
    weights = known_kernel(node.input(1), graph)
    rank = weights.ndim
    windows = [transposed_convolution(node, graph, axis) for axis in range(2, rank)]

    def zeros(value: str, axis: int, factor: int, size: int) -> str:
        return builder.lengthened(value, rank, axis, (factor - 1) * size, f"{node.output}/zeros")

    data = _stretch(node.input(0), node, [window.up for window in windows], zeros, builder)
    kernel = builder.constant(_turned(weights, group), f"{node.input(1)}/turned")
    builder.op(
        "Conv",
        [_cropped(data, windows, builder), kernel, *node.inputs[2:]],
        f"{node.output}/conv",
        node.output,
        group=group,
        dilations=node.attribute("dilations", [1] * len(windows)),
        pads=[max(w.begin, 0) for w in windows] + [max(w.end, 0) for w in windows],
    )


def _turned(weights: Array, group: int) -> Array:
    inputs, outputs, *taps = weights.shape
    by_group = weights.reshape(group, inputs // group, outputs, *taps).swapaxes(1, 2)
    kernel = by_group.reshape(group * outputs, inputs // group, *taps)
    return np.ascontiguousarray(np.flip(kernel, tuple(range(2, weights.ndim))))


def _cropped(value: str, windows: list[SlidingWindow], builder: Builder) -> str:
    if all(window.begin >= 0 and window.end >= 0 for window in windows):
        return value
    starts = [max(-window.begin, 0) for window in windows]
    ends = [window.end if window.end < 0 else TO_THE_END for window in windows]
    return builder.op(
        "Slice", [value, starts, ends, range(2, 2 + len(windows))], f"{value}/cropped"
    )


def _stretch(
    value: str,
    node: Node,
    factors: list[int],
    widen: Callable[[str, int, int, int], str],
    builder: Builder,
    output: str = "",
) -> str:
    """Stretch each spatial axis by widening the axis after it, which is given with its size."""
    shape, rank = builder.graph.shape(value), len(factors) + 2
    dims = [shape[0], *shape[2:], shape[1]] if len(shape) == rank else [None] * rank
    stretched = [(axis, factor) for axis, factor in enumerate(factors, 1) if factor != 1]
    if stretched and not all(isinstance(dim, int) for dim in dims[stretched[0][0] + 1 :]):
        raise Refusal("its sizes are not fixed; give --shape with --pin, or use tilepass bucket")
    stem = f"{node.output}/stretched"
    value = builder.op("Transpose", [value], stem, perm=[0, *range(2, rank), 1])
    for axis, factor in stretched:
        after = [known_size([dim]) for dim in dims[axis + 1 :]]
        wide = widen(value, axis + 1, factor, after[0])
        value = builder.op("Reshape", [wide, [0] * axis + [-1, *after]], stem)
    return builder.op("Transpose", [value], stem, output, perm=[0, rank - 1, *range(1, rank - 1)])
