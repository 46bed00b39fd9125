"""Workarounds for Tanh, GELU, Pow, Softplus and Mish."""

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.algebra.formulas import GELU, GELU_CUBE, GELU_SLOPE, TANH_GELU
from tilepass.passes.algebra.square import squared
from tilepass.passes.ops.table import rule_of

_TANH_IS_ONE_FROM = 20  # In every float type, so the Clip changes no bit.
# The logarithm of the normal distribution's tail, highest power first. It is a minimax fit that
# leaves a GELU within 5e-7, and past its end the tail is below that.
_LOG_TAIL = (-0.0003280713, 0.004910618, -0.035923916, -0.3188426, -0.79766527, -0.69317327)
_END_OF_THE_FIT = 6
_COMPILED_AWAY = ("Cast", "Dropout")


def fused_layer(node: Node, graph: Graph) -> Node | None:
    """The compiler merges scales and shifts into a layer, and sees through changes of shape."""
    source = graph.producer.get(node.input(0))
    while source is not None:
        rule = rule_of(source.op)
        if not (rule.affine or rule.moves == "in order" or source.op in _COMPILED_AWAY):
            break
        operands = source.reads if rule.affine else source.reads[:1]
        data = [name for name in operands if name not in graph.weights]
        source = graph.producer.get(data[0]) if len(data) == 1 else None
    return source


def fuses_with_conv(node: Node, graph: Graph) -> bool:
    layer = fused_layer(node, graph) if node.op == "Tanh" else None
    return layer is not None and layer.op == "Conv"


def keep_apart(node: Node, builder: Builder) -> None:
    """A Clip takes the Tanh's place in the fused op, and so costs nothing."""
    graph = builder.graph
    dtype = graph.type(node.input(0)).numpy_dtype
    limits = (np.array(sign * _TANH_IS_ONE_FROM, dtype) for sign in (-1, 1))
    bounds = [builder.constant(limit, "tanh_limit") for limit in limits]
    clipped = builder.op("Clip", [node.input(0), *bounds], f"{node.output}/apart")
    builder.clone(node, [clipped])


def is_tanh_gelu(node: Node, graph: Graph) -> bool:
    return node.op == "Mul" and TANH_GELU.match(node.output, graph) is not None


def gate_by_sigmoid(node: Node, builder: Builder) -> None:
    """(1 + tanh(u)) / 2 is sigmoid(2u), in which nothing cancels."""
    found = TANH_GELU.match(node.output, builder.graph)
    assert found is not None
    x, dtype = found["x"], builder.graph.type(node.output).numpy_dtype
    op = builder.under(f"{node.output}/")
    linear, cubic = (
        builder.constant(np.array(2 * GELU_SLOPE * factor, dtype), "gelu_factor")
        for factor in (1, GELU_CUBE)
    )
    slope = op("Add", op("Mul", op("Mul", x, x), cubic), linear)
    op("Mul", x, op("Sigmoid", op("Mul", x, slope)), out=node.output)


def _gelu_input(node: Node, graph: Graph) -> str | None:
    if node.op == "Gelu":
        return node.input(0) if node.attribute("approximate", b"none") == b"none" else None
    found = GELU.match(node.output, graph) if node.op == "Mul" else None
    return found["x"] if found else None


def is_gelu(node: Node, graph: Graph) -> bool:
    return _gelu_input(node, graph) is not None


def subtract_tail(node: Node, builder: Builder) -> None:
    """As relu(x) - |x| * tail(|x|). The tail comes from an Exp, whose error shrinks with it."""
    x, dtype = _gelu_input(node, builder.graph), builder.graph.type(node.output).numpy_dtype
    assert x is not None
    op = builder.under(f"{node.output}/")
    end, power, *factors = (
        builder.constant(np.array(number, dtype), "gelu_factor")
        for number in (_END_OF_THE_FIT, *_LOG_TAIL)
    )
    size = op("Min", op("Abs", x), end)
    for factor in factors:
        power = op("Add", op("Mul", size, power), factor)
    op("Sub", op("Relu", x), op("Mul", size, op("Exp", power)), out=node.output)


def is_square_by_pow(node: Node, graph: Graph) -> bool:
    return node.op == "Pow" and squared(node, graph) is not None


def multiply(node: Node, builder: Builder) -> None:
    builder.clone(node, [node.input(0)] * 2).op_type = "Mul"


def has_softplus(node: Node, graph: Graph) -> bool:
    return node.op in ("Softplus", "Mish") and node.output not in graph.weights


def spell_softplus(node: Node, builder: Builder) -> None:
    """As relu(x) - log(sigmoid(|x|)), which cannot overflow."""
    x, is_mish = node.input(0), node.op == "Mish"
    op = builder.under(f"{node.output}/")
    bend = op("Log", op("Sigmoid", op("Abs", x)))
    soft = op("Sub", op("Relu", x), bend, out="" if is_mish else node.output)
    if is_mish:
        op("Mul", x, op("Tanh", soft), out=node.output)
