"""Taps: inner values that a graph gives as further outputs, for the host to look at."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from tilepass.build.guard.sensors import (
    POOL,
    SMALL,
    Scale,
    Sensor,
    Statistic,
    is_pooled,
    params_of,
)
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.types import TensorType, known_size
from tilepass.passes.quantise.parameters import LEVELS, QuantParams

REDUCTIONS = {"high": "ReduceMax", "low": "ReduceMin", "nearness": "ReduceMin"}


class Tap(NamedTuple):
    """An input or an output of a graph, and the statistic of it that gives a sensor's reading."""

    port: str
    statistic: Statistic


def tapped(graph: Graph, sensors: Mapping[Sensor, Scale]) -> tuple[Model, dict[Sensor, list[Tap]]]:
    """The graph as it is compiled, and where the host finds each sensor."""
    taps = _Taps(graph)
    found = {
        sensor: [taps.of(value, sensor.statistic) for value in scale.values]
        for sensor, scale in sensors.items()
    }
    return taps.finish(), found


class _Taps:
    """Adds nodes at the end of a graph, and makes outputs of them."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._builder = graph, Builder(graph)
        self._builder.nodes += [node.proto for node in graph.nodes]
        self._outputs: dict[str, TensorType] = {}
        self._whole: dict[str, str] = {}

    def of(self, value: str, statistic: Statistic) -> Tap:
        graph = self._graph
        if value in graph.inputs or value in graph.outputs:
            return Tap(value, statistic)
        params, shape = params_of(value, graph), [known_size([dim]) for dim in graph.shape(value)]
        if params and is_pooled(value, graph):
            return Tap(self._pooled(value, params, statistic == "low", shape), "high")
        if not params and known_size(shape) > SMALL:  # No cheaper form was found in fp16.
            data = self._builder.op("Abs", [value], "size") if statistic == "nearness" else value
            name = self._output([1] * len(shape))
            return Tap(self._builder.op(REDUCTIONS[statistic], [data], name, name), statistic)
        if value not in self._whole:
            name, node = self._output(shape), graph.producer[value]
            op, inputs = (node.op, node.inputs) if params else ("Identity", [value])
            self._whole[value] = self._builder.op(op, inputs, name, name)
        return Tap(self._whole[value], statistic)

    def _pooled(self, value: str, params: QuantParams, is_low: bool, shape: list[int]) -> str:
        builder = self._builder
        if is_low:
            params = QuantParams(params.scale, LEVELS - params.zero_point)
            value = self._rounded(builder.op("Neg", [value], f"{value}/turned"), params)
        name = self._output([*shape[:2], shape[2] // POOL[0], -(-shape[3] // POOL[1])])
        settings = {"kernel_shape": POOL, "strides": POOL, "pads": [0, 0, 0, -shape[3] % POOL[1]]}
        pooled = builder.op("MaxPool", [value], f"{name}/real", "", **settings)
        return self._rounded(pooled, params, name)

    def _rounded(self, value: str, own: QuantParams, out: str = "") -> str:
        parameters = [
            self._builder.constant(np.array(own.scale, np.float32), f"{value}/step"),
            self._builder.constant(np.array(own.zero_point, np.uint16), f"{value}/zero"),
        ]
        levels = self._builder.op("QuantizeLinear", [value, *parameters], f"{value}/q")
        return self._builder.op("DequantizeLinear", [levels, *parameters], f"{value}/dq", out)

    def _output(self, shape: list[int]) -> str:
        name = self._builder.fresh(f"window_tap{len(self._outputs)}")
        self._outputs[name] = TensorType(TensorProto.FLOAT, tuple(shape))
        return name

    def finish(self) -> Model:
        if not self._outputs:
            return self._graph.model
        self._graph.outputs.update(self._outputs)
        model = self._builder.finish()
        self._graph.outputs.difference_update(self._outputs)
        model.proto.graph.output.extend(kind.declare(n) for n, kind in self._outputs.items())
        return model
