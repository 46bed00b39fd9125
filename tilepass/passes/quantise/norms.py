"""Norms over time as one native InstanceNormalization, exact under a mask.

Let x be zero in its padding, and let a share s of its samples be valid. The native norm n of x
sees the wrong mean and variance, but its value z at a padded sample tells by how much:

    q = z * sqrt((1 - s) / s)
    normalised x = (n * sqrt(s) + q * sqrt(1 - s)) / sqrt(1 - q*q)

That is one scale and one shift for each channel, which join gamma and beta. It needs the native
norm to add s * epsilon to its variance. So a block of samples is appended: two of opposite sign
add that much, and the rest are zeros, from which z is read.

Where a channel's mean dwarfs its deviation, q is nearly 1 and the root magnifies its rounding. A
norm ignores constants, so the mean that calibration saw is taken off first. It need only be close.
"""

from collections.abc import Container, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Node
from tilepass.model.types import known_size
from tilepass.passes.algebra.loop import Outcome, rewrite_matches
from tilepass.passes.quantise.sites import Site, norm_site
from tilepass.passes.through.convs import BLOCK_COLUMNS
from tilepass.support.errors import BadInput

Centres = Mapping[str, list[float]]


class _Shares(NamedTuple):
    """What a norm needs of its mask. Each is named for the root that it holds."""

    valid: str
    padded: str
    odds: str
    block: str
    epsilon: float


def native_norms(builder: Builder, masks: Container[str], centres: Centres) -> Outcome:
    graph = builder.graph

    @cache
    def shares(mask: str, share: str, epsilon: float, channels: int) -> _Shares:
        return _shares(builder, mask, share, epsilon, channels)

    @cache
    def statistics(data: str, epsilon: float, mask: str, share: str) -> tuple[str, str, str]:
        if not mask:
            return _native(builder, data, data, epsilon), "", ""
        channels = known_size(graph.shape(data)[1:2])
        value = _centred(builder, data, mask, centres[data]) if data in centres else data
        return _masked(builder, value, data, shares(mask, share, epsilon, channels))

    def rewrite(node: Node, site: Site, builder: Builder) -> None:
        def op(op_type: str, role: str, *inputs: str) -> str:
            return builder.op(op_type, inputs, f"{node.output}/{role}")

        value, scale, shift = statistics(site.data, site.epsilon, site.mask, site.share)
        for kind, operand in site.affine:
            if kind != "Add":
                scale = op(kind, "scale", scale, operand) if scale else operand
                shift = shift and op(kind, "shift", shift, operand)
            else:
                shift = op("Add", "shift", shift, operand) if shift else operand
        value = op("Mul", "scaled", value, scale) if scale else value
        value = op("Add", "shifted", shift, value) if shift else value
        if site.mask and all(kind != "Add" for kind, _ in site.affine):
            value = op("Mul", "masked", value, site.mask)  # The bucket counts on these zeros.
        builder.op("Identity", [value], f"{node.output}/normalised", site.last.output)

    match = partial(norm_site, masks=masks)
    return rewrite_matches(
        builder, graph.producer, match, lambda *_: None, rewrite, lambda _, site: site.last
    )


def _centred(builder: Builder, data: str, mask: str, centre: list[float]) -> str:
    """A Conv subtracts faster than a Sub does."""
    graph, shape = builder.graph, builder.graph.shape(data)
    if len(centre) != shape[1]:
        raise BadInput(f"The plan's centre of {data!r} must have {shape[1]} numbers. Tune again.")
    product = graph.made_by(data, "Mul")
    source = product.input(0) if product and product.input(1) == mask else data
    kernel = np.eye(len(centre), dtype=np.float32).reshape(len(centre), -1, *(1 for _ in shape[2:]))
    weights = [
        builder.constant(a, f"{data}/centre") for a in (kernel, -np.array(centre, np.float32))
    ]
    moved = builder.op("Conv", [source, *weights], f"{data}/moved")
    return builder.op("Mul", [moved, mask], f"{data}/centred")


def _native(builder: Builder, value: str, like: str, epsilon: float) -> str:
    ones = np.ones(known_size(builder.graph.shape(like)[1:2]), np.float32)
    affine = [builder.constant(ones, f"{like}/one"), builder.constant(0 * ones, f"{like}/zero")]
    return builder.op("InstanceNormalization", [value, *affine], f"{like}/norm", epsilon=epsilon)


def _shares(builder: Builder, mask: str, share: str, epsilon: float, channels: int) -> _Shares:
    def op(op_type: str, role: str, *inputs: str) -> str:
        return builder.op(op_type, inputs, f"{mask}/{role}")

    def constant(value: object) -> str:
        return builder.constant(np.asarray(value, np.float32), f"{mask}/constant")

    *rows, columns = (known_size([dim]) for dim in builder.graph.shape(mask)[2:])
    samples = known_size(rows) * (columns + BLOCK_COLUMNS)
    share = op("Mul", "valid", share, constant(columns / (columns + BLOCK_COLUMNS)))
    valid = op("Sqrt", "valid_root", share)
    padded = op("Sqrt", "padded_root", op("Sub", "padded", constant(1), share))
    pair = np.zeros((1, 1, *rows, BLOCK_COLUMNS))
    pair.flat[:2] = 1, -1
    # A Conv spreads it over the channels, since only a Conv's result is laid out as the data is.
    kernel = np.full((channels, 1, *(1 for _ in rows), 1), np.sqrt(epsilon * samples / 2))
    block = op("Conv", "pair_block", op("Mul", "pair", constant(pair), valid), constant(kernel))
    return _Shares(valid, padded, op("Div", "odds_root", padded, valid), block, epsilon)


def _masked(builder: Builder, value: str, data: str, shares: _Shares) -> tuple[str, str, str]:
    """The native norm of ``value``, which stands for ``data``, and what corrects it."""

    def op(op_type: str, role: str, *inputs: str) -> str:
        return builder.op(op_type, inputs, f"{data}/{role}")

    def sliced(role: str, value: str, *lists: list[int]) -> str:
        return op("Slice", role, value, *map(builder.ints, lists))

    *rows, columns = (known_size([dim]) for dim in builder.graph.shape(data)[2:])
    axes = list(range(2, 3 + len(rows)))
    longer = builder.op("Concat", [value, shares.block], f"{data}/longer", axis=axes[-1])
    normal = _native(builder, longer, data, shares.epsilon * 1e-9)
    ends = [*rows, columns + BLOCK_COLUMNS]
    zero = sliced("zero", normal, [end - 1 for end in ends], ends, axes)
    q = op("Mul", "q", zero, shares.odds)
    one = builder.constant(np.array(1, np.float32), f"{data}/unit")
    root = op("Sqrt", "root", op("Sub", "rest", one, op("Mul", "q2", q, q)))
    scale = op("Div", "scale", shares.valid, root)
    shift = op("Mul", "shift", op("Mul", "lean", q, scale), shares.odds)
    return sliced("normal", normal, [0], [columns], axes[-1:]), scale, shift
