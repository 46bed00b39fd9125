"""One node's copies for each tile, with whatever names an axis or a size put right."""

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


class Clones:
    """Emits a member on a view: ``sizes`` are the tile widths and ``rows`` the fold, if any."""

    def __init__(
        self,
        member: Member,
        sizes: tuple[int, ...],
        rows: int,
        builder: Builder,
        forms: Forms,
        also_whole: bool,
    ) -> None:
        graph, node = builder.graph, member.node
        self._member, self._builder, self._forms = member, builder, forms
        folded = folded_inputs(node, graph) if rows else []

        def form(name: str, axis: int | None, is_folded: bool) -> Form:
            own_rows = rows if is_folded else 0
            if axis is None or not sizes:
                return Form(rows=own_rows)
            return Form(axis, scaled(sizes, graph.extent(name, axis)), own_rows)

        pairs = enumerate(zip(node.inputs, member.input_axes, strict=True))
        self._inputs = [(name, form(name, axis, i in folded)) for i, (name, axis) in pairs]
        self._is_square = as_product(node, graph) is not None
        if self._is_square:
            self._inputs[1] = self._inputs[0]
        self._is_folded = bool(folded)
        keeps_time = self._is_folded and len(graph.shape(node.output)) == 3
        self._form = form(node.output, member.axis, keeps_time)
        self._role = "tile" if sizes else "fold"
        self._outputs: list[str] = []
        if self._form != WHOLE:
            forms.define(node.output, self._form, self._outputs, also_whole)

    def emit(self, tile: int) -> None:
        node, builder = self._member.node, self._builder
        inputs = [self._forms.get(n, form)[tile if form.sizes else 0] for n, form in self._inputs]
        if self._form.sizes and node.op in ("Reshape", "Expand"):
            inputs[1] = self._target_shape(inputs[1], self._form.sizes[tile])
        role = f"{self._role}{tile}" if self._form.sizes else self._role
        output = node.output if self._form == WHOLE else builder.fresh(marked(node.output, role))
        name = builder.fresh(marked(node.proto.name or f"{node.op}:{node.output}", role))
        clone = builder.clone(node, inputs, output, name)
        self._outputs.append(output)
        if self._is_square:
            clone.op_type = "Mul"
        if node.op == "GroupNormalization" and self._form.sizes:
            groups = scaled(self._form.sizes, node.attribute("num_groups"))
            set_attribute(clone, "num_groups", groups[tile])
        if not self._is_folded:
            return
        split = rule_of(node.op).split
        if split is reduction and reduced_axes(node, builder.graph):
            builder.set_axes(clone, [TIME_AXIS, TIME_AXIS + 1])
        elif split is quantization and node.attribute("axis", 1) < 0:
            set_attribute(clone, "axis", node.attribute("axis") + 3)

    def _target_shape(self, target: str, width: int) -> str:
        node, builder = self._member.node, self._builder
        rank = len(builder.graph.shape(node.output))
        length = builder.graph.extent(target, 0) if node.op == "Expand" else rank
        position = self._member.axis - rank + length
        if position < 0:
            return target
        others = (np.arange(length) != position).astype(np.int64)
        if (fixed := builder.graph.array(target)) is not None:
            return builder.ints(np.where(others, fixed, width).tolist())
        stem = marked(target, "tile")
        cleared = builder.op("Mul", [target, others.tolist()], stem)
        return builder.op("Add", [cleared, ((1 - others) * width).tolist()], stem)
