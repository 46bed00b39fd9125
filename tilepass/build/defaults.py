"""Inputs that have a default. A build treats them as any other, and ships the defaults."""

from collections.abc import Collection, Mapping

from onnx import ModelProto, helper, numpy_helper

from tilepass.model.builder import remove_named
from tilepass.model.graph import Graph
from tilepass.model.load import Model
from tilepass.model.runtime import Array
from tilepass.model.weights import in_memory
from tilepass.passes.ops.table import rule_of

_OVERRIDABLE_FROM = 4  # An older IR lists every weight as an input.


def optional_inputs(model: Model) -> list[str]:
    graph = model.proto.graph
    stored = {tensor.name for tensor in graph.initializer}
    names = [value.name for value in graph.input if value.name in stored]
    return names if model.proto.ir_version >= _OVERRIDABLE_FROM else []


def options_of(model: Model, given: Collection[str]) -> list[str]:
    """Where an export lists its layers' weights as inputs, only those ``given`` are options."""
    if not (names := optional_inputs(model)):
        return []
    kernels = {node.input(1) for node in Graph(model).nodes if rule_of(node.op).is_layer}
    return names if kernels.isdisjoint(names) else [name for name in names if name in given]


def without_defaults(model: Model, names: Collection[str]) -> tuple[Model, dict[str, Array]]:
    """A model that must be given ``names``, and the defaults that they had."""
    if not names:
        return model, {}
    tensors = (tensor for tensor in model.proto.graph.initializer if tensor.name in names)
    defaults = {one.name: numpy_helper.to_array(in_memory(one, model)) for one in tensors}
    result = model.copy()
    remove_named(result.proto.graph.initializer, set(names))
    return result, defaults


def defaults_model(defaults: Mapping[str, Array]) -> ModelProto:
    """It takes nothing, and gives ``defaults``."""
    tensors = [numpy_helper.from_array(array, name) for name, array in defaults.items()]
    nodes = [helper.make_node("Constant", [], [one.name], value=one) for one in tensors]
    outputs = [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors]
    graph = helper.make_graph(nodes, "defaults", [], outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
