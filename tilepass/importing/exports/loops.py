"""A Loop of a fixed count, such as a solver's, as so many copies of its body."""

import numpy as np
from onnx import GraphProto, NodeProto, compose

from tilepass.model.builder import Builder
from tilepass.model.constants import value_of
from tilepass.model.graph import Graph, Node
from tilepass.model.weights import to_array

MOST_TURNS = 64


def turns_of(loop: Node, graph: Graph) -> int | None:
    """None unless weights alone give the count, and nothing can end the Loop sooner."""
    count = value_of(loop.input(0), graph) if loop.input(0) else None
    if count is None:
        return None
    body = loop.attribute("body")
    made = {name: node for node in body.node for name in node.output}
    flag = body.output[0].name
    while flag in made and made[flag].op_type in ("Identity", "Cast"):
        flag = made[flag].input[0]
    own = {tensor.name: tensor for tensor in body.initializer}
    own |= {name: node.attribute[0].t for name, node in made.items() if _is_constant(node)}
    flags = {loop.input(1), flag} - {body.input[1].name, ""}
    values = (to_array(own[n], graph.model) if n in own else value_of(n, graph) for n in flags)
    return int(count.item()) if all(values) else None


def _is_constant(node: NodeProto) -> bool:
    return bool(node.op_type == "Constant" and node.attribute[0].name == "value")


def unrolled(graph: Graph) -> Graph:
    """The same object if it has no such Loop."""
    turns = {node: turns_of(node, graph) or 0 for node in graph.nodes if node.op == "Loop"}
    turns = {node: count for node, count in turns.items() if 0 < count <= MOST_TURNS}
    if not turns:
        return graph
    builder = Builder(graph)
    for node in graph.nodes:
        if node in turns:
            _unroll(node, turns[node], builder)
        else:
            builder.keep(node)
    return unrolled(Graph(builder.finish()))


def _unroll(loop: Node, turns: int, builder: Builder) -> None:
    state, results = list(loop.inputs[2:]), []
    for turn in range(turns):
        counters = [builder.constant(np.array(one), "turn") for one in (np.int64(turn), True)]
        stem = f"{loop.label}/turn{turn}"
        _, *made = inline(loop.attribute("body"), [*counters, *state], stem, builder)
        state, rest = made[: len(state)], made[len(state) :]
        results.append([builder.along("Unsqueeze", name, [0], stem) for name in rest])
    stacked = (builder.op("Concat", one, loop.label, axis=0) for one in zip(*results, strict=True))
    for name, value in zip(loop.outputs, [*state, *stacked], strict=False):
        if name:
            builder.op("Identity", [value], loop.label, name)


def inline(body: GraphProto, inputs: list[str], stem: str, builder: Builder) -> list[str]:
    """Emits the nodes of a branch or of a Loop's body, and gives its outputs."""
    body = compose.add_prefix_graph(body, builder.fresh(stem) + "/")
    for port, value in zip(body.input, inputs, strict=True):
        builder.op("Identity", [value], "given", port.name)
    for tensor in body.initializer:
        builder.op("Constant", [], "constant", tensor.name, value=tensor)
    builder.nodes += body.node
    return [port.name for port in body.output]
