"""The rewrites that a region's choice can name."""

import numpy as np
from onnx import TensorProto

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.padding import masks_of
from tilepass.model.runtime import Array
from tilepass.model.types import FP16_MAX
from tilepass.passes.algebra.formulas import SNAKE, time_norm
from tilepass.passes.algebra.operands import (
    data_and_channel_operand,
    data_and_small,
    is_per_channel,
)
from tilepass.passes.algebra.ranges import largest, largest_inverse
from tilepass.passes.algebra.square import as_product, squared
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.rewriting import Replaces

_FP16_SMALLEST_NORMAL = 2.0**-14


def square(node: Node, graph: Graph, builder: Builder) -> Replaces:
    """``Pow(x, 2)`` as ``Mul(x, x)``: the same bits on a CPU, and the only sound form on V73."""
    if node.op == "Pow" and (base := squared(node, graph)):
        if as_product(node, graph) is None:
            raise Refusal("on a last axis of 1, a Mul would round differently")
        yield node
        builder.clone(node, [base, base]).op_type = "Mul"


def native_norm(node: Node, graph: Graph, builder: Builder) -> Replaces:
    """A norm that is spelled out in primitive ops, as one InstanceNormalization.

    In a bucket the data is centred over its valid samples and is zero elsewhere. Dividing it by
    the root of the valid share then gives the padded tensor the variance of the valid part.
    """
    norm = time_norm(node.output, graph, builder.once("masks", lambda: masks_of(graph.model)))
    if norm is None or not data_and_channel_operand(node, graph):
        return
    kind, shape = graph.type(node.output), graph.shape(node.output)
    if kind.dtype not in (TensorProto.FLOAT, TensorProto.FLOAT16):
        raise Refusal(f"runtimes have no InstanceNormalization for {kind.numpy_dtype.name}")
    if len(shape) != len(graph.shape(norm.data)):
        raise Refusal("its epsilon has more axes than its data, and so changes the shape")
    if not isinstance(shape[1], int):
        raise Refusal("the size of its axis 1 is not fixed; give --shape with --pin")
    yield node
    op, ones = builder.under(f"{node.output}/", "norm"), np.ones(shape[1], kind.numpy_dtype)
    affine = [
        builder.constant(ones * k, f"{node.output}/{n}") for k, n in ((1, "one"), (0, "zero"))
    ]
    if not norm.mask:
        op("InstanceNormalization", norm.data, *affine, out=node.output, epsilon=norm.epsilon)
        return
    mask, share = key = norm.mask, norm.share
    root = builder.once((key, "root"), lambda: op("Sqrt", share, stem=f"{share}/root"))
    weights = builder.once(key, lambda: op("Div", mask, root, stem=f"{mask}/weighted"))
    data = op("Mul", norm.centred, weights, role="weighted")
    data = op("InstanceNormalization", data, *affine, epsilon=norm.epsilon)
    builder.clone(node, [data, root]).op_type = "Mul"


def merge_scales(node: Node, graph: Graph, builder: Builder) -> Replaces:
    """``(x / std) * gamma`` as ``x * (gamma / std)``: one pass over the data instead of two."""
    outer = data_and_channel_operand(node, graph, "Mul")
    before = graph.producer.get(outer[0]) if outer else None
    if not (outer and before and (inner := data_and_channel_operand(before, graph, "Mul", "Div"))):
        return
    (data, first), (_, second) = inner, outer
    merged = (largest_inverse if before.op == "Div" else largest)(first, graph)
    merged *= largest(second, graph)
    if not merged < FP16_MAX:
        raise Refusal(
            "the merged scale could overflow fp16, as it does when a divisor nears zero on silence"
        )
    if 0 < merged < _FP16_SMALLEST_NORMAL:
        raise Refusal("the merged scale would underflow fp16")
    yield node
    builder.clone(node, [data, builder.op(before.op, [second, first], f"{node.output}/scale")])


