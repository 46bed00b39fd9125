"""Takes needless work out of the harmonic source, on the host. Only its STFT changes a bit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from tilepass.kokoro.pieces import GENERATOR
from tilepass.model.builder import Builder, remove_named
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model

_HARMONICS = 9
_SAMPLES_PER_PITCH = 300
# The export repeats each F0 300 times, only to average the middle two. Two copies are enough,
# and with one the average's rounding would be lost.
_COPIES = 2

_FLOAT = TensorProto.FLOAT
_TO_THE_END = 2**62
# The next three are shares of a windowed frame's absolute sum. The first two bound how far the
# product's imaginary parts stray from the op's: 0.77 and 2.9 epsilons in 384,000 voiced frames.
_EPSILON = float(np.finfo(np.float32).eps)
_OUTER_BINS_ERROR = _EPSILON
_INNER_BINS_ERROR = 4 * _EPSILON
_FAINT = 50 * _EPSILON


def add_quick_stft(stft: Node, builder: Builder) -> None:
    """For one real signal with a window, whose length and frame are multiples of the hop.

    A product with a matrix is many times quicker than the op. But some of the phases that the
    generator reads are decided by the op's rounding, so those frames still go through the op.
    """
    _QuickStft(stft, builder).add()


class _QuickStft:
    def __init__(self, stft: Node, builder: Builder) -> None:
        self.stft, self.builder = stft, builder
        self.op = builder.under(f"{stft.label}/")
        self.hop, self.frame = (int(builder.graph.scalar(stft.input(i)) or 0) for i in (1, 3))
        self.bins = self.frame // 2 + 1

    def add(self) -> None:
        hops, places = self.without_repeats(self.reshaped(self.stft.input(0), 1, 1, -1))
        frames = self.framed(hops)
        rough = self.by_matrix(frames)
        doubtful = self.doubtful(rough, frames)
        exact = self.by_op(self.op("GatherND", frames, doubtful))
        spectra = self.reshaped(self.op("ScatterND", rough, doubtful, exact), 1, -1, self.bins, 2)
        self.builder.op("Gather", [spectra, places], self.stft.label, self.stft.output, axis=1)

    def without_repeats(self, signal: str) -> tuple[str, str]:
        """Unvoiced speech has a constant source. Gives the hops kept, and each frame's new place.

        A frame adds one hop to the one before, so leaving that hop out leaves the frame out.
        """
        earlier = self.sliced(signal, 0, -self.hop, axis=2)
        later = self.sliced(signal, self.hop, _TO_THE_END, axis=2)
        differs = self.op("Cast", self.op("Not", self.op("Equal", earlier, later)), to=_FLOAT)
        pooled = self.op("MaxPool", differs, kernel_shape=[self.frame], strides=[self.hop])
        is_new = self.reshaped(pooled, -1)

        first_hops = self.floats(np.ones(self.frame // self.hop))
        kept = self.op("Cast", self.op("Concat", first_hops, is_new, axis=0), to=TensorProto.BOOL)
        hops = self.op("Compress", self.reshaped(signal, -1, self.hop), kept, axis=0)

        counts = self.op("Cast", is_new, to=TensorProto.INT64)
        steps = self.op("Concat", self.builder.ints([0]), counts, axis=0)
        axis = self.builder.constant(np.array(0), f"{self.stft.label}/axis")
        return hops, self.op("CumSum", steps, axis)

    def framed(self, hops: str) -> str:
        last = self.frame // self.hop - 1
        shifted = [self.sliced(hops, n, n - last or _TO_THE_END) for n in range(last + 1)]
        return self.op("Concat", *shifted, axis=1)

    def by_op(self, frames: str) -> str:
        """A row for each frame: each bin's real part, then its imaginary part."""
        window, length = self.stft.inputs[2:]
        spectra = self.op("STFT", self.reshaped(frames, 1, -1, 1), length, window, length)
        return self.reshaped(spectra, -1, 2 * self.bins)

    def by_matrix(self, frames: str) -> str:
        """The matrix is the op's answer to impulses, so it has the errors of the op's own sines."""
        return self.op("MatMul", frames, self.by_op(self.floats(np.eye(self.frame))))

    def doubtful(self, rough: str, frames: str) -> str:
        """The frames with a bin that is mere rounding, or whose phase could be either of ±π."""
        by_bin = self.reshaped(self.op("Transpose", rough), self.bins, 2, -1)
        real, imaginary = self.builder.split(by_bin, 1, [1, 1], f"{self.stft.label}/part")
        height = self.op("Abs", imaginary)
        window = self.reshaped(self.stft.input(2), -1, 1)
        scale = self.reshaped(self.op("MatMul", self.op("Abs", frames), window), -1)

        errors = np.full((self.bins, 1, 1), _INNER_BINS_ERROR)
        errors[[0, -1]] = _OUTER_BINS_ERROR
        on_axis = self.op("LessOrEqual", height, self.op("Mul", self.floats(errors), scale))
        may_flip = self.op("And", on_axis, self.op("Less", real, self.floats(0)))
        size = self.op("Add", self.op("Abs", real), height)
        is_faint = self.op("LessOrEqual", size, self.op("Mul", self.floats(_FAINT), scale))

        flags = self.op("Cast", self.op("Or", may_flip, is_faint), to=_FLOAT)
        ones = self.floats(np.ones(self.bins))
        count = self.op("MatMul", ones, self.reshaped(flags, self.bins, -1))
        # The op refuses an empty signal, so it always gets the first frame.
        count = self.op("Concat", self.floats([1]), self.sliced(count, 1, _TO_THE_END), axis=0)
        return self.reshaped(self.op("NonZero", count), -1, 1)

    def floats(self, values: Any) -> str:
        return self.builder.constant(np.array(values, np.float32), f"{self.stft.label}/floats")

    def reshaped(self, value: str, *shape: int) -> str:
        return self.op("Reshape", value, self.builder.ints(shape))

    def sliced(self, value: str, start: int, end: int, axis: int = 0) -> str:
        return self.op("Slice", value, *(self.builder.ints([n]) for n in (start, end, axis)))


