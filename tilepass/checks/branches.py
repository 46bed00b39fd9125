"""The bodies of If, Loop and Scan: which of them a run entered, and which of them changed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from onnx import GraphProto, NodeProto, helper

from tilepass.checks.changes import Signatures
from tilepass.checks.execute import nodes_run
from tilepass.model.load import Model
from tilepass.model.runtime import Feeds
from tilepass.model.walk import all_nodes, bodies

_MARKER = "tilepass.entered."


class Body(NamedTuple):
    """A subgraph, with the node and the attribute that hold it."""

    owner: NodeProto
    attribute: str
    graph: GraphProto

    def __str__(self) -> str:
        label = self.owner.name or next(iter(self.owner.output), "")
        return f"the {self.attribute} of {self.owner.op_type} node {label!r}"

    def signature(self, signatures: Signatures) -> tuple[object, ...]:
        ports = (value.name for value in (*self.graph.input, *self.graph.output))
        nodes = frozenset(map(signatures.of, self.graph.node))
        return tuple(self.owner.output), self.attribute, signatures.values(ports), nodes


def bodies_of(nodes: Iterable[NodeProto]) -> Iterator[Body]:
    for node in nodes:
        yield from (Body(node, a.name, a.g) for a in node.attribute if a.HasField("g"))


def bodies_within(node: NodeProto) -> Iterator[Body]:
    yield from bodies_of([node])
    for graph in bodies(node):
        for inner in graph.node:
            yield from bodies_within(inner)


def never_entered(model: Model, feeds: Sequence[Feeds]) -> list[Body]:
    """Found from onnxruntime's profile of a copy that has a marker node in each body."""
    found = list(bodies_of(all_nodes(model.proto)))
    if not found:
        return []
    marked = model.copy()
    for number, body in enumerate(list(bodies_of(all_nodes(marked.proto)))):
        name = f"{_MARKER}{number}."
        body.graph.node.append(helper.make_node("RandomUniform", [], [name], name, shape=[1]))
    marks = re.findall(rf"{re.escape(_MARKER)}(\d+)\.", " ".join(nodes_run(marked, feeds)))
    entered = set(map(int, marks))
    return [body for number, body in enumerate(found) if number not in entered]
