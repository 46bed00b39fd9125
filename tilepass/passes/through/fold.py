"""The pass: folds every window that it can, and whatever lies between them."""

from collections.abc import Container
from contextlib import suppress
from math import ceil
from typing import NamedTuple

from tilepass.model.builder import Builder
from tilepass.model.graph import Graph, Node
from tilepass.model.load import Model
from tilepass.model.types import FLOATS, known_size
from tilepass.passes.analysis.members import OLDEST_OPSET
from tilepass.passes.marks import marked
from tilepass.passes.ops.channels import reduced_axes, reduction
from tilepass.passes.ops.rule import Refusal
from tilepass.passes.ops.table import rule_of
from tilepass.passes.through.convs import BLOCK_COLUMNS, FoldedConv, Grid
from tilepass.passes.through.pads import long_reflection, reflect
from tilepass.passes.through.windows import Convolution, window_of
from tilepass.passes.views.fold import DEFAULT_ROWS, TIME_AXIS, folded_inputs, not_a_multiple

# Up to this, in 16 bits, the time for each frame is level.
MOST_TENSOR_BYTES = 4 * 2**20


class Folded(NamedTuple):
    """A folded model.

    ``convs`` has, for the output of each Conv that was folded, those of the Convs in its place.
    ``forms`` has the folded name of each value that has one.
    """

    model: Model
    convs: dict[str, list[str]]
    refused: dict[Node, str]
    forms: dict[str, str]


def fold_through(
    graph: Graph, rows: int, dense: Container[str] = (), new_forms: bool = False
) -> Folded:
    """The Convs whose outputs are in ``dense`` become short undilated ones: see ``FoldedConv``."""
    windows, refused = {}, {}
    for node in (node for node in graph.nodes if rule_of(node.op).is_convolution):
        try:
            windows[node] = foldable_window(node, graph, rows, new_forms)
        except Refusal as refusal:
            refused[node.for_a_report()] = str(refusal)
    if not windows:
        return Folded(graph.model, {}, refused, {})
    folder = _Folder(graph, rows, windows, new_forms)
    convs = {}
    for node in graph.nodes:
        if node in windows:
            convs[node.output] = folder.window(windows[node], node.output in dense)
        elif node.output not in folder.trimmed:
            folder.other(node)
    for value in graph.model.proto.graph.output:
        folder.flat(value.name)
    return Folded(folder.builder.finish(), convs, refused, folder.forms)


def rows_that_fit(graph: Graph) -> int:
    """The compiler can take 8 rows at a time through several layers, if they stay in VTCM.

    So a long tensor gets more rows, as far as the shortest can follow.
    """
    convs = [node for node in graph.nodes if rule_of(node.op).is_convolution]
    sizes = (known_size(graph.shape(name)) for one in convs for name in (one.input(0), one.output))
    bands = ceil(2 * max(sizes, default=1) / MOST_TENSOR_BYTES)

    def folding(rows: int) -> int:
        count = 0
        for node in convs:
            with suppress(Refusal):
                count += bool(foldable_window(node, graph, rows))
        return count

    tried = [DEFAULT_ROWS * n for n in range(bands, 0, -1)]
    return max(tried, key=folding) if bands > 1 else DEFAULT_ROWS


def foldable_window(node: Node, graph: Graph, rows: int, may_spare: bool = False) -> Convolution:
    if graph.opset < OLDEST_OPSET:
        raise Refusal(f"opset {graph.opset} is too old; convert it to {OLDEST_OPSET} or later")
    window = window_of(node, graph, may_spare)
    for name, spare in ((window.source, window.spare), (window.result, 0)):
        length = graph.extent(name, TIME_AXIS) - spare
        if not graph.type(name).is_static:
            raise Refusal("its shape is not fixed; fold a bucket, or give --shape with --pin")
        if length % rows:
            raise not_a_multiple(length, rows)
        if length < rows * BLOCK_COLUMNS:
            raise Refusal(f"its length {length} is too short to fill {rows} rows")
    length, taps = graph.extent(window.source, TIME_AXIS) - window.spare, window.taps
    one_row = window.beyond == "reflect" or window.spare
    room = length // rows if one_row else length - length // rows
    if max(-taps.start, taps.start + taps.span) + BLOCK_COLUMNS >= room:
        raise Refusal(f"it reaches too far for {rows} rows of {length // rows} samples")
    return window


