"""The values that a graph computes from its weights alone."""

from collections.abc import Mapping

import numpy as np
from onnx import GraphProto, ModelProto

from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.weights import in_memory


def results_of(node: Node, feeds: Mapping[str, Array | None], graph: Graph) -> list[Array]:
    from onnx.reference import ReferenceEvaluator  # Slow to import, and seldom needed.

    evaluator = ReferenceEvaluator(node.proto, opsets={"": graph.opset})
    return [np.asarray(result) for result in evaluator.run(None, dict(feeds))]


def value_of(name: str, graph: Graph) -> Array | None:
    """Such as a kernel under weight norm. None if an input can change it."""
    if (stored := graph.array(name)) is not None:
        return stored
    sources = graph.upstream([name])
    if name not in graph.weights or not graph.inputs.isdisjoint(sources):
        return None
    from onnx.reference import ReferenceEvaluator  # Slow to import, and seldom needed.

    tensors = (tensor for own, tensor in graph.initializers.items() if own in sources)
    part = GraphProto(
        node=[node.proto for node in graph.nodes if not sources.isdisjoint(node.outputs)],
        initializer=[in_memory(tensor, graph.model) for tensor in tensors],
    )
    model = ModelProto(opset_import=graph.model.proto.opset_import, graph=part)
    value: Array = ReferenceEvaluator(model).run([name], {})[0]  # type: ignore[index]
    return value
