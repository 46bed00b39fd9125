"""Exact rewrites of what exporters write and Hexagon runs slowly. They come before the masks."""

from itertools import accumulate, pairwise

import numpy as np

from tilepass.model.builder import Builder, set_attribute
from tilepass.model.graph import Graph, Node
from tilepass.model.types import FLOATS, known_size
from tilepass.passes.ops.windows import TO_THE_END, fill_of, slice_lists, spatial_pads
from tilepass.passes.rewriting import Replaces
from tilepass.passes.through.windows import by_phase

_WIDEST_FLIP = 1024  # The work grows with the square of the channels.
_SHORTEST_HOP = 16  # It becomes the channels, which the NPU holds in blocks.
_NEUTRAL = {"Add": 0, "Mul": 1}


def flips_as_convs(node: Node, graph: Graph, builder: Builder) -> Replaces:
    """A Slice that reverses the channels, as the flows of VITS have, as a 1×1 Conv."""
    if node.op != "Slice" or graph.ints(node, "steps", 4) != [-1]:
        return
    kind, shape = graph.type(node.output), graph.shape(node.input(0))
    if kind.dtype not in FLOATS or len(shape) not in (3, 4):
        return
    channels, on_channels = shape[1], graph.ints(node, "axes", 3) in ([1], [1 - len(shape)])
    is_whole = graph.shape(node.output)[1:2] == (channels,)
    if on_channels and is_whole and isinstance(channels, int) and channels <= _WIDEST_FLIP:
        yield node
        matrix = np.eye(channels, dtype=kind.numpy_dtype)[::-1]
        kernel, stem = matrix.reshape(*matrix.shape, *(1 for _ in shape[2:])), f"{node.output}/flip"
        builder.op("Conv", [node.input(0), builder.constant(kernel, stem)], stem, node.output)


def pads_into_convs(node: Node, graph: Graph, builder: Builder) -> Replaces:
    """A Pad of zeros before a Conv, which in a bucket would make a length of its own."""
    pad = graph.made_by(node.input(0), "Pad") if node.op == "Conv" else None
    if pad is None or node.attribute("auto_pad", b"NOTSET") != b"NOTSET":
        return
    is_zero = pad.attribute("mode", b"constant") == b"constant" and fill_of(pad, graph) == 0
    if is_zero and (widths := spatial_pads(pad, graph)):
        yield node
        pads = np.add(widths, node.attribute("pads", 0)).tolist()
        set_attribute(builder.clone(node, [pad.input(0), *node.inputs[1:]]), "pads", pads)


def without_idle_ops(node: Node, graph: Graph, builder: Builder) -> Replaces:
    """A sum with zeros or a product with ones, as a model without a speaker's vector has."""
    if node.op not in _NEUTRAL:
        return
    for data, other in (node.inputs, node.inputs[::-1]):
        values, shape = graph.array(other), graph.shape(data)
        if values is None or (values != _NEUTRAL[node.op]).any() or values.ndim > len(shape):
            continue
        if all(own in (1, dim) for own, dim in zip(values.shape[::-1], shape[::-1], strict=False)):
            yield node
            builder.op("Identity", [data], f"{node.output}/same", node.output)
            return


def convs_by_part(node: Node, graph: Graph, builder: Builder) -> Replaces:
    """A Conv whose result is only cut by channel, as one Conv for each part."""
    conv = graph.producer.get(node.input(0)) if (parts := _parts(node, graph)) else None
    while conv is not None and conv.op == "Identity":
        conv = graph.producer.get(conv.input(0))
    if conv is None or conv.op != "Conv" or conv.attribute("group", 1) != 1:
        return
    if all(map(graph.constant, conv.reads[1:])) and _is_only_cut(conv.output, graph):
        yield node
        arrays = [np.asarray(graph.array(weight)) for weight in conv.reads[1:]]
        for name, channels in parts.items():
            weights = [builder.constant(array[channels], f"{name}/part") for array in arrays]
            builder.clone(conv, [conv.input(0), *weights], name, builder.fresh(f"{name}/conv"))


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
    if node.op == "Slice":
        starts, ends, axes, steps = slice_lists(node, graph)
        if starts and ends and axes in on_channels and steps in ([], [1]):
            return {node.output: slice(starts[0], ends[0])}
    if node.op == "Split" and [node.attribute("axis", 0)] in on_channels:
        sizes = [graph.shape(name)[1:2] for name in node.outputs]
        if all(size and isinstance(size[0], int) for size in sizes):
            bounds = pairwise(accumulate(map(known_size, sizes), initial=0))
            return {name: slice(*ends) for name, ends in zip(node.outputs, bounds, strict=True)}
    return {}


def overlap_adds_as_convs(node: Node, graph: Graph, builder: Builder) -> Replaces:
    """A long-strided ConvTranspose to one channel, as an inverse STFT is, as a Conv to one hop."""
    kernel = graph.array(node.input(1)) if node.op == "ConvTranspose" else None
    if kernel is None or kernel.ndim != 3 or not all(map(graph.constant, node.reads[1:])):
        return
    usual = {"group": 1, "dilations": [1], "output_padding": [0], "auto_pad": b"NOTSET"}
    is_plain = all(node.attribute(name, value) == value for name, value in usual.items())
    hop, (before, after) = node.attribute("strides", [1])[0], node.attribute("pads", [0, 0])
    is_long = _SHORTEST_HOP <= hop <= kernel.shape[-1]
    if is_plain and is_long and kernel.shape[1] == 1 and not node.attribute("output_shape"):
        yield node
        op = builder.under(f"{node.output}/", "hops")
        taps, bias = by_phase(kernel, hop, 0), graph.array(node.input(2))
        arrays = [taps.kernel] if bias is None else [taps.kernel, np.tile(bias, hop)]
        weights = [builder.constant(array, f"{node.output}/hops") for array in arrays]
        hops = op("Conv", node.input(0), *weights, pads=[-taps.start] * 2)
        row = op("Reshape", op("Transpose", hops, perm=[0, 2, 1]), [0, 1, -1])
        end = -(-kernel.shape[-1] % hop + after) or TO_THE_END
        op("Slice", row, [before], [end], [2], out=node.output)


STREAMLINING = (
    without_idle_ops,
    flips_as_convs,
    pads_into_convs,
    convs_by_part,
    overlap_adds_as_convs,
)
