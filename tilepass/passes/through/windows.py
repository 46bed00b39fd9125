"""A Conv or a ConvTranspose over time, as taps on its input."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import known_size
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.windows import fill_of, slice_lists, spatial_pads

# Past this many taps, or with any dilation, Hexagon takes a slower kernel that is also wrong
# for 16-bit weights.
DENSE_TAPS = 7
_WIDEST_ROUNDING = 3  # Rows borrow whole blocks of 4 columns.


class Taps(NamedTuple):
    """Some of a kernel's taps. The first reads ``start`` samples after the output's own."""

    kernel: Array
    start: int
    dilation: int = 1

    @property
    def span(self) -> int:
        return int(self.kernel.shape[-1] - 1) * self.dilation + 1

    def dense(self) -> list["Taps"]:
        """The same taps as undilated kernels of at most DENSE_TAPS, whose results add up."""
        count = (DENSE_TAPS - 1) // self.dilation + 1
        pieces = []
        for first in range(0, self.kernel.shape[-1], count):
            taps = self.kernel[..., first : first + count]
            spread = np.zeros((*taps.shape[:-1], self._replace(kernel=taps).span), taps.dtype)
            spread[..., :: self.dilation] = taps
            pieces.append(Taps(spread, self.start + first * self.dilation))
        return pieces

    def packed(self, phases: int) -> "Taps":
        """The same taps, for data that has ``phases`` samples side by side in its channels."""
        outputs, inputs, size = self.kernel.shape
        first, last = self.start // phases, (self.start + self.span + phases - 2) // phases
        kernel = np.zeros((phases, outputs, phases, inputs, last - first + 1), self.kernel.dtype)
        for phase, tap in np.ndindex(phases, size):
            step, source = divmod(phase + self.start + tap * self.dilation, phases)
            kernel[phase, :, source, :, step - first] = self.kernel[..., tap]
        return Taps(kernel.reshape(phases * outputs, phases * inputs, -1), first)


@dataclass(frozen=True)
class Convolution:
    """A Conv or ConvTranspose from ``source``, with ``beyond`` past both ends, to ``result``.

    With ``phases``, the kernel writes that many samples for each one, side by side in channels.
    The source of a strided Conv may end in ``spare`` samples, which begin no window.
    """

    source: str
    result: str
    taps: Taps
    bias: Array | None
    group: int = 1
    stride: int = 1
    phases: int = 1
    beyond: float | Literal["reflect"] = 0.0
    spare: int = 0


def window_of(node: Node, graph: Graph, may_spare: bool = False) -> Convolution:
    """Raises Refusal unless the rows of the result are computed from the same rows of the input."""
    kernel, bias = graph.array(node.input(1)), graph.array(node.input(2))
    if kernel is None or (node.input(2) and bias is None):
        raise Refusal("its weights are not constants")
    if kernel.ndim != 3:
        raise Refusal("it has rows already; only [N,C,T] is folded")
    if node.attribute("auto_pad", b"NOTSET") not in (b"NOTSET", b"VALID"):
        raise Refusal("its padding is automatic; export it with explicit pads")
    if node.attribute("output_shape"):
        raise Refusal("its padding follows from output_shape; export it with explicit pads")
    lengths = [graph.shape(name)[2:] for name in (node.input(0), node.output)]
    if not all(length and isinstance(length[0], int) for length in lengths):
        raise Refusal("its length is not fixed; fold a bucket, or give --shape with --pin")
    (stride,), (dilation,) = (node.attribute(name, [1]) for name in ("strides", "dilations"))
    before, group = node.attribute("pads", [0, 0])[0], node.attribute("group", 1)
    result, skipped = _trimmed(node.output, graph)
    if node.op == "Conv":
        taps = Taps(kernel, skipped * stride - before, dilation)
        window = Convolution(node.input(0), result, taps, bias, group, stride)
        window = _with_pad(window, node, graph)
    elif group == dilation == 1:
        taps = by_phase(kernel, stride, before + skipped)
        bias = None if bias is None else np.tile(bias, stride)
        window = Convolution(node.input(0), result, taps, bias, phases=stride)
    else:
        raise Refusal("a grouped or dilated ConvTranspose has no folded form")
    spare = graph.extent(window.source, 2) - graph.extent(result, 2) * stride
    beyond_last = window.taps.start + window.taps.span - stride
    if may_spare and window.stride > 1 and spare >= max(beyond_last, 0) + _WIDEST_ROUNDING:
        return replace(window, spare=spare)
    return _in_step(window, node, graph)


def _with_pad(window: Convolution, node: Node, graph: Graph) -> Convolution:
    """Takes in the Pad in time that an unpadded Conv reads."""
    pad = graph.made_by(window.source, "Pad")
    if pad is None or any(node.attribute("pads", [])) or not (widths := spatial_pads(pad, graph)):
        return window
    mode, fill = pad.attribute("mode", b"constant"), fill_of(pad, graph)
    if fill is None or mode not in (b"constant", b"reflect"):
        return window
    taps = window.taps._replace(start=window.taps.start - widths[0])
    window = replace(window, source=pad.input(0), taps=taps)
    return replace(window, beyond="reflect" if mode == b"reflect" else fill or 0.0)


def _in_step(window: Convolution, node: Node, graph: Graph) -> Convolution:
    source, result, own = (graph.extent(n, 2) for n in (window.source, window.result, node.output))
    if result * window.stride == source * window.phases:
        return window
    if not _trimmed(node.output, graph)[1] and own * window.stride == source * window.phases:
        return replace(window, result=node.output)
    raise Refusal(f"it makes {result} samples from {source}, so their rows would not line up")


def trimming(name: str, graph: Graph) -> list[Node]:
    """The nodes, one after another, that are all that reads ``name`` and only cut it in time.

    A Pad at the end counts if the Slices after it take off all that it added.
    """
    nodes: list[Node] = []
    left, count = known_size(graph.shape(name)[2:]), 0
    while (reader := graph.sole_reader(name)) and (start := _start(reader, graph)) is not None:
        nodes.append(reader)
        name, left = reader.output, left - start
        length = known_size(graph.shape(name)[2:])
        left, count = min(left, length), len(nodes) if length <= left else count
    return nodes[:count]


def _start(node: Node, graph: Graph) -> int | None:
    """Where the result of a Slice in time, or of a Pad at its end, starts in its input."""
    if node.op == "Pad":
        widths = None if node.input(3) else graph.ints(node, "pads", 1)
        return 0 if widths and not any(widths[:-1]) else None
    if node.op != "Slice":
        return None
    starts, ends, axes, steps = slice_lists(node, graph)
    is_plain = ends and axes in ([2], [-1]) and steps in ([], [1])
    return starts[0] if starts and starts[0] >= 0 and is_plain else None


def _trimmed(name: str, graph: Graph) -> tuple[str, int]:
    """What is left of ``name`` after its trimming, and where that starts."""
    slices = trimming(name, graph)
    skipped = sum(_start(node, graph) or 0 for node in slices)
    return slices[-1].output if slices else name, skipped


def by_phase(kernel: Array, stride: int, before: int) -> Taps:
    """Output ``t*stride + phase`` takes tap ``phase + before - j*stride`` of input ``t + j``."""
    inputs, outputs, size = kernel.shape
    first, last = -((size - 1 - before) // stride), (stride - 1 + before) // stride
    phased = np.zeros((stride, outputs, inputs, last - first + 1), kernel.dtype)
    for phase in range(stride):
        for j in range(first, last + 1):
            if 0 <= (tap := phase + before - j * stride) < size:
                phased[phase, :, :, j - first] = kernel[:, :, tap].T
    return Taps(phased.reshape(stride * outputs, inputs, -1), first)
