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
    op, ints = builder.under(f"{node.output}/", "skew"), builder.ints
    inputs = [queries, builder.constant(table, embeddings + TABLE)]
    flat = op("Reshape", builder.op("MatMul", inputs, node.input(0)), ints([*leading, 1, -1]))
    shorter = 2 * size - 1
    flat = op("Slice", flat, ints([size - 1]), ints([size - 1 + size * shorter]), ints([-1]))
    rows = op("Reshape", flat, ints([*leading, size, shorter]))
    op("Slice", rows, ints([0]), ints([size]), ints([-1]), out=output)
