"""Why each border of a cut lies where it does, and why the host keeps what it keeps."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping

from tilepass.model.graph import Node
from tilepass.model.load import Model
from tilepass.partition.cutting.barriers import OF_A_LENGTH
from tilepass.partition.cutting.cost import Costs
from tilepass.partition.cutting.ordering import ELSEWHERE
from tilepass.partition.cutting.partitions import is_layer
from tilepass.partition.cutting.selection import IN_ANOTHER_PIECE, Selection

_NO_CAUSE = (ELSEWHERE, IN_ANOTHER_PIECE)


class Reasons:
    """Explains a cut by the nearest node that had to stay on the host, or in another piece."""

    def __init__(
        self, costs: Costs, barriers: Mapping[Node, str], pieces: Mapping[str, Selection]
    ) -> None:
        self._graph, self._costs = costs.graph, costs
        self._barriers, self._pieces = barriers, pieces
        self._piece_of = {node: name for name, piece in pieces.items() for node in piece.nodes}

    def why_not_earlier(self, value: str, piece: str) -> str:
        if value in self._graph.inputs:
            return "it is an input of the model"
        first = self._sources([value])
        found = self._nearest(first, lambda node: self._sources(node.reads), piece)
        return f"it follows {found}" if found else "the host needs it too"

    def why_not_later(self, value: str, piece: str) -> str:
        if value in self._graph.outputs:
            return "it is an output of the model"
        first = self._readers([value])
        found = self._nearest(first, lambda node: self._readers(node.outputs), piece)
        return f"it leads to {found}" if found else "the host reads its shape"

    def shares(self, pieces: Mapping[str, Model]) -> dict[str, float]:
        """Of the FLOPs. Tables that a piece holds as constants are no work for anyone."""
        shares = {
            name: self._costs.share(own.nodes if own else self._nodes_of(pieces[name]))
            for name, own in zip(pieces, map(self._pieces.get, pieces), strict=True)
        }
        return {name: share / (sum(shares.values()) or 1) for name, share in shares.items()}

    def why_on_host(self, host: Model) -> str | None:
        """The reason for its costliest node, if it has any arithmetic to speak of."""
        nodes = self._nodes_of(host)
        node = max(nodes, key=lambda one: (self._costs.flops[one], -one.index), default=None)
        if node is None or not (is_layer(node) or self._costs.flops[node]):
            return None
        first, *others = self._pieces.values()
        # Each piece's own barriers say that its borders leave out all the others.
        why = self._barriers.get(node) or (None if others else first.barriers.get(node))
        why = why or "it lies between nodes of the host, in too small a piece to pay"
        return f"Its costliest node is {_title(node)}: {why}."

    def _nodes_of(self, host: Model) -> set[Node]:
        made = (name for node in host.proto.graph.node for name in node.output)
        return set(self._sources(made)) - self._piece_of.keys()

    def _sources(self, names: Iterable[str]) -> list[Node]:
        return [self._graph.producer[name] for name in names if name in self._graph.producer]

    def _readers(self, names: Iterable[str]) -> list[Node]:
        return [reader for name in names for reader in self._graph.readers(name)]

    def _nearest(
        self, first: list[Node], onwards: Callable[[Node], list[Node]], piece: str
    ) -> str | None:
        whys = {n: why for n, why in self._pieces[piece].barriers.items() if why not in _NO_CAUSE}
        pending, visited, found = deque(first), set(first), []
        while pending:
            node = pending.popleft()
            if node in whys or self._piece_of.get(node, piece) != piece:
                found.append(node)
                continue
            fresh = [other for other in onwards(node) if other not in visited]
            visited.update(fresh)
            pending += fresh
        # Arithmetic on a length is rarely the real cause.
        best = min(found, key=lambda node: whys.get(node) == OF_A_LENGTH, default=None)
        if best is None:
            return None
        other = self._piece_of.get(best, piece)
        place = "stays on the host" if other == piece else f"is in {other}"
        return f"{_title(best)}, which {place}" + (f": {whys[best]}" if best in whys else "")


def _title(node: Node) -> str:
    return f"{node.op} node {node.label!r}"
