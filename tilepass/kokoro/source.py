"""Takes needless work out of the harmonic source, on the host. Only its STFT changes a bit."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tilepass.kokoro.pieces import GENERATOR
from tilepass.kokoro.stft import add_quick_stft
from tilepass.model.builder import Builder, remove_named
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model

_HARMONICS = 9
_SAMPLES_PER_PITCH = 300
# The export repeats each F0 300 times, only to average the middle two. Two copies are enough,
# and with one the average's rounding would be lost.
_COPIES = 2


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