def absorb_snake(node: Node, graph: Graph, builder: Builder) -> Replaces:
    """Moves Snake's two constants out of the chain.

    With u = a*y, ``y + sin(a*y)**2 / a`` is ``(u + sin(u)**2) / a``. So ``a`` goes into the scale
    and shift before it, and ``1/a`` into the kernel of the Conv after it.
    """
    if (found := SNAKE.match(node.output, graph)) is None:
        return
    alpha = found["alpha"]
    values = _alpha(alpha, found["inverse"], len(graph.shape(found["x"])), graph)
    mask, conv, kernel = _conv_after(node, graph)
    if values.size not in (1, kernel.shape[1]):
        raise Refusal("its alpha does not have one value for each channel of the Conv")
    kernel = kernel / values.reshape(1, -1, *(1,) * (kernel.ndim - 2))
    shifted = data_and_channel_operand(graph.producer.get(found["x"]), graph, "Add")
    scaled = shifted and data_and_channel_operand(graph.producer.get(shifted[0]), graph, "Mul")
    if not (shifted and scaled):
        raise Refusal("no scale and shift come before it, to take alpha")
    (data, scale), (_, shift) = scaled, shifted
    if not np.abs(kernel).max() < FP16_MAX:
        raise Refusal("the kernel over alpha would overflow fp16")
    if not max(largest(scale, graph), largest(shift, graph)) * largest(alpha, graph) < FP16_MAX:
        raise Refusal("the scale or the shift times alpha could overflow fp16")
    yield conv
    # The values in between get new names, since they now differ by the factor a.
    op = builder.under(f"{node.output}/")
    data = op("Mul", data, op("Mul", scale, alpha, role="scale"), role="scaled")
    angle = op("Add", data, op("Mul", shift, alpha, role="shift"), role="angle")
    sine = op("Sin", angle, role="sine")
    value = op("Add", angle, op("Mul", sine, sine, role="squared"), role="snake")
    if mask:
        value = op("Mul", *(value if n == node.output else n for n in mask.inputs), role="masked")
    weights = builder.constant(kernel, f"{conv.input(1)}/over_alpha")
    builder.clone(conv, [value, weights, *conv.inputs[2:]])


def _alpha(inner: str, outer: str, rank: int, graph: Graph) -> Array:
    alpha, inverse = graph.array(inner), graph.array(outer)
    if alpha is None or inverse is None or alpha.dtype != np.float32:
        raise Refusal("its alpha and 1/alpha are not both float32 constants")
    if any(a.ndim > rank or (a.ndim == rank and len(a) > 1) for a in (alpha, inverse)):
        raise Refusal("its alpha does not run along the channels")
    if not np.allclose(alpha.astype(np.float64) * inverse, 1, rtol=0, atol=3e-7):
        raise Refusal("its outer factor is not 1/alpha")
    return alpha


def _conv_after(node: Node, graph: Graph) -> tuple[Node | None, Node, Array]:
    """The mask in between if there is one, the Conv, and its kernel."""
    conv = graph.sole_reader(node.output)
    mask = conv if data_and_small(conv, graph, "Mul") else None
    conv = graph.sole_reader(mask.output) if mask else conv
    if conv is None or conv.op != "Conv" or conv.attribute("group", 1) != 1:
        raise Refusal("its only reader is not an ungrouped Conv, to take 1/alpha")
    kernel = graph.array(conv.input(1))
    if kernel is None:
        raise Refusal("the kernel of the Conv after it is not a constant")
    if kernel.ndim != len(graph.shape(node.output)):
        raise Refusal("its result gains an axis before the Conv")
    return mask, conv, kernel


def reorder(node: Node, graph: Graph, builder: Builder) -> Replaces:
    """Puts the operands of Add, Sub and Mul in the order that V73's compiler runs fastest."""
    if (pair := data_and_small(node, graph, "Add", "Sub", "Mul")) is None:
        return
    data, small = pair
    computed = node.op == "Mul" and small not in graph.weights
    order = pair if computed and is_per_channel(small, data, graph) else (small, data)
    if order == node.inputs:
        return
    yield node
    if node.op == "Sub":
        negated = builder.op("Neg", [small], f"{node.output}/negated")
        builder.clone(node, [negated, data]).op_type = "Add"
    else:
        builder.clone(node, order)
