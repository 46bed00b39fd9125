"""Rewrites each node so that it stays right when time is padded.

Statistics are taken over valid samples only, and padding is zeroed again before anything that
could carry it into them, or make it infinite.
"""

from collections.abc import Mapping
from math import gcd

import numpy as np
from onnx import helper

from tilepass.model.builder import remove_named
from tilepass.model.graph import Node
from tilepass.model.padding import Padded
from tilepass.model.runtime import Array
from tilepass.passes.algebra.square import squared
from tilepass.passes.analysis.timeline import Timeline
from tilepass.passes.buckets import ends
from tilepass.passes.buckets.masks import Masks
from tilepass.passes.buckets.statistics import (
    before_groups,
    masked_group_norm,
    masked_mean,
    masked_norm,
)
from tilepass.passes.marks import ABSORBING, TABLE
from tilepass.passes.ops.attention import summed_axis, summed_time
from tilepass.passes.ops.channels import mixed_axes
from tilepass.passes.ops.rule import SlidingWindow
from tilepass.passes.ops.table import rule_of
from tilepass.passes.repairs.attention_mask import floored, has_floor
from tilepass.runner.lengths import Length

# A 1×1 Conv needs no mask, though a bucket's file gives it one.
_ONE_TAP = SlidingWindow(beyond=0.0)
_EXPLICIT = (None, b"NOTSET")


def is_strided(node: Node) -> bool:
    """Whether it is a Conv along time alone, with a stride and no automatic padding."""
    strides, is_explicit = node.attribute("strides", ()), node.attribute("auto_pad") in _EXPLICIT
    return node.op == "Conv" and is_explicit and len(strides) == 1 and strides[0] > 1


