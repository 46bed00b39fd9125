"""Fused ops as their definitions: ONNX's own function bodies, and ours for onnxruntime's ops."""

from itertools import zip_longest

from onnx import inliner, shape_inference

from tilepass.importing.exports.contrib import DEFINITIONS, Definition
from tilepass.importing.exports.spelling import need, respelled, same
from tilepass.importing.observed import element_types
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.types import FLOATS, TensorType

_WITH_A_BODY = ("Attention", "RotaryEmbedding", "MeanVarianceNormalization", "GeGLU", "SwiGLU")


def spelled_out(graph: Graph) -> Graph:
    """The same object if it has no fused op. A form that has no definition stays as it is."""
    if any(node.op in DEFINITIONS for node in graph.nodes):
        graph = respelled(graph, _by_our_definition, element_types(graph))
    return _by_their_bodies(graph) if any(n.op in _WITH_A_BODY for n in graph.nodes) else graph


def _by_our_definition(node: Node, builder: Builder, dtypes: dict[str, int]) -> None:
    need(node.op in DEFINITIONS and dtypes.get(node.input(0)) in FLOATS)
    made = DEFINITIONS[node.op](Definition(node, builder, TensorType(dtypes[node.input(0)])))
    for name, value in zip_longest(node.outputs, made, fillvalue=""):
        if value and name:
            builder.op("Identity", [value], node.label, name)
        else:
            need(name not in builder.graph.outputs and not builder.graph.readers(name))


def _by_their_bodies(graph: Graph) -> Graph:
    typed = shape_inference.infer_shapes(graph.model.proto)
    # The inliner needs every operand's type, and looks for none among the initializers.
    declared = graph.inputs | {value.name for value in typed.graph.value_info}
    typed.graph.value_info.extend(
        graph.type(name).declare(name) for name in graph.initializers if name not in declared
    )
    ids = [("", op) for op in _WITH_A_BODY]
    try:
        proto = inliner.inline_selected_functions(typed, ids, inline_schema_functions=True)
    except RuntimeError:  # Behind a custom op no type is known, so they stay on the host.
        return graph
    del proto.graph.value_info[:]
    return respelled(Graph(Model(proto, graph.model.path)), _plain_cast)


def _plain_cast(node: Node, builder: Builder) -> None:
    source, wanted = (builder.graph.type(node.input(position)).dtype for position in (0, 1))
    need(node.op == "CastLike" and wanted)
    if source == wanted:
        same(node, builder)
    else:
        builder.op("Cast", node.inputs[:1], "cast", node.output, to=wanted)
