"""One node's copies for each tile, with whatever names an axis or a size put right."""

from collections.abc import Callable

import numpy as np

from tilepass.model.builder import Builder, set_attribute
from tilepass.passes.algebra.square import as_product
from tilepass.passes.analysis.members import Member
from tilepass.passes.marks import marked
from tilepass.passes.ops.channels import quantization, reduced_axes, reduction
from tilepass.passes.ops.table import rule_of
from tilepass.passes.views.fold import TIME_AXIS, folded_inputs
from tilepass.passes.views.forms import WHOLE, Form, Forms
from tilepass.passes.views.tile import scaled


def cloner(
    member: Member, sizes: tuple[int, ...], rows: int, forms: Forms, also_whole: bool
) -> Callable[[int], None]:
    """What emits one tile of ``member``: ``sizes`` are the widths and ``rows`` the fold, if any."""
    builder, graph, node = forms.builder, forms.builder.graph, member.node
    folded = folded_inputs(node, graph) if rows else []

    def form_of(name: str, axis: int | None, is_folded: bool) -> Form:
        own_rows = rows if is_folded else 0
        if axis is None or not sizes:
            return Form(rows=own_rows)
        return Form(axis, scaled(sizes, graph.extent(name, axis)), own_rows)

    pairs = enumerate(zip(node.inputs, member.input_axes, strict=True))
    sources = [(name, form_of(name, axis, i in folded)) for i, (name, axis) in pairs]
    if is_square := as_product(node, graph) is not None:
        sources[1] = sources[0]
    form = form_of(node.output, member.axis, bool(folded) and len(graph.shape(node.output)) == 3)
    outputs: list[str] = []
    if form != WHOLE:
        forms.define(node.output, form, outputs, also_whole)

    def emit(tile: int) -> None:
        inputs = [forms.get(name, own)[tile if own.sizes else 0] for name, own in sources]
        if form.sizes and node.op in ("Reshape", "Expand"):
            inputs[1] = _target_shape(member, inputs[1], form.sizes[tile], builder)
        role = ("tile" if sizes else "fold") + (str(tile) if form.sizes else "")
        outputs.append(node.output if form == WHOLE else builder.fresh(marked(node.output, role)))
        name = builder.fresh(marked(node.proto.name or f"{node.op}:{node.output}", role))
        clone = builder.clone(node, inputs, outputs[-1], name)
        if is_square:
            clone.op_type = "Mul"
        if node.op == "GroupNormalization" and form.sizes:
            groups = scaled(form.sizes, node.attribute("num_groups"))
            set_attribute(clone, "num_groups", groups[tile])
        split = rule_of(node.op).split
        if folded and split is reduction and reduced_axes(node, graph):
            builder.set_axes(clone, [TIME_AXIS, TIME_AXIS + 1])
        elif folded and split is quantization and node.attribute("axis", 1) < 0:
            set_attribute(clone, "axis", node.attribute("axis") + 3)

    return emit


def _target_shape(member: Member, target: str, width: int, builder: Builder) -> str:
    rank = len(builder.graph.shape(member.node.output))
    length = builder.graph.extent(target, 0) if member.node.op == "Expand" else rank
    position = member.axis - rank + length
    if position < 0:
        return target
    others = (np.arange(length) != position).astype(np.int64)
    if (fixed := builder.graph.array(target)) is not None:
        return builder.ints(np.where(others, fixed, width).tolist())
    stem = marked(target, "tile")
    cleared = builder.op("Mul", [target, others.tolist()], stem)
    return builder.op("Add", [cleared, ((1 - others) * width).tolist()], stem)
