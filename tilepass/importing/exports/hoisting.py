"""Frees what depends only on a length from the tensor that the exporter measured.

Positions, masks and noise take their size from some value deep in the model, which would make
the host wait for the NPU there. The same size follows from the first value that has that length.
"""

from collections.abc import Collection, Mapping
from fractions import Fraction
from typing import NamedTuple

from onnx import TensorProto, helper

from tilepass.importing.exports.spelling import known, respelled
from tilepass.importing.observed import Observed
from tilepass.importing.symbolic.symbols import Symbol
from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.analysis.timeline import length_after
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of
from tilepass.runner.lengths import Length, Time

_DRAWS_LIKE = ("RandomNormalLike", "RandomUniformLike")


class _Derived(NamedTuple):
    """A size: that of ``axis`` of ``value``, taken through each of ``steps``."""

    value: str
    axis: int
    steps: tuple[Length, ...] = ()


class Hoisting:
    """The sizes that ``canonical`` still reads, each as it follows from an earlier value.

    ``exported`` is what was seen of ``original``. Every value keeps its name.
    """

    def __init__(self, original: Graph, exported: Observed, canonical: Graph) -> None:
        self._graph, self._seen = original, exported
        self._first: dict[Symbol, _Derived] = {}
        made = (name for node in original.nodes for name in node.outputs)
        for name in (*sorted(original.inputs), *(n for n in made if n in canonical.producer)):
            for axis in range(len(exported.dims(name) or ())):
                if symbol := exported.symbol(name, axis):
                    self._first.setdefault(symbol, _Derived(name, axis))
        self._shapes = {
            node.output: shape
            for node in original.nodes
            if _measures(node) and canonical.made_by(node.output, node.op)
            if (shape := self._shape(node.input(0)))
        }

    def applied(self, graph: Graph) -> Graph:
        """``graph`` is the original or its canonical form."""
        return respelled(graph, _remeasure, self._shapes, self._seen)

    def _shape(self, name: str) -> list[int | _Derived] | None:
        """None if nothing is gained: ``name`` is itself the first with one of its lengths."""
        shape: list[int | _Derived] = []
        for axis, dim in enumerate(self._seen.dims(name) or ()):
            size = self._derive(name, axis) if dim is None else dim
            if size is None or (isinstance(size, _Derived) and size.value == name):
                return None
            shape.append(size)
        return shape

    def _derive(self, name: str, axis: int) -> _Derived | None:
        symbol = self._seen.symbol(name, axis)
        first = self._first.get(symbol) if symbol else None
        if first is None or self._order(first.value) > self._order(name):
            return None
        line = _line(self._seen.lengths(first.value, first.axis), self._seen.lengths(name, axis))
        if line is None:
            return None
        source = self._before_stride(first) or first
        return source._replace(steps=(*source.steps, line))

    def _before_stride(self, size: _Derived) -> _Derived | None:
        """A strided Conv or pool begins a length of its own, which its window gives."""
        node = self._graph.producer.get(size.value)
        if node is None or rule_of(node.op).time.kind != "window":
            return None
        try:
            step = length_after(node, self._graph, Time(size.axis, Length(1)))
        except Refusal:
            return None
        source = self._derive(node.input(0), size.axis)
        return source and source._replace(steps=(*source.steps, step))

    def _order(self, name: str) -> int:
        return self._graph.producer[name].index if name in self._graph.producer else -1


def sunk(graph: Graph, sources: Collection[str], seen: Observed, or_as_run: bool = False) -> Graph:
    """The reverse: what measures another input of ``graph`` measures one of ``sources``.

    Where none of them gives a size, the node stays, ``or_as_run`` takes that of the first run.
    """

    def size(name: str, axis: int) -> int | _Derived | None:
        symbol = seen.symbol(name, axis)
        for source in sources:
            time = seen.time_axis(source)
            if time is None or seen.symbol(source, time) is not symbol:
                continue
            if line := _line(seen.lengths(source, time), seen.lengths(name, axis)):
                return _Derived(source, time, (line,))
        return seen.shapes[name][0][axis] if or_as_run or not symbol else None

    shapes, others = {}, {name for name in graph.inputs - {*sources} if seen.has_one_rank(name)}
    for node in filter(_measures, graph.nodes):
        if (name := node.input(0)) in others:
            sizes = [size(name, axis) for axis in range(seen.rank(name))]
            if None not in sizes:
                shapes[node.output] = [*map(known, sizes)]
    return respelled(graph, _remeasure, shapes, seen)


def _remeasure(
    node: Node, builder: Builder, shapes: Mapping[str, list[int | _Derived]], seen: Observed
) -> None:
    """``shapes`` are of what each node measures, by that node's output."""
    shape, stem = known(shapes.get(node.output)), f"{node.output}/hoisted"
    if node.op == "Shape":
        shape = shape[node.attribute("start") : node.attribute("end")]
    sizes = [builder.ints([]), *(_size(one, stem, builder) for one in shape)]
    joined = builder.op("Concat", sizes, stem, axis=0)
    if node.op == "Shape":
        builder.op("Identity", [joined], stem, node.output)
    elif node.op == "Size":
        builder.op("ReduceProd", [joined], stem, node.output, keepdims=0)
    else:
        zero = helper.make_tensor(
            "zero", seen.dtypes.get(node.input(0)) or TensorProto.FLOAT, [1], [0]
        )
        builder.clone(
            node, [builder.op("ConstantOfShape", [joined], stem, value=zero)], node.output
        )


def _measures(node: Node) -> bool:
    return rule_of(node.op).reads_only_shape or node.op in _DRAWS_LIKE


def _line(given: tuple[int, ...], wanted: tuple[int, ...]) -> Length | None:
    """What gives ``wanted`` from ``given``, where both are affine in one length."""
    pairs = sorted(zip(given, wanted, strict=True))
    (low, first), (high, last) = pairs[0], pairs[-1]
    if low == high:
        return None
    scale, divisor = Fraction(last - first, high - low).as_integer_ratio()
    line = Length(scale, first * divisor - scale * low, divisor)
    return line if all(line.at(n) == size for n, size in pairs) else None


def _size(size: int | _Derived, stem: str, builder: Builder) -> str:
    if isinstance(size, int):
        return builder.ints([size])
    shape = builder.op("Shape", [size.value], stem)
    value = builder.op("Gather", [shape, builder.ints([size.axis])], stem)
    for step in size.steps:
        terms = (("Mul", step.scale, 1), ("Add", step.offset, 0), ("Div", step.divisor, 1))
        for op, operand, neutral in terms:
            if operand != neutral:
                value = builder.op(op, [value, builder.ints([operand])], stem)
    return value
