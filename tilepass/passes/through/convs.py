"""A window on the folded form. Row r holds the r-th stretch of time, so each row borrows the
ends of its neighbours first.

Every Slice and Concat of bulk data falls on the edge of a memory block, where it moves nothing.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.runtime import Array
from tilepass.passes.through.windows import DENSE_TAPS, Convolution, Taps

Grid = tuple[int, int, int, int]  # The batch, the channels, the rows and the columns.
BLOCK_COLUMNS = 4
BLOCK_CHANNELS = 32
_CHUNK_SAMPLES = 2**20  # A quarter of VTCM. The compiler copies a larger input on one thread.


def unchunked(name: str) -> str:
    """The name that all chunks of a Conv's result have in common."""
    return re.sub(r"\.chunk\d+$", "", name)


def _whole_blocks(columns: int) -> int:
    return -(-columns // BLOCK_COLUMNS) * BLOCK_COLUMNS


class FoldedConv:
    """Emits one window. ``convs`` are the outputs of the Conv nodes that it took.

    With ``new_forms``, any dilated Conv can be stacked, and rows borrow a block at a time.
    """

    def __init__(self, builder: Builder, window: Convolution, shape: Grid, new_forms: bool) -> None:
        self.builder, self.window, self.new_forms = builder, window, new_forms
        self.batch, self.channels, self.rows, self.columns = shape
        self.convs: list[str] = []
        self._op = builder.under(f"{window.result}/tp.")
        chunks = -(-prod(shape) // _CHUNK_SAMPLES)
        self.chunk = min(_whole_blocks(-(-self.columns // chunks)), self.columns)
        taps = window.taps
        self.left = _whole_blocks(max(-taps.start, 0))
        self.right = _whole_blocks(max(taps.start + taps.span - window.stride, 0))

    def emit(self, source: str, dense: bool) -> str:
        """With ``dense``, only undilated Convs of at most DENSE_TAPS are used."""
        window, taps = self.window, self.window.taps
        if phases := self._phases_to_pack():
            return self._packed(source, phases, dense)
        wide = self._with_neighbours(source)
        stacks = dense and window.group == 1 and not self.channels % BLOCK_CHANNELS
        is_aligned = not (taps.dilation % BLOCK_COLUMNS or taps.start % BLOCK_COLUMNS)
        if window.stride > 1:
            first = self.left + taps.start
            part = self._columns(wide, first, self.columns - window.stride + taps.span)
            result = self._conv(part, taps, window.bias, "conv")
        elif stacks and (is_aligned or (self.new_forms and taps.dilation > 1)):
            result = self._stacked(wide)
        else:
            result = self._sum(wide, taps.dense() if dense or taps.span <= DENSE_TAPS else [taps])
        return (
            self._regrouped(result, self.columns * window.phases) if window.phases > 1 else result
        )

    def _phases_to_pack(self) -> int:
        """A result of one channel, such as a waveform, would fill a 32nd of each block."""
        window = self.window
        is_plain = window.group == window.stride == window.phases == len(window.taps.kernel) == 1
        fits = not self.columns % BLOCK_CHANNELS and window.taps.span <= BLOCK_CHANNELS
        return BLOCK_CHANNELS if is_plain and fits and window.beyond != "reflect" else 0

    def _packed(self, source: str, phases: int, dense: bool) -> str:
        window, columns = self.window, self.columns // phases
        bias = None if window.bias is None else np.tile(window.bias, phases)
        window = replace(window, taps=window.taps.packed(phases), bias=bias, phases=phases)
        shape = (self.batch, self.channels * phases, self.rows, columns)
        inner = FoldedConv(self.builder, window, shape, self.new_forms)
        inner.convs = self.convs
        return inner.emit(self._regrouped(source, columns), dense)

    def _constant(self, array: Array, role: str) -> str:
        stem = f"{self.window.result}/tp.{role}"
        return self.builder.once(stem, lambda: self.builder.constant(array, stem))

    def _columns(self, value: str, first: int, count: int) -> str:
        return self._op("Slice", value, [first], [first + count], [3], role="columns")

    def _with_neighbours(self, source: str) -> str:
        before = [
            self._in_blocks(source, distance, max(self.columns - wanted, 0), self.columns)
            for distance, wanted in enumerate(range(self.left, 0, -self.columns), 1)
        ]
        after = [
            self._in_blocks(source, -distance, 0, min(wanted, self.columns))
            for distance, wanted in enumerate(range(self.right, 0, -self.columns), 1)
        ]
        parts = [*reversed(before), source, *after]
        return self._op("Concat", *parts, role="halo", axis=3) if before or after else source

    def _in_blocks(self, source: str, down: int, first: int, end: int) -> str:
        """Given wider ends, the compiler cuts all that comes before into tiles of one block."""
        is_wide = end - first > BLOCK_COLUMNS and not self.columns % BLOCK_COLUMNS
        if not (self.new_forms and is_wide) or self.window.beyond == "reflect":
            return self._borrowed(source, down, first, end)
        starts = range(first, end, BLOCK_COLUMNS)
        blocks = [self._borrowed(source, down, start, start + BLOCK_COLUMNS) for start in starts]
        return self._op("Concat", *blocks, role="blocks", axis=3)

    def _borrowed(self, source: str, down: int, first: int, end: int) -> str:
        """Some columns of every row, moved ``down`` rows. At the edge, padding comes in."""
        above, below, beyond = max(down, 0), max(-down, 0), self.window.beyond
        if below and self.window.spare:
            return self._with_spare(source, first, end)
        # The compiler can cut all that comes before into tiles as narrow as the borrowed ends.
        # It does not if the rows move first, which is cheap while the data is in one chunk.
        if rows_first := self.chunk == self.columns and beyond != "reflect":
            ends = self._op("Slice", source, [below], [self.rows - above], [2], role="rows")
        else:
            bounds = [below, first], [self.rows - above, end], [2, 3]
            ends = self._op("Slice", source, *bounds, role="ends")
        if beyond == "reflect":
            count = end - first
            row, start = (0, count) if above else (self.rows - 1, self.columns - 2)
            lists = ([row, start], [row + 1, start - count], [2, 3], [1, -1])
            edge = self._op("Slice", source, *lists, role="mirrored")
            parts = (edge, ends) if above else (ends, edge)
            return self._op("Concat", *parts, role="shifted", axis=2)
        inputs = [ends, self.builder.ints([0, 0, above, 0, 0, 0, below, 0])]
        if beyond:
            inputs.append(self._constant(np.array(beyond, self.window.taps.kernel.dtype), "fill"))
        shifted = self._op("Pad", *inputs, role="shifted")
        return self._columns(shifted, first, end - first) if rows_first else shifted

    def _with_spare(self, source: str, first: int, end: int) -> str:
        """The last row borrows from the samples that the rows leave over."""
        ends = self._op("Slice", source, [1, first], [self.rows, end], [2, 3], role="ends")
        length, shape = self.rows * self.columns, [self.batch, self.channels, 1, end - first]
        bounds = [length + first], [length + end], [2]
        spare = self._op("Slice", self.window.source, *bounds, role="spare")
        edge = self._op("Reshape", spare, shape, role="edge")
        return self._op("Concat", ends, edge, role="shifted", axis=2)

    def _sum(self, wide: str, pieces: list[Taps]) -> str:
        if len(pieces) == 1:
            return self._piece(wide, pieces[0], self.window.bias, "conv")
        total = self._piece(wide, pieces[0], self.window.bias, "part0")
        for index, piece in enumerate(pieces[1:], 1):
            role = "conv" if index == len(pieces) - 1 else f"sum{index}"
            total = self._op(
                "Add", total, self._piece(wide, piece, None, f"part{index}"), role=role
            )
        return total

    def _piece(self, wide: str, piece: Taps, bias: Array | None, role: str) -> str:
        """The Conv's own padding makes up for taps that start inside a block."""
        inside = (self.left + piece.start) % BLOCK_COLUMNS
        first, extra = self.left + piece.start - inside, _whole_blocks(inside + piece.span - 1)
        parts = []
        for number, start, columns in self._chunks(self.chunk):
            value = wide
            if columns + extra < self.left + self.columns + self.right:
                value = self._columns(wide, first + start, columns + extra)
            value = self._conv(value, piece, bias, role, -inside % BLOCK_COLUMNS, number)
            parts.append(self._columns(value, _whole_blocks(inside), columns) if extra else value)
        return self._joined(parts)

    def _stacked(self, wide: str) -> str:
        """The taps become channels of one 1×1 Conv.

        A view must begin on the edge of a block. So the data is copied once for each other column
        of a block that a tap begins in, which is three times at most.
        """
        kernel, start, dilation = self.window.taps
        firsts = [self.left + start + tap * dilation for tap in range(kernel.shape[-1])]
        lasts = {first % BLOCK_COLUMNS: first for first in firsts}
        flat = Taps(kernel.transpose(0, 2, 1).reshape(len(kernel), -1, 1), 0)
        parts = []
        for number, begin, columns in self._chunks(self.chunk if self.new_forms else self.columns):
            moved = {
                inside: self._columns(wide, begin + inside, last - inside + columns)
                if inside or columns < self.columns
                else wide
                for inside, last in lasts.items()
            }
            places = (divmod(first, BLOCK_COLUMNS) for first in firsts)
            views = [self._columns(moved[n], at * BLOCK_COLUMNS, columns) for at, n in places]
            taps = self._op("Concat", *views, role="taps", axis=1)
            parts.append(self._conv(taps, flat, self.window.bias, "conv", chunk=number))
        return self._joined(parts)

    def _chunks(self, width: int) -> Iterator[tuple[int, int, int]]:
        """The number, the first column and the width of each."""
        for number, first in enumerate(range(0, self.columns, width)):
            yield number, first, min(width, self.columns - first)

    def _joined(self, chunks: list[str]) -> str:
        return self._op("Concat", *chunks, role="joined", axis=3) if len(chunks) > 1 else chunks[0]

    def _conv(
        self, value: str, piece: Taps, bias: Array | None, role: str, pad: int = 0, chunk: int = 0
    ) -> str:
        inputs = [value, self._constant(np.expand_dims(piece.kernel, 2), f"{role}.kernel")]
        if bias is not None:
            inputs.append(self._constant(bias, f"{role}.bias"))
        result = self._op(
            "Conv",
            *inputs,
            role=f"{role}.chunk{chunk}" if chunk else role,
            dilations=[1, piece.dilation],
            group=self.window.group,
            pads=[0, pad, 0, 0],
            strides=[1, self.window.stride],
        )
        self.convs.append(result)
        return result

    def _regrouped(self, value: str, columns: int) -> str:
        """Moves phases between channels and time. With channels last, as on Hexagon, none moves."""
        last = self._op("Transpose", value, role="phases", perm=[0, 2, 3, 1])
        merged = self._op("Reshape", last, [self.batch, self.rows, columns, -1], role="interleave")
        return self._op("Transpose", merged, role="samples", perm=[0, 3, 1, 2])
