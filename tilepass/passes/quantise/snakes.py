"""A Snake before a Conv, as one look-up and one sum.

With v = -2*a*y, ``y + sin(a*y)**2 / a`` is ``(1 - (v + cos(v))) / (2*a)``. The Conv takes the
rest into its kernel and its bias. Where it read zeros, it now reads 1.
"""

from collections.abc import Container
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm

from tilepass.model.builder import Builder, set_attribute
from tilepass.model.graph import Graph, Node
from tilepass.model.runtime import Array
from tilepass.passes.algebra.formulas import SNAKE
from tilepass.passes.algebra.loop import Outcome, rewrite_matches
from tilepass.passes.ops.rule import Refusal

# A column of the kernel is divided by alpha, and the rounding of its channel grows to match.
_SMALLEST_ALPHA = 0.1
_MOST_GROWTH = 1 / _SMALLEST_ALPHA  # Of the whole kernel, in which a few columns may grow more.


class _Snake(NamedTuple):
    """A Snake, its mask if it has one, and the Conv that reads it."""

    data: str
    alpha: Array
    mask: str
    conv: Node
    kernel: Array
    bias: Array


def snakes_as_cosines(builder: Builder, masks: Container[str], by_kernel: bool) -> Outcome:
    """With ``by_kernel``, small alphas are judged by what they do to the kernel as a whole."""
    match, check = partial(_match, masks=masks), partial(_check, by_kernel=by_kernel)
    nodes = builder.graph.producer
    return rewrite_matches(builder, nodes, match, check, _rewrite, lambda _, snake: snake.conv)


def _match(node: Node, graph: Graph, masks: Container[str]) -> _Snake | None:
    found = SNAKE.match(node.output, graph)
    if found is None:
        return None
    alpha, inverse = graph.array(found["alpha"]), graph.array(found["inverse"])
    if alpha is None or inverse is None or not np.allclose(alpha * inverse, 1, 0, 1e-6):
        raise Refusal("its outer factor is not the constant 1/alpha")
    conv, mask = graph.sole_reader(node.output), ""
    if conv and conv.op == "Mul" and conv.input(1) in masks:
        mask, conv = conv.input(1), graph.sole_reader(conv.output)
    if conv is None or conv.op != "Conv" or conv.attribute("group", 1) != 1:
        raise Refusal("its only reader is not an ungrouped Conv")
    kernel, bias = graph.array(conv.input(1)), graph.array(conv.input(2))
    if kernel is None or (bias is None and conv.input(2)):
        raise Refusal("the weights of the Conv after it are not constants")
    bias = np.zeros(len(kernel)) if bias is None else bias
    return _Snake(found["x"], alpha.reshape(1, -1, 1), mask, conv, kernel, bias)


def _check(node: Node, snake: _Snake, graph: Graph, by_kernel: bool) -> None:
    if len(graph.shape(snake.data)) != 3 or snake.conv.attribute("pads") is None:
        raise Refusal("the Conv after it is not over time alone, with explicit pads")
    smallest = np.abs(snake.alpha).min()
    if by_kernel and smallest:
        fits = norm(snake.kernel / snake.alpha) <= _MOST_GROWTH * norm(snake.kernel)
    else:
        fits = smallest >= _SMALLEST_ALPHA
    if not fits:
        raise Refusal("one of its alphas is too small to divide a kernel by")


def _rewrite(node: Node, snake: _Snake, builder: Builder) -> None:
    op = builder.under(f"{node.output}/")

    def constant(role: str, value: object) -> str:
        return builder.constant(np.asarray(value, np.float32), f"{node.output}/{role}")

    angle = op("Mul", snake.data, constant("alpha", -2 * snake.alpha), role="angle")
    angle = op("Mul", angle, snake.mask, role="masked") if snake.mask else angle
    value = op("Add", angle, op("Cos", angle, role="cosine"), role="snake")
    before, after = snake.conv.attribute("pads")
    if before or after:
        pads = builder.ints([0, 0, before, 0, 0, after])
        value = op("Pad", value, pads, constant("fill", 1), role="padded")
    kernel = snake.kernel / (2 * snake.alpha.astype(np.float64))
    weights = [constant("kernel", -kernel), constant("bias", snake.bias + kernel.sum((1, 2)))]
    set_attribute(builder.clone(snake.conv, [value, *weights], snake.conv.output), "pads", [0, 0])
