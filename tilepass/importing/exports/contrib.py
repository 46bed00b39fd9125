"""What the ops of onnxruntime's optimiser and quantiser compute, in standard ops.

The source is onnxruntime's list of contrib operators. A definition gives the node's outputs in
order, or raises Refusal for a form that it does not cover.
"""

from collections.abc import Callable, Sequence
from math import sqrt
from typing import Any

import numpy as np
from onnx import TensorProto

from tilepass.importing.exports.spelling import known, need
from tilepass.model.builder import Builder
from tilepass.model.graph import Node
from tilepass.model.runtime import Array
from tilepass.model.types import TensorType, known_size
from tilepass.passes.algebra.formulas import GELU_CUBE, GELU_SLOPE
from tilepass.passes.ops.windows import TO_THE_END

_HEADS_FIRST = [0, 2, 1, 3]
_IN_INT8 = 4  # At any other accuracy_level, onnxruntime's CPU keeps the type of the activations.
_NEVER = 2**40  # The position of a key that no query may see.
_RARE_SETTINGS = ("smooth_softmax", "sliding_window_cache", "kv_cache_bit_width", "qk_output")


def rounds_activations(node: Node) -> bool:
    return node.op == "com.microsoft.MatMulNBits" and node.attribute("accuracy_level") == _IN_INT8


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

    def _stored(self, position: int) -> Array:
        return known(self.graph.array(self.node.input(position)))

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
        need(self.node.attribute("axis", -1) == -1)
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
        need(activation in ("Identity", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid"))
        named: dict[str, Any] = dict(zip(("alpha", "beta"), settings, strict=False))
        return self.op(activation, value, **named)

    def matmul(self) -> list[str]:
        need(not any(self.attributes("transBatchA", "transBatchB").values()))
        factors = []
        for name, flag in zip(self.node.inputs, ("transA", "transB"), strict=True):
            if not self.node.attribute(flag):
                factors.append(name)
                continue
            need((rank := len(self.graph.shape(name))) >= 2)
            factors.append(self.op("Transpose", name, perm=[*range(rank - 2), rank - 1, rank - 2]))
        product, alpha = self.op("MatMul", *factors), self.node.attribute("alpha", 1)
        return [product if alpha == 1 else self.op("Mul", product, self.number(alpha))]

    def packed_matmul(self) -> list[str]:
        node, bits = self.node, self.node.attribute("bits", 4)
        depth, width, block = (node.attribute(name) for name in ("K", "N", "block_size"))
        need(not rounds_activations(node) and not node.input(4))
        need(8 % bits == 0 and not node.attribute("weight_prepacked"))
        packed, scales = self._stored(1), self._stored(2).reshape(width, -1, 1)
        zeros = self._stored(3) if node.input(3) else np.full_like(scales, 1 << (bits - 1))
        if zeros.dtype == np.uint8:
            zeros = _unpacked(zeros.reshape(width, -1), bits)[:, : scales.shape[1]]
        levels = _unpacked(packed.reshape(width, -1), bits).reshape(width, -1, block)
        matrix = ((levels - zeros.reshape(scales.shape)) * scales).reshape(width, -1)[:, :depth]
        return [self.plus(self.op("MatMul", node.input(0), self.number(matrix.T)), node.input(5))]

    def packed_attention(self) -> list[str]:
        """It projects its own input."""
        node = self.node
        weights, bias = self._stored(1), self._stored(2)
        need(not node.input(4) and not node.attribute("do_rotary"))
        sizes = node.attribute("qkv_hidden_sizes", [weights.shape[1] // 3] * 3)
        parts = zip(*(np.split(a, np.cumsum(sizes)[:2], -1) for a in (weights, bias)), strict=True)
        query, key, value = (
            self._heads(self.op("MatMul", node.input(0), self.number(matrix)), self.number(shift))
            for matrix, shift in parts
        )
        return [self._attended(query, key, value, node.input(5), node.input(3))]

    def attention(self) -> list[str]:
        node, graph = self.node, self.graph
        ranks = [len(graph.shape(node.input(n))) or 3 for n in range(3)]
        need(node.input(2) and ranks in ([3, 3, 3], [3, 4, 4]) and not node.input(8))
        shifts = [""] * 3
        if node.input(3):
            bias, depth = self._stored(3), graph.shape(node.input(0))[-1:]
            need(len(bias) % 3 == 0 and depth in ((), (len(bias) // 3,)))
            shifts = [*map(self.number, np.split(bias, 3))]
        query, key, value = (
            name if rank == 4 else self._heads(name, shift)
            for name, rank, shift in zip(node.inputs, ranks, shifts, strict=False)
        )
        if node.input(6):
            key = self.op("Concat", node.input(6), key, axis=2)
            value = self.op("Concat", node.input(7), value, axis=2)
        return [self._attended(query, key, value, node.input(5), node.input(4)), key, value]

    def grouped_attention(self) -> list[str]:
        """A mask takes out what ``seqlens_k`` leaves empty, so new keys can join at the end."""
        node, op = self.node, self.op
        heads, shared = node.attribute("num_heads"), node.attribute("kv_num_heads")
        need(all(node.attribute(name, 0) <= 0 for name in _RARE_SETTINGS))
        need(node.attribute("causal", 1) and not any(node.inputs[9:]))
        if node.input(1):
            query = self._heads(node.input(0))
            key, value = (self._heads(name, count=shared) for name in node.inputs[1:3])
        else:
            packed = self._heads(node.input(0), count=heads + 2 * shared)
            query, key, value = self.builder.split(packed, 1, [heads, shared, shared], packed)
        last = op("Reshape", op("Cast", node.input(5), to=TensorProto.INT64), self.ints([-1, 1]))
        filled = op("Add", op("Sub", last, self._size(query, 2)), self._index(1))
        filled = op("Max", filled, self._index(0))
        places = keys_at = op("Add", filled, self._places(query))
        if node.attribute("do_rotary"):
            interleaved = node.attribute("rotary_interleaved")
            query, key = self._rotated([query, key], places, node.inputs[7:9], interleaved)
        present = new = [key, value]
        if node.input(3):
            past = node.inputs[3:5]
            key, value = (op("Concat", *pair, axis=2) for pair in zip(past, new, strict=True))
            rows = self._places(past[0])
            is_filled = op("Less", rows, filled)
            keys_at = op(
                "Concat", op("Where", is_filled, rows, self._index(_NEVER)), places, axis=1
            )
            present = [
                self._present(*one, is_filled, places) for one in zip(past, new, strict=True)
            ]
        key, value = (self._for_each_head(name, heads // shared) for name in (key, value))
        return [self._attended(query, key, value, self._causal(places, keys_at, last)), *present]

    def _causal(self, places: str, keys_at: str, last: str) -> str:
        """A bias, from the positions of the queries and of the keys. None is past the ``last``."""
        op, keys = self.op, self._unsqueezed(keys_at, 1, 2)
        is_out = op("Greater", keys, self._unsqueezed(op("Min", places, last), 1, 3))
        if (window := self.node.attribute("local_window_size", -1)) >= 0:
            first = op("Sub", self._unsqueezed(places, 1, 3), self._index(window - 1))
            is_out = op("Or", is_out, op("Less", keys, first))
        return op("Where", is_out, self.number(np.finfo(self.kind.numpy_dtype).min), self.number(0))

    def _present(self, past: str, new: str, is_filled: str, places: str) -> str:
        """The cache with ``new`` at its ``places``. It grows unless it has room for the total."""
        op = self.op
        total = op("Reshape", op("Cast", self.node.input(6), to=TensorProto.INT64), self.ints([1]))
        more = op("Max", op("Sub", total, self._size(past, 2)), self._index(0))
        kept = op("Mul", past, op("Cast", self._unsqueezed(is_filled, 1, 3), to=self.kind.dtype))
        grown = op("Pad", kept, op("Mul", more, self.ints([0, 0, 0, 0, 0, 0, 1, 0])))
        rows = op("Expand", self._unsqueezed(places, 1, 3), op("Shape", new))
        return op("ScatterElements", grown, rows, new, axis=2)

    def _for_each_head(self, shared: str, times: int) -> str:
        if times == 1:
            return shared
        op, factors = self.op, self.ints([1, times, 1, 1])
        spread = op("Expand", self._unsqueezed(shared, 2), self.ints([1, 1, times, 1, 1]))
        return op("Reshape", spread, op("Mul", op("Shape", shared), factors))

    def rotary(self) -> list[str]:
        node, op, (x, places, *tables) = self.node, self.op, self.node.inputs
        need(self.graph.shape(places) and not node.attribute("is_packed_batching"))
        turn = self.graph.made_by(x, "Transpose")  # Behind a custom op, inference knows no rank.
        rank = len(self.graph.shape(x)) or len(turn.attribute("perm", ()) if turn else ()) or 3
        if len(self.graph.shape(places)) == 1:  # Only the first is given.
            places = self._unsqueezed(op("Add", places, self._places(x, rank - 2)), 0)
        interleaved, heads = node.attribute("interleaved"), node.attribute("num_heads")
        if rank == 4:
            return self._rotated([x], places, tables, interleaved)
        is_partial = node.attribute("rotary_embedding_dim")
        shape = [0, 0, heads, -1] if is_partial else [0, 0, -1, 2 * self._pairs(tables)]
        split = op("Reshape", x, self.ints(shape))
        (turned,) = self._rotated([split], places, tables, interleaved, heads_at=2)
        return [op("Reshape", turned, self.ints([0, 0, -1]))]

    def _pairs(self, tables: Sequence[str]) -> int:
        """How many pairs of each head's channels the tables of cosines and of sines turn."""
        need(len(shape := self.graph.shape(tables[0])) == 2 and isinstance(shape[1], int))
        pairs = known_size(shape[1:])
        need(self.node.attribute("rotary_embedding_dim", 0) in (0, 2 * pairs))
        return pairs

    def _rotated(
        self,
        values: Sequence[str],
        places: str,
        tables: Sequence[str],
        interleaved: bool,
        heads_at: int = 1,
    ) -> list[str]:
        """ONNX's own body for this would need the whole model at opset 23."""
        op, ints, n = self.op, self.ints, self._pairs(tables)
        cos, sin = (self._unsqueezed(op("Gather", table, places), heads_at) for table in tables)
        halves = [(0, 2 * n, 2), (1, 2 * n, 2)] if interleaved else [(0, n, 1), (n, 2 * n, 1)]
        results = []
        for value in values:
            real, imaginary, rest = (
                op("Slice", value, ints([start]), ints([end]), ints([3]), ints([step]))
                for start, end, step in (*halves, (2 * n, TO_THE_END, 1))
            )
            parts = [
                op("Sub", op("Mul", real, cos), op("Mul", imaginary, sin)),
                op("Add", op("Mul", real, sin), op("Mul", imaginary, cos)),
            ]
            if interleaved:
                in_turns = ints(np.arange(2 * n).reshape(2, n).T.ravel().tolist())
                parts = [op("Gather", op("Concat", *parts, axis=3), in_turns, axis=3)]
            results.append(op("Concat", *parts, rest, axis=3))
        return results

    def _unsqueezed(self, value: str, *axes: int) -> str:
        return self.builder.along("Unsqueeze", value, axes, f"{self.node.output}/Unsqueeze")

    def _heads(self, value: str, shift: str = "", count: int = 0) -> str:
        shape = self.ints([0, 0, count or self.node.attribute("num_heads"), -1])
        split = self.op("Reshape", self.plus(value, shift), shape)
        return self.op("Transpose", split, perm=_HEADS_FIRST)

    def _attended(self, query: str, key: str, value: str, bias: str, mask: str = "") -> str:
        op, node = self.op, self.node
        scores = op("MatMul", query, op("Transpose", key, perm=[0, 1, 3, 2]))
        if scale := node.attribute("scale"):
            scores = op("Mul", scores, self.number(scale))
        else:
            depth = op("Cast", self._size(query, 3), to=self.kind.dtype)
            scores = op("Div", scores, op("Sqrt", depth))
        if cap := node.attribute("softcap"):
            scores = op("Mul", op("Tanh", op("Div", scores, self.number(cap))), self.number(cap))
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
        need(rank in (2, 3))
        flags = self.builder.along("Unsqueeze", mask, [1, 2][: 4 - rank], f"{mask}/by_head")
        return self.op("Greater", self.op("Cast", flags, to=self.kind.dtype), self.number(0))

    def _size(self, value: str, axis: int) -> str:
        return self.op("Gather", self.op("Shape", value), self._index(axis))

    def _places(self, heads: str, axis: int = 2) -> str:
        return self.op("Range", self._index(0), self._size(heads, axis), self._index(1))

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
    "com.microsoft.GroupQueryAttention": Definition.grouped_attention,
    "com.microsoft.RotaryEmbedding": Definition.rotary,
}
