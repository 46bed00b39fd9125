"""Moves Snake's two constants out of the chain.

With u = a*y, ``y + sin(a*y)**2 / a`` is ``(u + sin(u)**2) / a``. So ``a`` goes into the scale
and shift before it, and ``1/a`` into the kernel of the Conv after it.
"""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.model.types import FP16_MAX
from tilepass.passes.algebra.formulas import SNAKE
from tilepass.passes.algebra.loop import Outcome, rewrite_matches
from tilepass.passes.algebra.operands import data_and_channel_operand, data_and_small
from tilepass.passes.algebra.ranges import largest
from tilepass.passes.ops.rule import Refusal


class _Absorbed(NamedTuple):
    """A Snake of ``data * scale + shift``, and the Conv after it with its kernel over alpha."""

    data: str
    scale: str
    shift: str
    alpha: str
    mask: Node | None
    conv: Node
    kernel: Array


def absorb_snake(builder: Builder, chosen: Container[str]) -> Outcome:
    return rewrite_matches(builder, chosen, _match, _check, _rewrite, lambda _, snake: snake.conv)


def _match(node: Node, graph: Graph) -> _Absorbed | None:
    found = SNAKE.match(node.output, graph)
    if found is None:
        return None
    alpha = _alpha(found["alpha"], found["inverse"], len(graph.shape(found["x"])), graph)
    mask, conv, kernel = _conv_after(node, graph)
    if alpha.size not in (1, kernel.shape[1]):
        raise Refusal("its alpha does not have one value for each channel of the Conv")
    kernel = kernel / alpha.reshape(1, -1, *(1,) * (kernel.ndim - 2))
    return _Absorbed(*_affine_before(found["x"], graph), found["alpha"], mask, conv, kernel)


def _alpha(inner: str, outer: str, rank: int, graph: Graph) -> Array:
    alpha, inverse = graph.array(inner), graph.array(outer)
    if alpha is None or inverse is None or alpha.dtype != np.float32:
        raise Refusal("its alpha and 1/alpha are not both float32 constants")
    if any(a.ndim > rank or (a.ndim == rank and len(a) > 1) for a in (alpha, inverse)):
        raise Refusal("its alpha does not run along the channels")
    if not np.allclose(alpha.astype(np.float64) * inverse, 1, rtol=0, atol=3e-7):
        raise Refusal("its outer factor is not 1/alpha")
    return alpha


def _affine_before(y: str, graph: Graph) -> tuple[str, str, str]:
    """The data, the scale and the shift that make ``y``."""
    shifted = data_and_channel_operand(graph.made_by(y, "Add"), graph)
    scaled = shifted and data_and_channel_operand(graph.made_by(shifted[0], "Mul"), graph)
    if not (shifted and scaled):
        raise Refusal("no scale and shift come before it, to take alpha")
    return *scaled, shifted[1]


def _conv_after(node: Node, graph: Graph) -> tuple[Node | None, Node, Array]:
    """The mask in between if there is one, the Conv, and its kernel."""
    conv = graph.sole_reader(node.output)
    mask = conv if conv and conv.op == "Mul" and data_and_small(conv, graph) else None
    conv = graph.sole_reader(mask.output) if mask else conv
    if conv is None or conv.op != "Conv" or conv.attribute("group", 1) != 1:
        raise Refusal("its only reader is not an ungrouped Conv, to take 1/alpha")
    kernel = graph.array(conv.input(1))
    if kernel is None:
        raise Refusal("the kernel of the Conv after it is not a constant")
    if kernel.ndim != len(graph.shape(node.output)):
        raise Refusal("its result gains an axis before the Conv")
    return mask, conv, kernel


def _check(node: Node, snake: _Absorbed, graph: Graph) -> None:
    if not np.abs(snake.kernel).max() < FP16_MAX:
        raise Refusal("the kernel over alpha would overflow fp16")
    affine = max(largest(name, graph) for name in (snake.scale, snake.shift))
    if not affine * largest(snake.alpha, graph) < FP16_MAX:
        raise Refusal("the scale or the shift times alpha could overflow fp16")


def _rewrite(node: Node, snake: _Absorbed, builder: Builder) -> None:
    """The values in between get new names, since they now differ by the factor ``a``."""
    result = node.output
    op = builder.under(f"{result}/")
    scaled = op("Mul", snake.data, op("Mul", snake.scale, snake.alpha, role="scale"), role="scaled")
    angle = op("Add", scaled, op("Mul", snake.shift, snake.alpha, role="shift"), role="angle")
    sine = op("Sin", angle, role="sine")
    value = op("Add", angle, op("Mul", sine, sine, role="squared"), role="snake")
    if snake.mask:
        value = op("Mul", *(value if n == result else n for n in snake.mask.inputs), role="masked")
    conv = snake.conv
    kernel = builder.constant(snake.kernel, f"{conv.input(1)}/over_alpha")
    builder.clone(conv, [value, kernel, *conv.inputs[2:]], conv.output)
