"""The activations that Hexagon runs better, or only, in another form once they are in integers."""

from collections.abc import Container

import numpy as np
from numpy.linalg import norm

from tilepass.model.builder import Builder, set_attribute
from tilepass.model.graph import Graph, Node
from tilepass.passes.algebra.formulas import GELU, SNAKE
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.quantise.masks import masked_reader
from tilepass.passes.rewriting import Replaces

# A column of the kernel is divided by alpha, and the rounding of its channel grows to match.
_SMALLEST_ALPHA = 0.1
_MOST_GROWTH = 1 / _SMALLEST_ALPHA  # Of the whole kernel, in which a few columns may grow more.


def native_gelus(node: Node, graph: Graph, builder: Builder) -> Replaces:
    """A GELU that is spelled out with Erf, as one Gelu. Hexagon has no integer Erf."""
    if found := GELU.match(node.output, graph):
        yield node
        builder.op("Gelu", [found["x"]], f"{node.output}/gelu", node.output)


def batch_norms_as_scalings(node: Node, graph: Graph, builder: Builder) -> Replaces:
    """Hexagon has no BatchNormalization in 16-bit integers."""
    if node.op != "BatchNormalization" or node.attribute("training_mode", 0):
        return
    column = (-1, *[1] * (len(graph.shape(node.output)) - 2))
    known = [one.reshape(column) for one in map(graph.array, node.inputs[1:]) if one is not None]
    if len(known) < len(node.inputs[1:]):
        raise Refusal("its statistics are not constants")
    yield node
    scale, bias, mean, variance = known
    gain = scale / np.sqrt(variance + np.float32(node.attribute("epsilon", 1e-5)))
    factor = builder.constant(gain, f"{node.output}/gain")
    scaled = builder.op("Mul", [node.input(0), factor], f"{node.output}/scaled")
    shift = builder.constant(bias - mean * gain, f"{node.output}/shift")
    builder.op("Add", [scaled, shift], f"{node.output}/shifted", node.output)


def snakes_as_cosines(
    node: Node, graph: Graph, builder: Builder, masks: Container[str], by_kernel: bool
) -> Replaces:
    """A Snake before a Conv, as one look-up and one sum.

    With v = -2*a*y, ``y + sin(a*y)**2 / a`` is ``(1 - (v + cos(v))) / (2*a)``. The Conv takes the
    rest into its kernel and its bias. Where it read zeros, it now reads 1.

    With ``by_kernel``, small alphas are judged by what they do to the kernel as a whole.
    """
    if (found := SNAKE.match(node.output, graph)) is None:
        return
    alpha, inverse = graph.array(found["alpha"]), graph.array(found["inverse"])
    if alpha is None or inverse is None or not np.allclose(alpha * inverse, 1, 0, 1e-6):
        raise Refusal("its outer factor is not the constant 1/alpha")
    masking = masked_reader(node, graph, masks)
    conv = graph.sole_reader((masking or node).output)
    if conv is None or conv.op != "Conv" or conv.attribute("group", 1) != 1:
        raise Refusal("its only reader is not an ungrouped Conv")
    kernel, bias = graph.array(conv.input(1)), graph.array(conv.input(2))
    if kernel is None or (bias is None and conv.input(2)):
        raise Refusal("the weights of the Conv after it are not constants")
    if len(graph.shape(found["x"])) != 3 or conv.attribute("pads") is None:
        raise Refusal("the Conv after it is not over time alone, with explicit pads")
    alpha, smallest = alpha.reshape(1, -1, 1), np.abs(alpha).min()
    if by_kernel and smallest:
        fits = norm(kernel / alpha) <= _MOST_GROWTH * norm(kernel)
    else:
        fits = smallest >= _SMALLEST_ALPHA
    if not fits:
        raise Refusal("one of its alphas is too small to divide a kernel by")
    yield conv
    op = builder.under(f"{node.output}/")

    def constant(role: str, value: object) -> str:
        return builder.constant(np.asarray(value, np.float32), f"{node.output}/{role}")

    angle = op("Mul", found["x"], constant("alpha", -2 * alpha), role="angle")
    angle = op("Mul", angle, masking.input(1), role="masked") if masking else angle
    value = op("Add", angle, op("Cos", angle, role="cosine"), role="snake")
    before, after = conv.attribute("pads")
    if before or after:
        pads = builder.ints([0, 0, before, 0, 0, after])
        value = op("Pad", value, pads, constant("fill", 1), role="padded")
    kernel = kernel / (2 * alpha.astype(np.float64))
    bias = kernel.sum((1, 2)) + (0 if bias is None else bias)
    weights = [constant("kernel", -kernel), constant("bias", bias)]
    set_attribute(builder.clone(conv, [value, *weights]), "pads", [0, 0])
