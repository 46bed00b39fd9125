"""Random vocoders for Hypothesis: chains of the table's rows, spelled as exporters spell them."""

import numpy as np
from hypothesis import strategies as st
from onnx import TensorProto

from tests.helpers.cases import Net

C = 4


class Chain:
    """Each step takes and gives a [1,C,T] value. ``bounded`` is off once one reduces over time."""

    def __init__(self, random):
        self.random, self.bounded, self.rate = random, True, 1
        self.net = Net(self.pick(11, 13, 17, 18, 21))

    def pick(self, *options):
        return self.random.choice(options)

    def kernel(self, *shape):
        return self.net.const(self.net.rng.normal(0, np.prod(shape[1:]) ** -0.5, shape))

    def length(self, x, times=1, plus=0):
        net = self.net
        size = net.op("Gather", net.op("Shape", x), net.ints(2))
        return net.op("Add", net.op("Mul", size, net.ints(times)), net.ints(plus))

    def shape(self, *dims):
        parts = (dim if isinstance(dim, str) else self.net.ints(dim) for dim in dims)
        return self.net.op("Concat", *parts, axis=0)

    def factor(self):
        factor = self.pick(2, 3, 5) if self.rate < 8 else 1
        self.rate *= factor
        return factor

    def conv(self, x):
        size, dilation, group = self.pick(1, 2, 3, 5), self.pick(1, 2), self.pick(1, 2, C)
        span = (size - 1) * dilation
        pads = self.pick([span, 0], [0, span], [span // 2, span - span // 2], [0, 0])
        weights = self.kernel(C, C // group, size), self.net.weight(C)
        return self.net.op("Conv", x, *weights, dilations=[dilation], pads=pads, group=group)

    def transposed_and_trimmed(self, x):
        net, stride, group = self.net, self.factor(), self.pick(1, C)
        size, extra = stride + self.pick(1, stride), self.pick(0, stride - 1)
        weights = self.kernel(C, C // group, size), net.weight(C)
        pads = [self.pick(0, 1), 0]
        y = net.op(
            "ConvTranspose",
            x,
            *weights,
            strides=[stride],
            group=group,
            pads=pads,
            output_padding=[extra],
        )
        return net.op("Slice", y, net.ints(0), self.length(x, stride), net.ints(2))

    def down_and_up(self, x):
        net = self.net
        up = net.op("ConvTranspose", x, self.kernel(C, C, 4), strides=[2], pads=[1, 1])
        if self.pick(True, False):
            return net.op("Conv", up, self.kernel(C, C, 4), strides=[2], pads=[1, 1])
        return net.op(
            "AveragePool", up, kernel_shape=[4], strides=[2], pads=[1, 1], count_include_pad=1
        )

    def pad(self, x):
        net, mode = self.net, self.pick("constant", "reflect", "edge")
        pads = net.ints(0, 0, self.pick(0, 1, 3), 0, 0, self.pick(0, 1, 2))
        value = [net.const(self.pick(0.0, 0.5))] if mode == "constant" else []
        return net.op("Pad", x, pads, *value, mode=mode)

    def cropped_skip(self, x):
        net = self.net
        y = net.op("Conv", x, self.kernel(C, C, 3))
        bounds = net.op("Neg", self.length(y)), net.ints(2**63 - 1), net.ints(2)
        return net.op("Add", y, net.op("Slice", x, *bounds))

    def zeros_in_front(self, x):
        return self.net.op("Concat", self.net.const(np.zeros((1, C, 2))), x, axis=2)

    def resize(self, x):
        net, factor = self.net, self.factor()
        empty = net.const([]) if net.opset < 13 else ""
        by = self.pick(
            [net.const([1, 1, factor])], [empty, self.shape(1, C, self.length(x, factor))]
        )
        return net.op("Resize", x, empty, *by, mode=self.pick("nearest", "linear"))

    def shuffle(self, x):
        net, factor = self.net, self.factor()
        wide = net.op("Conv", x, self.kernel(C * factor, C, 1))
        split = net.op("Reshape", wide, self.shape(1, C, factor, self.length(x)))
        return net.op("Reshape", net.op("Transpose", split, perm=[0, 1, 3, 2]), net.ints(1, C, -1))

    def gate(self, x):
        net = self.net
        wide = net.op("Conv", x, self.kernel(2 * C, C, 1))
        a, b = (net.op("Slice", wide, net.ints(n), net.ints(n + C), net.ints(1)) for n in (0, C))
        zeros = net.op("ConstantOfShape", net.op("Shape", x))
        return net.op("Add", zeros, net.op("Mul", net.op("Tanh", a), net.op("Sigmoid", b)))

    def speaker(self, x):
        net = self.net
        voice = net.op(
            "Expand", net.input(net.fresh("voice"), (1, 3, 1)), self.shape(1, 3, self.length(x))
        )
        return net.op("Conv", net.op("Concat", x, voice, axis=1), self.kernel(C, C + 3, 1))

    def channels_last(self, x):
        net = self.net
        y = net.op("MatMul", net.op("Transpose", x, perm=[0, 2, 1]), self.kernel(C, C))
        if net.opset >= 17:
            y = net.op("LayerNormalization", y, net.weight(C), net.weight(C), epsilon=0.1)
        y = net.op(
            "Pad",
            net.op("Softmax", y, axis=2),
            net.ints(0, 0, 0, 0, 1, 0),
            mode=self.pick("edge", "reflect"),
        )
        return net.op("Transpose", y, perm=[0, 2, 1])

    def unbounded(self, x):
        """Ops that a zero in the padding would send to infinity."""
        net = self.net
        positive = net.op("Conv", net.op("Sigmoid", x), net.weight(C, C, 1))
        positive = net.op("Mul", positive, net.op("Abs", net.op("Sign", x)))
        positive = net.op("Add", positive, net.op("Abs", x))
        op = self.pick("Log", "Reciprocal", "Sqrt", "Div", "Pow")
        operands = {"Div": (x, positive), "Pow": (positive, net.const(-0.5))}.get(op, (positive,))
        return net.op("Tanh", net.op(op, *operands))

    def norm(self, x):
        net, self.bounded = self.net, False
        kind = self.pick("spelled", "instance", "group", "native group")
        if kind == "spelled":
            return net.op("Sub", x, net.op("Mul", net.reduce("ReduceMean", x, [2]), net.const(0.5)))
        if kind == "native group" and net.opset >= 21:
            return net.op(
                "GroupNormalization", x, net.weight(C), net.weight(C), num_groups=2, epsilon=0.1
            )
        groups = C if kind == "instance" else self.pick(1, 2)
        grouped = net.op("Reshape", x, net.ints(0, groups, -1))
        y = net.op(
            "InstanceNormalization", grouped, net.weight(groups), net.weight(groups), epsilon=0.1
        )
        return net.op("Reshape", y, net.op("Shape", x))

    def branch(self, x):
        """PyTorch's squeeze: an If on a size."""
        net, arms = self.net, {}
        wide = net.op("Reshape", x, net.ints(1, 1, C, -1))
        size = net.op("Gather", net.op("Shape", wide), net.ints(1))
        for arm, shape in (("then_branch", (1, C, -1)), ("else_branch", (1, -1, C))):
            inner = Net(net.opset, prefix=net.fresh(arm))
            inner.output(inner.op("Reshape", wide, inner.ints(*shape)), [None] * 3)
            arms[arm] = inner.graph()
        return net.op("If", net.op("Equal", size, net.const([1], TensorProto.INT64)), **arms)


STEPS = [
    Chain.conv,
    Chain.conv,
    Chain.transposed_and_trimmed,
    Chain.down_and_up,
    Chain.pad,
    Chain.cropped_skip,
    Chain.zeros_in_front,
    Chain.resize,
    Chain.shuffle,
    Chain.gate,
    Chain.speaker,
    Chain.channels_last,
    Chain.unbounded,
    Chain.norm,
    Chain.branch,
]


@st.composite
def vocoders(draw):
    """A model, and whether its reach is bounded."""
    chain = Chain(draw(st.randoms(use_true_random=False)))
    x = chain.net.input("x", ("batch", C, "t"))
    for step in draw(st.lists(st.sampled_from(STEPS), min_size=1, max_size=5)):
        x = step(chain, x)
    last = chain.net.op("Conv", x, chain.kernel(C, C, 3), pads=[1, 1])
    return chain.net.model(last, [None] * 3), chain.bounded
