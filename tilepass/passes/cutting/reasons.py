"""Why each border of a cut lies where it does."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping

from tilepass.model.graph import Graph, Node
from tilepass.passes.cutting.barriers import OF_A_LENGTH


def why_not_earlier(name: str, graph: Graph, barriers: Mapping[Node, str]) -> str:
    def sources(names: Iterable[str]) -> list[Node]:
        return [graph.producer[own] for own in names if own in graph.producer]

    if name in graph.inputs:
        return "it is an input of the model"
    found = _nearest(sources([name]), lambda node: sources(node.reads), barriers)
    return f"it follows {found}" if found else "the host needs it too"


def why_not_later(name: str, graph: Graph, barriers: Mapping[Node, str]) -> str:
    def readers(names: Iterable[str]) -> list[Node]:
        return [reader for own in names for reader in graph.readers(own)]

    if name in graph.outputs:
        return "it is an output of the model"
    found = _nearest(readers([name]), lambda node: readers(node.outputs), barriers)
    return f"it leads to {found}" if found else "the host reads its shape"


def _nearest(
    first: list[Node], onwards: Callable[[Node], list[Node]], barriers: Mapping[Node, str]
) -> str | None:
    pending, visited, found = deque(first), set(first), []
    while pending:
        node = pending.popleft()
        if node in barriers:
            found.append(node)
            continue
        fresh = [other for other in onwards(node) if other not in visited]
        visited.update(fresh)
        pending += fresh
    # Arithmetic on a length is rarely the real cause.
    best = min(found, key=lambda node: barriers[node] == OF_A_LENGTH, default=None)
    if best is None:
        return None
    return f"{best.op} node {best.label!r}, which stays on the host: {barriers[best]}"
