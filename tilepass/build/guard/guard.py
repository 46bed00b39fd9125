"""The guard's model. For each output it gives the energy that a window has to spare.

That is negative for a window that is too quiet, and minus infinity for one that is out of range.
A runner keeps the sum, so that speech pays for its pauses.
"""

from collections.abc import Sequence
from functools import partial
from math import inf

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto

from tilepass.build.framing import (
    HostNodes,
    any_length,
    padding_of,
    window_names,
    with_window_names,
)
from tilepass.build.graphs import Shipped
from tilepass.build.guard.probing import Floor, Limits, probe
from tilepass.build.guard.taps import Bounds, Tapped, tap_floats, tap_integers
from tilepass.build.guard.trial import Trial
from tilepass.chips import Chip
from tilepass.model.load import Model
from tilepass.model.types import TensorType
from tilepass.runner.package import SPARE_OUTPUT
from tilepass.stages import stage
from tilepass.support.limits import EMULATE_SECONDS
from tilepass.targets.htp.emulator import run_emulated

_MOST_FLOPS_EMULATED = 1e9  # A few seconds.


def tapped(graph: Shipped) -> Model:
    """What is compiled: the graph under its window names, with its taps."""
    return Model(_tapped(graph).proto)


def guard_model(
    graph: Shipped, step: Sequence[Shipped], min_snr: float, emulated_on: Chip | None
) -> ModelProto:
    """``step`` has all the sizes of the step. The smallest one of a precision is probed for all."""
    probed = next(one for one in step if one.is_integer == graph.is_integer)
    taps, limits = _tapped(graph), _limits(probed, min_snr, emulated_on)
    nodes = _GuardNodes(graph, taps.proto)
    excesses = [nodes.excess(bounds) for bounds in (*taps.bounds, *limits.bounds)]
    excesses += [nodes.shortfall(floor) for floor in limits.floors]
    spares = [nodes.spare(name, power) for name, power in limits.needed_power.items()]
    # A NaN equals nothing, and so counts as out of range.
    holds = nodes.op("Equal", nodes.op("Sum", nodes.floats([0]), *excesses), nodes.floats(0))
    spare = nodes.op("Concat", *spares, axis=0) if spares else nodes.floats([0])
    nodes.op("Where", holds, spare, nodes.floats(-np.inf), stem=SPARE_OUTPUT)
    result = TensorType(TensorProto.FLOAT, (len(spares) or 1,)).declare(SPARE_OUTPUT)
    return nodes.model("guard", list(nodes.read.values()), [result])


def _tapped(graph: Shipped) -> Tapped:
    renamed = with_window_names(graph.model)
    trial, tap = Trial.of(graph, renamed), tap_integers if graph.is_integer else tap_floats
    return stage("", tap, renamed, trial)


def _limits(graph: Shipped, min_snr: float, chip: Chip | None) -> Limits:
    renamed = with_window_names(graph.model)
    trial, exact = Trial.of(graph, renamed), with_window_names(graph.float_model)
    if (padding_of(exact).flops or inf) > _MOST_FLOPS_EMULATED:
        chip = None
    emulator = partial(run_emulated, renamed, seconds=EMULATE_SECONDS, chip=chip) if chip else None
    integers = renamed if graph.is_integer else None
    title = f"Finding the range that {graph.stem} holds"
    return stage(title, probe, exact, integers, trial, min_snr, emulator)


class _GuardNodes(HostNodes):
    """Reads a window's padded inputs and its taps, and its outputs as they were trimmed."""

    def __init__(self, graph: Shipped, compiled: ModelProto) -> None:
        super().__init__()
        values = (*compiled.graph.input, *compiled.graph.output)
        self._kinds = {value.name: TensorType.of(value) for value in values}
        self._padding = padding_of(Model(compiled))
        self._originals = {new: old for old, new in window_names(graph.model).items()}
        self.read: dict[str, ValueInfoProto] = {}

    def floats(self, values: object) -> str:
        return self.constant(values, np.float32)

    def excess(self, bounds: Bounds) -> str:
        """By how much a value passes its bounds, in all."""
        value = self._value(bounds.name)
        if bounds.low.ndim:
            raised = self.op("Max", value, self.floats(bounds.low))
            held = self.op("Min", raised, self.floats(bounds.high))
        else:
            held = self.op("Clip", value, self.floats(bounds.low), self.floats(bounds.high))
        return self.op("ReduceL1", self.op("Sub", value, held), keepdims=0)

    def shortfall(self, floor: Floor) -> str:
        """By how much the power of an input, without its padding, is below its floor."""
        value, padded = self._value(floor.name), self._padding.inputs.get(floor.name)
        axes = list(range(len(self._kinds[floor.name].shape or ())))
        if padded:
            start, stop, *_ = self.bounds
            count = self.samples(self.op("Sub", stop, start), padded.valid)
            value = self.slice(value, self.constant([0]), count, padded.axis)
            if floor.in_each_step:
                axes.remove(padded.axis)
        power = self.op("Mul", value, value)
        if axes:
            power = self.op("ReduceMean", power, axes=axes)
        least = self.op("ReduceMin", power, keepdims=0)
        return self.op("Relu", self.op("Sub", self.floats(floor.power), least))

    def spare(self, name: str, power: float) -> str:
        value = self._value(name)
        count = self.op("Cast", self.op("Size", value), to=TensorProto.FLOAT)
        energy = self.op("ReduceSumSquare", value, keepdims=0)
        return self.op("Sub", energy, self.op("Mul", count, self.floats([power])))

    def _value(self, name: str) -> str:
        kind, padded = self._kinds[name], None
        if name.startswith("window_out"):
            padded = self._padding.outputs.get(name)
            name = self._originals[name]
        self.read[name] = any_length(name, kind, padded)
        return self.op("Cast", name, to=TensorProto.FLOAT)
