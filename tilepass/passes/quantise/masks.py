"""Masks in integers: a faster product, and the padding that no result depends on."""

from collections.abc import Container

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.passes.ops.table import rule_of
from tilepass.passes.rewriting import Replaces
from tilepass.passes.through.convs import BLOCK_CHANNELS


def _masked(node: Node, masks: Container[str]) -> bool:
    return node.op == "Mul" and node.input(1) in masks


def masked_reader(node: Node, graph: Graph, masks: Container[str]) -> Node | None:
    """The Mul by a mask, if that is all that reads the result of ``node``."""
    reader = graph.sole_reader(node.output)
    return reader if reader and _masked(reader, masks) else None


def widen_masks(node: Node, graph: Graph, builder: Builder, masks: Container[str]) -> Replaces:
    """A Mul is faster if nothing is broadcast. One block of channels, repeated, serves for all."""
    mask, (blocks, rest) = node.input(1), divmod(graph.extent(node.output, 1), BLOCK_CHANNELS)

    def wide(count: int) -> str:
        if count > 1:
            block = builder.once((mask, 1), lambda: wide(1))
            return builder.op("Concat", [block] * count, f"{mask}/wide", axis=1)
        ones = builder.constant(np.ones((BLOCK_CHANNELS, 1, 1, 1), np.float32), f"{mask}/ones")
        return builder.op("Conv", [mask, ones], f"{mask}/block")

    if _masked(node, masks) and len(graph.shape(node.output)) == 4 and not rest:
        yield node
        builder.clone(node, [node.input(0), builder.once((mask, blocks), lambda: wide(blocks))])


def _selector(builder: Builder, mask: str) -> str:
    """A folded mask and its opposite, as two channels that come last."""
    kernel, bias = np.array([1, -1], np.float32).reshape(2, 1, 1, 1), np.array([0, 1], np.float32)
    weights = [builder.constant(array, f"{mask}/selecting") for array in (kernel, bias)]
    both = builder.op("Conv", [mask, *weights], f"{mask}/selector")
    return builder.op("Transpose", [both], f"{mask}/selector_last", perm=[0, 2, 3, 1])


def by_mask(builder: Builder, mask: str, valid: str, padding: str) -> str:
    """From two values for each channel: ``valid`` under the mask, and minus ``padding`` elsewhere.

    It is a MatMul, since the vector unit takes twice as long to spread a value as to add two.
    """
    op = builder.under(f"{padding}/")
    selector = builder.once((mask, "selector"), lambda: _selector(builder, mask))
    matrix = op("Concat", valid, op("Neg", padding, role="cancelled"), role="rows", axis=0)
    matrix = op("Reshape", matrix, [2, -1], role="matrix")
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


def drop_early_masks(node: Node, graph: Graph, builder: Builder, masks: Container[str]) -> Replaces:
    """A mask is needless where the same one follows before anything reads the padding."""
    later = builder.once("later", lambda: masked_later(graph, masks))
    is_needless = _masked(node, masks) and later.get(node.output) == node.input(1)
    if is_needless and graph.shape(node.input(0)) == graph.shape(node.output):
        yield node
        builder.op("Identity", [node.input(0)], f"{node.output}/unmasked", node.output)
