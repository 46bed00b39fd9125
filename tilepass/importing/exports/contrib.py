"""What the ops of onnxruntime's optimiser and quantiser compute, in standard ops.

The source is onnxruntime's list of contrib operators. A definition gives the node's outputs in
order, or raises Refusal for a form that it does not cover.
"""

from collections.abc import Callable
from math import sqrt
from typing import Any

import numpy as np
from onnx import TensorProto

from tilepass.model.builder import Builder
from tilepass.model.graph import Node
from tilepass.model.runtime import Array
from tilepass.model.types import TensorType
from tilepass.passes.algebra.formulas import GELU_CUBE, GELU_SLOPE
from tilepass.passes.ops.rule import Refusal

_HEADS_FIRST = [0, 2, 1, 3]
_ROUNDS_ITS_INPUT = 2  # From this accuracy_level on, the original computes in fewer bits.


class Definition:
    """Emits what takes the place of ``node``, which computes in the type ``kind``."""

    def __init__(self, node: Node, builder: Builder, kind: TensorType) -> None:
        self.node, self.builder, self.kind = node, builder, kind
        self.graph, self.ints = builder.graph, builder.ints
        self.op = builder.under(f"{node.output}/")

    def number(self, value: Any) -> str:
        array = np.asarray(value, self.kind.numpy_dtype)
        return self.builder.constant(array, f"{self.node.output}/constant")

    def plus(self, value: str, other: str) -> str:
        return self.op("Add", value, other) if other else value

    def attributes(self, *names: str) -> dict[str, Any]:
        found = {name: self.node.attribute(name) for name in names}
        return {name: value for name, value in found.items() if value is not None}

    def gelu(self) -> list[str]:
        op, number, x = self.op, self.number, self.plus(self.node.input(0), self.node.input(1))
        if self.node.op.endswith("FastGelu"):
            cubic = op("Mul", op("Mul", x, op("Mul", x, x)), number(GELU_CUBE))
            bend = op("Tanh", op("Mul", op("Add", x, cubic), number(GELU_SLOPE)))
        else:
            bend = op("Erf", op("Div", x, number(sqrt(2))))
        return [op("Mul", op("Mul", x, op("Add", bend, number(1))), number(0.5))]

    def quick_gelu(self) -> list[str]:
        x, slope = self.node.input(0), self.number(self.node.attribute("alpha", 1.702))
        return [self.op("Mul", x, self.op("Sigmoid", self.op("Mul", x, slope)))]

    def _norm(self, x: str, gain: str, centres: bool, usual_epsilon: float) -> str:
        op, stem = self.op, f"{self.node.output}/mean"
        if self.node.attribute("axis", -1) != -1:
            raise Refusal
        x = op("Sub", x, self.builder.mean(x, [-1], stem)) if centres else x
        power = self.builder.mean(op("Mul", x, x), [-1], stem)
        epsilon = self.number(self.node.attribute("epsilon", usual_epsilon))
        return op("Mul", op("Div", x, op("Sqrt", op("Add", power, epsilon))), gain)

    def rms_norm(self) -> list[str]:
        return [self._norm(self.node.input(0), self.node.input(1), False, 1e-5)]

    def skip_norm(self) -> list[str]:
        node, centres = self.node, "Simplified" not in self.node.op
        total = self.plus(self.op("Add", *node.inputs[:2]), node.input(4 if centres else 3))
        normal = self._norm(total, node.input(2), centres, 1e-12)
        return [self.plus(normal, node.input(3) if centres else ""), "", "", total]

    def conv(self) -> list[str]:
        window = self.attributes("auto_pad", "dilations", "group", "pads", "strides")
        result = self.op("Conv", *filter(None, self.node.inputs[:3]), **window)
        settings = self.node.attribute("activation_params", [])
        return [self._activated(self.plus(result, self.node.input(3)), settings)]

    def gemm(self) -> list[str]:
        how = self.attributes("alpha", "beta", "transA", "transB")
        settings = self.attributes("activation_alpha", "activation_beta").values()
        return [self._activated(self.op("Gemm", *self.node.inputs, **how), [*settings])]

    def _activated(self, value: str, settings: list[float]) -> str:
        activation = self.node.attribute("activation", b"Identity").decode()
        if activation == "Clip":
            return self.op("Clip", value, *map(self.number, settings))
        if activation not in ("Identity", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid"):
            raise Refusal
        named: dict[str, Any] = dict(zip(("alpha", "beta"), settings, strict=False))
        return self.op(activation, value, **named)

    def matmul(self) -> list[str]:
        if any(self.attributes("transBatchA", "transBatchB").values()):
            raise Refusal
        factors = []
        for name, flag in zip(self.node.inputs, ("transA", "transB"), strict=True):
            if not self.node.attribute(flag):
                factors.append(name)
                continue
            if (rank := len(self.graph.shape(name))) < 2:
                raise Refusal
            factors.append(self.op("Transpose", name, perm=[*range(rank - 2), rank - 1, rank - 2]))
        product, alpha = self.op("MatMul", *factors), self.node.attribute("alpha", 1)
        return [product if alpha == 1 else self.op("Mul", product, self.number(alpha))]

    def packed_matmul(self) -> list[str]:
        node, bits = self.node, self.node.attribute("bits", 4)
        depth, width, block = (node.attribute(name) for name in ("K", "N", "block_size"))
        packed, scales, zeros = (self.graph.array(node.input(n)) for n in (1, 2, 3))
        is_plain = node.attribute("accuracy_level", 0) < _ROUNDS_ITS_INPUT and not node.input(4)
        if packed is None or scales is None or (node.input(3) and zeros is None):
            raise Refusal
        if not is_plain or 8 % bits or node.attribute("weight_prepacked"):
            raise Refusal
        scales = scales.reshape(width, -1, 1)
        if zeros is None:
            zeros = np.full_like(scales, 1 << (bits - 1))
        elif zeros.dtype == np.uint8:
            zeros = _unpacked(zeros.reshape(width, -1), bits)[:, : scales.shape[1]]
        levels = _unpacked(packed.reshape(width, -1), bits).reshape(width, -1, block)
        matrix = ((levels - zeros.reshape(scales.shape)) * scales).reshape(width, -1)[:, :depth]
        return [self.plus(self.op("MatMul", node.input(0), self.number(matrix.T)), node.input(5))]

    def packed_attention(self) -> list[str]:
        """It projects its own input."""
        node = self.node
        weights, bias = self.graph.array(node.input(1)), self.graph.array(node.input(2))
        if weights is None or bias is None or node.input(4) or node.attribute("do_rotary"):
            raise Refusal
        sizes = node.attribute("qkv_hidden_sizes", [weights.shape[1] // 3] * 3)
        parts = zip(*(np.split(a, np.cumsum(sizes)[:2], -1) for a in (weights, bias)), strict=True)
        query, key, value = (
            self._heads(self.op("MatMul", node.input(0), self.number(matrix)), self.number(shift))
            for matrix, shift in parts
        )
        return [self._attended(query, key, value, node.input(3), node.input(5))]

    def attention(self) -> list[str]:
        node, graph = self.node, self.graph
        ranks = [len(graph.shape(node.input(n))) or 3 for n in range(3)]
        if not node.input(2) or ranks not in ([3, 3, 3], [3, 4, 4]) or node.input(8):
            raise Refusal
        shifts = [""] * 3
        if node.input(3):
            bias, depth = graph.array(node.input(3)), graph.shape(node.input(0))[-1:]
            if bias is None or len(bias) % 3 or depth not in ((), (len(bias) // 3,)):
                raise Refusal
            shifts = [*map(self.number, np.split(bias, 3))]
        query, key, value = (
            name if rank == 4 else self._heads(name, shift)
            for name, rank, shift in zip(node.inputs, ranks, shifts, strict=False)
        )
        if node.input(6):
            key = self.op("Concat", node.input(6), key, axis=2)
            value = self.op("Concat", node.input(7), value, axis=2)
        return [self._attended(query, key, value, node.input(4), node.input(5)), key, value]

    def _heads(self, value: str, shift: str) -> str:
        shape = self.ints([0, 0, self.node.attribute("num_heads"), -1])
        split = self.op("Reshape", self.plus(value, shift), shape)
        return self.op("Transpose", split, perm=_HEADS_FIRST)

    def _attended(self, query: str, key: str, value: str, mask: str, bias: str) -> str:
        op, node = self.op, self.node
        scores = op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2]))
        if scale := node.attribute("scale"):
            scores = op("Mul", scores, self.number(scale))
        else:
            depth = op("Cast", self._size(query, 3), to=self.kind.dtype)
            scores = op("Div", scores, op("Sqrt", depth))
        scores = self.plus(scores, bias)
        if mask:
            out = self.number(node.attribute("mask_filter_value", -1e4))
            scores = op("Add", scores, op("Where", self._kept(mask, key), self.number(0), out))
        if node.attribute("unidirectional"):
            past = op("Sub", self._size(key, 2), self._size(query, 2))
            rows = op("Reshape", op("Add", self._places(query), past), self.ints([-1, 1]))
            lowest = self.number(np.finfo(self.kind.numpy_dtype).min)
            scores = op("Where", op("Greater", self._places(key), rows), lowest, scores)
        heads = op("MatMul", op("Softmax", scores, axis=3), value)
        return op("Reshape", op("Transpose", heads, perm=_HEADS_FIRST), self.ints([0, 0, -1]))

    def _kept(self, mask: str, key: str) -> str:
        """From a flag for each key or pair, or from the length that an embedding layer counted."""
        rank = len(self.graph.shape(mask))
        if self.graph.made_by(mask, "com.microsoft.EmbedLayerNormalization"):
            lengths = self.op("Cast", mask, to=TensorProto.INT64)
            column = self.op("Reshape", lengths, self.ints([-1, 1, 1, 1]))
            return self.op("Less", self._places(key), column)
        if rank not in (2, 3):
            raise Refusal
        flags = self.builder.along("Unsqueeze", mask, [1, 2][: 4 - rank], f"{mask}/by_head")
        return self.op("Greater", self.op("Cast", flags, to=self.kind.dtype), self.number(0))

    def _size(self, value: str, axis: int) -> str:
        return self.op("Gather", self.op("Shape", value), self._index(axis))

    def _places(self, heads: str) -> str:
        return self.op("Range", self._index(0), self._size(heads, 2), self._index(1))

    def _index(self, number: int) -> str:
        return self.builder.constant(np.array(number, np.int64), "index")


def _unpacked(rows: Array, bits: int) -> Array:
    """The low bits of each byte come first."""
    fields = rows[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return np.asarray(fields.reshape(len(rows), -1), np.float32)


DEFINITIONS: dict[str, Callable[[Definition], list[str]]] = {
    "SimplifiedLayerNormalization": Definition.rms_norm,
    "com.microsoft.SkipLayerNormalization": Definition.skip_norm,
    "com.microsoft.SkipSimplifiedLayerNormalization": Definition.skip_norm,
    "com.microsoft.Gelu": Definition.gelu,
    "com.microsoft.BiasGelu": Definition.gelu,
    "com.microsoft.FastGelu": Definition.gelu,
    "com.microsoft.QuickGelu": Definition.quick_gelu,
    "com.microsoft.FusedConv": Definition.conv,
    "com.microsoft.FusedGemm": Definition.gemm,
    "com.microsoft.FusedMatMul": Definition.matmul,
    "com.microsoft.MatMulNBits": Definition.packed_matmul,
    "com.microsoft.Attention": Definition.packed_attention,
    "com.microsoft.MultiHeadAttention": Definition.attention,
}
