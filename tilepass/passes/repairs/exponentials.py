"""Logarithms and shares of sums of Exp, such as a Softplus that is spelled out.

An Exp overflows fp16 once its input passes 11. The same formula in logarithms does not.
"""

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.algebra.formulas import axes_of, keeps_axes
from tilepass.passes.algebra.patterns import ANY, Op

_SUMS = ("ReduceSum", "ReduceMean")
_x, _part = ANY.named("x"), ANY.named("part")
_NEVER_ABOVE_ONE = Op("Exp", _x - Op("ReduceMax", _x) | Op("Neg", Op("Abs")))
_rest = ANY.named("rest")
_SHARE = (
    _part / (_part + _rest)
    | _part / Op("ReduceSum", _part).where(keeps_axes).named("sum")
    | (_part - _rest).named("difference") / (_part + _rest)
)


def _exponentials(name: str, graph: Graph) -> list[str] | None:
    """The Exps of which ``name`` is made, if it has no other parts but positive constants."""
    if (values := graph.array(name)) is not None:
        return [] if (values > 0).all() else None
    node = graph.producer.get(name)
    if node is None or node.op not in ("Exp", "Add", "Mul", "Div", *_SUMS):
        return None
    if node.op == "Exp":
        return [name]
    if node.op in _SUMS:
        sizes = [graph.shape(node.input(0))[axis] for axis in axes_of(name, graph)]
        is_fixed = all(isinstance(size, int) for size in sizes)  # Time has no ReduceMax.
        return _exponentials(node.input(0), graph) if sizes and is_fixed else None
    left = _exponentials(node.input(0), graph)
    right = None if left is None else _exponentials(node.input(1), graph)
    return None if left is None or right is None else left + right


def can_overflow(node: Node, graph: Graph) -> bool:
    if node.op not in ("Log", "Div") or node.output in graph.weights:
        return False
    whole = node.inputs[-1]
    if node.op == "Div":
        found = _SHARE.match(node.output, graph)
        if found is None or not ("difference" in found or _exponentials(found["part"], graph)):
            return False
        if "sum" in found and (len(axes_of(found["sum"], graph)) != 1 or graph.opset < 13):
            return False
        whole = found["part"] if "sum" in found else whole
    exps = _exponentials(whole, graph) or ()
    return any(_NEVER_ABOVE_ONE.match(name, graph) is None for name in exps)


def in_logarithms(node: Node, builder: Builder) -> None:
    graph, op = builder.graph, builder.under(f"{node.output}/")

    def log(name: str) -> str:
        if (values := graph.array(name)) is not None:
            return builder.constant(np.asarray(np.log(values)), f"{name}/log")
        source = graph.producer[name]
        if source.op == "Exp":
            return source.input(0)
        if source.op in _SUMS:
            return log_of_sum(source)
        left, right = map(log, source.inputs)
        if source.op == "Add":
            bend = op("Log", op("Sigmoid", op("Abs", op("Sub", left, right))))
            return op("Sub", op("Max", left, right), bend)
        return op("Add" if source.op == "Mul" else "Sub", left, right)

    def log_of_sum(total: Node) -> str:
        terms, axes = log(total.input(0)), axes_of(total.output, graph)
        stem = f"{node.output}/largest"
        largest = builder.along("ReduceMax", terms, axes, stem)
        shares = [op("Exp", op("Sub", terms, largest)), *total.inputs[1:]]
        rest = builder.fresh(f"{node.output}/rest")
        builder.clone(total, shares, rest, rest)
        if not keeps_axes(total.output, graph):
            largest = builder.along("Squeeze", largest, axes, stem)
        return op("Add", op("Log", rest), largest)

    found = _SHARE.match(node.output, graph)
    if found is None:
        op("Identity", log(node.input(0)), out=node.output)
    elif "sum" in found:
        op("Softmax", log(found["part"]), out=node.output, axis=axes_of(found["sum"], graph)[0])
    else:
        odds = op("Sub", log(found["part"]), log(found["rest"]))
        if "difference" not in found:
            op("Sigmoid", odds, out=node.output)
            return
        half = builder.constant(np.array(0.5, graph.type(node.output).numpy_dtype), "half")
        op("Tanh", op("Mul", odds, half), out=node.output)
