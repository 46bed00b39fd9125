"""Sets aside a model's own names that packages and checks have a use for."""

import re

from tilepass.model.builder import Builder
from tilepass.model.cut import rename
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.walk import all_graphs, defined_names

# Runners know some of these by heart, so they cannot be made fresh as all others are.
_RESERVED = re.compile(
    r"(window_((in|out|mask|tap)\d+|start|stop|first|last|frames)|mask_\d+/.*|tilepass[_/].*"
    r"|.*/(own|pinned))"
)


def is_reserved(name: str) -> bool:
    return _RESERVED.fullmatch(name) is not None


def hands_over(node: Node) -> bool:
    """Whether it is all that still knows an input or an output by a reserved name."""
    return node.op == "Identity" and any(map(is_reserved, (node.input(0), node.output)))


def set_aside(model: Model) -> Model:
    """Ports keep their names, behind an Identity. The same object if no name is reserved."""
    names = (name for scope in all_graphs(model.proto) for name in defined_names(scope))
    clashing = [*dict.fromkeys(filter(is_reserved, names))]
    if not clashing:
        return model
    graph = Graph(model.copy())
    builder, proto = Builder(graph), graph.model.proto.graph
    aside = {name: builder.fresh("model." + name.replace("/", ".")) for name in clashing}
    rename(graph.model.proto, aside)
    own = {new: old for old, new in aside.items()}
    for port in proto.input:
        if port.name in own and own[port.name] not in graph.initializers:
            builder.op("Identity", [own[port.name]], "input", port.name)
            port.name = own[port.name]
    builder.nodes += [node.proto for node in graph.nodes]
    for port in proto.output:
        if port.name in own:
            if own[port.name] not in graph.inputs:
                builder.op("Identity", [port.name], "output", own[port.name])
            port.name = own[port.name]
    del proto.node[:]
    proto.node.extend(builder.nodes)
    return graph.model
