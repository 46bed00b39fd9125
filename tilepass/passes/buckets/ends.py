"""Finds a value's end from the mask, to take its last samples or to put something past them.

Each function takes a value whose padding holds zeros.
"""

import numpy as np

from tilepass.model.graph import Node
from tilepass.model.runtime import Array
from tilepass.passes.buckets.masks import Masks
from tilepass.passes.ops.windows import fixed_part
from tilepass.runner.lengths import Time


def filled(name: str, value: float, masks: Masks) -> str:
    if value == 0:
        return name
    builder, filling = masks.builder, masks.rest(name)
    if value != 1:
        filling = builder.op("Mul", [filling, masks.number(value, name)], f"{name}/filling")
    return builder.op("Add", [name, filling], f"{name}/filled")


def held(name: str, masks: Masks) -> str:
    """The last valid sample, repeated through the padding."""
    builder = masks.builder
    filling = builder.op(
        "Mul", [_last(name, range(-1, 0), masks), masks.rest(name)], f"{name}/held"
    )
    return builder.op("Add", [name, filling], f"{name}/filled")


def reflected(name: str, count: int, masks: Masks) -> str:
    """``count`` samples longer, with the mirror image of the valid end right after that end."""
    builder, padded = masks.builder, masks.padded(name)
    # Row i is one at i + 1 samples before the last valid one, and at as many after it.
    ahead = np.eye(count, count + 2, 1) - np.eye(count, count + 2, 2)
    sources = _steps_of_mask(name, ahead, (0, count + 1), masks)
    behind = (np.eye(count, count + 1) - np.eye(count, count + 1, 1))[::-1]
    places = _steps_of_mask(name, behind, (count, count), masks)
    places = builder.op("Relu", [places], f"{name}/places")  # The mask's start is a step too.
    mirror = builder.op("MatMul", [_time_last(name, name, masks), _turned(sources, masks)], "end")
    placed = builder.op("MatMul", [mirror, places], f"{name}/mirror")
    longer = builder.lengthened(name, padded.rank, padded.axis, count, f"{name}/longer")
    return builder.op("Add", [longer, _time_last(placed, name, masks)], f"{name}/reflected")


def take(node: Node, time: Time, masks: Masks) -> None:
    """Emits a Slice of the first valid samples, or of the last, such as a new cache."""
    builder, name = masks.builder, node.input(0)
    part = fixed_part(node, builder.graph, time)
    if part.start >= 0:
        builder.keep(node)
    else:
        builder.op("Identity", [_last(name, part, masks)], f"{name}/last", node.output)


def _last(name: str, part: range, masks: Masks) -> str:
    """Some valid samples, counted from their end."""
    builder, count = masks.builder, -part.start
    # Row i is one at i samples before the last valid one.
    steps = np.eye(count, count + 1) - np.eye(count, count + 1, 1)
    picks = _steps_of_mask(name, steps[[-1 - place for place in part]], (0, count), masks)
    last = builder.op("MatMul", [_time_last(name, name, masks), _turned(picks, masks)], "last")
    return _time_last(last, name, masks)


def _steps_of_mask(name: str, taps: Array, pads: tuple[int, int], masks: Masks) -> str:
    """A matrix with a row for each row of ``taps``: those taps, slid along the mask."""
    builder, padded = masks.builder, masks.padded(name)
    row = builder.op("Reshape", [masks.mask(name), [1, 1, -1]], f"{name}/row")
    kernel = builder.constant(taps[:, None].astype(padded.dtype), "taps")
    slid = builder.op("Conv", [row, kernel], f"{name}/steps", pads=list(pads))
    return builder.op("Reshape", [slid, [len(taps), -1]], f"{name}/matrix")


def _turned(matrix: str, masks: Masks) -> str:
    return masks.builder.op("Transpose", [matrix], f"{matrix}/turned", perm=[1, 0])


def _time_last(value: str, like: str, masks: Masks) -> str:
    """Swaps the time axis of ``like`` with the last one. A second call swaps them back."""
    padded = masks.padded(like)
    order = list(range(padded.rank))
    if padded.axis == order[-1]:
        return value
    order[padded.axis], order[-1] = order[-1], order[padded.axis]
    return masks.builder.op("Transpose", [value], f"{value}/swapped", perm=order)
