"""A model in the form that quantising starts from."""

import numpy as np
from onnx import helper, version_converter
from onnx.reference import ReferenceEvaluator

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.padding import Padding
from tilepass.model.runtime import Array
from tilepass.model.types import FLOATS, TensorType
from tilepass.model.walk import all_tensors
from tilepass.model.weights import in_memory
from tilepass.passes.algebra.square import squared
from tilepass.passes.ops.table import Refusal
from tilepass.passes.quantise.snakes import snakes_as_cosines

OPSET = 21  # The first whose QuantizeLinear has 16 bits.
_IR_VERSION = 10


def prepare(model: Model) -> Graph:
    """Opset 21, constants computed, squares as products, and Snakes as cosines."""
    graph = Graph(model)
    _check(graph)
    graph = Graph(_simplified(Graph(_converted(graph))))
    builder = Builder(graph)
    padding = Padding.of(model)
    absorbed = snakes_as_cosines(builder, padding.masks if padding else ())
    return Graph(builder.finish(in_place=True)) if absorbed.changed else graph


def _check(graph: Graph) -> None:
    for node in graph.nodes:
        if node.op in ("QuantizeLinear", "DequantizeLinear"):
            raise Refusal("it is quantised already; give the float model")
        if node.op in ("If", "Loop", "Scan"):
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
            raise Refusal(f"it does not convert to opset {OPSET} ({error}); export it so") from error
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

    def value(name: str) -> Array | None:
        return known[name] if name in known else graph.array(name)

    for node in graph.nodes:
        kind: TensorType = graph.type(node.input(0))
        if node.op == "Shape" and kind.is_static:
            feeds = {node.input(0): np.broadcast_to(np.float32(0), graph.shape(node.input(0)))}  # type: ignore[arg-type]
        elif node.op != "Constant" and (
            node.output in graph.weights
            or (node.reads and all(name in known or name in graph.weights for name in node.reads))
        ):
            feeds = {name: value(name) for name in node.reads}  # type: ignore[misc]
        else:
            if base := squared(node, graph):
                builder.clone(node, [base, base], node.output).op_type = "Mul"
            else:
                builder.keep(node)
            continue
        results = ReferenceEvaluator(node.proto, opsets={"": graph.opset}).run(None, feeds)
        for name, result in zip(node.outputs, results, strict=True):
            known[name] = np.asarray(result)
            builder.op("Identity", [builder.constant(known[name], f"{name}/value")], name, name)
    return builder.finish(in_place=True)
