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
from tilepass.passes.algebra.operands import data_and_channel_operand, data_and_small
from tilepass.passes.algebra.square import squared


class Snake(NamedTuple):
    data: str
    scale: str
    shift: str
    alpha: str
    mask: Node | None
    conv: Node
    kernel: Array


def absorb_snake(builder: Builder, chosen: Container[str]) -> None:
    graph = builder.graph
    snakes = {
        snake.conv: (node.output, snake)
        for node in graph.nodes
        if node.op == "Add" and node.output in chosen
        for y, wave in (node.inputs, node.inputs[::-1])
        if (snake := _match(node, y, wave, graph))
    }
    for node in graph.nodes:
        if node in snakes:
            _emit(*snakes[node], builder)
        else:
            builder.keep(node)


def _match(node: Node, y: str, wave: str, graph: Graph) -> Snake | None:
    outer = data_and_channel_operand(graph.made_by(wave, "Mul"), graph)
    sine = outer and graph.made_by(squared(graph.producer.get(outer[0]), graph) or "", "Sin")
    inner = sine and data_and_channel_operand(graph.made_by(sine.input(0), "Mul"), graph)
    shifted = data_and_channel_operand(graph.made_by(y, "Add"), graph)
    scaled = shifted and data_and_channel_operand(graph.made_by(shifted[0], "Mul"), graph)
    if not (outer and inner and shifted and scaled and inner[0] == y):
        return None
    alpha, inverse = graph.array(inner[1]), graph.array(outer[1])
    if alpha is None or inverse is None or alpha.dtype != np.float32:
        return None
    conv = graph.sole_reader(node.output)
    mask = conv if conv and conv.op == "Mul" and data_and_small(conv, graph) else None
    conv = graph.sole_reader(mask.output) if mask else conv
    if conv is None or conv.op != "Conv" or conv.attribute("group", 1) != 1:
        return None
    kernel = graph.array(conv.input(1))
    if kernel is None or alpha.size not in (1, kernel.shape[1]):
        return None
    if not np.allclose(alpha.astype(np.float64) * inverse, 1, rtol=0, atol=3e-7):
        return None
    kernel = kernel / alpha.reshape(1, -1, *(1,) * (kernel.ndim - 2))
    if np.abs(kernel).max() >= FP16_MAX:
        return None
    return Snake(*scaled, shifted[1], inner[1], mask, conv, kernel)


def _emit(result: str, snake: Snake, builder: Builder) -> None:
    """The values in between get new names, since they now differ by the factor ``a``."""

    def op(op_type: str, role: str, *inputs: str) -> str:
        return builder.op(op_type, inputs, f"{result}/{role}")

    scaled = op("Mul", "scaled", snake.data, op("Mul", "scale", snake.scale, snake.alpha))
    angle = op("Add", "angle", scaled, op("Mul", "shift", snake.shift, snake.alpha))
    sine = op("Sin", "sine", angle)
    value = op("Add", "snake", angle, op("Mul", "squared", sine, sine))
    if snake.mask:
        value = op("Mul", "masked", *(value if n == result else n for n in snake.mask.inputs))
    conv = snake.conv
    kernel = builder.constant(snake.kernel, f"{conv.input(1)}/over_alpha")
    builder.clone(conv, [value, kernel, *conv.inputs[2:]], conv.output)
