"""Cutting a piece out of a model."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from onnx import GraphProto, ModelProto

from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.types import TensorType
from tilepass.model.walk import all_graphs
from tilepass.support.errors import BadInput


class Port(NamedTuple):
    """The name and type that a tensor takes as an input or output of a piece."""

    name: str
    type: TensorType


def cut(model: Model, inputs: Mapping[str, Port], outputs: Mapping[str, Port], name: str) -> Model:
    """The nodes between ``inputs`` and ``outputs``, which are keyed by the names in ``model``."""
    graph = Graph(model)
    known = graph.inputs | graph.producer.keys() | graph.initializers.keys()
    if missing := [tensor for tensor in (*inputs, *outputs) if tensor not in known]:
        raise BadInput(f"{model.name} has no tensor {missing[0]!r} to cut at.")
    piece = model_of(
        graph,
        nodes_between(graph, inputs, outputs),
        {tensor: port.type for tensor, port in inputs.items()},
        {tensor: port.type for tensor, port in outputs.items()},
        name,
    )
    rename(piece.proto, {tensor: port.name for tensor, port in {**inputs, **outputs}.items()})
    return piece


def nodes_between(graph: Graph, inputs: Iterable[str], outputs: Iterable[str]) -> list[Node]:
    """What computes ``outputs`` once ``inputs`` are given. graphsurgeon chooses, on a skeleton."""
    import onnx_graphsurgeon as gs

    given = set(inputs)
    names = {name for node in graph.nodes for name in (*node.reads, *node.outputs)}
    tensors = {name: gs.Variable(name) for name in (*names, *outputs)}
    skeleton = [
        gs.Node(
            node.op,
            str(node.index),
            inputs=[tensors[name] for name in node.reads],
            outputs=[tensors[name] for name in node.outputs if name and name not in given],
        )
        for node in graph.nodes
    ]
    kept = gs.Graph(skeleton, outputs=[tensors[name] for name in outputs]).cleanup()
    return [graph.nodes[int(node.name)] for node in kept.nodes]


def model_of(
    graph: Graph,
    nodes: Sequence[Node],
    inputs: Mapping[str, TensorType],
    outputs: Mapping[str, TensorType],
    name: str,
) -> Model:
    """``nodes`` as a model, copied from the original with their weights and its metadata."""
    source = graph.model.proto
    read = dict.fromkeys(chain((name for node in nodes for name in node.reads), outputs))
    piece = GraphProto(
        name=name,
        node=[node.proto for node in nodes],
        initializer=[
            graph.initializers[n] for n in read if n in graph.initializers and n not in inputs
        ],
        sparse_initializer=[s for s in source.graph.sparse_initializer if s.values.name in read],
        input=[kind.declare(tensor) for tensor, kind in inputs.items()],
    )
    for tensor, kind in outputs.items():
        if kind.dtype:
            piece.output.append(kind.declare(tensor))
        else:
            piece.output.add(name=tensor)
    proto = ModelProto(
        ir_version=max(source.ir_version, 4),
        opset_import=source.opset_import,
        functions=source.functions,
        metadata_props=source.metadata_props,
        graph=piece,
    )
    return Model(proto, graph.model.path)


def rename(proto: ModelProto, names: Mapping[str, str]) -> None:
    for graph in all_graphs(proto):
        for value in (*graph.input, *graph.output, *graph.value_info):
            value.name = names.get(value.name, value.name)
        for weight in graph.initializer:
            weight.name = names.get(weight.name, weight.name)
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
