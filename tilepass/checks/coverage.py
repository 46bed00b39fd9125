"""Could a comparison have failed? Every difference between two models must show in some value."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from tilepass.checks.branches import Body, bodies_of, bodies_within
from tilepass.checks.changes import Signatures
from tilepass.checks.compare import blind_values, nan_share
from tilepass.checks.execute import Outputs
from tilepass.model.graph import Graph, Node
from tilepass.model.walk import all_nodes
from tilepass.passes.ops.table import rule_of, values_read

_SHOWN = 3


class Coverage:
    """What the runs ``outputs`` of the model ``one`` can show of how ``other`` differs from it."""

    def __init__(self, one: Graph, other: Graph, outputs: Sequence[Outputs]) -> None:
        self._one, self._other = one, other
        self.blind = blind_values(outputs)
        self._nan = {name: min(nan_share(run[name]) for run in outputs) for name in outputs[0]}
        # A NaN may stand just where a change would have shown.
        clear = [name for name, share in self._nan.items() if not share and name not in self.blind]
        self._seen = other.upstream(clear, self._surely_read)
        self._live = other.upstream(other.outputs, values_read)

    @cached_property
    def watched(self) -> list[str]:
        """The changed values that no clear output depends on, to be compared directly."""
        unseen = self._live - self._seen
        return [
            name
            for node in self._other.nodes
            for name in node.outputs
            if name in unseen and self._is_shared(name) and self._has_changed(node)
        ]

    def unshown(self, runs: Sequence[Outputs]) -> list[str]:
        """The watched values that are blind too. A weight that is equal once always is."""
        blind = set(blind_values(runs))
        if blind.intersection(self.watched):
            blind -= self._one.weights & self._other.weights
        return [name for name in self.watched if name in blind]

    def unexercised(self, untaken: Callable[[Graph], list[Body]]) -> list[Body]:
        """The bodies that only one of the models has, and that no run entered."""
        sides = zip((self._other, self._one), self._lone_bodies[::-1], strict=True)
        lone_in = ((graph, lone) for graph, lone in sides if lone)
        return [body for graph, lone in lone_in for body in untaken(graph) if body in lone]

    def differs_outside(self, bodies: Sequence[Body]) -> bool:
        """Whether any change lies outside ``bodies``."""
        ours, theirs = self._signatures
        known = {ours.of(node.proto) for node in self._one.nodes}
        live = (node for node in self._other.nodes if not self._live.isdisjoint(node.outputs))
        return any(body not in bodies for body in self._lone_bodies[1]) or any(
            theirs.of(node.proto) not in known for node in live
        )

    def notes(self, untaken: Sequence[Body]) -> list[str]:
        notes = []
        if self.blind:
            notes.append(f"Not exercised: output {listed(self.blind)} was NaN, empty or constant.")
        for name, share in self._nan.items():
            if share and name not in self.blind:
                notes.append(f"Not exercised: {share:.1%} or more of output {name!r} was NaN.")
        if untaken:
            notes.append(f"Not exercised: no run entered {listed(untaken)}.")
        return notes

    def _is_shared(self, name: str) -> bool:
        return name in self._one.producer or name in self._one.outputs

    @cached_property
    def _signatures(self) -> tuple[Signatures, Signatures]:
        return Signatures(self._one), Signatures(self._other)

    @cached_property
    def _lone_bodies(self) -> tuple[list[Body], list[Body]]:
        """Each model's bodies that the other lacks."""
        found = [list(bodies_of(all_nodes(g.model.proto))) for g in (self._one, self._other)]
        if not any(found):
            return [], []
        ours, theirs = (
            {body.signature(signatures): body for body in bodies}
            for bodies, signatures in zip(found, self._signatures, strict=True)
        )
        return (
            [body for key, body in ours.items() if key not in theirs],
            [body for key, body in theirs.items() if key not in ours],
        )

    def _has_changed(self, node: Node) -> bool:
        ours, theirs = self._signatures
        before = self._one.producer.get(node.output)
        if before is None or ours.of(before.proto) != theirs.of(node.proto):
            return True
        return any(body in self._lone_bodies[1] for body in bodies_within(node.proto))

    def _surely_read(self, node: Node) -> Iterable[str]:
        """A branch may not be taken, whether an If takes it or a Where on one flag."""
        if rule_of(node.op).has_subgraph or rule_of(node.op).reads_only_shape:
            return node.inputs if node.op == "Scan" else ()
        if node.op == "Where" and self._one.type(node.input(0)).shape is not None:
            return node.inputs if set(self._one.shape(node.input(0))) - {1} else ()
        return node.inputs


def listed(things: Sequence[str] | Sequence[Body]) -> str:
    names = [repr(thing) if isinstance(thing, str) else str(thing) for thing in things]
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more
