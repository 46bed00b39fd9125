"""Relative positions in a bucket. The simulator cannot price a GatherElements, and at a fixed size
two Reshapes do its work: read in rows that are one shorter, each row begins one column earlier.
"""

from collections.abc import Mapping

import numpy as np

from tilepass.model.graph import Node
from tilepass.model.runtime import Array
from tilepass.passes.buckets.masks import Masks
from tilepass.passes.marks import TABLE


def skewed(node: Node, output: str, tables: Mapping[str, Array], masks: Masks) -> None:
    """``node`` picks from the product of the queries and a table, by key less query."""
    builder, size = masks.builder, masks.padded(node.output).size
    queries, embeddings = builder.graph.producer[node.input(0)].inputs
    *leading, count, _ = tables[node.input(1)].shape
    picks = tables[node.input(1)].reshape(-1, count, count)[0]
    offsets = np.arange(1 - size, size + 1).clip(1 - count, count - 1)
    table = tables[embeddings][..., picks[np.maximum(-offsets, 0), np.maximum(offsets, 0)]]

    def op(op_type: str, value: str, *lists: list[int], out: str = "") -> str:
        return builder.op(op_type, [value, *map(builder.ints, lists)], f"{node.output}/skew", out)

    inputs = [queries, builder.constant(table, embeddings + TABLE)]
    flat = op("Reshape", builder.op("MatMul", inputs, node.input(0)), [*leading, 1, -1])
    shorter = 2 * size - 1
    flat = op("Slice", flat, [size - 1], [size - 1 + size * shorter], [-1])
    op("Slice", op("Reshape", flat, [*leading, size, shorter]), [0], [size], [-1], out=output)
