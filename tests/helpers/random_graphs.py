"""Random graphs for Hypothesis. Sizes repeat across axes, so that a wrong axis still fits."""

import numpy as np
from hypothesis import strategies as st
from onnx import TensorProto

from tests.helpers.cases import Net

UNARY = [
    "Abs",
    "Neg",
    "Sign",
    "Floor",
    "Ceil",
    "Round",
    "Erf",
    "Sin",
    "Cos",
    "Atan",
    "Asinh",
    "Relu",
    "LeakyRelu",
    "ThresholdedRelu",
    "Sigmoid",
    "HardSigmoid",
    "Tanh",
    "Softsign",
    "Shrink",
    "Elu",
    "Selu",
    "Softplus",
    "Identity",
]
NEWER_UNARY = {"Celu": 12, "HardSwish": 14, "Mish": 18, "Gelu": 20}
ON_UNIT_INTERVAL = [
    "Exp",
    "Log",
    "Sqrt",
    "Reciprocal",
    "Tan",
    "Asin",
    "Acos",
    "Sinh",
    "Cosh",
    "Atanh",
]
REDUCTIONS = [
    f"Reduce{kind}" for kind in ["Mean", "Sum", "Max", "Min", "SumSquare", "L1", "L2", "LogSumExp"]
]


class Grower:
    """Each method adds a few nodes on the value ``x`` of ``shape``, and gives the new value."""

    def __init__(self, random):
        self.random = random
        self.net = Net(self.pick(11, 12, 13, 14, 17, 18, 20, 21))
        self.values = {}

    def pick(self, *options):
        return self.random.choice(options)

    def operand(self, shape):
        """Something that broadcasts to ``shape``: an earlier value, an input or a weight."""
        earlier = [
            name
            for name, own in self.values.items()
            if len(own) <= len(shape)
            and all(a in (1, b) for a, b in zip(own[::-1], shape[::-1], strict=False))
        ]
        kind = self.pick("earlier", "weight", "weight", "input", "default")
        if kind == "earlier":
            return self.pick(*earlier)
        own = [self.pick(1, dim) for dim in shape[self.pick(*range(len(shape) + 1)) :]]
        if kind == "input":
            return self.net.input(self.net.fresh("input"), own)
        name = self.net.weight(*own)
        return self.net.input(name, own) if kind == "default" else name

    def unary(self, x, shape):
        newer = [op for op, since in NEWER_UNARY.items() if self.net.opset >= since]
        return self.net.op(self.pick(*UNARY, *newer), x), shape

    def bounded(self, x, shape):
        unit = self.net.op("Clip", x, self.net.const(0.05), self.net.const(0.95))
        return self.net.op(self.pick(*ON_UNIT_INTERVAL), unit), shape

    def binary(self, x, shape):
        pair = [x, self.operand(shape)][:: self.pick(1, -1)]
        return self.net.op(self.pick("Add", "Sub", "Mul", "Min", "Max", "Sum"), *pair), shape

    def divide(self, x, shape):
        return self.net.op(
            "Div", x, self.net.op("Cosh", self.net.op("Tanh", self.operand(shape)))
        ), shape

    def power(self, x, shape):
        exponent = self.pick(2.0, 2.0, 3.0, 0.5, 1.7)
        return self.net.op(
            "Pow", self.net.op("Sigmoid", x), self.net.const(np.full(self.pick((), (1,)), exponent))
        ), shape

    def select(self, x, shape):
        if self.pick(True, False):
            return self.net.op("PRelu", x, self.operand(shape)), shape
        condition = self.net.op("Greater", x, self.operand(shape))
        return self.net.op("Where", condition, self.operand(shape), x), shape

    def reduce(self, x, shape):
        rank = len(shape)
        axes = sorted(
            {*self.random.choices(range(rank), range(1, rank + 1), k=self.pick(1, 1, 2, 3))}
        )
        keep = len(axes) == rank or self.pick(True, True, False)
        spelled = [axis - self.pick(0, rank) for axis in axes]
        result = self.net.reduce(self.pick(*REDUCTIONS), x, spelled, keepdims=int(keep))
        own = [1 if a in axes else dim for a, dim in enumerate(shape) if keep or a not in axes]
        return (self.net.op("Sub", x, result), shape) if keep and self.pick(0, 1) else (result, own)

    def normalise(self, x, shape):
        net, axis = self.net, self.pick(*range(len(shape)))
        kind = self.pick("spelled", "Softmax", "LogSoftmax", "LpNormalization", "layer")
        if kind == "spelled":
            return net.normalize(x, range(axis, len(shape))), shape
        if kind == "layer" and net.opset >= 17:
            return net.op("LayerNormalization", x, net.weight(*shape[axis:]), axis=axis), shape
        return net.op(kind.replace("layer", "Softmax"), x, axis=axis), shape

    def channel_norm(self, x, shape):
        net, channels = self.net, shape[1]
        affine = [net.weight(channels), net.weight(channels)]
        groups = self.pick(*(n for n in range(1, channels + 1) if channels % n == 0))
        kind = self.pick("instance", "batch", "group", "spelled group")
        if kind == "batch":
            statistics = [net.weight(channels), net.weight(channels)]
            return net.op("BatchNormalization", x, *affine, *statistics), shape
        if kind == "group" and net.opset >= 21:
            return net.op("GroupNormalization", x, *affine, num_groups=groups), shape
        if kind == "instance":
            return net.op("InstanceNormalization", x, *affine), shape
        grouped = net.op("Reshape", x, net.ints(0, groups, -1))
        normal = net.op("InstanceNormalization", grouped, net.weight(groups), net.weight(groups))
        return net.op("Reshape", normal, self.pick(net.op("Shape", x), net.ints(*shape))), shape

    def pool(self, x, shape):
        spatial, op = len(shape) - 2, self.pick("AveragePool", "MaxPool")
        if self.pick(True, False):
            return self.net.op(f"Global{op}", x), [*shape[:2], *[1] * spatial]
        return self.net.op(op, x, kernel_shape=[3] * spatial, pads=[1] * 2 * spatial), shape

    def convolve(self, x, shape):
        net, spatial, channels = self.net, len(shape) - 2, self.pick(shape[1], 8, 12)
        op, size = self.pick("Conv", "Conv", "ConvTranspose"), self.pick(1, 3)
        dims = [channels, shape[1]][:: 1 if op == "Conv" else -1]
        kernel = net.const(net.rng.normal(0, 0.2, [*dims, *[size] * spatial]))
        bias = [net.weight(channels)] * self.pick(0, 1)
        result = net.op(op, x, kernel, *bias, pads=[size // 2] * 2 * spatial)
        return result, [shape[0], channels, *shape[2:]]

    def barrier(self, x, shape):
        if self.pick(True, False):
            return self.net.op("MatMul", x, self.net.weight(shape[-1], shape[-1])), shape
        order = self.random.sample(range(len(shape)), len(shape))
        return self.net.op("Transpose", x, perm=order), [shape[axis] for axis in order]

    def quantize(self, x, shape):
        net, axis = self.net, self.pick(*range(-len(shape), len(shape)))
        own = [shape[axis]] if net.opset >= 13 and self.pick(True, False) else []
        spec = [
            net.const(net.rng.uniform(0.02, 0.06, own)),
            net.const(np.full(own, 128), TensorProto.UINT8),
        ]
        along = {"axis": axis} if own else {}
        return net.op(
            "DequantizeLinear", net.op("QuantizeLinear", x, *spec, **along), *spec, **along
        ), shape

    def expand(self, x, shape):
        return self.net.op("Expand", self.operand(shape), self.net.ints(*shape)), shape

    def branch(self, x, shape):
        bodies = {}
        for key in ("then_branch", "else_branch"):
            body = Net(prefix=self.net.fresh(key))
            body.output(
                body.op("Add", x, self.pick(*(n for n, s in self.values.items() if s == shape))),
                shape,
            )
            bodies[key] = body.graph()
        flag = self.net.input(self.net.fresh("flag"), (), TensorProto.BOOL)
        return self.net.op("If", flag, **bodies), shape

    def step(self):
        names = list(self.values)
        x = self.pick(names[-1], names[-1], self.pick(*names))
        shape = self.values[x]
        moves = [self.unary, self.binary, self.binary, self.bounded, self.divide, self.power]
        moves += [self.select, self.reduce, self.reduce, self.normalise, self.barrier]
        moves += [self.quantize, self.expand, self.branch]
        if len(shape) >= 3:
            moves += [self.channel_norm, self.pool, self.convolve, self.convolve]
        name, own = self.pick(*moves)(x, shape)
        self.values[name] = list(own)


@st.composite
def models(draw, lengths=None):
    grower = Grower(
        draw(st.randoms(use_true_random=True))
    )  # Seeded by Hypothesis, and evenly spread.
    channels = grower.pick(8, 12, 16, 24, 40, 9, 17, 6)
    lengths = lengths or (channels, 8, 16, 24, 7, 5, 3, 1, 40, 32)
    spatial = [grower.pick(*lengths) for _ in range(grower.pick(1, 1, 1, 2, 3, 0))]
    shape = [
        grower.pick(1, 1, 2, 3),
        channels,
        *(min(n, 7) if len(spatial) > 2 else n for n in spatial),
    ]
    grower.values[grower.net.input("x", shape)] = shape
    for _ in range(draw(st.integers(2, 12))):
        grower.step()
    _, *inner, last = grower.values
    for name in grower.random.sample(inner, grower.pick(0, 1, len(inner) // 2, len(inner))):
        grower.net.output(name, grower.values[name])
    return grower.net.model(last, grower.values[last])
