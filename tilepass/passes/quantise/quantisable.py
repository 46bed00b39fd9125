"""A model in the form that quantising starts from."""

import numpy as np
from onnx import helper, numpy_helper

from tilepass.model.builder import Builder, remove_named
from tilepass.model.constants import results_of
from tilepass.model.graph import RANDOM_OPS, Graph, Node
from tilepass.model.load import Model
from tilepass.model.runtime import Array
from tilepass.model.types import FLOATS
from tilepass.model.weights import self_contained
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of
from tilepass.passes.opsets import by_the_converter

OPSET = 21  # The first whose QuantizeLinear has 16 bits.
_IR_VERSION = 10


def quantisable(graph: Graph) -> Graph:
    """Opset 21, with its constants computed. Raises Refusal if it cannot be quantised."""
    _check(graph)
    return Graph(_simplified(Graph(_converted(graph))))


def _check(graph: Graph) -> None:
    for node in graph.nodes:
        if rule_of(node.op).family == "quantization":
            raise Refusal("it is quantised already; give the float model")
        if rule_of(node.op).has_subgraph:
            raise Refusal(f"{node.op} node {node.label!r} has a subgraph; cut the model there")
        for kind in map(graph.type, node.outputs):
            if kind.dtype in FLOATS and kind.numpy_dtype != np.float32:
                raise Refusal(f"it computes in {kind.numpy_dtype}; give the float32 model")


def _converted(graph: Graph) -> Model:
    proto = self_contained(graph.model)
    if graph.opset < OPSET:
        proto = by_the_converter(proto, graph, OPSET)
        helper.set_model_props(proto, {p.key: p.value for p in graph.model.proto.metadata_props})
    proto.ir_version = max(proto.ir_version, _IR_VERSION)
    del proto.graph.value_info[:]
    remove_named(proto.graph.input, {tensor.name for tensor in proto.graph.initializer})
    return Model(proto)


def _simplified(graph: Graph) -> Model:
    """Whatever follows from weights and shapes becomes a constant."""
    builder = Builder(graph)
    known: dict[str, Array] = {}

    def value(name: str, node: Node) -> Array | None:
        if node.op == "Shape" and graph.type(name).is_static:
            return np.broadcast_to(np.float32(0), graph.dims(name))
        return known.get(name) if name in known else graph.array(name)

    for node in graph.nodes:
        is_fixed = all(name in known or name in graph.weights for name in node.reads)
        may_be_known = is_fixed or node.op == "Shape"
        feeds = {name: value(name, node) for name in node.reads} if may_be_known else {}
        if not feeds or node.op in RANDOM_OPS or any(array is None for array in feeds.values()):
            builder.keep(node)
            continue
        for name, result in zip(node.outputs, results_of(node, feeds, graph), strict=True):
            known[name] = result
            builder.op("Constant", [], name, name, value=numpy_helper.from_array(result))
    return builder.finish(in_place=True)
