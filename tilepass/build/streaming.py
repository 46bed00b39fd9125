"""Whether each window's result can go straight on to the package's outputs."""

from collections.abc import Sequence

import numpy as np

from tilepass.build.parts import NpuPart
from tilepass.build.pieces import Piece, Values
from tilepass.checks.compare import compare
from tilepass.model.graph import Graph
from tilepass.runner.package import Stream
from tilepass.support.errors import BadInput

# What exporters put behind a waveform. A Reshape or a Slice could move time, so a run decides.
_MAY_STREAM = frozenset(
    {"Identity", "Cast", "Clip", "Tanh", "Round", "Add", "Sub", "Mul", "Div", "Neg"}
    | {"Squeeze", "Unsqueeze", "Reshape", "Flatten", "Transpose", "Gather", "Shape", "Concat"}
)
_SAME_DB = 120.0


def find_stream(
    pieces: Sequence[Piece], last: NpuPart, values: Values, outputs: Sequence[str]
) -> Stream | None:
    """``values`` are those of one input, up to the ``last`` NPU step."""
    if last.sizing.overlap is None:
        return None
    made = [value.name for value in last.piece.proto.graph.output]
    axes = {name: last.lengths[name].axis for name in made if name in last.lengths}
    if not pieces[-1].on_npu:
        (results,) = last.piece.run([values])
        further = _axes_after(pieces[-1], values | results, axes)
        if further is None:
            return None
        axes |= further
    streamed = {name: axes[name] for name in outputs if name in axes}
    return Stream(last.name, streamed) if streamed else None


def _axes_after(after: Piece, values: Values, axes: dict[str, int]) -> dict[str, int] | None:
    """The axes that join the outputs of ``after``, if two parts give what the whole gives."""
    in_parts = set(axes)
    for node in Graph(after.model).nodes:
        if not in_parts.isdisjoint(node.reads):
            if node.op not in _MAY_STREAM:
                return None
            in_parts.update(node.outputs)
    parts = [dict(values), dict(values)]
    for name, axis in axes.items():
        at = values[name].shape[axis] // 3
        parts[0][name], parts[1][name] = np.split(values[name], [at], axis)
    try:
        whole, head, tail = after.run([values, *parts])
    except BadInput:
        return None
    found = {}
    for name, expected in whole.items():
        shapes = expected.shape, head[name].shape
        differing = [axis for axis, (a, b) in enumerate(zip(*shapes, strict=False)) if a != b]
        if len(differing) > 1 or not expected.ndim == head[name].ndim == tail[name].ndim:
            return None
        if differing:
            found[name] = differing[0]
        joined = np.concatenate([head[name], tail[name]], differing[0]) if differing else tail[name]
        if compare(expected, joined).snr_db < _SAME_DB:
            return None
    return found
