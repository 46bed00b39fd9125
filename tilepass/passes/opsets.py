"""Lifts a model of an old opset to one that the passes can write nodes for."""

import logging

from onnx import ModelProto, helper, version_converter

from tilepass.model.builder import set_attribute
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.weights import self_contained
from tilepass.passes.analysis.members import OLDEST_OPSET
from tilepass.passes.ops.rule import Refusal

log = logging.getLogger(__name__)
_OLDEST_LIFTED = 7  # onnxruntime runs nothing older, so nothing older can be checked.
_LIFTED_TO, _ITS_IR_VERSION = 13, 7


def lifted(graph: Graph) -> Graph:
    """The same object, unless its opset is 7 to 10 and the converter takes it."""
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
    _keep_old_resizing(proto)
    return Graph(Model(proto, model.path))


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


def _keep_old_resizing(proto: ModelProto) -> None:
    """The converter leaves Resize with the new defaults, which place samples elsewhere."""
    for node in proto.graph.node:
        if node.op_type == "Resize":
            set_attribute(node, "coordinate_transformation_mode", "asymmetric")
            set_attribute(node, "nearest_mode", "floor")
