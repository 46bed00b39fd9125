"""A window on the folded form. Row r holds the r-th stretch of time, so each row borrows the
ends of its neighbours first.

Every Slice and Concat of bulk data falls on the edge of a memory block, where it moves nothing.
"""

from dataclasses import replace

import numpy as np

from tilepass.model.builder import Builder
from tilepass.model.runtime import Array
from tilepass.passes.through.windows import DENSE_TAPS, Piece, Window

BLOCK_COLUMNS = 4
_BLOCK_CHANNELS = 32


def _whole_blocks(columns: int) -> int:
    return -(-columns // BLOCK_COLUMNS) * BLOCK_COLUMNS


class FoldedConv:
    """Emits one window. ``convs`` are the outputs of the Conv nodes that it took."""

    def __init__(self, builder: Builder, window: Window, shape: tuple[int, int, int, int]) -> None:
        self.builder, self.window = builder, window
        self.batch, self.channels, self.rows, self.columns = shape
        self.convs: list[str] = []
        taps = window.taps
        self.left = _whole_blocks(max(-taps.start, 0))
        self.right = _whole_blocks(max(taps.start + taps.span - window.stride, 0))

    def emit(self, source: str, dense: bool) -> str:
        """With ``dense``, only undilated Convs of at most DENSE_TAPS are used."""
        window, taps = self.window, self.window.taps
        if phases := self._phases_to_pack():
            return self._packed(source, phases, dense)
        wide = self._with_neighbours(source)
        stacks = window.group == 1 and not self.channels % _BLOCK_CHANNELS
        if window.stride > 1:
            first = self.left + taps.start
            part = self._columns(wide, first, self.columns - window.stride + taps.span)
            result = self._conv(part, taps, window.bias, "conv")
        elif dense and stacks and not (taps.dilation % BLOCK_COLUMNS or taps.start % BLOCK_COLUMNS):
            result = self._stacked(wide)
        else:
            result = self._sum(wide, taps.dense() if dense or taps.span <= DENSE_TAPS else [taps])
        return self._regrouped(result, self.columns * window.phases) if window.phases > 1 else result

    def _op(self, op: str, role: str, *inputs: str, **attributes: object) -> str:
        return self.builder.op(op, inputs, f"{self.window.result}/tp.{role}", "", **attributes)

    def _phases_to_pack(self) -> int:
        """A result of one channel, such as a waveform, would fill a 32nd of each block."""
        window = self.window
        is_plain = window.group == window.stride == window.phases == len(window.taps.kernel) == 1
        fits = not self.columns % _BLOCK_CHANNELS and window.taps.span <= _BLOCK_CHANNELS
        return _BLOCK_CHANNELS if is_plain and fits and self.channels > 1 else 0

    def _packed(self, source: str, phases: int, dense: bool) -> str:
        window, columns = self.window, self.columns // phases
        bias = None if window.bias is None else np.tile(window.bias, phases)
        window = replace(window, taps=window.taps.packed(phases), bias=bias, phases=phases)
        shape = (self.batch, self.channels * phases, self.rows, columns)
        inner = FoldedConv(self.builder, window, shape)
        inner.convs = self.convs
        return inner.emit(self._regrouped(source, columns), dense)

    def _columns(self, value: str, first: int, count: int) -> str:
        lists = ([first], [first + count], [3])
        return self._op("Slice", "columns", value, *map(self.builder.ints, lists))

    def _with_neighbours(self, source: str) -> str:
        before = [
            self._borrowed(source, distance, max(self.columns - wanted, 0), self.columns)
            for distance, wanted in enumerate(range(self.left, 0, -self.columns), 1)
        ]
        after = [
            self._borrowed(source, -distance, 0, min(wanted, self.columns))
            for distance, wanted in enumerate(range(self.right, 0, -self.columns), 1)
        ]
        parts = [*reversed(before), source, *after]
        return self._op("Concat", "halo", *parts, axis=3) if before or after else source

    def _borrowed(self, source: str, down: int, first: int, end: int) -> str:
        """Some columns of every row, moved ``down`` rows. Zeros come in at the edge."""
        ints, above, below = self.builder.ints, max(down, 0), max(-down, 0)
        lists = ([below, first], [self.rows - above, end], [2, 3])
        ends = self._op("Slice", "ends", source, *map(ints, lists))
        return self._op("Pad", "shifted", ends, ints([0, 0, above, 0, 0, 0, below, 0]))

    def _sum(self, wide: str, pieces: list[Piece]) -> str:
        if len(pieces) == 1:
            return self._piece(wide, pieces[0], self.window.bias, "conv")
        total = self._piece(wide, pieces[0], self.window.bias, "part0")
        for index, piece in enumerate(pieces[1:], 1):
            role = "conv" if index == len(pieces) - 1 else f"sum{index}"
            total = self._op("Add", role, total, self._piece(wide, piece, None, f"part{index}"))
        return total

    def _piece(self, wide: str, piece: Piece, bias: Array | None, role: str) -> str:
        """The Conv's own padding makes up for taps that start inside a block."""
        first = self.left + piece.start
        inside = first % BLOCK_COLUMNS
        needed = self.columns + _whole_blocks(inside + piece.span - 1)
        if needed < self.left + self.columns + self.right:
            wide = self._columns(wide, first - inside, needed)
        result = self._conv(wide, piece, bias, role, pad=-inside % BLOCK_COLUMNS)
        if needed == self.columns:
            return result
        return self._columns(result, _whole_blocks(inside), self.columns)

    def _stacked(self, wide: str) -> str:
        """Taps that are whole blocks apart become channels of one 1×1 Conv."""
        kernel, start, dilation = self.window.taps
        firsts = (self.left + start + tap * dilation for tap in range(kernel.shape[-1]))
        views = [self._columns(wide, first, self.columns) for first in firsts]
        flat = Piece(kernel.transpose(0, 2, 1).reshape(len(kernel), -1, 1), 0)
        return self._conv(self._op("Concat", "taps", *views, axis=1), flat, self.window.bias, "conv")

    def _conv(self, value: str, piece: Piece, bias: Array | None, role: str, pad: int = 0) -> str:
        stem = f"{self.window.result}/tp.{role}"
        inputs = [value, self.builder.constant(np.expand_dims(piece.kernel, 2), f"{stem}.kernel")]
        if bias is not None:
            inputs.append(self.builder.constant(bias, f"{stem}.bias"))
        result = self._op(
            "Conv",
            role,
            *inputs,
            dilations=[1, piece.dilation],
            group=self.window.group,
            pads=[0, pad, 0, 0],
            strides=[1, self.window.stride],
        )
        self.convs.append(result)
        return result

    def _regrouped(self, value: str, columns: int) -> str:
        """Moves phases between channels and time. With channels last, as on Hexagon, none moves."""
        shape = self.builder.ints([self.batch, self.rows, columns, -1])
        last = self._op("Transpose", "phases", value, perm=[0, 2, 3, 1])
        merged = self._op("Reshape", "interleave", last, shape)
        return self._op("Transpose", "samples", merged, perm=[0, 3, 1, 2])
