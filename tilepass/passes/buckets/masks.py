"""A bucket's padded lengths, its mask inputs, and the small values that come from them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.nodes import Formula
from tilepass.model.padding import Padded
from tilepass.passes.ops.rule import Times
from tilepass.passes.repairs.attention_mask import MASKED_OUT
from tilepass.runner.lengths import Time
from tilepass.support.errors import BadInput


class Masks:
    """The masks of one bucket. Each method takes a value of the original that has a time axis.

    Each is padded at least to its rate times ``whole`` frames.
    """

    def __init__(
        self, builder: Builder, times: Times, symbol: str, size: int, multiple: int, whole: int
    ) -> None:
        self.builder, self.times = builder, times
        self.symbol, self.size, self._multiple, self.whole = symbol, size, multiple, whole
        self.inputs: dict[Padded, str] = {}

    def padded(self, name: str) -> Padded:
        first, *second = (self._padded(name, time) for time in self.times[name].axes)
        return replace(first, also=second[0]) if second else first

    def _padded(self, name: str, time: Time) -> Padded:
        size = -(-time.length.at(self.size) // self._multiple) * self._multiple
        if size < 1:
            raise BadInput(f"At {self.size} {self.symbol}, {name!r} is empty. Use a larger bucket.")
        size = max(size, int(time.length.rate * self.whole))
        kind = self.builder.graph.type(name)
        return Padded(time.axis, len(kind.shape or ()), kind.numpy_dtype.name, size, time.length)

    def mask(self, name: str) -> str:
        """One where ``name`` is valid, and zero in its padding."""
        first, *second = map(self._input, self.padded(name).axes)
        if not second:
            return first
        return self._derived(first, second[0], lambda op: op("Mul", first, second[0]))

    def _derived(self, mask: str, role: str, make: Callable[[Formula], str]) -> str:
        return self.builder.once((mask, role), lambda: make(self.builder.under(f"{mask}/", role)))

    def _input(self, padded: Padded) -> str:
        if padded not in self.inputs:
            self.inputs[padded] = self.builder.fresh(f"mask_{padded.size}")
        return self.inputs[padded]

    def bias(self, name: str, axis: int) -> str:
        """What to add to the scores ``name``, for a Softmax along ``axis`` to skip the padding."""
        mask = self._input(next(one for one in self.padded(name).axes if one.axis == axis))

        def make(op: Formula) -> str:
            return op("Mul", op("Sub", self.number(1, name), mask), self.number(MASKED_OUT, name))

        return self._derived(mask, "bias", make)

    def rest(self, name: str) -> str:
        """The opposite of the mask."""
        mask = self.mask(name)
        return self._derived(mask, "rest", lambda op: op("Sub", self.number(1, name), mask))

    def share(self, name: str) -> str:
        """The part of the time axis that is valid."""
        mask, axes = self.mask(name), [self.times[name].axis]
        return self._derived(
            mask, "share", lambda _: self.builder.mean(mask, axes, f"{mask}/share")
        )

    def number(self, value: float, like: str) -> str:
        return self.builder.constant(np.array(value, self.padded(like).dtype), "number")