def with_quick_source(kokoro: Model) -> Model:
    builder = Builder(Graph(kokoro))
    for node in builder.graph.nodes:
        if edit := _EDITS.get(node.label.removeprefix(GENERATOR)):
            edit(node, builder)
        else:
            builder.keep(node)
    edited = builder.finish()
    _forget_lengths(edited)
    return edited


def _resize_by(scale: float, resize: Node, builder: Builder) -> None:
    scales = builder.constant(np.array([1, 1, scale], np.float32), f"{resize.label}/scales")
    builder.clone(resize, [resize.input(0), "", scales], resize.output)


def _in_long_rows(row: int, width: int, wide: int, node: Node, builder: Builder) -> None:
    """onnxruntime broadcasts a row at a time, and those of input ``wide`` are ``width`` values."""

    def reshaped(value: str, *shape: int, out: str = "") -> str:
        return builder.op("Reshape", [value, builder.ints(shape)], f"{node.label}/rows", out)

    operands = [reshaped(node.input(wide), -1, row), reshaped(node.input(1 - wide), -1, 1)]
    reshaped(builder.op(node.op, operands, node.label), 1, -1, width, out=node.output)


def _gather_a_block(gather: Node, builder: Builder) -> None:
    """On the last axis, a Gather copies one value at a time."""
    parts = builder.op("Transpose", [gather.input(0)], f"{gather.label}/parts", perm=[3, 0, 1, 2])
    builder.op("Gather", [parts, gather.input(1)], gather.label, gather.output, axis=0)


def _forget_lengths(model: Model) -> None:
    """The export's notes say that values which are now short are as long as the waveform."""
    changed = tuple(GENERATOR + name for name in ("f0_upsamp/", "Transpose_output", "m_source/"))
    notes = model.proto.graph.value_info
    remove_named(notes, {note.name for note in notes if note.name.startswith(changed)})


_EDITS: dict[str, Callable[[Node, Builder], None]] = {
    "f0_upsamp/Resize": partial(_resize_by, _COPIES),
    "m_source/l_sin_gen/Resize": partial(_resize_by, 1 / _COPIES),
    "m_source/l_sin_gen/Mul_6": partial(
        _in_long_rows, _HARMONICS * _SAMPLES_PER_PITCH // _COPIES, _HARMONICS, 0
    ),
    "m_source/l_linear/Add": partial(_in_long_rows, _SAMPLES_PER_PITCH, 1, 1),
    "STFT": add_quick_stft,
    "Gather_4": _gather_a_block,
    "Gather_5": _gather_a_block,
}