class Masking:
    """Emits the nodes of a bucket, and knows which values hold zeros in their padding."""

    def __init__(
        self, line: Timeline, masks: Masks, tables: Mapping[str, Array], streamlined: bool
    ) -> None:
        self.line, self.masks = line, masks
        self.builder, self.graph = masks.builder, masks.builder.graph
        # The caller pads inputs with zeros, but a table goes on past the valid part.
        self.zeroed = (self.graph.inputs & line.times.keys()) - set(tables)
        self._tables, self._streamlined = tables, streamlined

    def emit_all(self) -> None:
        needed = self._must_be_zero()
        for name in self._tables:
            self._emit_table(name, needed)
        for node in self.graph.nodes:
            if node in self.line.steps:
                self._emit(node, needed)
            else:
                self.builder.keep(node)

    def _emit_table(self, name: str, needed: set[str]) -> None:
        padded = self.masks.padded(name)
        value = self.builder.constant(_fitted(self._tables[name], padded), name + TABLE)
        if name in needed:
            self.builder.op("Mul", [value, self.masks.mask(name)], f"{name}/mask", name)
            self.zeroed.add(name)
        else:
            self.builder.op("Identity", [value], f"{name}/table", name)

    def _must_be_zero(self) -> set[str]:
        needed: set[str] = set()
        for node, step in reversed(self.line.steps.items()):
            looks_past_end = step.window is not None and step.window.beyond is not None
            if self._streamlined and step.window == _ONE_TAP:
                looks_past_end = False
            # Masking what is squared, not the square, also keeps the padding small in fp16.
            is_square = node.output in needed and squared(node, self.graph)
            if step.kind in ("reduces", "ends") or looks_past_end or is_square:
                needed.add(self._before_groups(node) or self._before_causal_pad(node))
            if step.kind == "attends" and rule_of(node.op).is_layer:
                needed.update(self._factor_to_zero(node))
            needed.update(node.inputs[position] for position in self._harmless(node))
        return needed

    def _factor_to_zero(self, product: Node) -> list[str]:
        """A sum along time skips the padding if one factor is zero there, as a Softmax's is."""
        times, factors = self.line.times, product.inputs[:2]
        if summed_time(product, 0, self.graph, times) is None:
            return []
        for side, name in enumerate(factors):
            softmax = self.graph.made_by(name, "Softmax")
            axis = summed_axis(product, side, self.graph)
            if softmax and axis in mixed_axes(softmax, self.graph):
                return []
        return [min(factors, key=lambda one: (len(times[one].axes), one not in self.graph.inputs))]

    def _before_groups(self, node: Node) -> str | None:
        return before_groups(node, self.graph) if self._streamlined else None

    def _before_causal_pad(self, node: Node) -> str:
        """What to zero for ``node``. A mask between a Pad and its Conv would keep both unfolded."""
        pad = self.graph.made_by(node.input(0), "Pad")
        if pad is None or node.op != "Conv":
            return node.input(0)
        windows = [self.line.steps[one].window for one in (pad, node)]
        is_causal = all(window and not window.end for window in windows)
        return pad.input(0) if is_causal else node.input(0)

    def _harmless(self, node: Node) -> dict[int, float]:
        """What the padding of each input must hold, for the result to stay finite."""
        exponent = self.graph.scalar(node.input(1)) if node.op == "Pow" else None
        if exponent is not None and exponent >= 0 and exponent.is_integer():
            return {}
        values = enumerate(rule_of(node.op).time.harmless)
        return {n: v for n, v in values if v is not None and node.input(n) in self.line.times}

    def _stays_zero(self, node: Node) -> bool:
        keeps = "first" if squared(node, self.graph) else rule_of(node.op).time.keeps_zero
        times = self.line.times
        count = len(times[node.output].axes) if node.output in times else 1
        # An operand that is broadcast along a time axis has no zeros in that axis's padding.
        zeroed = {n for n in node.reads if n in self.zeroed and len(times[n].axes) >= count}
        if keeps == "all":
            return zeroed.issuperset(node.reads)
        candidates = node.reads if keeps == "any" else node.reads[:1]
        return keeps is not None and not zeroed.isdisjoint(candidates)

    def _emit(self, node: Node, needed: set[str]) -> None:
        builder, step, stays_zero = self.builder, self.line.steps[node], self._stays_zero(node)
        masked = [] if stays_zero else [name for name in node.outputs if name in needed]
        raw = {name: builder.fresh(f"{name}/unmasked") for name in masked}
        output = raw.get(node.output, node.output)
        if step.kind == "ends":
            ends.take(node, self.line.times[node.input(0)], self.masks)
        elif step.window:
            self._slide(node, step.window, output)
        elif step.kind == "reduces" and (data := self._before_groups(node)):
            masked_group_norm(node, data, output, self.masks)
        elif step.kind == "reduces" and node.op == "InstanceNormalization":
            masked_norm(node, output, self.masks)
        elif step.kind == "reduces" and rule_of(node.op).time.averages:
            masked_mean(node, self.masks)
        elif node.op == "GatherElements" and node.input(1) in self._tables:
            skewed(node, output, self._tables, self.masks)
        elif step.kind == "attends" and node.op.endswith("Softmax"):
            self._softmax(node, output)
        elif step.kind == "rearranges" and node.input(0) in self.line.times:
            self._rearrange(node, [raw.get(name, name) for name in node.outputs])
        else:
            inputs = list(node.inputs)
            for position, value in self._harmless(node).items():
                inputs[position] = ends.filled(inputs[position], value, self.masks)
            builder.clone(node, inputs, output).output[:] = [raw.get(n, n) for n in node.outputs]
        for name in masked:
            builder.op("Mul", [raw[name], self.masks.mask(name)], f"{name}/mask", name)
        self.zeroed.update(node.outputs if stays_zero else masked)

    def _softmax(self, node: Node, output: str) -> None:
        """With a floor under the scores, the padding lies below all that is valid, in every row."""
        builder, scores = self.builder, node.input(0)
        bias = self.masks.bias(scores, mixed_axes(node, self.graph)[0])
        value = scores if has_floor(scores, self.graph) else floored(scores, builder)
        valid = builder.op("Add", [value, bias], f"{scores}/valid")
        if self._streamlined and value == scores:
            builder.nodes[-1].name += ABSORBING
        builder.clone(node, [valid], output)

    def _rearrange(self, node: Node, outputs: list[str]) -> None:
        """A Reshape that regroups time may need whole groups first, and a new padding after."""
        source, target = self.masks.padded(node.input(0)), self.masks.padded(node.output)
        before, after = source.valid.scale, target.valid.scale
        if source.also or before * target.size == after * source.size:
            self.builder.clone(node, node.inputs, outputs[0]).output[:] = outputs
            return
        group = before // gcd(before, after)
        size = -(-source.size // group) * group
        data = self._fit(node.input(0), node.input(0), source.size, size)
        self._clone_and_fit(node, [data, *node.inputs[1:]], size * after // before, outputs[0])

    def _slide(self, node: Node, window: SlidingWindow, output: str) -> None:
        position = -1 if node.op == "Concat" else 0  # A cache comes before the data.
        builder, inputs, data = self.builder, list(node.inputs), node.inputs[position]
        source, target = self.masks.padded(data), self.masks.padded(node.output)
        natural = window.length(Length(1)).at(source.size)
        more_end = 0
        if window.beyond == "reflect":
            data, more_end = ends.reflected(data, window.end, self.masks), -window.end
        elif window.beyond == "edge":
            data = ends.held(data, self.masks)
        elif window.beyond is not None:
            data = ends.filled(data, window.beyond, self.masks)
        if node.op == "Pad" and not more_end and 0 < target.size - natural < source.size // 2:
            more_end, natural = target.size - natural, target.size  # Saves a second Pad.
        if more_end:
            pads = list(self.graph.ints(node, "pads", 1) or ())
            pads[source.rank + source.axis] += more_end
            inputs[1] = builder.ints(pads)
        inputs[position] = data
        if self.masks.whole and is_strided(node) and natural < target.size:
            conv = builder.clone(node, inputs, output)  # Its own padding folds, and a Pad does not.
            end = (target.size - 1) * window.stride + window.span - window.begin - source.size
            remove_named(conv.attribute, {"pads"})
            conv.attribute.append(helper.make_attribute("pads", [window.begin, end]))
            return
        self._clone_and_fit(node, inputs, natural, output)

    def _clone_and_fit(self, node: Node, inputs: list[str], natural: int, output: str) -> None:
        size = self.masks.padded(node.output).size
        raw = output if size == natural else self.builder.fresh(f"{node.output}/natural")
        self.builder.clone(node, inputs, raw)
        self._fit(raw, node.output, natural, size, output)

    def _fit(self, value: str, like: str, size: int, wanted: int, output: str = "") -> str:
        """``value``, which has the time axis of ``like``, brought from ``size`` to ``wanted``."""
        if size == wanted:
            return value
        padded, stem = self.masks.padded(like), f"{like}/fit"
        if wanted > size:
            return self.builder.lengthened(
                value, padded.rank, padded.axis, wanted - size, stem, output
            )
        return self.builder.op("Slice", [value, [0], [wanted], [padded.axis]], stem, output)


def _fitted(table: Array, padded: Padded) -> Array:
    """Cut or padded to the bucket's size. Its last value goes on, so that it stays harmless."""
    for one in padded.axes:
        table = table.take(np.arange(one.size), one.axis, mode="clip")
    return table


# Relative positions in a bucket. The simulator cannot price a GatherElements, and at a fixed size
# two Reshapes do its work: read in rows that are one shorter, each row begins one column earlier.


def skewed(node: Node, output: str, tables: Mapping[str, Array], masks: Masks) -> None:
    """``node`` picks from the product of the queries and a table, by key less query."""
    builder, size = masks.builder, masks.padded(node.output).size
    queries, embeddings = builder.graph.producer[node.input(0)].inputs
    *leading, count, _ = tables[node.input(1)].shape
    picks = tables[node.input(1)].reshape(-1, count, count)[0]
    offsets = np.arange(1 - size, size + 1).clip(1 - count, count - 1)
    table = tables[embeddings][..., picks[np.maximum(-offsets, 0), np.maximum(offsets, 0)]]
    op = builder.under(f"{node.output}/", "skew")
    inputs = [queries, builder.constant(table, embeddings + TABLE)]
    flat = op("Reshape", builder.op("MatMul", inputs, node.input(0)), [*leading, 1, -1])
    shorter = 2 * size - 1
    flat = op("Slice", flat, [size - 1], [size - 1 + size * shorter], [-1])
    rows = op("Reshape", flat, [*leading, size, shorter])
    op("Slice", rows, [0], [size], [-1], out=output)
