"""New nodes, with names that nothing else has."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from tilepass.model.runtime import Array

T = TypeVar("T")
Input = str | Sequence[int]  # A value's name, or the numbers of a constant such as a shape.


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
        self, op: str, *inputs: Input, role: str = "", stem: str = "", out: str = "", **attrs: Any
    ) -> str: ...


class Nodes:
    """Collects nodes in their final order, and the constants that they read."""

    def __init__(self, names: Names) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.fresh = names.fresh
        self._made: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What several nodes share is made when the first of them asks for it."""
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made

    def constant(self, array: Array, stem: str) -> str:
        self.constants.append(numpy_helper.from_array(array, self.fresh(stem)))
        return str(self.constants[-1].name)

    def ints(self, values: Sequence[int]) -> str:
        key = tuple(values)
        stem = "ints_" + "_".join(map(str, key[:6]))
        return self.once(key, lambda: self.constant(np.array(key, np.int64), stem))

    def op(self, op: str, inputs: Sequence[Input], stem: str, out: str = "", **attrs: Any) -> str:
        """Add a node named after ``stem``. Its output has the same name, unless ``out`` is set."""
        names = [one if isinstance(one, str) else self.ints(one) for one in inputs]
        name = self.fresh(stem)
        self.nodes.append(helper.make_node(op, names, [out or name], name, **attrs))
        return out or name

    def under(self, prefix: str, usual_role: str = "") -> Formula:
        """For nodes that are named by ``prefix`` and their role, or else their op."""

        def add(
            op: str, *inputs: Input, role: str = "", stem: str = "", out: str = "", **attrs: Any
        ) -> str:
            return self.op(op, inputs, stem or prefix + (role or usual_role or op), out, **attrs)

        return add
