"""Folds what weights and shapes decide, and drops the nodes that change nothing.

A node is changed only where that is proved right at every length. Any other stays as it is.
"""

from collections.abc import Collection

from onnx import numpy_helper

from tilepass.importing.exports import (
    assignments,
    attention,
    counts,
    inverse_stft,
    lengths,
    spread,
    upsampling,
)
from tilepass.importing.exports.loops import inline
from tilepass.importing.exports.reserved import hands_over
from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.cut import model_of, nodes_between
from tilepass.model.dims import required_inputs
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.types import TensorType

_SPELLINGS = {
    "Reshape": lengths.reshape,
    "Flatten": lengths.reshape,
    "Squeeze": lengths.squeeze,
    "Slice": lengths.slice_,
    "Split": lengths.split,
    "Pad": lengths.pad,
    "Concat": lengths.concat,
    "Resize": lengths.resize,
    "GroupNormalization": lengths.group_norm,
    "Expand": spread.expand,
    "Tile": spread.expand,
    "Gather": upsampling.nearest,
    "Transpose": upsampling.nearest,
    "Add": upsampling.linear,
    "Div": counts.division,
    "ScatterND": assignments.first_samples,
    "DFT": inverse_stft.inverse_dft,
    "Col2Im": inverse_stft.overlap_add,
}


def without_settled_branches(graph: Graph, seen: Observed) -> Model | None:
    """Each If that goes one way at every length, as that branch. None if there is no such If."""
    builder, found = Builder(graph), False
    for node in graph.nodes:
        taken = seen.constant(node.input(0)) if node.op == "If" else None
        if taken is None:
            builder.keep(node)
            continue
        found = True
        branch = node.attribute("then_branch" if taken else "else_branch")
        made = inline(branch, [], f"{node.output}/branch", builder)
        for inner, outer in zip(made, node.outputs, strict=True):
            builder.op("Identity", [inner], "result", outer)
    return builder.finish() if found else None


def canonicalised(graph: Graph, seen: Observed, keep: Collection[str] = ()) -> Model:
    builder = Builder(graph)
    for node in graph.nodes:
        if any(name in seen.values for name in node.outputs):
            _emit_known(node, builder, seen)
        elif _changes_nothing(node, graph):
            builder.op("Identity", node.inputs[:1], "same", node.output)
        elif not (attention.respell(node, builder, seen) or _respell(node, builder, seen)):
            builder.keep(node)
    return _swept(builder.finish(), keep)


def _respell(node: Node, builder: Builder, seen: Observed) -> bool:
    if node.op not in _SPELLINGS or not seen.follow_one_length([*node.reads, *node.outputs]):
        return False
    return _SPELLINGS[node.op](node, builder, seen)


def _emit_known(node: Node, builder: Builder, seen: Observed) -> None:
    values = {name: seen.constant(name) for name in node.outputs if name in seen.values}
    is_whole = all(name in values or not builder.graph.readers(name) for name in node.outputs)
    constants = {name: value for name, value in values.items() if value is not None}
    if is_whole and len(constants) == len(values):
        for name, value in constants.items():
            builder.op("Constant", [], "constant", name, value=numpy_helper.from_array(value))
    elif not (len(node.outputs) == 1 and spread.uniform(node, builder, seen)):
        builder.keep(node)


def _changes_nothing(node: Node, graph: Graph) -> bool:
    if node.op == "Dropout":
        training = graph.scalar(node.input(2)) if node.input(2) else 0
        return training == 0 and not any(map(graph.readers, node.outputs[1:]))
    return node.op == "Cast" and node.attribute("to") == graph.type(node.input(0)).dtype


def _swept(model: Model, keep: Collection[str]) -> Model:
    """Without Identity, Constant and unused nodes."""
    graph, proto = Graph(model), model.proto.graph
    captured = {name for node in graph.nodes for name in node.reads if name not in node.inputs}
    kept = {*graph.outputs, *captured, *keep}
    same: dict[str, str] = {}
    for node in graph.nodes:
        node.proto.input[:] = [same.get(name, name) for name in node.inputs]
        if node.op == "Identity" and node.output not in kept and not hands_over(node):
            same[node.output] = node.proto.input[0]
        elif node.op == "Constant" and (tensor := graph.constant(node.output)) is not None:
            proto.initializer.add().CopyFrom(tensor)
            proto.initializer[-1].name = node.output
            del node.proto.output[:]
    graph = Graph(model)
    outputs = {value.name: TensorType.of(value) for value in proto.output}
    nodes = nodes_between(graph, (), outputs)
    return model_of(graph, nodes, required_inputs(model.proto), outputs, proto.name)
