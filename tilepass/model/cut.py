"""Cutting a piece out of a model."""

from collections.abc import Mapping
from typing import NamedTuple

import onnx_graphsurgeon as gs

from tilepass.model.load import Model
from tilepass.model.types import TensorType
from tilepass.support.errors import BadInput


class Port(NamedTuple):
    """The name and type that a tensor takes as an input or output of a piece."""

    name: str
    type: TensorType


def cut(model: Model, inputs: Mapping[str, Port], outputs: Mapping[str, Port], name: str) -> Model:
    """The nodes between ``inputs`` and ``outputs``, which are keyed by the names in ``model``."""
    graph = gs.import_onnx(model.proto)
    tensors = graph.tensors()
    ports = {**inputs, **outputs}
    if missing := [tensor for tensor in ports if tensor not in tensors]:
        raise BadInput(f"{model.name} has no tensor {missing[0]!r} to cut at.")
    for tensor in inputs:
        tensors[tensor].inputs.clear()
    for tensor, port in ports.items():
        tensors[tensor].dtype = port.type.dtype
    graph.inputs = [tensors[tensor] for tensor in inputs]
    graph.outputs = [tensors[tensor] for tensor in outputs]
    graph.cleanup()
    for tensor, port in ports.items():
        tensors[tensor].name = port.name
    piece = gs.export_onnx(graph, do_type_check=False)
    piece.ir_version = max(model.proto.ir_version, 4)
    piece.graph.name = name
    del piece.graph.value_info[:]
    for values, side in ((piece.graph.input, inputs), (piece.graph.output, outputs)):
        del values[:]
        values.extend(port.type.declare(port.name) for port in side.values())
    return Model(piece, model.path)
