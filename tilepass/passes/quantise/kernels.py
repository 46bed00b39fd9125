"""Weights as integers: one 8-bit plane, two that add up, or 16 bits."""

from typing import Literal, NamedTuple

import numpy as np

from tilepass.model.runtime import Array

Weights = Literal["8", "8+8", "16"]
# Hexagon fills a channel with garbage once input step × weight step / output step nears 1e-7.
# A weight step this fine moves the output by far less than one of its own steps.
_SMALLEST_RATIO = 2.0**-21
# Hexagon splits a 16-bit weight into two signed bytes, and gets those above this one wrong.
TOP = {8: 127, 16: 127 * 256 + 127}
_LARGEST_BIAS = 2.0**30
# The matrix unit cuts the low bits off its sums. They lose this much on average, in the product of
# the input's step and the weights'.
MEAN_DROPPED = {8: 2**7, 16: 3 * 2**14}
_NARROW_SCALE_BITS = 11


class Plane(NamedTuple):
    """Integer weights: ``levels`` times ``steps``, one for each output channel or one in all."""

    levels: Array
    steps: Array

    def values(self) -> Array:
        return np.asarray(self.levels * _column(self.steps, self.levels), np.float32)


def _column(steps: Array, kernel: Array) -> Array:
    return steps.reshape(-1, *(1,) * (kernel.ndim - 1))


def finest_steps(bias: Array | None, input_step: float, output_step: float) -> Array:
    """The smallest weight steps that Hexagon computes with, and at which the bias fits 32 bits."""
    room = np.abs(0.0 if bias is None else bias) / _LARGEST_BIAS
    return np.asarray(np.maximum(_SMALLEST_RATIO * output_step, room) / input_step)


def held_exactly(steps: Array, unit: float) -> Array:
    """The nearest weight steps whose ratio to ``unit``, output step / input step, has 11 bits.

    V68 and V69 round that ratio so, and the error shifts each result by up to 16 of its steps.
    """
    fraction, exponent = np.frexp(steps / np.float64(unit))
    whole = np.round(np.ldexp(fraction, _NARROW_SCALE_BITS))
    return np.asarray(np.ldexp(whole, exponent - _NARROW_SCALE_BITS) * unit, np.float32)


def plane(
    kernel: Array, bits: int, finest: Array, per_channel: bool = True, unit: float | None = None
) -> Plane:
    top = TOP[bits]
    steps = np.maximum(np.abs(kernel).reshape(len(kernel), -1).max(1) / top, finest.max())
    steps = np.asarray(steps if per_channel else steps.max(), np.float32)
    steps = held_exactly(steps, unit) if unit else steps
    levels = np.clip(np.round(kernel / _column(steps, kernel)), -top, top)
    return Plane(levels.astype(f"int{bits}"), steps)


def fits_8_bits(kernel: Array) -> bool:
    """Whether each output channel has weights of one size, as a scaling or a copy does."""
    sizes = np.abs(kernel).reshape(len(kernel), -1)
    return bool(((sizes == 0) | (sizes == sizes.max(1, keepdims=True))).all())
