"""The ops that slide along time or change its length, each read as a SlidingWindow."""

from collections.abc import Callable

import numpy as np

from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.positions import data_time
from tilepass.passes.ops.rule import Beyond, Refusal, SlidingWindow, Step, Times
from tilepass.runner.lengths import Time

WindowReader = Callable[[Node, Graph, int], SlidingWindow]
TO_THE_END = 2**31 - 1  # A Slice that ends here or later ends with its input.
# The ways of placing and rounding samples with which a nearest Resize repeats each one.
_REPEATING = {
    "asymmetric": ("floor",),
    "tf_half_pixel_for_nn": ("floor",),
    "half_pixel": ("round_prefer_floor", "round_prefer_ceil"),
    "pytorch_half_pixel": ("round_prefer_floor", "round_prefer_ceil"),
}


def sliding(read: WindowReader) -> Callable[[Node, Graph, Times], Step]:
    def follow(node: Node, graph: Graph, times: Times) -> Step:
        time = data_time(node, times)
        window = read(node, graph, time.axis)
        return Step("window", Time(time.axis, window.length(time.length)), window)

    return follow


def _kernel(node: Node, graph: Graph, axis: int) -> SlidingWindow:
    """The span, the stride and the pads that a node's attributes give along ``axis``."""
    kernel = node.attribute("kernel_shape") or graph.shape(node.input(1))[2:]
    index, count = axis - 2, len(kernel)
    size = kernel[index] if 0 <= index < count else None
    if not isinstance(size, int):
        raise Refusal("it needs time on a spatial axis, and a fixed kernel")
    stride = node.attribute("strides", [1] * count)[index]
    span = (size - 1) * node.attribute("dilations", [1] * count)[index] + 1
    begin, end = node.attribute("pads", [0, 0] * count)[index::count]
    automatic = node.attribute("auto_pad", b"NOTSET")
    if automatic.startswith(b"SAME"):
        transposed = node.op == "ConvTranspose"
        if span < stride if transposed else stride != 1:
            raise Refusal("its automatic pads change with the length; export explicit ones")
        total = span - stride
        begin = total // 2 if automatic == b"SAME_UPPER" else total - total // 2
        end = total - begin
    return SlidingWindow(span, stride, begin=begin, end=end)


def convolution(node: Node, graph: Graph, axis: int) -> SlidingWindow:
    return _kernel(node, graph, axis)._replace(beyond=0.0)


def transposed_convolution(node: Node, graph: Graph, axis: int) -> SlidingWindow:
    span, up, _, begin, end, _ = _kernel(node, graph, axis)
    if node.attribute("output_shape"):
        raise Refusal("its output_shape fixes the length")
    extra = node.attribute("output_padding", [0] * axis)[axis - 2]
    return SlidingWindow(span, 1, up, span - 1 - begin, span - up - end + extra, beyond=0.0)


def pooling(node: Node, graph: Graph, axis: int) -> SlidingWindow:
    window = _kernel(node, graph, axis)
    pads_with_zeros = node.op == "AveragePool" and node.attribute("count_include_pad")
    if node.attribute("ceil_mode") or len(node.outputs) > 1 or (window.end and not pads_with_zeros):
        raise Refusal("it treats the end of the time axis apart, which padding moves")
    return window._replace(beyond=0.0 if window.end else None)


def pads_of(node: Node, graph: Graph) -> list[int] | None:
    """The widths of a Pad, if they are constant, not negative, and given for every axis."""
    pads = graph.ints(node, "pads", 1) if node.op == "Pad" and not node.input(3) else None
    return pads if pads and min(pads) >= 0 else None


def spatial_pads(node: Node, graph: Graph) -> list[int]:
    """The same, as a Conv lists them. Empty if it pads the batch or the channels."""
    begins, ends = np.reshape(pads_of(node, graph) or [], (2, -1)).tolist()
    return [] if any(begins[:2] + ends[:2]) else begins[2:] + ends[2:]


def fill_of(pad: Node, graph: Graph) -> float | None:
    return graph.scalar(pad.input(2)) if pad.input(2) else 0.0


