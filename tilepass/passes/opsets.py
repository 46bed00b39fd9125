"""Lifts a model of an old opset to one that the passes can write nodes for."""

import logging
from functools import partial
from math import prod

import numpy as np
from onnx import ModelProto, helper, version_converter

from tilepass.model.builder import Builder, remove_named, set_attribute
from tilepass.model.constants import value_of
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.walk import all_nodes
from tilepass.model.weights import self_contained
from tilepass.passes.analysis.members import OLDEST_OPSET
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.rewriting import Replaces, after

log = logging.getLogger(__name__)
_OLDEST_LIFTED = 7  # onnxruntime runs nothing older, so nothing older can be checked.
_LIFTED_TO, _ITS_IR_VERSION = 13, 7
_VALUES_MATTER_UP_TO = 4096  # The converter reads only axes, shapes and the like.


def lifted(graph: Graph, at_any_scale: bool = False) -> Graph:
    """The same object, unless its opset is 7 to 10 and the converter takes it.

    Stored plans count on a Resize to grow if only a run tells its scales. Not so ``at_any_scale``.
    """
    if not _OLDEST_LIFTED <= graph.opset < OLDEST_OPSET:
        return graph
    proto = self_contained(graph.model)
    if proto.ir_version < 4:  # There, being listed as an input did not make a weight free.
        remove_named(proto.graph.input, set(graph.initializers))
    proto.ir_version = max(proto.ir_version, _ITS_IR_VERSION)
    try:
        proto = _convert(proto, _LIFTED_TO)
    except (RuntimeError, version_converter.ConvertError) as error:
        log.warning("onnx cannot lift %s from opset %d: %s", graph.model.name, graph.opset, error)
        return graph
    # The converter leaves Resize with the new defaults, which place samples elsewhere.
    for node in all_nodes(proto):
        if node.op_type == "Resize":
            set_attribute(node, "coordinate_transformation_mode", "asymmetric")
            set_attribute(node, "nearest_mode", "floor")
    result = Graph(Model(proto, graph.model.path))
    shrinking = partial(_shrink_as_before, at_any_scale=at_any_scale)
    return after(result, shrinking, in_place=True) if graph.opset == 10 else result


def _shrink_as_before(node: Node, graph: Graph, builder: Builder, at_any_scale: bool) -> Replaces:
    """Opset 10 takes the sample before on an axis that grows, and the next on one that shrinks."""
    if node.op != "Resize" or node.attribute("mode", b"nearest") != b"nearest":
        return
    scales, (data, roi, factors) = value_of(node.input(2), graph), node.inputs[:3]
    if at_any_scale if scales is None else scales.min() < 1:
        yield node
        if scales is None or scales.max() > 1:
            one = builder.constant(np.ones((), np.float32), "one")
            growth, factors = (builder.op(op, [factors, one], "scales") for op in ("Max", "Min"))
            grown = builder.fresh(f"{node.output}/grown")
            data = builder.clone(node, [data, roi, growth], grown, grown).output[0]
        set_attribute(builder.clone(node, [data, roi, factors]), "nearest_mode", "ceil")


def _convert(proto: ModelProto, opset: int) -> ModelProto:
    """Spends ``proto``. The large weights go round the converter, which makes several copies."""
    weights = {}
    for tensor in proto.graph.initializer:
        if tensor.HasField("raw_data") and prod(tensor.dims) > _VALUES_MATTER_UP_TO:
            weights[tensor.name], tensor.raw_data = tensor.raw_data, b""
    result = version_converter.convert_version(proto, opset)
    for tensor in result.graph.initializer:
        if tensor.name in weights:
            tensor.raw_data = weights.pop(tensor.name)
    return result


def by_the_converter(proto: ModelProto, graph: Graph, opset: int) -> ModelProto:
    """Spends ``proto``, a copy of ``graph`` that holds its weights."""
    del proto.graph.node[:]
    proto.graph.node.extend(node.proto for node in graph.nodes)  # The converter needs them sorted.
    try:
        return _convert(proto, opset)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise Refusal(f"it does not convert to opset {opset} ({error}); export it so") from error


def converted(graph: Graph, opset: int) -> Graph:
    """``graph`` at a later opset, with the names, ports and metadata that it had."""
    proto = self_contained(graph.model)
    result = by_the_converter(proto, graph, opset)
    for name in ("node", "initializer"):
        proto.graph.ClearField(name)
        getattr(proto.graph, name).extend(getattr(result.graph, name))
    proto.ClearField("opset_import")
    proto.opset_import.extend(result.opset_import)
    proto.ir_version = max(
        proto.ir_version, helper.find_min_ir_version_for(proto.opset_import, True)
    )
    return Graph(Model(proto, graph.model.path))
