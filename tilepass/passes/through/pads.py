"""A long reflecting Pad between two folded stretches.

The rows change length, so the data must move. With channels last, time is contiguous and the
Pad is a Concat, which takes less than half the time that the compiler needs for a long Pad.
"""

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.types import known_size
from tilepass.passes.ops.windows import spatial_pads
from tilepass.passes.through.convs import BLOCK_CHANNELS

_FITS_VTCM_TWICE, _FITS_VTCM = 2**21, 7 * 2**19  # Values of 16 bits.


def long_reflection(node: Node, graph: Graph, rows: int, any_size: bool) -> tuple[int, int] | None:
    """The widths before and after, if ``node`` is such a Pad in time."""
    widths, shape = spatial_pads(node, graph), graph.shape(node.input(0))
    if len(widths) != 2 or node.attribute("mode") != b"reflect":
        return None
    is_long = any_size or known_size(shape) > _FITS_VTCM_TWICE
    fits = is_long and max(widths) + 1 < known_size(shape[2:]) // rows
    return (widths[0], widths[1]) if fits else None


def reflect(
    builder: Builder, node: Node, folded: str, widths: tuple[int, int], rows: int, in_blocks: bool
) -> str:
    """The folded result of ``node``, from its ``folded`` input.

    ``in_blocks``, what outgrows VTCM goes a block of channels at a time. The compiler would read
    any wider part again for each tile of the result.
    """
    batch, channels, length = builder.graph.dims(node.input(0))
    op = builder.under(f"{node.output}/", "tp.reflect")

    def line(value: str, count: int, width: int = channels) -> str:
        return op("Reshape", value, [batch, count, 1, width])

    def mirrored(row: int, first: int, count: int) -> str:
        part = op("Slice", last, [row, first + 1 - count], [row + 1, first + 1], [1, 2])
        return line(op("Slice", part, [-1], [-count - 1], [2], [-1]) if count > 1 else part, count)

    def blocks(value: str) -> list[str]:
        stem = f"{node.output}/tp.block"
        return builder.split(value, 3, counts, stem) if len(counts) > 1 else [value]

    is_split = in_blocks and batch * channels * length > _FITS_VTCM
    most = BLOCK_CHANNELS if is_split else channels
    counts = [min(most, channels - first) for first in range(0, channels, most)]
    last, (before, after) = op("Transpose", folded, perm=[0, 2, 3, 1]), widths
    parts = [blocks(mirrored(0, before, before))] if before else []
    parts.append([line(one, length, n) for one, n in zip(blocks(last), counts, strict=True)])
    parts += [blocks(mirrored(rows - 1, length // rows - 2, after))] if after else []
    results = []
    for count, *own in zip(counts, *parts, strict=True):
        joined = op("Reshape", op("Concat", *own, axis=1), [batch, rows, -1, count])
        results.append(op("Transpose", joined, perm=[0, 3, 1, 2]))
    return op("Concat", *results, axis=1) if len(results) > 1 else results[0]
