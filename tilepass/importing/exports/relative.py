"""Relative positions, without the Pads and Reshapes that skew them by the length.

In VITS, an embedding e[k] belongs to the offset k - w between key j and query i, for |j - i| <= w.
Inside that band, j mod n tells the offset once i mod n is known, where n = 2w + 1. So with a column
for each pair (i mod n, k), both directions are two small products and two masks:

    scores = band * (((q @ e) * rows) @ columns.T)
    values = (((p * band) @ columns) * rows) @ e.T

A Conformer has an embedding for every offset. In the order 0, -1, 1, -2, ... a short input's come
first among a longer one's, so a bucket can hold them. A GatherElements then picks the scores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from onnx import helper

from tilepass.importing.exports.spelling import known, need, respelled
from tilepass.importing.observed import Observed
from tilepass.importing.symbolic.values import evaluated
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.passes.ops.attention import OFFSETS

_SKEWS = ("Pad", "Concat", "Reshape", "Slice")
_WIDEST = 33  # Offsets. The columns number their square.


class _Tables(NamedTuple):
    """The values of the formulas that depend only on the length."""

    band: str
    rows: str
    columns: str
    columns_turned: str


def without_skews(graph: Graph, seen: Observed) -> Graph:
    """With every such skew in one of those forms."""
    return respelled(graph, _Skews(seen).respell)


class _Skews:
    """Respells the skews of one graph. Layers of one length and width share their tables."""

    def __init__(self, seen: Observed) -> None:
        self.graph, self.seen = seen.graph, seen
        self._known: dict[tuple[tuple[int, ...], int], _Tables] = {}

    def respell(self, node: Node, builder: Builder) -> None:
        self.builder = builder
        if node.op == "MatMul":
            self._values(node)
        elif node.op in _SKEWS and self._is_square(node.output):
            self._scores(node)

    def _scores(self, node: Node) -> None:
        start, skew = self._skew(node.output)
        product = known(self.graph.made_by(start, "MatMul"))
        need(self._is_centred(product.input(1)))
        self._check_moves(start, skew, _by_key)
        if (embedding := self._embedding(product.input(1), -1)) is None:
            self._by_every_offset(node, product)
            return
        queries = product.input(0)
        tables = self._tables(queries, embedding.shape[-1], embedding.dtype)
        by_offset = self._op(node, "MatMul", queries, self._repeated(embedding, -1))
        own = self._op(node, "Mul", by_offset, tables.rows)
        everywhere = self._op(node, "MatMul", own, tables.columns_turned)
        self._op(node, "Mul", everywhere, tables.band, out=node.output)

    def _by_every_offset(self, node: Node, product: Node) -> None:
        op, ints, (queries, embeddings) = self._of_positions, self.builder.ints, product.inputs
        length = self._length(queries)
        places, last = op("Range", 0, length, 1), op("Sub", length, 1)
        turns = op("Range", 0, op("Add", length, last), 1)
        sign = op("Sub", 1, op("Mul", op("Mod", turns, 2), 2))
        order = op("Add", last, op("Mul", sign, op("Div", op("Add", turns, 1), 2)))
        offsets = op("Sub", places, op("Reshape", places, ints([-1, 1])))
        picks = op("Div", op("Abs", op("Add", op("Mul", offsets, 4), 1)), 2)
        by_offset = self._op(node, "MatMul", queries, op("Gather", embeddings, order, axis=-1))
        leading = op("Slice", op("Shape", by_offset), ints([0]), ints([-2]))
        shape = op("Concat", leading, ints([1, 1]), axis=0)
        inputs = [by_offset, self.builder.op("Expand", [picks, shape], OFFSETS)]
        self.builder.op("GatherElements", inputs, node.label, node.output, axis=-1)

    def _values(self, node: Node) -> None:
        weights, skew = self._skew(node.input(0))
        need(skew and self._is_square(weights))
        embedding = known(self._embedding(node.input(1), -2))
        self._check_moves(weights, skew, _by_offset)
        tables = self._tables(weights, embedding.shape[-2], embedding.dtype)
        near = self._op(node, "Mul", weights, tables.band)
        own = self._op(node, "Mul", self._op(node, "MatMul", near, tables.columns), tables.rows)
        self._op(node, "MatMul", own, self._repeated(embedding, -2), out=node.output)

    def _op(self, node: Node, op: str, *inputs: str, out: str = "") -> str:
        return self.builder.op(op, inputs, f"{node.output}/band", out)

    def _is_square(self, name: str) -> bool:
        ends = {shape[-2:] for shape in self.seen.shapes.get(name, [])}
        return len(ends) > 1 and all(len(end) == 2 and end[0] == end[1] for end in ends)

    def _skew(self, name: str) -> tuple[str, list[Node]]:
        """The value that ``name`` was moved from, and the nodes that moved it, in order."""
        nodes: list[Node] = []
        while (node := self.graph.producer.get(name)) and node.op in _SKEWS:
            nodes.insert(0, node)
            name = next((one for one in node.reads if self._value(one, 0) is None), "")
        return name, nodes

    def _is_centred(self, name: str) -> bool:
        """Whether the table of each run is the middle of the longest, along its last axis."""
        runs = self.seen.values.get(name, [])
        if len(runs) < 2 or len({run.shape[:-1] for run in runs}) > 1:
            return False
        longest = max(runs, key=lambda run: run.size)
        margins = ((longest.shape[-1] - run.shape[-1]) // 2 for run in runs)
        return all(
            np.allclose(run, longest[..., margin:][..., : run.shape[-1]], rtol=1e-6, atol=1e-6)
            for run, margin in zip(runs, margins, strict=True)
        )

    def _embedding(self, name: str, axis: int) -> Array | None:
        """The middle of a table that zeros have widened to the 2T - 1 offsets of each run."""
        runs = self.seen.values.get(name, [])
        if len(runs) < 2 or runs[0].ndim < 2 or not runs[0].any():
            return None
        first = np.moveaxis(runs[0], axis, 0)
        used = np.flatnonzero(first.reshape(len(first), -1).any(1))
        half = int(np.abs(used - len(first) // 2).max())
        middle = first[len(first) // 2 - half :][: 2 * half + 1]
        for run in (np.moveaxis(run, axis, 0) for run in runs):
            margin = len(run) // 2 - half
            widths = [(margin, margin)] + [(0, 0)] * (run.ndim - 1)
            if margin < 0 or not np.array_equal(run, np.pad(middle, widths)):
                return None
        return np.moveaxis(middle, 0, axis) if len(middle) <= _WIDEST else None

    def _check_moves(self, start: str, skew: list[Node], wanted: Callable[[Array], Array]) -> None:
        """In every run, these nodes must put each element where ``wanted`` does."""
        for run, shape in enumerate(self.seen.shapes[start]):
            data = start
            moved = places = np.arange(1.0, np.prod(shape) + 1).reshape(shape)
            for node in skew:
                feeds = {n: moved if n == data else known(self._value(n, run)) for n in node.reads}
                data, moved = node.output, evaluated(node, node.output, feeds, self.seen)
            need(np.array_equal(moved, wanted(places)))

    def _value(self, name: str, run: int) -> Array | None:
        runs = self.seen.values.get(name)
        return runs[min(run, len(runs) - 1)] if runs else self.graph.array(name)

    def _repeated(self, embedding: Array, axis: int) -> str:
        repeated = np.concatenate([embedding] * embedding.shape[axis], axis)
        is_shared = repeated.size == repeated.shape[-2] * repeated.shape[-1]
        matrix = repeated.reshape(repeated.shape[-2:]) if is_shared else repeated
        return self.builder.constant(matrix, "relative/embedding")

    def _tables(self, like: str, count: int, dtype: np.dtype[np.floating]) -> _Tables:
        """For ``count`` offsets, and the length that ``like`` has on its last axis but one."""
        key = tuple(shape[-2] for shape in self.seen.shapes[like]), count
        if key in self._known:
            return self._known[key]
        builder, op, half = self.builder, self._of_positions, count // 2

        def periodic(phases: Array) -> str:
            table = (np.arange(count)[:, None] == phases).astype(dtype)
            return op("Gather", builder.constant(table, "relative/period"), phase)

        positions = op("Range", 0, self._length(like), 1)
        phase = op("Mod", positions, count)
        distance = op("Abs", op("Sub", op("Reshape", positions, builder.ints([-1, 1])), positions))
        is_near = op("Less", distance, half + 1)
        band = op("Cast", is_near, to=helper.np_dtype_to_tensor_dtype(dtype))
        query, offset = np.divmod(np.arange(count**2), count)
        columns = periodic((query + offset - half) % count)
        turned = op("Transpose", columns, perm=[1, 0])
        self._known[key] = _Tables(band, periodic(query), columns, turned)
        return self._known[key]

    def _length(self, like: str) -> str:
        op = self._of_positions
        return op("Gather", op("Shape", like), self.seen.rank(like) - 2)

    def _of_positions(self, op: str, *inputs: str | int, **attributes: object) -> str:
        def value(one: str | int) -> str:
            if isinstance(one, str):
                return one
            return self.builder.constant(np.array(one, np.int64), "relative/number")

        return self.builder.op(op, [*map(value, inputs)], f"relative/{op}", "", **attributes)


def _by_key(by_offset: Array) -> Array:
    """[..., i, j - i + T - 1] at [..., i, j]."""
    length = by_offset.shape[-2]
    need(by_offset.shape[-1] == 2 * length - 1)
    query, key = np.indices((length, length))
    return by_offset[..., query, key - query + length - 1]


def _by_offset(by_key: Array) -> Array:
    """The other way round, with zeros where there is no such key."""
    length = by_key.shape[-1]
    query, key = np.indices((length, length))
    result = np.zeros((*by_key.shape[:-1], 2 * length - 1))
    result[..., query, key - query + length - 1] = by_key
    return result
