"""Attention with an open length, in the spellings of PyTorch's exporters."""

import numpy as np
from onnx import TensorProto

from tests.helpers import cases

HEADS, WIDTH = 2, 8
CHANNELS = HEADS * WIDTH
SHAPE = (1, "t", CHANNELS)
LOWEST = float(np.finfo(np.float32).min)


class Transformer(cases.Net):
    """Values are [1, T, C] between layers, and [1, H, T, D] inside attention."""

    def __init__(self):
        super().__init__(opset=17)
        self.x = self.input("x", SHAPE)

    def number(self, value):
        return self.const(value, TensorProto.INT64)

    def length(self, x, axis=1):
        return self.op("Gather", self.op("Shape", x), self.ints(axis))

    def dims(self, *parts):
        return self.op(
            "Concat", *(p if isinstance(p, str) else self.ints(p) for p in parts), axis=0
        )

    def positions(self, x):
        count = self.op("Gather", self.op("Shape", x), self.number(1))
        return self.op("Range", self.number(0), count, self.number(1))

    def linear(self, x):
        return self.op("MatMul", x, self.const(self.rng.normal(0, 0.25, (CHANNELS, CHANNELS))))

    def heads(self, x):
        split = self.op("Reshape", self.linear(x), self.dims(1, self.length(x), HEADS, WIDTH))
        return self.op("Transpose", split, perm=[0, 2, 1, 3])

    def scores(self, q, k):
        product = self.op("MatMul", q, self.op("Transpose", k, perm=[0, 1, 3, 2]))
        return self.op("Mul", product, self.const(WIDTH**-0.5))

    def joined(self, x, heads):
        last = self.op("Transpose", heads, perm=[0, 2, 1, 3])
        merged = self.op("Reshape", last, self.dims(1, self.length(x), CHANNELS))
        total = self.op("Add", x, self.linear(merged))
        return self.op("LayerNormalization", total, self.weight(CHANNELS), self.weight(CHANNELS))

    def attend(self, x, mask=lambda scores: scores, turn=lambda heads: heads, guard=False):
        q, k, v = (self.heads(x) for _ in range(3))
        weights = self.op("Softmax", mask(self.scores(turn(q), turn(k))))
        if guard:
            weights = self.op("Where", self.op("IsNaN", weights), self.const(0), weights)
        return self.joined(x, self.op("MatMul", weights, v))

    def distances(self, x):
        positions = self.positions(x)
        return self.op("Sub", self.op("Unsqueeze", positions, self.ints(1)), positions)

    def own_mask(self):
        if len(self.inputs) == 1:
            self.input("keep", (1, "t"))
        return self.op("Cast", self.op("Greater", "keep", self.const(0)), to=TensorProto.FLOAT)

    # The kinds of layer

    def plain(self, x):
        return self.attend(x)

    def causal(self, x):
        ahead = self.op("Less", self.distances(x), self.number(0))
        return self.attend(x, lambda s: self.op("Where", ahead, self.const(-np.inf), s))

    def rotary_window(self, x):
        distances = self.distances(x)
        behind = self.op("GreaterOrEqual", distances, self.number(0))
        near = self.op("And", behind, self.op("Less", distances, self.number(5)))
        bias = self.op("Where", near, self.const(0), self.const(-np.inf))
        places = self.op("Cast", self.positions(x), to=TensorProto.FLOAT)
        rates = self.const(np.tile(1e-4 ** (np.arange(0, WIDTH, 2) / WIDTH), 2))
        angles = self.op("Mul", self.op("Unsqueeze", places, self.ints(1)), rates)

        def turn(heads):
            low, high = (
                self.op("Slice", heads, self.ints(at), self.ints(at + WIDTH // 2), self.ints(3))
                for at in (0, WIDTH // 2)
            )
            across = self.op("Concat", self.op("Neg", high), low, axis=-1)
            cosine = self.op("Mul", heads, self.op("Cos", angles))
            return self.op("Add", cosine, self.op("Mul", across, self.op("Sin", angles)))

        return self.attend(x, lambda s: self.op("Add", s, bias), turn, guard=True)

    def bert(self, x):
        keys = self.op("Unsqueeze", self.own_mask(), self.ints(1, 2))
        square = self.op("Expand", keys, self.dims(1, 1, self.length(x), self.length(x)))
        bias = self.op("Mul", self.op("Sub", self.const(1), square), self.const(LOWEST))
        return self.attend(x, lambda s: self.op("Add", s, bias))

    def causal_and_padded(self, x):
        keys = self.op("Cast", self.own_mask(), to=TensorProto.BOOL)
        behind = self.op("GreaterOrEqual", self.distances(x), self.number(0))
        keep = self.op("And", behind, self.op("Unsqueeze", keys, self.ints(1, 2)))
        bias = self.op("Where", keep, self.const(0), self.const(-np.inf))
        return self.attend(x, lambda s: self.op("Add", s, bias), guard=True)

    def merged_heads(self, x):
        """nn.MultiheadAttention keeps the heads in the batch."""
        t = self.length(x)
        q, k, v = (self.op("Reshape", self.heads(x), self.dims(HEADS, t, WIDTH)) for _ in range(3))
        scores = self.op("MatMul", q, self.op("Transpose", k, perm=[0, 2, 1]))
        weights = self.op("Reshape", self.op("Softmax", scores), self.dims(1, HEADS, t, t))
        return self.joined(x, self.op("MatMul", weights, v))

    def cross(self, x):
        """Against a memory of fixed size, which has itself attended to ``x``."""
        latents = self.const(self.rng.normal(0, 1, (1, HEADS, 5, WIDTH)))
        weights = self.op("Softmax", self.scores(latents, self.heads(x)))
        memory = self.op("MatMul", weights, self.heads(x))
        weights = self.op("Softmax", self.scores(self.heads(x), memory))
        return self.joined(x, self.op("MatMul", weights, memory))

    def linear_attention(self, x):
        q, k, v = (self.op("Sigmoid", self.heads(x)) for _ in range(3))
        state = self.op("MatMul", self.op("Transpose", k, perm=[0, 1, 3, 2]), v)
        return self.joined(x, self.op("MatMul", q, state))

    def einsum(self, x):
        q, k, v = (self.heads(x) for _ in range(3))
        weights = self.op(
            "Softmax", self.op("Einsum", q, k, equation="b h i d, b h j d -> b h i j")
        )
        return self.joined(x, self.op("Einsum", weights, v, equation="...ij,...jd->...id"))

    def conformer(self, x, half=600):
        """An embedding for every offset, moved into place as ESPnet does."""
        t, q = self.length(x), self.heads(x)
        bounds = self.op("Sub", self.ints(half + 1), t), self.op("Add", self.ints(half), t)
        table = self.const(self.rng.normal(0, 1, (1, 2 * half + 1, CHANNELS)))
        by_offset = self.heads(self.op("Slice", table, *bounds, self.ints(1)))
        product = self.op("MatMul", q, self.op("Transpose", by_offset, perm=[0, 1, 3, 2]))
        zeros = self.op("ConstantOfShape", self.dims(1, HEADS, t, 1))
        wider = self.op("Concat", zeros, product, axis=-1)
        turned = self.op("Reshape", wider, self.dims(1, HEADS, -1, t))
        rest = self.op("Slice", turned, self.ints(1), self.ints(2**62), self.ints(2))
        back = self.op("Reshape", rest, self.op("Shape", product))
        by_key = self.op("Slice", back, self.ints(0), t, self.ints(3))
        weights = self.op("Softmax", self.op("Add", self.scores(q, self.heads(x)), by_key))
        return self.joined(x, self.op("MatMul", weights, self.heads(x)))

    def vits(self, x, window=4):
        t, (q, k, v) = self.length(x), (self.heads(x) for _ in range(3))

        def plus(factor, offset):
            return self.op("Add", self.op("Mul", t, self.ints(factor)), self.ints(offset))

        def padded(value, rank, before, after):
            return self.op(
                "Pad", value, self.dims(*[0] * (rank - 1), before, *[0] * (rank - 1), after)
            )

        def embedding():
            table = self.const(self.rng.normal(0, 0.5, (1, 1, WIDTH, 2 * window + 1)))
            spare = self.op("Max", plus(1, -window - 1), self.ints(0))
            first = self.op("Max", plus(-1, window + 1), self.ints(0))
            end = self.op("Add", first, plus(2, -1))
            return self.op("Slice", padded(table, 4, spare, spare), first, end, self.ints(3))

        def shaped(value, *dims):
            return self.op("Reshape", value, self.dims(1, HEADS, *dims))

        flat = shaped(padded(self.op("MatMul", q, embedding()), 4, 0, 1), -1)
        skewed = shaped(padded(flat, 3, 0, plus(1, -1)), plus(1, 1), plus(2, -1))
        bounds = self.dims(0, plus(1, -1)), self.dims(t, 2**62), self.ints(2, 3)
        scores = self.op("Add", self.scores(q, k), self.op("Slice", skewed, *bounds))
        rows, columns = (self.op("Unsqueeze", self.own_mask(), self.ints(1, n)) for n in (3, 2))
        is_out = self.op("Equal", self.op("Mul", rows, columns), self.const(0))
        weights = self.op("Softmax", self.op("Where", is_out, self.const(-1e4), scores))
        flat = padded(shaped(padded(weights, 4, 0, plus(1, -1)), -1), 3, t, 0)
        bounds = self.ints(1), self.ints(2**62), self.ints(3)
        by_offset = self.op("Slice", shaped(flat, t, plus(2, 0)), *bounds)
        relative = self.op(
            "MatMul", by_offset, self.op("Transpose", embedding(), perm=[0, 1, 3, 2])
        )
        return self.joined(x, self.op("Add", self.op("MatMul", weights, v), relative))


KINDS = [
    "plain",
    "causal",
    "rotary_window",
    "bert",
    "causal_and_padded",
    "merged_heads",
    "cross",
    "linear_attention",
    "einsum",
    "conformer",
    "vits",
]


def transformer(*kinds):
    net = Transformer()
    x = net.x
    for kind in kinds:
        x = getattr(net, kind)(x)
    return net.model(x, SHAPE)
