"""A Loop of a fixed count as so many copies of its body, and a settled If as its branch."""

from collections.abc import Mapping

import numpy as np
from onnx import GraphProto, NodeProto, compose

from tilepass.importing.exports.spelling import known, need, respelled
from tilepass.importing.observed import Observed
from tilepass.model.builder import Builder
from tilepass.model.constants import value_of
from tilepass.model.graph import Graph, Node
from tilepass.model.weights import to_array

_MOST_TURNS = 64


def _turns(loop: Node, graph: Graph) -> int:
    """Weights alone must give the count, and nothing may end the Loop sooner."""
    count = int(known(value_of(loop.input(0), graph) if loop.input(0) else None).item())
    body = loop.attribute("body")
    made = {name: node for node in body.node for name in node.output}
    flag = body.output[0].name
    while flag in made and made[flag].op_type in ("Identity", "Cast"):
        flag = made[flag].input[0]
    own = {tensor.name: tensor for tensor in body.initializer}
    own |= {name: node.attribute[0].t for name, node in made.items() if _is_constant(node)}
    flags = {loop.input(1), flag} - {body.input[1].name, ""}
    values = (to_array(own[n], graph.model) if n in own else value_of(n, graph) for n in flags)
    need(all(values) and 0 < count <= _MOST_TURNS)
    return count


def _is_constant(node: NodeProto) -> bool:
    return bool(node.op_type == "Constant" and node.attribute[0].name == "value")


def unrolled(graph: Graph) -> Graph:
    """The same object if it has no such Loop."""
    result = respelled(graph, _unroll)
    return graph if result is graph else unrolled(result)


def _unroll(loop: Node, builder: Builder) -> None:
    need(loop.op == "Loop")
    state, results = list(loop.inputs[2:]), []
    for turn in range(_turns(loop, builder.graph)):
        counters = [builder.constant(np.array(one), "turn") for one in (np.int64(turn), True)]
        stem = f"{loop.label}/turn{turn}"
        _, *made = _inline(loop.attribute("body"), [*counters, *state], stem, builder)
        state, rest = made[: len(state)], made[len(state) :]
        results.append([builder.along("Unsqueeze", name, [0], stem) for name in rest])
    stacked = (builder.op("Concat", one, loop.label, axis=0) for one in zip(*results, strict=True))
    for name, value in zip(loop.outputs, [*state, *stacked], strict=False):
        if name:
            builder.op("Identity", [value], loop.label, name)


def settled_branch(node: Node, builder: Builder, seen: Observed) -> None:
    """Of an If that goes one way at every length."""
    need(node.op == "If" and node.input(0) in seen.values)
    switched_branch(node, builder, {node.input(0): bool(known(seen.constant(node.input(0))))})


def switched_branch(node: Node, builder: Builder, switches: Mapping[str, bool]) -> None:
    """Of an If whose condition is one of ``switches``."""
    need(node.op == "If" and node.input(0) in switches)
    branch = node.attribute("then_branch" if switches[node.input(0)] else "else_branch")
    made = _inline(branch, [], f"{node.output}/branch", builder)
    for inner, outer in zip(made, node.outputs, strict=True):
        builder.op("Identity", [inner], "result", outer)


def _inline(body: GraphProto, inputs: list[str], stem: str, builder: Builder) -> list[str]:
    """Emits the nodes of a branch or of a Loop's body, and gives its outputs."""
    body = compose.add_prefix_graph(body, builder.fresh(stem) + "/")
    for port, value in zip(body.input, inputs, strict=True):
        builder.op("Identity", [value], "given", port.name)
    for tensor in body.initializer:
        builder.op("Constant", [], "constant", tensor.name, value=tensor)
    builder.nodes += body.node
    return [port.name for port in body.output]
