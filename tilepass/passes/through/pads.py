"""A long reflecting Pad between two folded stretches.

The rows change length, so the data must move. With channels last, time is contiguous and the
Pad is a Concat, which takes less than half the time that the compiler needs for a long Pad.
"""

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.types import known_size

_FITS_VTCM_TWICE = 2**21  # Values of 16 bits.


def long_reflection(node: Node, graph: Graph, rows: int, any_size: bool) -> tuple[int, int] | None:
    """The widths before and after, if ``node`` is such a Pad in time."""
    if node.op != "Pad" or node.attribute("mode") != b"reflect" or node.input(3):
        return None
    widths, shape = graph.ints(node, "pads", 1), graph.shape(node.input(0))
    if not widths or len(shape) != 3 or any(widths[:2] + widths[3:5]) or min(widths) < 0:
        return None
    is_long = any_size or known_size(shape) > _FITS_VTCM_TWICE
    fits = is_long and max(widths) + 1 < known_size(shape[2:]) // rows
    return (widths[2], widths[5]) if fits else None


def reflect(builder: Builder, node: Node, folded: str, widths: tuple[int, int], rows: int) -> str:
    """The folded result of ``node``, from its ``folded`` input."""
    batch, channels, length = (known_size([dim]) for dim in builder.graph.shape(node.input(0)))

    def op(op_type: str, *inputs: str, **attributes: object) -> str:
        return builder.op(op_type, inputs, f"{node.output}/tp.reflect", "", **attributes)

    def line(value: str, count: int) -> str:
        return op("Reshape", value, builder.ints([batch, count, 1, channels]))

    def mirrored(row: int, first: int, count: int) -> str:
        ends = ([row, first + 1 - count], [row + 1, first + 1], [1, 2])
        part = op("Slice", last, *map(builder.ints, ends))
        backwards = ([-1], [-count - 1], [2], [-1])
        return line(op("Slice", part, *map(builder.ints, backwards)) if count > 1 else part, count)

    last, (before, after) = op("Transpose", folded, perm=[0, 2, 3, 1]), widths
    parts = [mirrored(0, before, before)] if before else []
    parts.append(line(last, length))
    parts += [mirrored(rows - 1, length // rows - 2, after)] if after else []
    joined = op("Reshape", op("Concat", *parts, axis=1), builder.ints([batch, rows, -1, channels]))
    return op("Transpose", joined, perm=[0, 3, 1, 2])
