"""Everything inside a model, subgraphs and functions included."""

from collections.abc import Iterable, Iterator
from itertools import chain

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto

from tilepass.support.errors import BadInput
from tilepass.support.limits import MAX_NESTING


def bodies(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.type == AttributeProto.GRAPH:
            yield attribute.g
        elif attribute.type == AttributeProto.GRAPHS:
            yield from attribute.graphs


def nested_graphs(nodes: Iterable[NodeProto]) -> Iterator[GraphProto]:
    """The bodies of ``nodes``, at every depth."""
    pending = [(body, 1) for node in nodes if node.attribute for body in bodies(node)]
    while pending:
        graph, depth = pending.pop()
        if depth > MAX_NESTING:
            raise BadInput(f"Subgraphs nest more than {MAX_NESTING} deep. Flatten the model.")
        yield graph
        pending += [(body, depth + 1) for node in graph.node for body in bodies(node)]


def all_graphs(model: ModelProto) -> Iterator[GraphProto]:
    yield model.graph
    yield from nested_graphs(model.graph.node)
    for function in model.functions:
        yield from nested_graphs(function.node)


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    for graph in all_graphs(model):
        yield from graph.node
    for function in model.functions:
        yield from function.node


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    # Most nodes have no attribute, and a rewritten graph has many: pass over them only once.
    top = chain(model.graph.node, *(function.node for function in model.functions))
    carriers = [node for node in top if node.attribute]
    inner = list(nested_graphs(carriers))
    for graph in (model.graph, *inner):
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)
    for node in (*carriers, *(node for graph in inner for node in graph.node)):
        for attribute in node.attribute:
            if attribute.type == AttributeProto.TENSOR and attribute.HasField("t"):
                yield attribute.t
            elif attribute.type == AttributeProto.TENSORS:
                yield from attribute.tensors


def defined_names(graph: GraphProto) -> Iterator[str]:
    yield from (value.name for value in graph.input)
    yield from (tensor.name for tensor in graph.initializer)
    yield from (sparse.values.name for sparse in graph.sparse_initializer)
    yield from (name for node in graph.node for name in node.output)


def all_names(model: ModelProto) -> Iterator[str]:
    """Of values and of nodes."""
    for graph in all_graphs(model):
        yield from defined_names(graph)
        yield from (node.name for node in graph.node)
        yield from (value.name for value in graph.value_info)


def captured_names(node: NodeProto) -> tuple[str, ...]:
    """Values of the enclosing graph that the bodies of ``node`` read."""
    captured: dict[str, None] = {}
    for body in bodies(node):
        local = set(defined_names(body))
        read = [name for inner in body.node for name in (*inner.input, *captured_names(inner))]
        read += [value.name for value in body.output]
        captured |= dict.fromkeys(name for name in read if name and name not in local)
    return tuple(captured)
