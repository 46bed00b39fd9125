"""How what tilepass adds to a graph is named, so that it can be recognised later."""

import re

from tilepass.model.graph import Graph, Node

_MARK = re.compile(r"/tp\.(tile|split|concat|fold|unfold)[\d_]*$")
TABLE = "/tp.table"  # In the name of a bucket's table of positions.
ABSORBING = "/tp.absorbing"  # In the name of a node above a mask that is known to be beyond fp16.


def marked(name: str, role: str) -> str:
    return f"{name}/tp.{role}"


def unmarked(name: str) -> str:
    return _MARK.sub("", name)


def role_of(node: Node) -> str | None:
    match = _MARK.search(node.proto.name)
    return match[1] if match else None


def tile_width(graph: Graph) -> int | None:
    """The width that an earlier rewrite gave this model's tiles."""
    splits = (node for node in graph.nodes if role_of(node) == "split")
    return max(
        (size for node in splits for size in graph.ints(node, "split", 1) or ()), default=None
    )
