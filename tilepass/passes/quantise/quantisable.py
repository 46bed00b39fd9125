"""A model in the form that quantising starts from."""

import numpy as np
from onnx import helper, numpy_helper, version_converter

from tilepass.model.builder import Builder
from tilepass.model.graph import RANDOM_OPS, Graph, Node
from tilepass.model.load import Model
from tilepass.model.runtime import Array
from tilepass.model.types import FLOATS, known_size
from tilepass.model.walk import all_tensors
from tilepass.model.weights import in_memory
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of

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
    model = graph.model.copy()
    for tensor in all_tensors(model.proto):
        if (loaded := in_memory(tensor, model)) is not tensor:
            tensor.CopyFrom(loaded)
    proto = model.proto
    if graph.opset < OPSET:
        del proto.graph.node[:]
        proto.graph.node.extend(node.proto for node in graph.nodes)
        try:
            proto = version_converter.convert_version(proto, OPSET)
        except (RuntimeError, version_converter.ConvertError) as error:
            raise Refusal(
                f"it does not convert to opset {OPSET} ({error}); export it so"
            ) from error
        helper.set_model_props(proto, {p.key: p.value for p in model.proto.metadata_props})
    proto.ir_version = max(proto.ir_version, _IR_VERSION)
    del proto.graph.value_info[:]
    defaults = {tensor.name for tensor in proto.graph.initializer}
    fed = [value for value in proto.graph.input if value.name not in defaults]
    del proto.graph.input[:]
    proto.graph.input.extend(fed)
    return Model(proto)


def _simplified(graph: Graph) -> Model:
    """Whatever follows from weights and shapes becomes a constant."""
    builder = Builder(graph)
    known: dict[str, Array] = {}

    def value(name: str, node: Node) -> Array | None:
        if node.op == "Shape" and graph.type(name).is_static:
            return np.broadcast_to(np.float32(0), [known_size([n]) for n in graph.shape(name)])
        return known.get(name) if name in known else graph.array(name)

    for node in graph.nodes:
        may_be_known = node.op == "Shape" or all(
            n in known or n in graph.weights for n in node.reads
        )
        feeds = {name: value(name, node) for name in node.reads} if may_be_known else {}
        if not feeds or node.op in RANDOM_OPS or any(array is None for array in feeds.values()):
            builder.keep(node)
            continue
        from onnx.reference import ReferenceEvaluator  # Slow to import, and seldom needed.

        results = ReferenceEvaluator(node.proto, opsets={"": graph.opset}).run(None, feeds)
        for name, result in zip(node.outputs, results, strict=True):
            known[name] = np.asarray(result)
            builder.op("Constant", [], name, name, value=numpy_helper.from_array(known[name]))
    return builder.finish(in_place=True)
