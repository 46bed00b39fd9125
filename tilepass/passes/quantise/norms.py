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

The newer forms pass over the data less often:

- z comes from a norm of its own, with a range that fits z alone. The compiler shares the sums of
  two norms of one value, and computes only the block that is read.
- The scale is then known in time to be the second norm's own.
- The shift and a mask after it are one sum. The matrix unit makes its other term: the shift where
  samples are valid, and elsewhere what cancels the padding. That unit could scale the data too,
  but it drops the low bits of its sums, which adds several times the noise of a rounding.
"""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.types import known_size
from tilepass.passes.quantise.centres import Centres, by_channel
from tilepass.passes.quantise.masks import by_mask
from tilepass.passes.quantise.sites import Site, norm_site
from tilepass.passes.rewriting import Replaces
from tilepass.passes.through.convs import BLOCK_CHANNELS, BLOCK_COLUMNS

# A computed scale is copied by an op that has no price, and a time counts with up to 30 of those.
_MOST_OWN_SCALES = 27
_THREADS = 4
_PROBE_SCALE = 2.0  # With 1, onnxruntime would merge the two norms.


class _Shares(NamedTuple):
    """What a norm needs of its mask. Each is named for the root that it holds."""

    valid: str
    odds: str
    block: str


class _Statistics(NamedTuple):
    """What a native norm reads, and its result with a scale of one.

    Under a mask, ``scale`` and ``shift`` correct that, and ``padding`` is its z.
    """

    source: str
    epsilon: float
    normal: str
    scale: str = ""
    shift: str = ""
    padding: str = ""


def native_norms(
    node: Node,
    graph: Graph,
    builder: Builder,
    masks: Container[str],
    centres: Centres,
    new_forms: bool,
) -> Replaces:
    if (site := norm_site(node, graph, masks)) is None:
        return
    masking = _mask_after(site, graph) if new_forms else None
    yield (last := masking or site.last)
    op, key = builder.under(f"{node.output}/"), (site.data, site.epsilon, site.mask, site.share)
    found = builder.once(key, lambda: _statistics(builder, site, centres, new_forms))
    value, scale, shift = found.normal, found.scale, found.shift
    for kind, operand in site.affine:
        if kind != "Add":
            scale = op(kind, scale, operand, role="scale") if scale else operand
            shift = shift and op(kind, shift, operand, role="shift")
        else:
            shift = op("Add", shift, operand, role="shift") if shift else operand
    largest = builder.once("largest", lambda: _largest_sites(graph, masks))
    if new_forms and site in largest and _has_one_for_each_channel(site, graph):
        value = _scaled_norm(builder, found, scale, site.data, node.output)
    elif scale:
        value = op("Mul", value, scale, role="scaled")
    if masking:
        padding = op("Mul", found.padding, scale, role="padding")
        value = op("Add", value, by_mask(builder, site.mask, shift, padding), role="shifted")
    else:
        value = op("Add", shift, value, role="shifted") if shift else value
        if site.mask and all(kind != "Add" for kind, _ in site.affine):
            value = op("Mul", value, site.mask, role="masked")  # The bucket counts on these zeros.
    op("Identity", value, role="normalised", out=last.output)


def _largest_sites(graph: Graph, masks: Container[str]) -> list[Site]:
    sites = [one for node in graph.nodes if (one := norm_site(node, graph, masks)) and one.affine]
    return sorted(sites, key=lambda site: -known_size(graph.shape(site.data)))[:_MOST_OWN_SCALES]


def _has_one_for_each_channel(site: Site, graph: Graph) -> bool:
    """Whether the site has a scale that a native norm can take."""
    batch, channels = graph.shape(site.data)[:2]
    sizes = [known_size(graph.shape(name)) for kind, name in site.affine if kind != "Add"]
    return batch == 1 and (bool(site.mask) or channels in sizes)


def _mask_after(site: Site, graph: Graph) -> Node | None:
    reader, shape = graph.sole_reader(site.last.output), graph.shape(site.data)
    is_folded = len(shape) == 4 and shape[0] == 1
    is_mask = reader and reader.op == "Mul" and reader.inputs == (site.last.output, site.mask)
    return reader if is_mask and is_folded else None


def _scaled_norm(builder: Builder, found: _Statistics, scale: str, data: str, stem: str) -> str:
    channels = builder.graph.extent(data, 1)
    inputs = [
        found.source,
        builder.op("Reshape", [scale, [channels]], f"{stem}/own_scale"),
        builder.constant(np.zeros(channels, np.float32), f"{stem}/no_shift"),
    ]
    result = builder.op("InstanceNormalization", inputs, f"{stem}/scaled", epsilon=found.epsilon)
    return _without_block(builder, result, data, stem) if found.padding else result


def _without_block(builder: Builder, value: str, data: str, stem: str) -> str:
    *others, columns = builder.graph.dims(data)
    return builder.op("Slice", [value, [0], [columns], [len(others)]], f"{stem}/normal")


def _centred(builder: Builder, data: str, mask: str, centres: Centres) -> str:
    """For a value that no bias can centre. A Conv subtracts faster than a Sub does."""
    graph, shape = builder.graph, builder.graph.shape(data)
    centre = by_channel(data, centres, graph)
    product = graph.made_by(data, "Mul")
    source = product.input(0) if product and product.input(1) == mask else data
    kernel = np.eye(len(centre), dtype=np.float32).reshape(len(centre), -1, *(1 for _ in shape[2:]))
    weights = [builder.constant(array, f"{data}/centre") for array in (kernel, -centre)]
    moved = builder.op("Conv", [source, *weights], f"{data}/moved")
    return builder.op("Mul", [moved, mask], f"{data}/centred")


def _native(builder: Builder, value: str, like: str, epsilon: float, scale: float = 1) -> str:
    ones = np.full(builder.graph.extent(like, 1), scale, np.float32)
    affine = [builder.constant(ones, f"{like}/one"), builder.constant(0 * ones, f"{like}/zero")]
    return builder.op("InstanceNormalization", [value, *affine], f"{like}/norm", epsilon=epsilon)


def _shares(builder: Builder, mask: str, share: str, epsilon: float, channels: int) -> _Shares:
    op = builder.under(f"{mask}/")

    def constant(value: object) -> str:
        return builder.constant(np.asarray(value, np.float32), f"{mask}/constant")

    *rows, columns = builder.graph.dims(mask)[2:]
    samples = known_size(rows) * (columns + BLOCK_COLUMNS)
    share = op("Mul", share, constant(columns / (columns + BLOCK_COLUMNS)), role="valid")
    valid = op("Sqrt", share, role="valid_root")
    padded = op("Sqrt", op("Sub", constant(1), share, role="padded"), role="padded_root")
    pair = np.zeros((1, 1, *rows, BLOCK_COLUMNS))
    pair.flat[:2] = 1, -1
    # A Conv spreads it over the channels, since only a Conv's result is laid out as the data is.
    kernel = np.full((channels, 1, *(1 for _ in rows), 1), np.sqrt(epsilon * samples / 2))
    scaled = op("Mul", constant(pair), valid, role="pair")
    block = op("Conv", scaled, constant(kernel), role="pair_block")
    return _Shares(valid, op("Div", padded, valid, role="odds_root"), block)


def _statistics(builder: Builder, site: Site, centres: Centres, probes: bool) -> _Statistics:
    """With ``probes``, z has a norm of its own."""
    data, epsilon, mask, share, *_ = site
    if not mask:
        return _Statistics(data, epsilon, _native(builder, data, data, epsilon))
    op = builder.under(f"{data}/")

    def number(role: str, value: float) -> str:
        return builder.constant(np.array(value, np.float32), f"{data}/{role}")

    _, channels, *rows, columns = builder.graph.dims(data)
    value = _centred(builder, data, mask, centres) if data in centres else data
    key = mask, share, epsilon, channels
    shares = builder.once(key, lambda: _shares(builder, *key))
    axes, epsilon = range(2, 3 + len(rows)), epsilon * 1e-9
    longer = builder.op("Concat", [value, shares.block], f"{data}/longer", axis=axes[-1])
    normal = _native(builder, longer, data, epsilon)
    probe = _native(builder, longer, data, epsilon, _PROBE_SCALE) if probes else normal
    ends = [*rows, columns + BLOCK_COLUMNS]
    zero = op("Slice", probe, [n - 1 for n in ends], ends, axes, role="zero")
    zero = op("Div", zero, number("probed", _PROBE_SCALE), role="z") if probes else zero
    q = op("Mul", zero, shares.odds, role="q")
    one = number("unit", 1)
    root = op("Sqrt", op("Sub", one, op("Mul", q, q, role="q2"), role="rest"), role="root")
    if probes and not channels % (_THREADS * BLOCK_CHANNELS):  # A Div is slow, and has one thread.
        roots = builder.split(root, 1, [channels // _THREADS] * _THREADS, f"{data}/roots")
        parts = [op("Div", shares.valid, part, role=f"scale{n}") for n, part in enumerate(roots)]
        scale = builder.op("Concat", parts, f"{data}/scale", axis=1)
    else:
        scale = op("Div", shares.valid, root, role="scale")
    shift = op("Mul", op("Mul", q, scale, role="lean"), shares.odds, role="shift")
    normal = _without_block(builder, normal, data, data)
    return _Statistics(longer, epsilon, normal, scale, shift, zero)
