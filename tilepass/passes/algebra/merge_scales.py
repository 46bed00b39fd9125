"""``(x / std) * gamma`` as ``x * (gamma / std)``: one pass over the data instead of two."""

from collections.abc import Container
from typing import NamedTuple

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.types import FP16_MAX
from tilepass.passes.algebra.loop import Outcome, rewrite_matches
from tilepass.passes.algebra.operands import data_and_channel_operand
from tilepass.passes.algebra.ranges import largest, largest_inverse
from tilepass.passes.ops.rule import Refusal

_FP16_SMALLEST_NORMAL = 2.0**-14


class _Scales(NamedTuple):
    """Two scales in a row. ``op``, a Mul or a Div, applies ``first``; a Mul applies ``second``."""

    data: str
    op: str
    first: str
    second: str


def merge_scales(builder: Builder, chosen: Container[str]) -> Outcome:
    return rewrite_matches(builder, chosen, _match, _check, _rewrite)


def _match(node: Node, graph: Graph) -> _Scales | None:
    outer = data_and_channel_operand(node, graph) if node.op == "Mul" else None
    before = graph.producer.get(outer[0]) if outer else None
    if not (outer and before and before.op in ("Mul", "Div")):
        return None
    inner = data_and_channel_operand(before, graph)
    return _Scales(inner[0], before.op, inner[1], outer[1]) if inner else None


def _check(node: Node, scales: _Scales, graph: Graph) -> None:
    first = (largest_inverse if scales.op == "Div" else largest)(scales.first, graph)
    merged = first * largest(scales.second, graph)
    if not merged < FP16_MAX:
        raise Refusal(
            "the merged scale could overflow fp16, as it does when a divisor nears zero on silence"
        )
    if 0 < merged < _FP16_SMALLEST_NORMAL:
        raise Refusal("the merged scale would underflow fp16")


def _rewrite(node: Node, scales: _Scales, builder: Builder) -> None:
    scale = builder.op(scales.op, [scales.second, scales.first], f"{node.output}/scale")
    builder.clone(node, [scales.data, scale], node.output)
