"""Exact rewrites of what exporters write and Hexagon runs slowly. They come before the masks."""

from itertools import accumulate, pairwise

import numpy as np

from tilepass.model.builder import Builder, set_attribute
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import FLOATS, known_size
from tilepass.passes.algebra.loop import Outcome, rewrite_matches
from tilepass.passes.ops.windows import TO_THE_END
from tilepass.passes.through.windows import by_phase

_WIDEST_FLIP = 1024  # The work grows with the square of the channels.
_SHORTEST_HOP = 16  # It becomes the channels, which the NPU holds in blocks.
_NEUTRAL = {"Add": 0, "Mul": 1}


def flips_as_convs(builder: Builder) -> Outcome:
    """A Slice that reverses the channels, as the flows of VITS have, as a 1×1 Conv."""

    def rewrite(node: Node, channels: int, builder: Builder) -> None:
        graph, data = builder.graph, node.input(0)
        matrix = np.eye(channels, dtype=graph.type(data).numpy_dtype)[::-1]
        kernel = matrix.reshape(*matrix.shape, *(1 for _ in graph.shape(data)[2:]))
        inputs = [data, builder.constant(kernel, f"{node.output}/flip")]
        builder.op("Conv", inputs, f"{node.output}/flip", node.output)

    return rewrite_matches(builder, builder.graph.producer, _flipped, lambda *_: None, rewrite)


def _flipped(node: Node, graph: Graph) -> int | None:
    if node.op != "Slice" or graph.ints(node, "steps", 4) != [-1]:
        return None
    shape = graph.shape(node.input(0))
    if graph.type(node.output).dtype not in FLOATS or len(shape) not in (3, 4):
        return None
    channels, on_channels = shape[1], graph.ints(node, "axes", 3) in ([1], [1 - len(shape)])
    is_whole = graph.shape(node.output)[1:2] == (channels,)
    fits = isinstance(channels, int) and channels <= _WIDEST_FLIP
    return int(channels or 0) if on_channels and is_whole and fits else None


def pads_into_convs(builder: Builder) -> Outcome:
    """A Pad of zeros before a Conv, which in a bucket would make a length of its own."""

    def rewrite(node: Node, found: tuple[str, list[int]], builder: Builder) -> None:
        data, pads = found
        set_attribute(builder.clone(node, [data, *node.inputs[1:]], node.output), "pads", pads)

    return rewrite_matches(builder, builder.graph.producer, _padded, lambda *_: None, rewrite)


def _padded(node: Node, graph: Graph) -> tuple[str, list[int]] | None:
    pad = graph.made_by(node.input(0), "Pad") if node.op == "Conv" else None
    if pad is None or node.attribute("auto_pad", b"NOTSET") != b"NOTSET" or pad.input(3):
        return None
    is_zero = not pad.input(2) or graph.scalar(pad.input(2)) == 0
    widths = np.reshape(graph.ints(pad, "pads", 1) or [-1, -1], (2, -1))
    if pad.attribute("mode", b"constant") != b"constant" or not is_zero:
        return None
    if widths.min() < 0 or widths[:, :2].any():
        return None
    return pad.input(0), (widths[:, 2:].ravel() + node.attribute("pads", 0)).tolist()


def without_idle_ops(builder: Builder) -> Outcome:
    """A sum with zeros or a product with ones, as a model without a speaker's vector has."""

    def rewrite(node: Node, data: str, builder: Builder) -> None:
        builder.op("Identity", [data], f"{node.output}/same", node.output)

    return rewrite_matches(builder, builder.graph.producer, _unchanged, lambda *_: None, rewrite)


def _unchanged(node: Node, graph: Graph) -> str | None:
    if node.op not in _NEUTRAL:
        return None
    for data, other in (node.inputs, node.inputs[::-1]):
        values, shape = graph.array(other), graph.shape(data)
        if values is None or (values != _NEUTRAL[node.op]).any() or values.ndim > len(shape):
            continue
        if all(own in (1, dim) for own, dim in zip(values.shape[::-1], shape[::-1], strict=False)):
            return data
    return None


