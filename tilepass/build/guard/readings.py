"""The host's model of a guard. For each output it gives the energy that a window has to spare.

That is negative for a window that is too quiet, and minus infinity for one that passes a limit.
A runner keeps the sum, so that speech pays for its pauses.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto

from tilepass.build.guard.taps import Tap
from tilepass.build.writing.framing import HostNodes, any_length, padding_of
from tilepass.model.load import Model
from tilepass.model.runtime import Array
from tilepass.model.types import TensorType, known_size
from tilepass.runner.package import SPARE_OUTPUT

READINGS = "readings"
_FEWEST_IN_A_PAUSE = 32  # Numbers. Fewer can all be small by chance.
# How faint a value is: one over the root of its least power. Each row has the axis whose mean is
# taken off first, and the one along which the least is looked for. Channels are 0, and time is 1.
_FAINTNESS = {
    "level": (None, None),
    "variation": (1, None),
    "pause": (None, 1),
    "flat pause": (0, 1),
    "flat channel": (1, 0),
}


class Readings(HostNodes):
    """Reads a window's padded inputs and its taps, and its outputs as they were trimmed.

    ``names`` are the step's own for its outputs, and ``peaks`` the usual ones of each channel.
    """

    def __init__(self, compiled: Model, names: Mapping[str, str], peaks: Mapping[str, Array]):
        super().__init__()
        ports = (*compiled.proto.graph.input, *compiled.proto.graph.output)
        self._kinds = {value.name: TensorType.of(value) for value in ports}
        self._padding, self._own, self._peaks = padding_of(compiled), names, peaks
        self._read: dict[str, ValueInfoProto] = {}
        self._values: dict[str, str] = {}

    def of_all(self, taps: Sequence[Tap]) -> ModelProto:
        """A model that gives their ``READINGS``."""
        self.op("Concat", *map(self._reading, taps), axis=0, stem=READINGS)
        return self._giving(READINGS, len(taps))

    def guard(
        self, limits: Sequence[tuple[Tap, float]], needed_power: Mapping[str, float]
    ) -> ModelProto:
        readings = self.op(
            "Concat", self._floats([0]), *(self._reading(t) for t, _ in limits), axis=0
        )
        # A NaN is below nothing, and so counts as out of range.
        holds = self.op("LessOrEqual", readings, self._floats([0, *(most for _, most in limits)]))
        spares = [self._spare(name, power) for name, power in needed_power.items()]
        spare = self.op("Concat", *spares, axis=0) if spares else self._floats([0])
        self.op("Where", self.all_of(holds), spare, self._floats(-np.inf), stem=SPARE_OUTPUT)
        return self._giving(SPARE_OUTPUT, len(spares) or 1)

    def _giving(self, name: str, count: int) -> ModelProto:
        result = TensorType(TensorProto.FLOAT, (count,)).declare(name)
        return self.model("guard", list(self._read.values()), [result])

    def _reading(self, tap: Tap) -> str:
        value = self._value(tap.port)
        if tap.statistic == "high":
            reading = self.op("ReduceMax", value)
            if not tap.port.startswith("window_tap"):  # A ReduceMax passes over a NaN.
                total = self.op("ReduceSum", value)
                reading = self.op("Add", reading, self.op("Sub", total, total))
        elif tap.statistic == "low":
            reading = self.op("Neg", self.op("ReduceMin", value))
        elif tap.statistic == "nearness":
            reading = self.op("Reciprocal", self.op("ReduceMin", self.op("Abs", value)))
        elif tap.statistic == "channel":
            shares = self.op("Div", self._by_channel(tap.port), self._floats(self._peaks[tap.port]))
            reading = self.op("ReduceMax", self.op("Abs", shares))
        else:
            reading = self._faintness(tap.port, *_FAINTNESS[tap.statistic])
        return self.op("Reshape", reading, self.constant([1]))

    def _faintness(self, port: str, centred: int | None, least_along: int | None) -> str:
        value = self._by_channel(port)
        if centred is not None:
            value = self.op("Sub", value, self.op("ReduceMean", value, axes=[centred]))
        averaged = [axis for axis in (0, 1) if axis != least_along]
        power = self.op("ReduceMean", self.op("Mul", value, value), axes=averaged)
        if least_along == 1 and (half := _FEWEST_IN_A_PAUSE // (2 * self._channels(port))):
            row = self.op("Unsqueeze", power, self.constant([0]))
            kernel, pads = [2 * half + 1], [half, half]
            power = self.op("AveragePool", row, kernel_shape=kernel, strides=[half], pads=pads)
        return self.op("Reciprocal", self.op("Sqrt", self.op("ReduceMin", power)))

    def _spare(self, port: str, power: float) -> str:
        value = self._value(port)
        count = self.op("Cast", self.op("Size", value), to=TensorProto.FLOAT)
        energy = self.op("ReduceSumSquare", value, keepdims=0)
        return self.op("Sub", energy, self.op("Mul", count, self._floats([power])))

    def _by_channel(self, port: str) -> str:
        """As channels by time, without padding."""
        value, axis = self._value(port), self.time_axis(port)
        if padded := self._padding.inputs.get(port):
            start, stop, *_ = self.bounds
            count = self.samples(self.op("Sub", stop, start), padded.valid)
            value = self.slice(value, self.constant([0]), count, axis)
        if others := [n for n in range(len(self._shape(port))) if n != axis]:
            value = self.op("Transpose", value, perm=[*others, axis])
        # An output with two time axes has been trimmed along both.
        is_trimmed_twice = (one := self._padding.outputs.get(port)) and one.also
        rows = 1 if is_trimmed_twice else self._channels(port)
        return self.op("Reshape", value, self.constant([rows, -1]))

    def time_axis(self, port: str) -> int:
        """With fixed shapes, the longest is taken for it."""
        if padded := (self._padding.inputs | self._padding.outputs).get(port):
            return padded.axis
        shape = self._shape(port)
        return max(range(len(shape)), key=lambda axis: (shape[axis], axis), default=0)

    def _channels(self, port: str) -> int:
        return known_size(n for at, n in enumerate(self._shape(port)) if at != self.time_axis(port))

    def _shape(self, port: str) -> list[int]:
        return [known_size([dim]) for dim in self._kinds[port].shape or ()]

    def _value(self, port: str) -> str:
        if port not in self._values:
            name = self._own.get(port, port)
            self._read[name] = any_length(name, self._kinds[port], self._padding.outputs.get(port))
            self._values[port] = self.op("Cast", name, to=TensorProto.FLOAT)
        return self._values[port]

    def _floats(self, values: object) -> str:
        return self.constant(values, np.float32)
