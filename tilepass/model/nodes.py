"""New nodes, with names that nothing else has."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from onnx import NodeProto, helper


class Names:
    """The names that are taken in a model, in any of its scopes."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._suffixes: Counter[str] = Counter()

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._suffixes[stem] += 1
            name = f"{stem}_{self._suffixes[stem]}"
        self._taken.add(name)
        return name


class Formula(Protocol):
    """``Nodes.op`` with its stem settled, so that calls nest as a formula does."""

    def __call__(
        self, op: str, *inputs: str, role: str = "", stem: str = "", out: str = "", **attrs: Any
    ) -> str: ...


class Nodes:
    """Collects nodes in their final order."""

    def __init__(self, names: Names) -> None:
        self.nodes: list[NodeProto] = []
        self.fresh = names.fresh

    def op(self, op: str, inputs: Sequence[str], stem: str, out: str = "", **attrs: Any) -> str:
        """Add a node named after ``stem``. Its output has the same name, unless ``out`` is set."""
        name = self.fresh(stem)
        self.nodes.append(helper.make_node(op, inputs, [out or name], name, **attrs))
        return out or name

    def under(self, prefix: str, usual_role: str = "") -> Formula:
        """For nodes that are named by ``prefix`` and their role, or else their op."""

        def add(
            op: str, *inputs: str, role: str = "", stem: str = "", out: str = "", **attrs: Any
        ) -> str:
            return self.op(op, inputs, stem or prefix + (role or usual_role or op), out, **attrs)

        return add
