"""Tables that an exporter writes anew for every layer, such as positions or a causal mask."""

from collections.abc import Mapping
from math import prod

from tilepass.importing.exports.spelling import respelled
from tilepass.importing.observed import from_shapes_alone
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.weights import to_array

_SMALL_CONSTANT = 4096


def repeats(graph: Graph) -> dict[str, str]:
    """For each value that shapes decide and that was computed before, its first name."""
    of_shapes = from_shapes_alone(graph) - graph.weights
    first: dict[object, str] = {}
    same: dict[str, str] = {}

    def identity(name: str) -> object:
        tensor = graph.initializers.get(name)
        if tensor is None or prod(tensor.dims) > _SMALL_CONSTANT:
            return same.get(name, name)
        return tensor.data_type, tuple(tensor.dims), to_array(tensor, graph.model).tobytes()

    for node in graph.nodes:
        if node.output in of_shapes and len(node.outputs) == 1:
            attributes = tuple(one.SerializeToString() for one in node.proto.attribute)
            key = node.op, attributes, tuple(map(identity, node.inputs))
            same[node.output] = first.setdefault(key, node.output)
    return {name: earlier for name, earlier in same.items() if name != earlier}


def without_repeats(graph: Graph, same: Mapping[str, str]) -> Graph:
    """The layers read the first of each table, so that it crosses to the NPU once."""
    of_shapes = from_shapes_alone(graph)
    known = {name: first for name, first in same.items() if first in graph.producer}

    def reading_the_first(node: Node, builder: Builder) -> None:
        if node.output not in of_shapes and not known.keys().isdisjoint(node.inputs):
            builder.clone(node, [known.get(name, name) for name in node.inputs], node.output)

    return respelled(graph, reading_the_first)