class _Folder:
    """A value is made in one form, and is reshaped to the other when a reader needs that."""

    def __init__(
        self, graph: Graph, rows: int, windows: dict[Node, Convolution], new_forms: bool
    ) -> None:
        self.graph, self.rows, self.builder = graph, rows, Builder(graph)
        self._new_forms = new_forms
        self.forms: dict[str, str] = {}
        self.made_folded: set[str] = set()
        self.trimmed: set[str] = set()
        for node, window in windows.items():
            name = window.result
            while name != node.output:
                self.trimmed.add(name)
                name = graph.producer[name].input(0)
        self._timed = self._joined_to({n for w in windows.values() for n in (w.source, w.result)})

    def _joined_to(self, seeds: set[str]) -> set[str]:
        """The values that share a time axis with ``seeds``, through nodes that can fold."""
        found, pending = set(seeds), sorted(seeds)
        while pending:
            name = pending.pop()
            for node in (self.graph.producer.get(name), *self.graph.readers(name)):
                if node is None or not (positions := self._data_of(node)):
                    continue
                for other in (node.output, *(node.inputs[p] for p in positions)):
                    if other not in found and self._length(other) == self._length(name):
                        found.add(other)
                        pending.append(other)
        return found

    def _length(self, name: str) -> int:
        return self.graph.extent(name, -1)

    def _data_of(self, node: Node) -> list[int]:
        """The positions of the inputs that gain an axis. Empty if the node cannot fold."""
        graph, rule = self.graph, rule_of(node.op)
        if rule.split is None or not rule.folds or len(node.outputs) != 1:
            return []
        if not all(graph.type(name).is_static for name in (*node.reads, node.output)):
            return []
        if rule.time.kind not in ("pointwise", "reduces") or len(graph.shape(node.output)) != 3:
            return []
        try:
            rule.split(node, graph, 1)
            if rule.split is reduction and reduced_axes(node, graph) != [TIME_AXIS]:
                return []
        except Refusal:
            return []
        positions = folded_inputs(node, graph)
        lengths = (self._length(node.inputs[position]) for position in positions)
        return [] if any(length > 1 and length % self.rows for length in lengths) else positions

    def _shape(self, name: str, spare: int = 0) -> Grid:
        batch, channels, length = (1, 1, *self.graph.dims(name))[-3:]
        rows = 1 if length == 1 else self.rows
        return batch, channels, rows, (length - spare) // rows

    def folded(self, name: str) -> str:
        if name not in self.forms:
            builder, shape, stem = self.builder, self._shape(name), marked(name, "fold")
            array = self.graph.array(name)
            if array is not None and self.graph.type(name).dtype in FLOATS:
                self.forms[name] = builder.constant(array.reshape(shape), stem)
            else:
                self.forms[name] = builder.op("Reshape", [name, shape], stem)
        return self.forms[name]

    def flat(self, name: str) -> str:
        if name in self.made_folded:
            inputs, stem = (self.forms[name], self.graph.dims(name)), marked(name, "unfold")
            self.builder.once(stem, lambda: self.builder.op("Reshape", inputs, stem, name))
        return name

    def window(self, window: Convolution, dense: bool) -> list[str]:
        shape = self._shape(window.source, window.spare)
        source = self._without_spare(window, shape) if window.spare else self.folded(window.source)
        conv = FoldedConv(self.builder, window, shape, self._new_forms)
        self.forms[window.result] = conv.emit(source, dense)
        self.made_folded.add(window.result)
        return conv.convs

    def _without_spare(self, window: Convolution, shape: Grid) -> str:
        op = self.builder.under(marked(window.result, ""), "source")
        return op(
            "Reshape", op("Slice", self.flat(window.source), [0], [-window.spare], [2]), shape
        )

    def other(self, node: Node) -> None:
        source = node.input(0)
        widths = long_reflection(node, self.graph, self.rows, self._new_forms)
        if widths and source in self.made_folded and not self._length(node.output) % self.rows:
            self.forms[node.output] = reflect(
                self.builder, node, self.forms[source], widths, self.rows, self._new_forms
            )
            self.made_folded.add(node.output)
            return
        positions = self._data_of(node)
        data = [node.inputs[position] for position in positions]
        if self._timed.isdisjoint(data) and self.made_folded.isdisjoint(data):
            for name in node.reads:
                self.flat(name)
            self.builder.keep(node)
            return
        inputs = [
            self.folded(name) if position in positions else self.flat(name)
            for position, name in enumerate(node.inputs)
        ]
        self.forms[node.output] = self.builder.fresh(f"{node.output}/tp.rows")
        self.made_folded.add(node.output)
        clone = self.builder.clone(node, inputs, self.forms[node.output])
        if rule_of(node.op).split is reduction:
            self.builder.set_axes(clone, [TIME_AXIS, TIME_AXIS + 1])