def padding(node: Node, graph: Graph, axis: int) -> SlidingWindow:
    if not (pads := pads_of(node, graph)):
        raise Refusal("its pads must be constant, not negative, and given for every axis")
    begin, end = pads[axis :: len(pads) // 2]
    mode = node.attribute("mode", b"constant").decode()
    if mode == "wrap" and (begin or end):
        raise Refusal("it wraps round the end of the time axis, which padding moves")
    beyond: Beyond = mode
    if mode == "constant":
        beyond = fill_of(node, graph)
        if end and (beyond is None or not abs(beyond) < float("inf")):
            raise Refusal("it pads with a value that is not a finite constant")
    return SlidingWindow(begin=begin, end=end, beyond=beyond if end else None)


def slicing(node: Node, graph: Graph, times: Times) -> Step:
    """A crop of time, or else a fixed number of samples from one of its ends."""
    time = data_time(node, times)
    start, end, step = _bounds(node, graph, time.axis)
    if start >= 0 and not 0 <= end < TO_THE_END and step >= 1:
        window = SlidingWindow(stride=step, begin=-start, end=min(end, 0))
        return Step("window", Time(time.axis, window.length(time.length)), window)
    fixed_part(node, graph, time)
    return Step("ends", None)


def fixed_part(node: Node, graph: Graph, time: Time) -> range:
    """The samples that a Slice takes at every length. Below 0, they count from the end."""
    start, end, step = _bounds(node, graph, time.axis)
    if step < 1:
        raise Refusal("it reverses time")
    part = range(start, 0 if start < 0 and end >= TO_THE_END else end, step)
    is_at_one_end = start >= 0 or end < 0 or end >= TO_THE_END
    if not (part and is_at_one_end and max(-part.start, part.stop) <= time.length.at(1)):
        raise Refusal("it takes a fixed part of time, which a short input does not fill")
    if len(graph.ints(node, "starts", 1) or ()) > 1:
        raise Refusal("it takes a fixed part of time, and cuts other axes too")
    return part


def slice_lists(node: Node, graph: Graph) -> list[list[int] | None]:
    """The starts, ends, axes and steps of a Slice."""
    return [graph.ints(node, name, n) for n, name in enumerate(("starts", "ends", "axes", ""), 1)]


def _bounds(node: Node, graph: Graph, axis: int) -> tuple[int, int, int]:
    """The start, the end and the step of a Slice along ``axis``."""
    starts, ends, axes, steps = slice_lists(node, graph)
    if starts is None or ends is None or axes is None or steps is None:
        raise Refusal("its bounds are known only when the model runs")
    rank = len(graph.shape(node.input(0))) or axis + 1
    axes = [own % rank for own in axes] or list(range(len(starts)))
    if axis not in axes:
        return 0, TO_THE_END, 1
    index = axes.index(axis)
    return starts[index], ends[index], steps[index] if steps else 1


def resize_scales(node: Node, graph: Graph) -> list[float] | None:
    """The factor of every axis, if constants give it."""
    rank = len(graph.shape(node.input(0)))
    scales = graph.array(node.input(2))
    if scales is None or not scales.size:
        return None
    axes = (axis % rank for axis in node.attribute("axes", range(rank)))
    by_axis = dict(zip(axes, scales.tolist(), strict=False))
    return [by_axis.get(axis, 1.0) for axis in range(rank)]


def repeats_samples(node: Node) -> bool:
    """Whether this Resize, by a whole factor, only repeats each sample."""
    placing = node.attribute("coordinate_transformation_mode", b"half_pixel").decode()
    rounding = node.attribute("nearest_mode", b"round_prefer_floor").decode()
    is_nearest = node.attribute("mode", b"nearest") == b"nearest"
    return is_nearest and rounding in _REPEATING.get(placing, ())


def resizing(node: Node, graph: Graph, axis: int) -> SlidingWindow:
    scales = resize_scales(node, graph)
    if not scales or not scales[axis].is_integer():
        raise Refusal("it must stretch time by a constant, whole factor")
    up = int(scales[axis])
    if up == 1 or repeats_samples(node):
        return SlidingWindow(up=up)
    placing = node.attribute("coordinate_transformation_mode", b"half_pixel").decode()
    if node.attribute("mode", b"nearest") == b"cubic" or placing not in _REPEATING:
        raise Refusal("where it samples depends on the length")
    return SlidingWindow(2 * up + 1, up=up, begin=up, end=up, beyond="edge")


def unpacking(node: Node, graph: Graph, axis: int) -> SlidingWindow:
    if axis == 1:
        raise Refusal("its channels run along time")
    return SlidingWindow(up=node.attribute("blocksize") if axis else 1)