def convs_by_part(builder: Builder) -> Outcome:
    """A Conv whose result is only cut by channel, as one Conv for each part."""

    def rewrite(node: Node, conv: Node, builder: Builder) -> None:
        graph = builder.graph
        for name, channels in _parts(node, graph).items():
            arrays = (graph.array(weight) for weight in conv.reads[1:])
            weights = [
                builder.constant(a[channels], f"{name}/part") for a in arrays if a is not None
            ]
            builder.clone(conv, [conv.input(0), *weights], name, builder.fresh(f"{name}/conv"))

    return rewrite_matches(builder, builder.graph.producer, _cut_conv, lambda *_: None, rewrite)


def _cut_conv(node: Node, graph: Graph) -> Node | None:
    conv = graph.producer.get(node.input(0)) if _parts(node, graph) else None
    while conv is not None and conv.op == "Identity":
        conv = graph.producer.get(conv.input(0))
    if conv is None or conv.op != "Conv" or conv.attribute("group", 1) != 1:
        return None
    has_weights = all(graph.constant(name) is not None for name in conv.reads[1:])
    return conv if has_weights and _is_only_cut(conv.output, graph) else None


def _is_only_cut(name: str, graph: Graph) -> bool:
    """A cut before a Tanh stays: it keeps that apart from the Conv faster than a Clip would."""

    def cuts(node: Node) -> bool:
        if node.op == "Identity":
            return _is_only_cut(node.output, graph)
        parts = _parts(node, graph)
        return bool(parts) and all(n.op != "Tanh" for part in parts for n in graph.readers(part))

    return name not in graph.outputs and all(map(cuts, graph.readers(name)))


def _parts(node: Node, graph: Graph) -> dict[str, slice]:
    """The channels of each output, if ``node`` only cuts its input by channel."""
    on_channels = ([1], [1 - len(graph.shape(node.input(0)))])
    if node.op == "Slice" and graph.ints(node, "axes", 3) in on_channels:
        starts, ends, steps = (graph.ints(node, "", position) for position in (1, 2, 4))
        if starts and ends and steps in ([], [1]):
            return {node.output: slice(starts[0], ends[0])}
    if node.op == "Split" and [node.attribute("axis", 0)] in on_channels:
        sizes = [graph.shape(name)[1:2] for name in node.outputs]
        if all(size and isinstance(size[0], int) for size in sizes):
            bounds = pairwise(accumulate(map(known_size, sizes), initial=0))
            return {name: slice(*ends) for name, ends in zip(node.outputs, bounds, strict=True)}
    return {}


def overlap_adds_as_convs(builder: Builder) -> Outcome:
    """A long-strided ConvTranspose to one channel, as an inverse STFT is, as a Conv to one hop."""

    def rewrite(node: Node, kernel: Array, builder: Builder) -> None:
        op = builder.under(f"{node.output}/", "hops")
        (hop,), (before, after) = node.attribute("strides"), node.attribute("pads", [0, 0])
        taps = by_phase(kernel, hop, 0)
        bias = builder.graph.array(node.input(2))
        arrays = [taps.kernel] if bias is None else [taps.kernel, np.tile(bias, hop)]
        weights = [builder.constant(array, f"{node.output}/hops") for array in arrays]
        hops = op("Conv", node.input(0), *weights, pads=[-taps.start] * 2)
        row = op("Reshape", op("Transpose", hops, perm=[0, 2, 1]), builder.ints([0, 1, -1]))
        end = -(-kernel.shape[-1] % hop + after) or TO_THE_END
        op("Slice", row, *map(builder.ints, ([before], [end], [2])), out=node.output)

    return rewrite_matches(builder, builder.graph.producer, _overlap_add, lambda *_: None, rewrite)


def _overlap_add(node: Node, graph: Graph) -> Array | None:
    kernel = graph.array(node.input(1)) if node.op == "ConvTranspose" else None
    if kernel is None or kernel.ndim != 3 or not all(map(graph.constant, node.reads[1:])):
        return None
    usual = {"group": 1, "dilations": [1], "output_padding": [0], "auto_pad": b"NOTSET"}
    is_plain = all(node.attribute(name, value) == value for name, value in usual.items())
    is_long = _SHORTEST_HOP <= node.attribute("strides", [1])[0] <= kernel.shape[-1]
    fits = is_plain and is_long and kernel.shape[1] == 1 and not node.attribute("output_shape")
    return kernel if fits else None


STREAMLINING = (
    without_idle_ops,
    flips_as_convs,
    pads_into_convs,
    convs_by_part,
    overlap_adds_as_convs,
)
