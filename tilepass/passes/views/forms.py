"""Each value in the forms that its readers ask for: whole, tiled, folded, or both.

A Split, Concat or Reshape is emitted on first demand, so tiles pass straight from one region to
the next, and the whole form always keeps the value's original name.
"""

from typing import NamedTuple

from tilepass.model.builder import Builder
from tilepass.model.types import known_size
from tilepass.passes.marks import marked
from tilepass.passes.views.fold import folded_shape, padding_for


class Form(NamedTuple):
    """No ``sizes`` means in one piece; no ``rows`` means not folded."""

    axis: int = 0
    sizes: tuple[int, ...] = ()
    rows: int = 0


WHOLE = Form()


class Forms:
    """Each value in the forms that its readers ask for: whole, in tiles, or folded."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._graph = builder.graph
        self._made_as: dict[str, Form] = {}
        self._names: dict[tuple[str, Form], list[str]] = {}

    def define(self, value: str, form: Form, names: list[str], also_whole: bool = False) -> None:
        """If ``value`` is ``also_whole``, its other forms come from that one."""
        if not also_whole:
            self._made_as[value] = form
        self._names[value, form] = names

    def get(self, value: str, form: Form = WHOLE) -> list[str]:
        made = self._made_as.get(value)
        if form == (made or WHOLE):
            return self._names[value, form] if made else [value]
        if made and made.sizes and (made.axis, made.sizes) == (form.axis, form.sizes):
            return self._refolded_tiles(value, made, form)
        if (value, form) not in self._names:
            self._names[value, form] = self._constant(value, form) or self._convert(value, form)
        return self._names[value, form]

    def _refolded_tiles(self, value: str, made: Form, form: Form) -> list[str]:
        """Within a region, only the tiles up to the current one exist yet."""
        parts, names = self._names[value, made], self._names.setdefault((value, form), [])
        for tile in range(len(names), len(parts)):
            names.append(self._refold(value, parts[tile], form, tile, ""))
        return names

    def _constant(self, value: str, form: Form) -> list[str] | None:
        tensor = self._graph.constant(value)
        if tensor is None or padding_for(tuple(tensor.dims), form.rows):
            return None
        shape = folded_shape(tuple(tensor.dims), form.rows) if form.rows else tensor.dims
        dims = [known_size([dim]) for dim in shape]
        stem = marked(value, "tile" if form.sizes else "fold")
        return self.builder.pieces(tensor, dims, form.axis, form.sizes or dims[:1], stem)

    def _convert(self, value: str, form: Form) -> list[str]:
        made = self._made_as.get(value, WHOLE)
        out = value if form == WHOLE else ""
        if form.sizes:
            (whole,) = self.get(value, Form(rows=form.rows))
            return self.builder.split(whole, form.axis, form.sizes, marked(value, "split"))
        if form.rows != made.rows:
            return [self._refold(value, self.get(value, Form(rows=made.rows))[0], form, 0, out)]
        parts = self.get(value, made)
        return [self.builder.op("Concat", parts, marked(value, "concat"), out, axis=made.axis)]

    def _refold(self, value: str, source: str, form: Form, tile: int, out: str) -> str:
        builder, shape = self.builder, self._graph.shape(value)
        padding = padding_for(shape, form.rows or self._made_as[value].rows)
        stem = marked(value, "fold" if form.rows else "unfold")
        viewed = folded_shape(shape, form.rows) if form.rows else shape
        target = [dim if isinstance(dim, int) else 0 for dim in viewed]  # 0 copies the dimension.
        if form.sizes:
            target[form.axis] = form.sizes[tile]
        if padding and form.rows:
            source = builder.lengthened(source, len(shape), len(shape) - 1, padding, stem)
        elif padding:
            *outer, length = target
            unfolded = builder.op("Reshape", [source, [*outer, length + padding]], stem)
            return builder.op("Slice", [unfolded, [0], [length], [len(outer)]], stem, out)
        return builder.op("Reshape", [source, target], stem, out)
