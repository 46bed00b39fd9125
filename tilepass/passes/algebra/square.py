"""``Pow(x, 2)`` as ``Mul(x, x)``: the same bits on a CPU, and the only sound form on V73."""

from collections.abc import Container

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.types import FLOATS
from tilepass.passes.algebra.loop import Outcome, rewrite_matches
from tilepass.passes.ops.rule import Refusal


def squared(node: Node | None, graph: Graph) -> str | None:
    """The value that ``node`` squares, in either spelling."""
    if node is None or len(node.inputs) != 2:
        return None
    base, other = node.inputs
    if node.op == "Mul":
        return base if base == other else None
    is_square = (
        node.op == "Pow"
        and graph.scalar(other) == 2
        and graph.type(base).dtype in FLOATS
        and len(graph.shape(other)) <= len(graph.shape(base))
    )
    return base if is_square else None


def as_product(node: Node, graph: Graph) -> str | None:
    """The base of a Pow that a Mul can replace. On a last axis of 1 onnxruntime calls pow()."""
    is_row = graph.shape(node.output)[-1:] != (1,)
    return squared(node, graph) if node.op == "Pow" and is_row else None


def square(builder: Builder, chosen: Container[str]) -> Outcome:
    return rewrite_matches(builder, chosen, _match, _check, _rewrite)


def _match(node: Node, graph: Graph) -> str | None:
    return squared(node, graph) if node.op == "Pow" else None


def _check(node: Node, base: str, graph: Graph) -> None:
    if as_product(node, graph) is None:
        raise Refusal("on a last axis of 1, a Mul would round differently")


def _rewrite(node: Node, base: str, builder: Builder) -> None:
    builder.clone(node, [base, base], node.output).op_type = "Mul"
