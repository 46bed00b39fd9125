"""Masks in integers: a faster product, and the padding that no result depends on."""

from collections.abc import Container
from functools import cache

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.types import known_size
from tilepass.passes.algebra.loop import Outcome, rewrite_matches
from tilepass.passes.ops.table import rule_of
from tilepass.passes.through.convs import BLOCK_CHANNELS


def _masked(node: Node, masks: Container[str]) -> bool:
    return node.op == "Mul" and node.input(1) in masks


def widen_masks(builder: Builder, masks: Container[str]) -> Outcome:
    """A Mul is faster if nothing is broadcast. One block of channels, repeated, serves for all."""

    def match(node: Node, graph: Graph) -> int | None:
        shape = graph.shape(node.output)
        blocks, rest = divmod(known_size(shape[1:2]), BLOCK_CHANNELS)
        return blocks if _masked(node, masks) and len(shape) == 4 and not rest else None

    @cache
    def wide(mask: str, blocks: int) -> str:
        if blocks > 1:
            return builder.op("Concat", [wide(mask, 1)] * blocks, f"{mask}/wide", axis=1)
        ones = builder.constant(np.ones((BLOCK_CHANNELS, 1, 1, 1), np.float32), f"{mask}/ones")
        return builder.op("Conv", [mask, ones], f"{mask}/block")

    def rewrite(node: Node, blocks: int, builder: Builder) -> None:
        builder.clone(node, [node.input(0), wide(node.input(1), blocks)], node.output)

    return rewrite_matches(builder, builder.graph.producer, match, lambda *_: None, rewrite)


def selector(builder: Builder, mask: str) -> str:
    """A folded mask and its opposite, as two channels that come last."""
    kernel, bias = np.array([1, -1], np.float32).reshape(2, 1, 1, 1), np.array([0, 1], np.float32)
    weights = [builder.constant(array, f"{mask}/selecting") for array in (kernel, bias)]
    both = builder.op("Conv", [mask, *weights], f"{mask}/selector")
    return builder.op("Transpose", [both], f"{mask}/selector_last", perm=[0, 2, 3, 1])


def by_mask(builder: Builder, selector: str, valid: str, padding: str) -> str:
    """From two values for each channel: ``valid`` under the mask, and minus ``padding`` elsewhere.

    It is a MatMul, since the vector unit takes twice as long to spread a value as to add two.
    """
    op = builder.under(f"{padding}/")
    matrix = op("Concat", valid, op("Neg", padding, role="cancelled"), role="rows", axis=0)
    matrix = op("Reshape", matrix, builder.ints([2, -1]), role="matrix")
    product = op("MatMul", selector, matrix, role="selected")
    return op("Transpose", product, role="selected_first", perm=[0, 3, 1, 2])


def masked_later(graph: Graph, masks: Container[str]) -> dict[str, str]:
    """The values whose padding only ever meets a zero of a mask, each with that mask.

    Their padding may be clipped, so it need not widen their ranges.
    """
    found: dict[str, str] = {}

    def fate(reader: Node, name: str) -> str | None:
        if _masked(reader, masks):
            return reader.input(1)
        is_pointwise = rule_of(reader.op).time.kind == "pointwise" and rule_of(reader.op).folds
        is_pointwise |= reader.op == "Conv" and set(graph.shape(reader.input(1))[2:]) == {1}
        same_shape = graph.shape(reader.output) == graph.shape(name)
        return found.get(reader.output) if is_pointwise and same_shape else None

    for node in reversed(graph.nodes):
        name, shape = node.output, graph.shape(node.output)
        fates = {fate(reader, name) for reader in graph.readers(name)}
        is_whole = len(node.outputs) == 1 and name not in graph.outputs
        mask = fates.pop() if len(fates) == 1 and is_whole else None
        if mask and graph.shape(mask)[2:] == shape[2:]:
            found[name] = mask
    return found


def drop_early_masks(builder: Builder, masks: Container[str]) -> Outcome:
    """A mask is needless where the same one follows before anything reads the padding."""
    later = masked_later(builder.graph, masks)

    def match(node: Node, graph: Graph) -> str | None:
        is_needless = _masked(node, masks) and later.get(node.output) == node.input(1)
        keeps_shape = graph.shape(node.input(0)) == graph.shape(node.output)
        return node.input(0) if is_needless and keeps_shape else None

    def rewrite(node: Node, data: str, builder: Builder) -> None:
        builder.op("Identity", [data], f"{node.output}/unmasked", node.output)

    return rewrite_matches(builder, builder.graph.producer, match, lambda *_: None, rewrite)
