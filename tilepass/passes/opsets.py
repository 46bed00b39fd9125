"""Lifts a model of an old opset to one that the passes can write nodes for."""

import logging

import numpy as np
from onnx import helper, version_converter

from tilepass.model.builder import Builder, set_attribute
from tilepass.model.constants import value_of
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.walk import all_nodes
from tilepass.model.weights import self_contained
from tilepass.passes.analysis.members import OLDEST_OPSET
from tilepass.passes.ops.rule import Refusal

log = logging.getLogger(__name__)
_OLDEST_LIFTED = 7  # onnxruntime runs nothing older, so nothing older can be checked.
_LIFTED_TO, _ITS_IR_VERSION = 13, 7


def lifted(graph: Graph, at_any_scale: bool = False) -> Graph:
    """The same object, unless its opset is 7 to 10 and the converter takes it.

    Stored plans count on a Resize to grow if only a run tells its scales. Not so ``at_any_scale``.
    """
    if not _OLDEST_LIFTED <= graph.opset < OLDEST_OPSET:
        return graph
    model = Model(self_contained(graph.model), graph.model.path)
    if model.proto.ir_version < 4:  # There, being listed as an input did not make a weight free.
        inputs = [v for v in model.proto.graph.input if v.name not in graph.initializers]
        del model.proto.graph.input[:]
        model.proto.graph.input.extend(inputs)
    model.proto.ir_version = max(model.proto.ir_version, _ITS_IR_VERSION)
    try:
        proto = version_converter.convert_version(model.proto, _LIFTED_TO)
    except (RuntimeError, version_converter.ConvertError) as error:
        log.warning("onnx cannot lift %s from opset %d: %s", model.name, graph.opset, error)
        return graph
    return _keep_old_resizing(Graph(Model(proto, model.path)), graph.opset == 10, at_any_scale)


def converted(graph: Graph, opset: int) -> Graph:
    """``graph`` at a later opset, with the names, ports and metadata that it had."""
    proto = Model(self_contained(graph.model)).copy().proto
    del proto.graph.node[:]
    proto.graph.node.extend(node.proto for node in graph.nodes)  # The converter needs them sorted.
    try:
        result = version_converter.convert_version(proto, opset)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise Refusal(f"it does not convert to opset {opset} ({error}); export it so") from error
    for name in ("node", "initializer"):
        proto.graph.ClearField(name)
        getattr(proto.graph, name).extend(getattr(result.graph, name))
    proto.ClearField("opset_import")
    proto.opset_import.extend(result.opset_import)
    proto.ir_version = max(
        proto.ir_version, helper.find_min_ir_version_for(proto.opset_import, True)
    )
    return Graph(Model(proto, graph.model.path))


def _keep_old_resizing(graph: Graph, can_shrink: bool, at_any_scale: bool) -> Graph:
    """The converter leaves Resize with the new defaults, which place samples elsewhere.

    Opset 10 takes the sample before on an axis that grows, and the one after on one that shrinks.
    """
    for proto in all_nodes(graph.model.proto):
        if proto.op_type == "Resize":
            set_attribute(proto, "coordinate_transformation_mode", "asymmetric")
            set_attribute(proto, "nearest_mode", "floor")
    builder, found = Builder(graph), False
    for node in graph.nodes:
        is_nearest = node.op == "Resize" and node.attribute("mode", b"nearest") == b"nearest"
        if not (can_shrink and is_nearest):
            builder.keep(node)
            continue
        scales = value_of(node.input(2), graph)
        if not (at_any_scale if scales is None else scales.min() < 1):
            builder.keep(node)
            continue
        found, (data, roi, factors) = True, node.inputs[:3]
        if scales is None or scales.max() > 1:
            one = builder.constant(np.ones((), np.float32), "one")
            growth, factors = (builder.op(op, [factors, one], "scales") for op in ("Max", "Min"))
            grown = builder.fresh(f"{node.output}/grown")
            data = builder.clone(node, [data, roi, growth], grown, grown).output[0]
        shrinking = builder.clone(node, [data, roi, factors], node.output)
        set_attribute(shrinking, "nearest_mode", "ceil")
    return Graph(builder.finish()) if found else graph
